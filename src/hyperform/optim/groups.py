"""Parameter groups that tell the Riemannian optimisers which parameters are points."""

from torch import nn

ParameterGroup = dict[str, list[nn.Parameter] | str | float]


def param_groups(model: nn.Module) -> list[ParameterGroup]:
    """Return a model's parameters as groups for `RiemannianAdam` or `RiemannianSGD`.

    A module declares which of its parameters are points by listing their names in its attribute `point_parameters`.
    Points are stored in Lorentz coordinates at curvature -1, so they stay valid when a learned curvature changes.
    Parameters that are listed in `undecayed_parameters`, such as the logarithm of a scale, get no weight decay.
    """
    ordinary: list[nn.Parameter] = []
    points: list[nn.Parameter] = []
    undecayed: list[nn.Parameter] = []
    group_by_id = {}
    for module in model.modules():
        for name in getattr(module, "point_parameters", ()):
            group_by_id[id(getattr(module, name))] = points
        for name in getattr(module, "undecayed_parameters", ()):
            group_by_id[id(getattr(module, name))] = undecayed
    for parameter in model.parameters():
        group_by_id.get(id(parameter), ordinary).append(parameter)

    groups: list[ParameterGroup] = [
        {"params": ordinary},
        {"params": points, "manifold": "lorentz"},
        {"params": undecayed, "weight_decay": 0.0},
    ]
    return [group for group in groups if group["params"]]
