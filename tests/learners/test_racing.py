"""Open choices are raced where there is enough validation to judge them early."""

from collections import Counter

import pytest

import hyperform
from hyperform.runs.results import chosen_by_validation
from hyperform.training import loop, selection
from tests.helpers import town

NODES, EDGES = town()
OPTIONS = {"nodes": NODES, "edges": EDGES, "target": "club", "epochs": 7, "splits": 1}


@pytest.fixture
def epochs(monkeypatch):
    """How far each network is trained, known by the loss of its first epoch."""
    counts, firsts, epoch = Counter(), {}, loop._Trainer.epoch

    def counted(learner, objective, number):
        ended = epoch(learner, objective, number)
        counts[firsts.setdefault(learner.network, ended.val_loss)] += 1
        return ended

    monkeypatch.setattr(loop._Trainer, "epoch", counted)
    monkeypatch.setattr(selection, "_FINAL_EPOCH", 4)
    return counts


def test_the_winner_is_the_network_that_its_choices_give_alone(monkeypatch, epochs):
    monkeypatch.setattr(selection, "RACED_FROM", 1)
    raced = hyperform.fit(**OPTIONS)
    assert sorted(epochs.values()) == [2, 2, 4, 7]
    alone = hyperform.fit(**OPTIONS | chosen_by_validation(raced.results.options, raced.results.learners[0]))
    assert raced.predictions.equals(alone.predictions)


def test_few_validation_items_are_not_trusted_early(epochs):
    hyperform.fit(**OPTIONS)
    assert set(epochs.values()) == {7}
