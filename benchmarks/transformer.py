"""A training step of each translator, on the same batches of Multi30k: python benchmarks/transformer.py"""

from collections.abc import Callable

import torch
from common import milliseconds

from hyperform.learners.translator.learner import prepare_training
from hyperform.optim import RiemannianAdam, param_groups
from hyperform.runs.arguments import parse
from hyperform.runs.plan import make_plan, read_for
from hyperform.training.loop import differentiate
from hyperform.training.monitor import Monitor

BATCHES, MODELS = 10, ("hkn", "hybonet", "transformer")


def training_steps(model: str, dropout: float) -> Callable[[], None]:
    """A function that trains a model for one step on each of the first batches."""
    inputs, given = parse({"dataset": "multi30k", "model": model, "dropout": dropout, "device": "cpu"})
    plan = make_plan(read_for(None, inputs, given), given)
    train, val, _ = plan.problem.splits[0]
    languages, objective = prepare_training(plan.options, plan.problem.dataset, train, val, Monitor())
    network = plan.options.build(len(languages.vocabulary))
    optimizer = RiemannianAdam(param_groups(network))
    torch.manual_seed(0)
    batches = objective.batches()[:BATCHES]

    def run() -> None:
        for batch in batches:
            differentiate(network, objective, batch)
            torch.nn.utils.clip_grad_norm_(network.parameters(), plan.options.clip)
            optimizer.step()

    return run


if __name__ == "__main__":
    for dropout in (0, 0.1):
        times = milliseconds({model: training_steps(model, dropout) for model in MODELS}, rounds=3, repeats=1)
        for model, time in times.items():
            ratio = time / times["transformer"]
            print(f"{model}, dropout {dropout}: {time / BATCHES:.0f} ms, {ratio:.2f} times the Euclidean transformer's")
