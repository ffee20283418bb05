import pytest
import torch

from hyperform import InputError
from hyperform.training.loop import best_of, train
from hyperform.training.settings import Schedule


class Scripted:
    """A weight that grows each epoch, and validation results given beforehand."""

    higher_is_better = True

    def __init__(self, results):
        self.results, self.weights = iter(results), []

    def batches(self):
        return [None]

    def loss(self, network, batch):
        return -network.weight.sum()

    def validate(self, network):
        self.weights.append(network.weight.item())
        return next(self.results)


def run(results, **schedule):
    network, task = torch.nn.Linear(1, 1), Scripted(results)
    settings = {"epochs": 20, "patience": 2, "lr": 0.1, "weight_decay": 0} | schedule
    history = train(network, task, Schedule(**settings), lambda epoch: None)
    return network, task, best_of(history, True), history


def test_stops_early_and_returns_to_the_best_epoch():
    network, task, best, history = run([(0.5, 3), (0.7, 2), (0.7, 1), (0.6, 0.5), (0.6, 1), (0.6, 1), (0.9, 0)])
    assert (best.epoch, len(history)) == (3, 6)
    assert network.weight.item() == task.weights[2]


def test_the_learning_rate_halves():
    _, task, _, _ = run([(score, 1) for score in range(5)], epochs=5, halve_every=2)
    assert torch.tensor(task.weights).diff().tolist() == pytest.approx([0.1, 0.05, 0.05, 0.025], rel=1e-4)


def test_a_loss_that_is_not_finite_stops_training():
    with pytest.raises(InputError, match="epoch 2"):
        run([(0.5, 1), (0.5, float("nan"))])
