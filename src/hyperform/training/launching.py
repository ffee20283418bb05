"""Forming a group of processes: those that torchrun or srun has started, or new ones on this machine."""

import atexit
import logging
import os
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch import distributed

from hyperform.errors import InputError
from hyperform.training.processes import ProcessGroup, find_device


@contextmanager
def assembled(devices: int | None, device: str, worker: str) -> Iterator[ProcessGroup]:
    """Join the processes of torchrun or srun, if this is one. Else become rank 0 of `devices` processes.

    The others then run the module `worker`, which must print a line and `join`. They end with the block.
    """
    if devices is not None and (not isinstance(devices, int) or devices < 1):
        raise InputError(f"--devices must be a whole number, at least 1, not {devices!r}.")
    by_torchrun = "LOCAL_WORLD_SIZE" in os.environ
    place = dict(os.environ) if by_torchrun else {} if devices == 1 else _place_under_srun()
    if int(place.get("WORLD_SIZE", 1)) > 1:
        if devices not in (None, local := int(place["LOCAL_WORLD_SIZE"])):
            launcher = "torchrun" if by_torchrun else "srun"
            raise InputError(f"--devices is {devices}, but {launcher} has started {local} here. Leave it out.")
        with patch.dict(os.environ, place):
            yield join(_kind(device, local))
    elif devices in (None, 1):
        yield ProcessGroup()
    else:
        with ExitStack() as stack:
            yield _started(stack, devices or 1, _kind(device, devices or 1), worker)


def _place_under_srun() -> dict[str, str]:
    """What torchrun would tell this process, if it is one of several tasks of srun.

    Only the variables of a step tell that. A batch script has those of the job, and under --pty one task runs.
    """
    slurm = {name.removeprefix("SLURM_"): value for name, value in os.environ.items() if name.startswith("SLURM_")}
    if int(slurm.get("STEP_NUM_TASKS", 1)) == 1 or "PTY_PORT" in slurm:
        return {}
    # Such as 4(x2), or 4,3.
    if "," in (counts := slurm["STEP_TASKS_PER_NODE"]):
        raise InputError("Every machine must run the same number of processes. Give srun --ntasks-per-node.")
    first = re.sub(r"\[(\d+)[^]]*]", r"\1", slurm["STEP_NODELIST"]).partition(",")[0]
    port = 15_000 + (101 * int(slurm["JOB_ID"]) + int(slurm["STEP_ID"])) % 15_000
    meeting = {"MASTER_ADDR": first, "MASTER_PORT": str(port)}
    place = {name: os.environ.get(name, value) for name, value in meeting.items()}
    place |= {"WORLD_SIZE": slurm["STEP_NUM_TASKS"], "LOCAL_WORLD_SIZE": counts.partition("(")[0]}
    return place | {"RANK": slurm["PROCID"], "LOCAL_RANK": slurm["LOCALID"], "GROUP_RANK": slurm["NODEID"]}


def _kind(name: str, count: int) -> str:
    device = find_device(name)
    if device.type not in ("cpu", "cuda") or ":" in name:
        raise InputError(f"Several devices are cpu or cuda, not {name}. CUDA_VISIBLE_DEVICES chooses among GPUs.")
    if device.type == "cuda" and count > torch.cuda.device_count():
        cure = " Under srun, each task must see all of them: pass --gpus-per-node." * ("SLURM_STEP_ID" in os.environ)
        raise InputError(f"{count} processes need a GPU each, and this machine has {torch.cuda.device_count()}.{cure}")
    return device.type


def join(kind: str) -> ProcessGroup:
    """Meet the processes that the environment names, over gloo on CPUs and NCCL on GPUs."""
    from lightning_fabric import Fabric
    from lightning_fabric.plugins.environments import TorchElasticEnvironment

    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    local, size = int(os.environ["LOCAL_WORLD_SIZE"]), int(os.environ["WORLD_SIZE"])
    if size % local:
        raise InputError("Every machine must run the same number of processes.")
    fabric = Fabric(
        accelerator=kind, strategy="ddp", devices=local, num_nodes=size // local, plugins=TorchElasticEnvironment()
    )
    try:
        fabric.launch()
    except RuntimeError as error:
        raise InputError(f"The {size} processes could not meet: {str(error).splitlines()[0]}") from error
    atexit.register(_leave)
    return ProcessGroup(fabric)


def _leave() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


def _started(stack: ExitStack, count: int, kind: str, worker: str) -> ProcessGroup:
    """Start the other ranks. Fabric's own launchers would run the user's script again, from its first line."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    threads, helpers = max(1, torch.get_num_threads() // count), []
    common = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
    common |= {"OMP_NUM_THREADS": threads, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    common |= {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    places = [{k: str(v) for k, v in (common | {"RANK": rank, "LOCAL_RANK": rank}).items()} for rank in range(count)]
    stack.callback(torch.set_num_threads, torch.get_num_threads())
    stack.callback(_leave)
    for place in places[1:]:
        # In a session of its own, so that Ctrl-C reaches only rank 0.
        command = [sys.executable, "-m", worker, kind]
        helper = subprocess.Popen(command, env=os.environ | place, stdout=subprocess.PIPE, start_new_session=True)
        stack.callback(stack.enter_context(helper).kill)
        helpers.append(helper.stdout)
    if not all(said and said.readline() for said in helpers):
        raise InputError("A process of --devices ended as it started.")
    torch.set_num_threads(threads)
    stack.enter_context(patch.dict(os.environ, places[0]))
    return join(kind)
