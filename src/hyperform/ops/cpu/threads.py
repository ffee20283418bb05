"""Equal shares of work, run side by side on torch's own threads.

A pool of our own would gain little: after each operation torch's threads spin for a while, on the same cores.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")

# Fewer edges than this are done before another thread has woken.
_LEAST_SHARE = 1024
_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)


def count_for(edges: int, nodes: int) -> int:
    """How many threads to use. Each sums into its own rows for all nodes, which must pay for itself."""
    return max(1, min(torch.get_num_threads(), edges // _LEAST_SHARE, max(2, edges // max(1, 2 * nodes))))


def run(work: Callable[[int, int, int], Result], items: int, threads: int) -> list[Result]:
    """`work(share, start, stop)` for each share of `range(items)`, in order."""
    if threads == 1:
        return [work(0, 0, items)]
    results: list[Any] = [None] * threads

    def do(first: int, last: int, _: object) -> None:
        for share in range(first, last):
            try:
                results[share] = work(share, items * share // threads, items * (share + 1) // threads)
            except BaseException as error:  # ctypes would print it and go on
                results[share] = error

    if (parallel_for := _parallel_for()) is None:
        with ThreadPoolExecutor(threads) as pool:
            pool.map(do, range(threads), range(1, threads + 1), [None] * threads)
    elif parallel_for(0, threads, 1, _CALLBACK(do), None):
        raise RuntimeError("torch could not start its threads.")
    for error in (result for result in results if isinstance(result, BaseException)):
        raise error
    return results


@cache
def _parallel_for() -> Any:
    """`at::parallel_for`, from torch's stable C interface. None if the library is elsewhere, as conda-forge has it."""
    if sys.platform == "linux":
        # GNU OpenMP's threads do not survive a fork, and a child that asked for them would wait for ever.
        os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))
    libraries = (Path(torch.__file__).parent / "lib").glob("*torch_cpu.*")
    try:
        function = ctypes.CDLL(str(next(path for path in libraries if path.suffix != ".lib"))).torch_parallel_for
    except (StopIteration, OSError, AttributeError):
        return None
    function.argtypes = [ctypes.c_int64] * 3 + [_CALLBACK, ctypes.c_void_p]
    return function
