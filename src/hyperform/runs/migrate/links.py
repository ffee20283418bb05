"""The predictors of links in formats 1 and 2.

One predictor held all the encoders of an ensemble, under "i.". With a ranker they were under "networks.i.", and the
ranker, which they shared, was under "ranker.".
"""

from hyperform.learners.storage import Stored, under
from hyperform.runs.migrate.predictors import OldPredictor, as_ensemble, with_members


def upgrade_predictor(old: OldPredictor) -> Stored:
    single = old.options | {"ensemble": 1}
    if old.options["model"] == "heuristic":
        return Stored({"options": single, "state": {"calibration": old.member["line"]}}, {})
    has_ranker = "ranker_inputs" in old.member
    prefix = "networks." if has_ranker else ""
    encoders = [
        upgrade_network(old._replace(tensors=under(f"{prefix}{index}.", old.tensors)))
        for index in range(old.member["networks"])
    ]
    if not has_ranker:
        return as_ensemble(old.options, encoders)
    stored = with_members(single, {"calibration": old.member["line"]}, encoders)
    return stored._replace(tensors={**stored.tensors, **under("ranker.", old.tensors)})


def upgrade_network(old: OldPredictor) -> Stored:
    """One encoder, which scores by its distance alone."""
    options = {name: value for name, value in old.options.items() if name != "distance_weight"} | {"ensemble": 1}
    if options["decoder"] == "ranker":
        options["decoder"] = "fermi-dirac"
    state = {"preparation": old.member["preparation"], "targets": old.member["targets"]}
    return Stored({"options": options, "state": state}, old.tensors)
