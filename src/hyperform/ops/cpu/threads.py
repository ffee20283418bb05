"""Equal shares of work, run side by side."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

Result = TypeVar("Result")

# Fewer edges than this are done before another thread has woken.
_LEAST_SHARE = 2048


def count_for(edges: int, nodes: int) -> int:
    """How many threads to use. Each sums into its own rows for all nodes, which must pay for itself."""
    return max(1, min(torch.get_num_threads(), edges // _LEAST_SHARE, max(2, edges // max(1, 2 * nodes))))


def run(work: Callable[[int, int, int], Result], items: int, threads: int) -> list[Result]:
    """`work(thread, start, stop)` for each thread's share of `range(items)`, in order."""
    shares = [(thread, items * thread // threads, items * (thread + 1) // threads) for thread in range(threads)]
    others = [_pool(os.getpid()).submit(work, *share) for share in shares[1:]]
    return [work(*shares[0]), *(future.result() for future in others)]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(thread_name_prefix="hyperform")
