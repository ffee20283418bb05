"""Finding the parameters that are points."""

from typing import Any

from torch import nn


def param_groups(model: nn.Module) -> list[dict[str, Any]]:
    """A model's parameters as groups for `RiemannianAdam` or `RiemannianSGD`.

    A module declares points by naming those parameters in its attribute `point_parameters`. They are stored
    in Lorentz coordinates at curvature -1, which no change of a learned curvature invalidates. Parameters
    named in `undecayed_parameters`, such as a scale held as its logarithm, are spared weight decay.
    """
    kinds: dict[str, dict[str, Any]] = {
        "point_parameters": {"manifold": "lorentz"},
        "undecayed_parameters": {"weight_decay": 0.0},
    }
    declared = {
        id(getattr(module, name)): kind
        for module in model.modules()
        for kind in kinds
        for name in getattr(module, kind, ())
    }
    groups = [
        {"params": [p for p in model.parameters() if declared.get(id(p), "") == kind], **settings}
        for kind, settings in {"": {}, **kinds}.items()
    ]
    return [group for group in groups if group["params"]]
