"""Forming a group of processes, from those that torchrun or srun has started, or by starting them on this machine.

A process learns its place in the group from the environment variables that torchrun defines, such as RANK,
WORLD_SIZE and MASTER_ADDR. Under srun, and for the processes that we start, we set those variables ourselves.
"""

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
    """Yield the group of processes that train together.

    If torchrun or srun started this process, it joins the others that they started. Otherwise it becomes rank 0 of
    `devices` processes, and starts the others, which end with the block.

    Args:
        devices: The number of processes on this machine, or None for the launcher's number, or else one.
        device: The value of --device.
        worker: The module that the started processes run. It must print a line when it is ready, and then `join`.
    """
    if devices is not None and (not isinstance(devices, int) or devices < 1):
        raise InputError(f"--devices must be a whole number, at least 1, not {devices!r}.")
    under_torchrun = "LOCAL_WORLD_SIZE" in os.environ
    if under_torchrun:
        variables = dict(os.environ)
    elif devices == 1:
        variables = {}
    else:
        variables = _variables_from_srun()

    if int(variables.get("WORLD_SIZE", 1)) > 1:
        local_size = int(variables["LOCAL_WORLD_SIZE"])
        if devices not in (None, local_size):
            launcher = "torchrun" if under_torchrun else "srun"
            raise InputError(f"--devices is {devices}, but {launcher} has started {local_size} here. Leave it out.")
        with patch.dict(os.environ, variables):
            yield join(_device_type(device, local_size))
    elif devices is None or devices == 1:
        yield ProcessGroup()
    else:
        with _local_group(devices, _device_type(device, devices), worker) as group:
            yield group


def _variables_from_srun() -> dict[str, str]:
    """Translate Slurm's variables into torchrun's, if this process is one of several tasks of srun. Else return none.

    Only the variables of a job step show that. A batch script has those of the whole job, and under --pty only one
    task runs.
    """
    slurm = {name.removeprefix("SLURM_"): value for name, value in os.environ.items() if name.startswith("SLURM_")}
    if int(slurm.get("STEP_NUM_TASKS", 1)) == 1 or "PTY_PORT" in slurm:
        return {}
    # For example "4(x2)" for two machines with four tasks each, or "4,3" if their numbers differ.
    tasks_per_node = slurm["STEP_TASKS_PER_NODE"]
    if "," in tasks_per_node:
        raise InputError("Every machine must run the same number of processes. Give srun --ntasks-per-node.")
    # The first host of a list such as "node[03-05,08],gpu1" is "node03".
    first_host = re.sub(r"\[(\d+)[^]]*]", r"\1", slurm["STEP_NODELIST"]).partition(",")[0]
    # All tasks of the step compute the same port, and other steps most likely another.
    port = 15_000 + (101 * int(slurm["JOB_ID"]) + int(slurm["STEP_ID"])) % 15_000
    return {
        "MASTER_ADDR": os.environ.get("MASTER_ADDR", first_host),
        "MASTER_PORT": os.environ.get("MASTER_PORT", str(port)),
        "WORLD_SIZE": slurm["STEP_NUM_TASKS"],
        "LOCAL_WORLD_SIZE": tasks_per_node.partition("(")[0],
        "RANK": slurm["PROCID"],
        "LOCAL_RANK": slurm["LOCALID"],
        "GROUP_RANK": slurm["NODEID"],
    }


def _device_type(name: str, count: int) -> str:
    """Resolve --device to "cpu" or "cuda", and check that this machine has a GPU for each of `count` processes."""
    device = find_device(name)
    if device.type not in ("cpu", "cuda") or ":" in name:
        raise InputError(f"Several devices are cpu or cuda, not {name}. CUDA_VISIBLE_DEVICES chooses among GPUs.")
    if device.type == "cuda" and count > torch.cuda.device_count():
        message = f"{count} processes need a GPU each, and this machine has {torch.cuda.device_count()}."
        if "SLURM_STEP_ID" in os.environ:
            message += " Under srun, each task must see all of them: pass --gpus-per-node."
        raise InputError(message)
    return device.type


def join(device_type: str) -> ProcessGroup:
    """Connect to the processes that the environment variables describe, over gloo for "cpu" and NCCL for "cuda"."""
    from lightning_fabric import Fabric
    from lightning_fabric.plugins.environments import TorchElasticEnvironment

    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    local_size = int(os.environ["LOCAL_WORLD_SIZE"])
    size = int(os.environ["WORLD_SIZE"])
    if size % local_size:
        raise InputError("Every machine must run the same number of processes.")
    fabric = Fabric(
        accelerator=device_type,
        strategy="ddp",
        devices=local_size,
        num_nodes=size // local_size,
        plugins=TorchElasticEnvironment(),
    )
    try:
        fabric.launch()
    except RuntimeError as error:
        raise InputError(f"The {size} processes could not connect: {str(error).splitlines()[0]}") from error
    atexit.register(_leave)
    return ProcessGroup(fabric)


def _leave() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


@contextmanager
def _local_group(size: int, device_type: str, worker: str) -> Iterator[ProcessGroup]:
    """Start the ranks above 0 on this machine, join them as rank 0, and kill them after the block.

    Fabric's own launchers are not used, because they would run the user's script again from its first line.
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free_port = probe.getsockname()[1]
    threads_per_rank = max(1, torch.get_num_threads() // size)
    common_variables = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port),
        "WORLD_SIZE": str(size),
        "LOCAL_WORLD_SIZE": str(size),
        "OMP_NUM_THREADS": str(threads_per_rank),
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
    }
    if sys.platform == "linux":
        common_variables["GLOO_SOCKET_IFNAME"] = "lo"

    def variables_of(rank: int) -> dict[str, str]:
        return common_variables | {"RANK": str(rank), "LOCAL_RANK": str(rank)}

    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.callback(_leave)
        pipes = []
        for rank in range(1, size):
            process = subprocess.Popen(
                [sys.executable, "-m", worker, device_type],
                env=os.environ | variables_of(rank),
                stdout=subprocess.PIPE,
                start_new_session=True,  # So Ctrl-C reaches only rank 0.
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            pipes.append(process.stdout)
        if not all(pipe and pipe.readline() for pipe in pipes):
            raise InputError("A process of --devices ended while it was starting.")
        torch.set_num_threads(threads_per_rank)
        stack.enter_context(patch.dict(os.environ, variables_of(0)))
        yield join(device_type)
