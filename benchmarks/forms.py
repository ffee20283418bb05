"""The cost of integration, forward and backward, from 10^4 to 10^6 simplices: python benchmarks/forms.py"""

import torch
from common import in_new_process, milliseconds, peak_gigabytes

from hyperform.forms import integrate, quadrature
from hyperform.forms.integration import CHUNK
from hyperform.nn import NeuralKForm

DIMENSION, FORMS = 3, 16


def measure(k: int, count: int) -> tuple[float, float, float, float]:
    """The times of integration and of the network alone, and the memory before and at the peak of integration."""
    form, simplices = NeuralKForm(DIMENSION, k, FORMS), torch.randn(count, k + 1, DIMENSION, requires_grad=True)
    points, before = (quadrature(k, 5)[0].float() @ simplices.detach()).flatten(0, 1), peak_gigabytes()

    def integration() -> None:
        integrate(form, simplices).sum().backward()

    def network() -> None:
        # In chunks that fit the cache, and with nothing computed twice: the network at its fastest.
        for chunk in points.split(CHUNK["cpu"]):
            form(chunk.requires_grad_()).sum().backward()

    integration()
    peak = peak_gigabytes()
    times = milliseconds({"integration": integration, "network": network}, rounds=2, repeats=max(1, 10**5 // count))
    return times["integration"], times["network"], before, peak


if __name__ == "__main__":
    print(f"{FORMS} forms on R^{DIMENSION}, degree 5, {torch.get_num_threads()} threads")
    for k in (1, 2):
        for count in (10**4, 10**5, 10**6):
            time, network, before, peak = in_new_process(measure, k, count)
            print(
                f"k = {k}, {count:>9,} simplices: {1000 * time / count:.2f} us each, {time / network:.2f} times the "
                f"network; adds {peak - before:.2f} GB, for a peak of {peak:.2f} GB"
            )
