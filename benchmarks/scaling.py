"""One HKConv on large graphs, on a hub, and at the start of a process: python benchmarks/scaling.py"""

import time

import torch
from common import in_new_process, milliseconds, peak_gigabytes, training_step

from hyperform.nn import HKConv

WIDTH, DEGREE = 32, 50


def random_graph(edges: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Undirected, with no locality and in no order."""
    edge_index = torch.empty(2, edges, dtype=torch.long).random_(edges // DEGREE)
    edge_index[0, edges // 2 :], edge_index[1, edges // 2 :] = edge_index[1, : edges // 2], edge_index[0, : edges // 2]
    return torch.randn(edges // DEGREE, WIDTH) / WIDTH**0.5, edge_index


def added_gigabytes(edges: int) -> float:
    step, before = training_step(HKConv(WIDTH, WIDTH), *random_graph(edges)), peak_gigabytes()
    step()
    return peak_gigabytes() - before


def first_result() -> float:
    start = time.perf_counter()
    training_step(HKConv(WIDTH, WIDTH), *random_graph(10_000))()
    return time.perf_counter() - start


def star_errors(leaves: int) -> list[float]:
    """The float32 layer against the float64 reference: the error of the output and of the input's gradient."""
    conv, x, ends = HKConv(WIDTH, WIDTH), torch.randn(leaves + 1, WIDTH) / WIDTH**0.5, torch.arange(1, leaves + 1)
    edge_index, results = torch.stack([torch.cat([ends, 0 * ends]), torch.cat([0 * ends, ends])]), []
    for conv.backend, dtype in (("fused", torch.float32), ("reference", torch.float64)):
        given = x.to(dtype).requires_grad_()
        out = conv.to(dtype)(given, edge_index)
        results.append((out[0].detach(), torch.autograd.grad(out.sum(), given)[0][0]))
    return [float((ours - exact).norm() / exact.norm()) for ours, exact in zip(*results, strict=True)]


if __name__ == "__main__":
    first_result()
    print(f"A second process has its first gradients {in_new_process(first_result):.2f} s after its imports")
    print(f"200,000 nodes and 10 million edges add {in_new_process(added_gigabytes, 10**7):.2f} GB")
    steps = {edges: training_step(HKConv(WIDTH, WIDTH), *random_graph(edges)) for edges in (10**6, 10**7)}
    small, large = (1e6 * time / edges for edges, time in milliseconds(steps, rounds=3, repeats=1).items())
    print(f"An edge takes {small:.0f} ns among 10^6 and {large:.0f} ns among 10^7: {large / small:.2f} times")
    print(
        "At the hub of a million leaves, the output is off by {:.0e} and the gradient by {:.0e}".format(
            *star_errors(10**6)
        )
    )
