"""A training step of each translator, on the same batches of Multi30k: python benchmarks/transformer.py"""

from collections.abc import Callable

import torch
from common import milliseconds

from hyperform.optim import RiemannianAdam, param_groups
from hyperform.options import parse
from hyperform.runs.plan import make_plan, read_for
from hyperform.training.loop import differentiate

BATCHES, MODELS = 10, ("hkn", "hybonet", "transformer")


def steps(model: str, dropout: float) -> Callable[[], None]:
    inputs, given = parse({"dataset": "multi30k", "model": model, "dropout": dropout})
    plan = make_plan(read_for(None, inputs, given), given)
    data = plan.problem.dataset, *plan.problem.splits[0][:2]
    translator = plan.task.predictor(plan.settings).prepare(*data, plan.settings)
    network, objective = translator.add_network(), translator.objective(*data, torch.device("cpu"))
    torch.manual_seed(0)
    batches, optimizer = objective.batches()[:BATCHES], RiemannianAdam(param_groups(network))

    def run() -> None:
        for batch in batches:
            differentiate(network, objective, batch)
            torch.nn.utils.clip_grad_norm_(network.parameters(), plan.options["clip"])
            optimizer.step()

    return run


if __name__ == "__main__":
    for dropout in (0, 0.1):
        times = milliseconds({model: steps(model, dropout) for model in MODELS}, rounds=3, repeats=1)
        for model, time in times.items():
            ratio = time / times["transformer"]
            print(f"{model}, dropout {dropout}: {time / BATCHES:.0f} ms, {ratio:.2f} times the Euclidean transformer's")
