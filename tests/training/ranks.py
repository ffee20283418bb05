"""What each process of test_teams.py runs: python -m tests.training.ranks FILE, which saves to FILE and its rank."""

import sys

import numpy as np
import torch

from hyperform.data.read import read
from hyperform.options import parse
from hyperform.training import feeds, launching, sampled
from hyperform.training.console import Progress
from hyperform.training.fitting import _Job
from hyperform.training.loop import differentiate
from hyperform.training.plan import make_plan
from tests.helpers import molecules, perturbed, town

NODES, EDGES = town(81)
GRAPH = {"nodes": NODES, "edges": EDGES, "share": 0.5, "bins": 0}
GAPS = molecules().assign(odd=lambda table: np.where(table.index % 3, table.index % 2, None))
CASES = {
    "sampled": GRAPH | {"target": "club", "fanout": 99},
    "whole": GRAPH | {"target": "age", "fanout": 0},
    "links": GRAPH | {"task": "link", "fanout": 99},
    "molecules": {"molecules": GAPS, "target": ["amine", "odd"], "split": "random", "balance": True},
}


def task_and_network(**given):
    """With their plan. The network is untrained, and its batch statistics are frozen."""
    inputs, options = parse(given)
    plan = make_plan(read(None, inputs, task=options.task), options)
    job = _Job(plan, 0, {}, Progress(False), None)
    torch.manual_seed(0)
    network = perturbed(job.member.add_network())
    for module in network.modules():
        module.train(not isinstance(module, torch.nn.BatchNorm1d))
    return plan, job.task, network


def gradient(network):
    return torch.cat([weight.grad.flatten() for weight in network.parameters() if weight.grad is not None])


def findings():
    """For each case: the loss and gradient of an odd batch and of a single item, and the test score and outputs."""
    found = {}
    for name, given in CASES.items():
        plan, task, network = task_and_network(**given, dropout=0, hidden=8)
        batch = task.batches()[0]
        for size in (7, 1):
            loss = differentiate(network, task, batch[:size])
            found[name, size] = torch.cat([torch.tensor([loss]), gradient(network)])
        task.val = plan.splits[0].test
        found[name, "score"] = torch.tensor(task.validate(network))
        found[name, "outputs"] = feeds.all_outputs(task.feed, network, task.val)
    return found


if __name__ == "__main__":
    feeds._CELLS_A_BATCH, sampled._COORDINATES_A_CHUNK = 70, 200
    with launching.assembled(None, "cpu") as team, team.working():
        assert team.size == 2
        torch.save(findings(), f"{sys.argv[1]}{team.rank}")
