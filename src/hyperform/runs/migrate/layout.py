"""The layouts of formats 1 and 2, which say how a run reads its input."""

from hyperform.options import JsonObject


def upgrade_layout(stored: JsonObject) -> JsonObject:
    return stored
