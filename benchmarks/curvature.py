"""What the relative convolution and the curvature add to hkn, by width: python benchmarks/curvature.py [SET ...]

The flat twin, --manifold euclidean, has the same parameters, bounds and training, with each hyperbolic operation
replaced by its Euclidean one. A small --curvature would not do that: it only rescales the network's inputs and outputs.
"""

import sys

import numpy as np

import hyperform

FIXED = {"share": 0.5, "bins": 0, "layers": 2, "splits": 3}
MANIFOLDS = ("hyperbolic", "euclidean")


def scores(name: str, hidden: int, direct: bool, manifold: str) -> str:
    run = hyperform.fit(name, hidden=hidden, direct=direct, manifold=manifold, **FIXED)
    test = 100 * np.array(run.metrics["test"])
    return f"{'direct' if direct else 'relative'}, {manifold} {test.mean():.1f} +- {test.std(ddof=1):.1f}"


if __name__ == "__main__":
    for name in sys.argv[1:] or ("disease-tree", "airport"):
        for hidden in (2, 4, 16):
            cells = [scores(name, hidden, direct, manifold) for manifold in MANIFOLDS for direct in (False, True)]
            print(f"{name}, width {hidden}: {'; '.join(cells)}", flush=True)
