"""The translators of formats 1 and 2."""

from hyperform.learners.storage import Stored
from hyperform.runs.migrate.predictors import OldPredictor


def upgrade_network(old: OldPredictor) -> Stored:
    """What a translator had learned of its text was in the run's record of its input."""
    source = old.config["source"]
    state = {"lower_case": source["lower_case"], "length_ratio": source["stretch"]}
    return Stored({"options": old.options, "state": state}, old.tensors)


def upgrade_predictor(old: OldPredictor) -> Stored:
    """A finished translator was stored as its checkpoint was: as one network, whose tensors have no prefix."""
    return upgrade_network(old)
