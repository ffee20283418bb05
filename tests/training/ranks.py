"""What each process of test_processes.py runs: python -m tests.training.ranks FILE. It saves to FILE and its rank."""

import sys

import numpy as np
import torch

from hyperform.learners.base import fit_encodings
from hyperform.training import inference, launching
from hyperform.training.loaders import objects
from hyperform.training.loop import differentiate
from tests.helpers import molecules, perturbed, plan_of, town

NODES, EDGES = town(81)
GRAPH = {"nodes": NODES, "edges": EDGES, "share": 0.5, "bins": 0}
GAPS = molecules().assign(odd=lambda table: np.where(table.index % 3, table.index % 2, None))
CASES = {
    "sampled": GRAPH | {"target": "club", "fanout": 99},
    "whole": GRAPH | {"target": "age", "fanout": 0},
    "consistent": GRAPH | {"target": "club", "fanout": 0, "consistency": 1},
    "propagated": GRAPH | {"target": "club", "fanout": 99, "propagate": 10, "batch_size": 32},
    "links": GRAPH | {"task": "link", "model": "hkn", "fanout": 99},
    "molecules": {"molecules": GAPS, "target": ["amine", "odd"], "split": "random", "balance": True, "model": "hkn"},
}


def objective_and_network(**given):
    """A plan, its first split's objective, and an untrained network whose batch statistics are frozen."""
    plan = plan_of(**given)
    options = plan.options.updated({name: values[0] for name, values in plan.options.open_choices.items()})
    data, learner_class = (plan.visible(0), *plan.problem.splits[0][:2]), options.learner_class()
    encodings = fit_encodings(options, *data)
    objective = learner_class._objective(options, *encodings, *data)
    torch.manual_seed(0)
    network = perturbed(learner_class(options, *encodings).network)
    for module in network.modules():
        module.train(not isinstance(module, torch.nn.BatchNorm1d))
    return plan, objective, network


def gradient(network):
    return torch.cat([weight.grad.flatten() for weight in network.parameters() if weight.grad is not None])


def findings():
    """For each case: the loss and gradient of an odd batch and of a single item, and the test score and outputs."""
    found = {}
    for name, given in CASES.items():
        plan, objective, network = objective_and_network(**given, dropout=0, hidden=8)
        batch = objective.batches()[0]
        for size in (7, 1):
            loss = differentiate(network, objective, batch[:size])
            found[name, size] = torch.cat([torch.tensor([loss]), gradient(network)])
        objective.val = plan.problem.splits[0].test
        found[name, "score"] = torch.tensor(objective.validate(network))
        if plan.task.name != "link":
            found[name, "outputs"] = inference.all_outputs(objective.loader, network, objective.val)
    return found


if __name__ == "__main__":
    objects._CELLS_A_BATCH, inference._COORDINATES_A_CHUNK = 70, 200
    with launching.assembled(None, "cpu", "") as group, group.active():
        assert group.size == 2
        torch.save(findings(), f"{sys.argv[1]}{group.rank}")
