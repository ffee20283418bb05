"""Explanations of a network with a readout of forms: each simplex's contribution, and the forms as fields."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hyperform.data.targets import Targets
from hyperform.forms import integrate
from hyperform.learners.base import Explanation, explained_output
from hyperform.learners.drawing import principal_plane, rounded
from hyperform.models import NKF
from hyperform.models.pooled import Pooled
from hyperform.nn import FormPool
from hyperform.options import JsonObject
from hyperform.training.loaders.objects import Batch

# The report draws so many forms, on a grid of so many points a side, over at most so many points of each object.
_FORMS, _GRID, _CLOUD = 4, 15, 300
# For each k, small k-simplices in the plane, one for each component of a k-form there.
_PROBES = {0: [[[0, 0]]], 1: [[[0, 0], [1, 0]], [[0, 0], [0, 1]]], 2: [[[0, 0], [1, 0], [0, 2]]]}


def by_forms(
    network: nn.Module, graphs: Sequence[Batch], targets: Targets, classes: Sequence[int]
) -> Explanation | None:
    """Explain the predictions for some objects, each a batch of its own. None if the network has no forms."""
    if not isinstance(network, NKF | Pooled) or not isinstance(network.pool, FormPool):
        return None
    with torch.no_grad():
        # An object's nodes in the space of the forms.
        clouds = [network.embed(**graph) if isinstance(network, Pooled) else graph["x"] for graph in graphs]
    per_object = [
        contributions(network, cloud, graph, targets, predicted_class)[1]
        for cloud, graph, predicted_class in zip(clouds, graphs, classes, strict=True)
    ]
    return Explanation(per_object, fields(network.pool, [cloud.cpu() for cloud in clouds]))


def contributions(
    network: NKF | Pooled, points: Tensor, graph: Batch, targets: Targets, predicted_class: int
) -> tuple[Tensor, dict[int, tuple[Tensor, Tensor]]]:
    """One object's outputs, and for each k its simplices and their contributions to the first target's prediction.

    A contribution is the simplex's integrals times the gradient with respect to them: of the value, or of the predicted
    class's log odds. Those of each k are shifted alike, so that they sum to the gradient times the readout's deviation
    from its mean in training.
    """
    pool, head = network.pool, network.head
    assert isinstance(pool, FormPool)
    assert head is not None
    with torch.no_grad():
        integrals = pool.matrices(points, *map(graph.get, ("edge_index", "edge_weight", "face", "ring")))
    with torch.enable_grad():
        integrals = {k: (simplices, matrix.clone().requires_grad_()) for k, (simplices, matrix) in integrals.items()}
        readout = pool._read(integrals, graph["batch"], 1)
        outputs = head(readout, graph.get("graph_attr"))
        matrices = [matrix for _, matrix in integrals.values()]
        readout_gradient, *gradients = torch.autograd.grad(
            explained_output(outputs[0], targets, predicted_class), [readout, *matrices]
        )
    per_column = (readout_gradient * (readout.detach() - head.norm.module.running_mean))[0]
    totals = per_column.split([matrix.size(1) * len(pool.readouts[k]) for k, (_, matrix) in integrals.items()])
    by_degree = {}
    for (k, (simplices, matrix)), gradient, total in zip(integrals.items(), gradients, totals, strict=True):
        first_order = (matrix.detach() * gradient).sum(1)
        by_degree[k] = simplices, first_order + (total.sum() - first_order.sum()) / max(1, len(first_order))
    return outputs.detach(), by_degree


@torch.no_grad()
def fields(pool: FormPool, clouds: Sequence[Tensor]) -> JsonObject:
    """The first forms of one degree, pulled back to the plane in which the objects' points vary most."""
    k = 1 if 1 in pool.readouts else max(pool.readouts)
    points = torch.cat(list(clouds)).double().numpy()
    if points.shape[1] < 2:
        return {}
    centre, axes = (np.zeros(2), np.eye(2)) if points.shape[1] == 2 else principal_plane(points)
    projected = (points - centre) @ axes.T
    half_width = np.ptp(projected, axis=0).max() * 0.55 or 1.0
    ticks = (projected.min(0) + projected.max(0))[:, None] / 2 + np.linspace(-half_width, half_width, _GRID)
    grid = np.stack(np.meshgrid(*ticks), -1).reshape(-1, 1, 2)
    side = half_width / _GRID
    # A form's components in the plane are its integrals over small simplices there, divided by their sizes.
    components = []
    for probe in np.array(_PROBES[k]):
        corners = torch.from_numpy(centre + (grid + side * (probe - probe.mean(0))) @ axes).to(next(pool.parameters()))
        components.append(integrate(pool.forms[str(k)], corners, 1)[:, :_FORMS].T / side**k)
    values = torch.stack(components, 1).unflatten(2, (_GRID, _GRID))
    projected_clouds = np.split(projected, np.cumsum([len(cloud) for cloud in clouds])[:-1])
    return {
        "k": k,
        "dimension": points.shape[1],
        "ticks": rounded(ticks),
        "values": rounded(values),
        "clouds": [rounded(cloud[:: 1 + len(cloud) // _CLOUD]) for cloud in projected_clouds],
    }
