import networkx
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import from_networkx

import hyperform
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import Purpose
from hyperform.data.read import read
from tests.helpers import molecules

QUICK = {"model": "hkn", "epochs": 2, "hidden": 8}


def readouts(run, data=None, **inputs):
    learner = run.results.learners[0]
    dataset = read(data, Inputs(**inputs), Purpose(run.results.layout))
    loader = learner._loader(learner.options, learner.preparation, dataset, torch.device("cpu"))
    return learner.network.eval().pooled(**loader.arguments(dataset.ids.astype(int))).detach()


def test_benzene_cyclohexane_and_methane_differ():
    run = hyperform.fit(molecules=molecules(), target="amine", **QUICK)
    found = readouts(run, molecules=pd.DataFrame({"id": range(3), "smiles": ["c1ccccc1", "C1CCCCC1", "C"]}))
    assert torch.pdist(found).min() > 0.01 * found.norm()


def test_complete_graphs_differ_even_with_equal_features():
    def graph(shape, label=0):
        return Data(torch.ones(len(shape), 1), from_networkx(shape).edge_index, y=torch.tensor([label]))

    run = hyperform.fit([graph(networkx.path_graph(3 + n % 5), n % 2) for n in range(20)], **QUICK)
    five, nine = readouts(run, [graph(networkx.complete_graph(size)) for size in (5, 9)])
    assert (five - nine).norm() > 0.1 * five.norm()


OPTIONS = [
    {},
    {"k": "1,2", "virtual_node": True, "learn_curvature": True},
    *({"readout": readout} for readout in ("centroid", "sum", "chords")),
    {"model": "gin", "readout": "forms", "k": "1,2"},
    {"model": "forest", "epochs": None, "hidden": None, "trees": 20},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_graphs_prediction_depends_on_neither_its_batch_nor_its_nodes_order(options):
    shapes = [networkx.gnp_random_graph(4 + n % 6, 0.6, seed=n) for n in range(20)]
    graphs = [Data(torch.randn(len(g), 3), from_networkx(g).edge_index, y=torch.randn(1)) for g in shapes]
    run = hyperform.fit(graphs, **QUICK | options)
    together = run.predict(graphs).prediction
    assert together.std() > 1e-3
    for number in (3, 11):
        order = torch.randperm(graphs[number].num_nodes)
        shuffled = Data(graphs[number].x[order], order.argsort()[graphs[number].edge_index].flip(1))
        assert run.predict([shuffled]).prediction[0] == pytest.approx(together[number], abs=1e-5)


@pytest.mark.parametrize("options", OPTIONS[:2], ids=str)
def test_a_molecules_prediction_does_not_depend_on_how_it_is_written(options):
    run = hyperform.fit(molecules=molecules(), target="size", **QUICK | options)
    spellings = ["Nc1ccc2C(CO)CCc2c1", "C1Cc2cc(N)ccc2C1CO", "OCC1C2=CC=C(N)C=C2CC1"]
    rows = run.predict(molecules=pd.DataFrame({"smiles": [*spellings, "C", "[Na+].[Cl-]"]}))
    assert rows.prediction[:3].tolist() == pytest.approx([rows.prediction[0]] * 3, abs=1e-5)
    assert rows.prediction.notna().all()
