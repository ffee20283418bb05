"""The options of formats 1 and 2: in run folders, in studies, and in the TOML files that `tune` wrote."""

from hyperform.learners.registry import options_class
from hyperform.options import JsonObject, OptionValues
from hyperform.runs.migrate import FORMAT_VERSION

# The first line of each TOML file that is written now. Those of earlier releases begin with one of the others.
CONFIG_FILE_MARK = f"# hyperform options, format {FORMAT_VERSION}"
_OLD_CONFIG_FILE_STARTS = ("# Validation ", "# The best of ")
MIXED_FORMS = "nkf+rkf"
# The keys of an old study's facts that are not options.
_STUDY_FACTS = ("format_version", "data", "edition", "searched")
# Links were scored without EASE, which is now on by default in a bipartite graph.
_WITHOUT_EASE: OptionValues = {"ease_penalty": 0.0}
# These were options of every model of links, though heuristic did not use them.
_OF_LINK_ENCODERS = ("decoder", "hide", "signatures")


def upgrade_options(stored: OptionValues, first_edition: bool = False) -> OptionValues:
    """A complete set of stored options as today's.

    The old formats listed many options that did not apply, as null or as false, and lacked those that were added later.

    Args:
        first_edition: Whether the data were read by the rules of format 1, under which a path got no lift unasked.
    """
    values = {name: value for name, value in stored.items() if value is not None}
    if values["model"] == MIXED_FORMS:
        # Its random forms had no epochs, so all that a checkpoint or a study holds is about its trained forms.
        values["model"] = "nkf"
    if values["task"] == "node":
        values = {"propagate": 0, "textbook": False} | values
    if values["task"] == "link":
        values = _WITHOUT_EASE | values
    if values["task"] == "hierarchy":
        values = {"preserve": "ancestors", "split": "random"} | values
    if first_edition:
        values.setdefault("lift", ["none"])
    fields = options_class(values["model"], values["task"]).model_fields
    return {name: value for name, value in values.items() if name in fields}


def upgrade_config_file(values: OptionValues, text: str, given_model: str | None) -> OptionValues:
    """The options of a TOML file with this text. Those of a file that an earlier `tune` wrote keep their meaning.

    `given_model` is the model that a flag puts in place of the file's, if one does.
    """
    if values.get("model") == MIXED_FORMS:
        # Validation gave the trained forms no weight, unless they were told to have it or were made to bear rotations.
        trained = values.get("trained_share", 0) > 0.5 or values.get("rotate", False)
        trained = trained if given_model is None else given_model != "rkf"
        values = values | {"model": "nkf" if trained else "rkf"}
        kept = options_class(values["model"], "graph").model_fields
        dropped = {*options_class("nkf", "graph").model_fields, "random_forms", "trained_share"} - kept.keys()
        return {name: value for name, value in values.items() if name not in dropped}
    if not text.startswith(_OLD_CONFIG_FILE_STARTS) or not isinstance(values.get("model"), str):
        return values
    if values.get("task") == "node":
        fields = options_class(values["model"], "node").model_fields
        added_later = {"propagate": 0, "textbook": False, "direct": False}
        return {name: off for name, off in added_later.items() if name in fields} | values
    if (values.get("task"), values["model"]) == ("graph", "hkn"):
        return {"direct": False} | values
    if values.get("task") == "link":
        unused = _OF_LINK_ENCODERS if values["model"] == "heuristic" else ()
        return _WITHOUT_EASE | {name: value for name, value in values.items() if name not in unused}
    return values


def upgrade_study(facts: JsonObject) -> JsonObject:
    """A study's facts, with its fixed `options` apart from its digest of the `data` and what is `searched`."""
    if facts["format_version"] >= FORMAT_VERSION:
        return facts
    options = {name: value for name, value in facts.items() if name not in _STUDY_FACTS}
    upgraded = upgrade_options(options, first_edition=facts.get("edition", 1) == 1)
    searched = facts["searched"]
    fixed = {name: value for name, value in upgraded.items() if name not in searched}
    return {"format_version": facts["format_version"], "data": facts["data"], "searched": searched, "options": fixed}
