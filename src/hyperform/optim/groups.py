"""Parameter groups that tell the Riemannian optimisers which parameters are points."""

from collections.abc import Iterator

from torch import nn

from hyperform.geometry import Space

ParameterGroup = dict[str, list[nn.Parameter] | str | float]


def param_groups(model: nn.Module) -> list[ParameterGroup]:
    """Return a model's parameters as groups for `RiemannianAdam` or `RiemannianSGD`.

    A module declares which of its parameters are points by listing their names in its attribute `point_parameters`.
    Points are stored in Lorentz coordinates at curvature -1, so they stay valid when a learned curvature changes.
    The points of a layer whose `space` is Euclidean move along straight lines instead.
    Parameters that are listed in `undecayed_parameters`, such as the logarithm of a scale, get no weight decay.
    """
    ordinary: list[nn.Parameter] = []
    points: list[nn.Parameter] = []
    flat_points: list[nn.Parameter] = []
    undecayed: list[nn.Parameter] = []
    group_by_id = {}
    for module, is_flat in _modules(model, is_flat=False):
        for name in getattr(module, "point_parameters", ()):
            group_by_id[id(getattr(module, name))] = flat_points if is_flat else points
        for name in getattr(module, "undecayed_parameters", ()):
            group_by_id[id(getattr(module, name))] = undecayed
    for parameter in model.parameters():
        group_by_id.get(id(parameter), ordinary).append(parameter)

    groups: list[ParameterGroup] = [
        {"params": ordinary},
        {"params": points, "manifold": "lorentz"},
        {"params": flat_points, "manifold": "euclidean"},
        {"params": undecayed, "weight_decay": 0.0},
    ]
    return [group for group in groups if group["params"]]


def _modules(module: nn.Module, is_flat: bool) -> Iterator[tuple[nn.Module, bool]]:
    """Yield each module, and whether its `space` is Euclidean. A module without a space inherits that of its parent."""
    space = getattr(module, "space", None)
    if isinstance(space, Space):
        is_flat = space.is_flat
    yield module, is_flat
    for child in module.children():
        yield from _modules(child, is_flat)
