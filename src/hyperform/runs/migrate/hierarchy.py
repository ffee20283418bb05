"""The predictors of hierarchies in format 2. Format 1 had none."""

from collections.abc import Mapping

import torch
from torch import Tensor

from hyperform.learners.storage import Stored, under
from hyperform.runs.migrate.predictors import OldPredictor


def upgrade_predictor(old: OldPredictor) -> Stored:
    """The points were under "points.0.". A predictor that had read text had a `text_width`."""
    points = old._replace(tensors=under("points.0.", old.tensors))
    if "text_width" not in old.member:
        return upgrade_network(points)
    ranker = old.member.get("placer")
    placer = {
        "hashed_order": "term_order" in old.member,
        "text_model_revision": old.member.get("text_model_revision"),
        "ranker": ranker and dict(zip(("measures", "encoder_inputs", "has_encoders"), ranker, strict=True)),
    }
    tensors = {name: tensor for name, tensor in old.tensors.items() if name.startswith("placer.")}
    # Which terms were held out was not stored. That does not matter to `place`, for which all terms are candidates.
    tensors |= {"placer.vectors": old.tensors["vectors"], "placer.held_out": torch.empty(0, dtype=torch.int64)}
    return Stored({"options": old.options, "state": {"placer": placer}}, {**points.tensors, **tensors})


def upgrade_network(old: OldPredictor) -> Stored:
    """The points alone, whose tensors have no prefix."""
    return Stored({"options": old.options, "state": {"placer": None}}, old.tensors)


def upgrade_optimiser(running: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The state of the points' optimiser in a checkpoint, where the negatives had another name."""
    return {"negatives" if name == "rivals" else name: tensor for name, tensor in running.items()}
