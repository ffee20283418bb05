"""Runs equal shares of a range of work in parallel, on torch's own threads.

A separate thread pool would gain little: after each operation, torch's threads spin for a while on the same cores.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TypeVar

import torch

Result = TypeVar("Result")

# Fewer edges than this are finished before another thread has woken up.
_MIN_EDGES_PER_THREAD = 1024
# The C type of the function that `torch_parallel_for` calls: (begin, end, context) -> void.
_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)


def count_for(edges: int, nodes: int) -> int:
    """Return how many threads to use for as much work as `edges` edges of HKConv.

    `nodes` is the number of rows of which each thread needs its own copy to sum into. A third or later thread is used
    only if each thread has at least two edges per row, which pays for clearing and merging the copies.
    """
    limit_by_work = edges // _MIN_EDGES_PER_THREAD
    if limit_by_work < 2:
        return 1
    limit_by_copies = max(2, edges // max(1, 2 * nodes))
    return min(torch.get_num_threads(), limit_by_work, limit_by_copies)


def run(work: Callable[[int, int, int], Result], items: int, threads: int) -> list[Result]:
    """Divide `range(items)` into `threads` equal shares, and call `work(share, start, stop)` on each in parallel.

    Returns the results in the order of the shares. If any call raises, the error of the first such share is raised.
    """
    if threads == 1:
        return [work(0, 0, items)]
    results: dict[int, Result] = {}
    errors: dict[int, BaseException] = {}

    def run_shares(first: int, last: int, _context: object = None) -> None:
        for share in range(first, last):
            try:
                results[share] = work(share, items * share // threads, items * (share + 1) // threads)
            except BaseException as error:  # ctypes would print the error and continue.
                errors[share] = error

    parallel_for = _parallel_for()
    if parallel_for is None:
        with ThreadPoolExecutor(threads) as pool:
            for share in range(threads):
                pool.submit(run_shares, share, share + 1)
    else:
        # The arguments are begin, end, grain size, callback and context.
        error_code = parallel_for(0, threads, 1, _CALLBACK(run_shares), None)
        if error_code:
            raise RuntimeError("torch could not start its threads.")
    if errors:
        raise errors[min(errors)]
    return [results[share] for share in range(threads)]


@cache
def _parallel_for() -> Callable[..., int] | None:
    """Return `at::parallel_for` from torch's stable C interface.

    Returns None if the library is not inside torch's package, as in conda-forge's build.
    """
    if sys.platform == "linux":
        # GNU OpenMP's threads do not survive a fork, and a child process that asked for them would wait for ever.
        os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))
    candidates = (Path(torch.__file__).parent / "lib").glob("*torch_cpu.*")
    try:
        library = next(path for path in candidates if path.suffix != ".lib")
        function = ctypes.CDLL(str(library)).torch_parallel_for
    except (StopIteration, OSError, AttributeError):
        return None
    function.argtypes = [ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, _CALLBACK, ctypes.c_void_p]
    return function
