"""The layouts of formats 1 and 2, which say how a run reads its input."""

from hyperform.options import JsonObject


def upgrade_layout(stored: JsonObject) -> JsonObject:
    """Convert a stored layout of format 1 or 2 to today's format.

    Format 2 numbered the rules for reading by an `edition`, and format 1 always used edition 1. Three of the
    differences between editions 1 and 2 change what stored weights or item keys see, and so become named settings.
    Both formats also counted an edge with the weight 0 as a link, and subdivided no mesh. In every other respect an
    old run reads new input by today's rules.
    """
    absent_in_format_1: JsonObject = {"tables": {}, "bipartite": False, "edge_time": None}
    optional_in_format_2: JsonObject = {"censored": None, "target_units": {}, "ignored_columns": []}
    layout = (
        absent_in_format_1
        | optional_in_format_2
        | stored
        | {"zero_weight_is_no_link": False, "subdivide_meshes": False}
    )
    is_second_edition = layout.pop("edition", 1) > 1
    return layout | dict.fromkeys(("unify_spellings", "unwrap_longitudes", "precise_item_keys"), is_second_edition)
