import pytest

from hyperform.data.features import Columns
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import Purpose
from hyperform.data.layout import Layout
from hyperform.data.read import read
from hyperform.runs.migrate.layout import upgrade_layout

SETTINGS = ("unify_spellings", "unwrap_longitudes", "precise_item_keys")
NO_COLUMNS = {"numeric": [], "categorical": []}
FORMAT_1 = {
    "nodes": {"numeric": ["lat", "lon"], "categorical": ["zone"]},
    "edges": NO_COLUMNS,
    "items": NO_COLUMNS,
    "edge_weight": None,
    "id_column": "id",
    "directed": True,
    "kind": "paths",
    "key_column": None,
    "coordinates": None,
    "edgeless": False,
    "matrix": False,
}
FORMAT_2 = FORMAT_1 | {"tables": {}, "bipartite": False, "edge_time": None}


def test_a_layout_survives_json():
    layout = Layout(Columns(["x"]), censored="drop", target_units={"y": "nM"}, unwrap_longitudes=False)
    assert Layout.from_json(layout.to_json()) == layout


@pytest.mark.parametrize(
    ("stored", "is_current"), [(FORMAT_1, False), (FORMAT_2 | {"edition": 1}, False), (FORMAT_2 | {"edition": 2}, True)]
)
def test_an_old_run_sees_new_input_as_its_weights_expect(tmp_path, stored, is_current):
    layout = Layout.from_json(upgrade_layout(stored))
    assert [getattr(layout, name) for name in SETTINGS] == [is_current] * 3

    (tmp_path / "trips.csv").write_text("id,lat,lon,zone\na,10,179,1.0\na,11,-179,1\n", "utf-8")
    points = read(None, Inputs.parse({"paths": tmp_path / "trips.csv"}), Purpose(layout)).nodes
    assert points.numbers[1, 1] == (181 if is_current else -179)
    assert points.categories[0][0] == ("1" if is_current else "1.0")
