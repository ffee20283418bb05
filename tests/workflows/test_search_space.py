import pytest

from hyperform.workflows.tune.space import search_space, starts
from tests.helpers import plan_of


@pytest.mark.parametrize("model", ["hkn", "skn", "gcn", "hgcn", "forest"])
@pytest.mark.parametrize("dataset", ["disease-tree", "paths"])
def test_each_start_lies_in_the_space(dataset, model):
    plan = plan_of(dataset=dataset, model=model)
    space = search_space(plan, set())
    first, *others = starts(plan, space)
    assert first == {name: getattr(plan.options, name) or 0 for name in space}
    assert bool(others) == (dataset == "disease-tree" and model != "forest")
    for start in (first, *others):
        assert start.keys() == space.keys()
        for name, values in space.items():
            assert values[0] <= start[name] <= values[1] if isinstance(values, tuple) else start[name] in values
