import pytest

from hyperform.data.read import read
from hyperform.options import parse
from hyperform.training.plan import make_plan
from hyperform.training.search_space import search_space, starts


@pytest.mark.parametrize("model", ["hkn", "skn", "gcn", "hgcn", "forest"])
@pytest.mark.parametrize("dataset", ["disease-tree", "paths"])
def test_each_start_lies_in_the_space(dataset, model):
    inputs, options = parse({"dataset": dataset, "model": model})
    plan = make_plan(read(None, inputs), options)
    space = search_space(plan, set())
    for start in starts(plan, space):
        assert start.keys() == space.keys()
        for name, values in space.items():
            assert values[0] <= start[name] <= values[1] if isinstance(values, tuple) else start[name] in values
