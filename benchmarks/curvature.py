"""What the relative convolution and the curvature add to hkn, by width: python benchmarks/curvature.py [SET ...]

The flat twin has the same parameters, bounds and training, with each hyperbolic operation replaced by its Euclidean
one. A small --curvature would not do that: it only rescales the network's inputs and outputs.
"""

import sys
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad
from torch_geometric.utils import scatter

import hyperform
from hyperform.nn import HKBlock, TangentOutput
from hyperform.ops import centroids
from hyperform.ops.edges import prepare

FIXED = {"share": 0.5, "bins": 0, "layers": 2, "splits": 3}


def flat_block(block: Any, x: Tensor, edge_index: Any, **_: Any) -> Tensor:
    edges, maps, seen = prepare(edge_index, (len(x), len(x))), block.conv.maps, block._seen(x, None, ())
    j, i = edges.index.long()
    # The time coordinate is 1 everywhere.
    neighbours = pad(seen[j] - seen[i] if block.conv.relative else seen, (1, 0), value=1.0)
    y = torch.einsum("kom,em->eko", maps.weight, neighbours) + maps.bias
    mapped = maps.log_scale.exp() * y[..., -1:].sigmoid() * normalize(y[..., :-1], dim=2)
    weights = normalize((mapped - block.conv.kernel_points).norm(dim=2, keepdim=True), p=1, dim=1)
    messages = (weights * mapped).sum(1)
    update = scatter(messages if block.conv.relative else messages[j], i, 0, len(x), "mean")
    counted, around = pad(x, (1, 0), value=1.0), centroids.as_in_gcn(x, edges, None, None)
    total = centroids.weighted_sum(counted, counted, around, block.share_logit.sigmoid()).float()
    return total[:, 1:] / total[:, :1] + block.step * update


def scores(name: str, hidden: int, direct: bool, flat: bool) -> str:
    with ExitStack() as stack:
        if flat:
            stack.enter_context(patch.object(HKBlock, "forward", flat_block))
            stack.enter_context(patch.object(TangentOutput, "forward", lambda layer, x: layer.lin(x)))
        test = 100 * np.array(hyperform.fit(name, hidden=hidden, direct=direct, **FIXED).metrics["test"])
    return f"{'direct' if direct else 'relative'}{', flat' * flat} {test.mean():.1f} +- {test.std(ddof=1):.1f}"


if __name__ == "__main__":
    for name in sys.argv[1:] or ("disease-tree", "airport"):
        for hidden in (2, 4, 16):
            cells = [scores(name, hidden, direct, flat) for flat in (False, True) for direct in (False, True)]
            print(f"{name}, width {hidden}: {'; '.join(cells)}", flush=True)
