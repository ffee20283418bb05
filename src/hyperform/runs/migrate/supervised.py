"""The predictors of nodes and of whole objects in formats 1 and 2."""

import torch

from hyperform.learners.storage import Stored, under
from hyperform.runs.migrate.options import MIXED_FORMS
from hyperform.runs.migrate.predictors import OldPredictor, as_ensemble, with_members


def upgrade_predictor(old: OldPredictor) -> Stored:
    """The weights of network i were under "i.", as were those of member i of auto."""
    if "blended" in old.member:
        return _upgrade_auto(old)
    if old.old_options["model"] == MIXED_FORMS:
        return _upgrade_mixed_forms(old)
    count = old.member.get("networks", 1)
    networks = [upgrade_network(old._replace(tensors=under(f"{index}.", old.tensors))) for index in range(count)]
    return as_ensemble(old.options, networks)


def upgrade_network(old: OldPredictor) -> Stored:
    """One network, or one model of trees, a kernel or random forms, whose tensors have no prefix."""
    tensors = dict(old.tensors)
    if old.options["model"] == "boost":
        tensors["sketches"] = torch.empty(0)
    state = {"preparation": old.member["preparation"], "targets": old.member["targets"]}
    return Stored({"options": old.options | {"ensemble": 1}, "state": state}, tensors)


def _upgrade_auto(old: OldPredictor) -> Stored:
    blended = old.member["blended"]
    members = [
        upgrade_predictor(OldPredictor(old.config, member, under(f"{index}.", old.tensors)))
        for index, member in enumerate(blended)
    ]
    weights = [member["weight"] for member in blended]
    state = {"targets": old.member["targets"], "weights": weights, "margins": old.member["margins"]}
    return with_members(old.options, state, members)


def _upgrade_mixed_forms(old: OldPredictor) -> Stored:
    """nkf+rkf becomes an ensemble of its trained and its random forms. The first stay without weight, as they embed."""

    def part(model: str, prefix: str) -> Stored:
        member = old.member | {"options": old.old_options | {"model": model}}
        return upgrade_predictor(OldPredictor(old.config, member, under(prefix, old.tensors)))

    trained = part("nkf", "trained.")
    # The random forms were left unfitted where they had no weight.
    if not len(old.tensors["frozen.0.bias"]):
        return trained
    share = old.old_options["trained_share"]
    return as_ensemble(old.options, [trained, part("rkf", "frozen.")], [share, 1 - share])
