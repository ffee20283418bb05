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
# For each task, the options that old files may lack and whose default would now give another model, with the values
# that keep the old one.
_FORMER_DEFAULTS: dict[str, OptionValues] = {
    "node": {"propagate": 0, "textbook": False},
    "link": {"ease_penalty": 0.0},
    "hierarchy": {"preserve": "ancestors", "split": "random"},
}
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
    values = _FORMER_DEFAULTS.get(values["task"], {}) | values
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
    task, model = values.get("task"), values.get("model")
    if not (text.startswith(_OLD_CONFIG_FILE_STARTS) and task in ("node", "graph", "link") and isinstance(model, str)):
        return values
    fields = options_class(model, task).model_fields
    # A file that does not name `direct` meant the relative convolution.
    former = {"direct": False} | _FORMER_DEFAULTS.get(task, {})
    unused = _OF_LINK_ENCODERS if model == "heuristic" else ()
    kept = {name: value for name, value in values.items() if name not in unused}
    return {name: value for name, value in former.items() if name in fields} | kept


def upgrade_study(facts: JsonObject) -> JsonObject:
    """A study's facts, with its fixed `options` apart from its digest of the `data` and what is `searched`."""
    if facts["format_version"] >= FORMAT_VERSION:
        return facts
    options = {name: value for name, value in facts.items() if name not in _STUDY_FACTS}
    upgraded = upgrade_options(options, first_edition=facts.get("edition", 1) == 1)
    searched = facts["searched"]
    fixed = {name: value for name, value in upgraded.items() if name not in searched}
    return {"format_version": facts["format_version"], "data": facts["data"], "searched": searched, "options": fixed}
