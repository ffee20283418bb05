"""The run folders of formats 1 and 2: their config, metrics, weights and checkpoints."""

from collections.abc import Mapping

from torch import Tensor

from hyperform.learners.storage import Stored
from hyperform.options import JsonObject
from hyperform.runs.migrate import FORMAT_VERSION, hierarchy, links, supervised, translation
from hyperform.runs.migrate.layout import upgrade_layout
from hyperform.runs.migrate.options import MIXED_FORMS, upgrade_options
from hyperform.runs.migrate.predictors import OldPredictor, Upgrade
from hyperform.training.loop import State

# For each task: what turns a finished predictor into a learner, and what turns one network's checkpoint into one.
_UPGRADES: dict[str, tuple[Upgrade, Upgrade]] = {
    "node": (supervised.upgrade_predictor, supervised.upgrade_network),
    "graph": (supervised.upgrade_predictor, supervised.upgrade_network),
    "link": (links.upgrade_predictor, links.upgrade_network),
    "hierarchy": (hierarchy.upgrade_predictor, hierarchy.upgrade_network),
    "translation": (translation.upgrade_predictor, translation.upgrade_network),
}


def upgrade_config(config: JsonObject) -> JsonObject:
    """A config.json as today's, but for its `format_version`, and its `learners`, which `upgrade_learner` takes."""
    if config["format_version"] >= FORMAT_VERSION:
        return config
    layout, is_finished = config["layout"], "inputs" not in config
    first_edition = layout is not None and layout.get("edition", 1) == 1
    files = config.get("files")
    if config["format_version"] == 1:
        # It has no checksums, and so no list of its files.
        names = ["vocabulary.model"] if layout is None else ["items.csv", "sample.json"][: 2 if is_finished else 1]
        files = dict.fromkeys(names)
    return config | {
        "options": upgrade_options(config["options"], first_edition and layout["kind"] == "paths"),
        "old_options": config["options"],
        "layout": None if layout is None else upgrade_layout(layout),
        # A translator had nothing to say there.
        "learners": config.get("members", [{}]),
        "files": files,
    }


def upgrade_learner(
    config: JsonObject, record: JsonObject, tensors: Mapping[str, Tensor], files: Mapping[str, object]
) -> Stored:
    """One of the `learners` of an upgraded config, with the content of its weights file."""
    if config["format_version"] >= FORMAT_VERSION:
        return Stored(record, tensors, files)
    upgrade = _UPGRADES[config["options"]["task"]][0]
    return upgrade(OldPredictor(config, record, tensors))._replace(files=files)


def upgrade_checkpoint(config: JsonObject, facts: JsonObject, state: State) -> tuple[JsonObject, State]:
    """A checkpoint of the run with this upgraded config. A run that was resumed may have some of each format."""
    if "learner" in facts:
        return facts, state
    member = facts.get("member", {})
    upgraded = {"run": facts["run"], "chosen": member.get("chosen", {}), "position": member.get("networks", 1) - 1}
    if "members" in facts:
        # A member of auto. It was stopped by the items that now calibrate, so it is not used again.
        return upgraded | {"learner": None}, state
    stored = _UPGRADES[config["options"]["task"]][1](OldPredictor(config, member, state.best))
    if config["options"]["task"] == "hierarchy" and state.running:
        state = state._replace(running=hierarchy.upgrade_optimiser(state.running))
    return upgraded | {"learner": stored.record}, state._replace(best=dict(stored.tensors))


def upgrade_metrics(config: JsonObject, metrics: JsonObject) -> JsonObject:
    """A hierarchy's reconstruction was stored as a validation and a test score, though nothing is held out for it."""
    if config["format_version"] >= FORMAT_VERSION or "map" not in metrics.get("scores", {}):
        return metrics
    scores = dict(metrics["scores"])
    metrics = metrics | {"reconstruction": {"map": scores.pop("map")["test"]}, "scores": scores}
    if metrics["metric"] != "map":
        return metrics
    undefined = [None] * len(metrics["test"])
    return metrics | {"val": undefined, "test": undefined, "test_mean": None, "test_std": None}


def note_on_reading(format_version: int) -> str:
    """A sentence for the user whose old run or study does not recognise its data."""
    if format_version >= FORMAT_VERSION:
        return ""
    return (
        " If the files are the same, this release reads them differently from the one that began it, as CHANGELOG.md "
        "says, and it cannot go on."
    )


def note_on_resuming(config: JsonObject) -> str:
    """A warning for the user whose old run goes on as another model than it began as, or else an empty text."""
    if config.get("old_options", {}).get("model") != MIXED_FORMS:
        return ""
    return f"This run of {MIXED_FORMS} goes on as nkf alone. A new run of rkf is quicker, and usually more accurate."
