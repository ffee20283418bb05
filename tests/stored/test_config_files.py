"""The TOML files that earlier releases of `tune` wrote still mean the model that they meant."""

import pandas as pd
import pytest

from tests.helpers import citations, plan_of, strokes, written


def test_a_file_from_before_propagation_does_not_gain_it(tmp_path):
    text = 'model = "hkn"\ntask = "node"\nlayers = 3\nshare = 0.5\nvirtual_node = false\nensemble = 1\n'
    of_tune = plan_of(**citations(), config=written(tmp_path, f"# Validation accuracy: 0.8\n{text}", "a.toml")).options
    of_user = plan_of(**citations(), config=written(tmp_path, text, "b.toml")).options
    assert (of_tune.layers, of_tune.propagate, of_tune.consistency, of_tune.direct) == (3, 0, 0, False)
    assert (of_user.layers, of_user.propagate) == (3, 10)


@pytest.mark.parametrize("model", ["hkn", "heuristic"])
def test_a_file_of_links_from_before_ease_does_not_gain_it(tmp_path, model):
    pairs = [(user, item) for user in range(40) for item in range(30) if (user + item) % 4 == 0]
    purchases = {"edges": pd.DataFrame(pairs, columns=["user", "item"]), "bipartite": True}
    file = written(tmp_path, f'# Validation auroc: 0.8\nmodel = "{model}"\ntask = "link"\nhide = 0.25', "best.toml")
    assert plan_of(**purchases, config=file).options.ease_penalty == 0
    assert plan_of(**purchases, model=model, task="link").options.ease_penalty != 0


@pytest.mark.parametrize(("extra", "model"), [("", "rkf"), ("trained_share = 1.0", "nkf"), ("rotate = true", "nkf")])
def test_the_mix_of_forms_becomes_the_part_that_had_the_weight(tmp_path, extra, model):
    text = f'model = "nkf+rkf"\ntask = "graph"\nlr = 0.02\nforms = 16\nrandom_forms = 64\n{extra}'
    options = plan_of(paths=strokes(), target="sense", config=written(tmp_path, text, "best.toml")).options.to_json()
    assert options.items() >= ({"model": model} | ({"forms": 16} if model == "nkf" else {"random_forms": 64})).items()
