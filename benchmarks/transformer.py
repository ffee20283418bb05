"""A training step of each translator, on the same batches of Multi30k: python benchmarks/transformer.py"""

from collections.abc import Callable

import torch
from common import milliseconds

from hyperform.optim import RiemannianAdam, param_groups
from hyperform.options import parse
from hyperform.training.loop import differentiate
from hyperform.training.translation.plan import make_plan
from hyperform.training.translation.task import Translation
from hyperform.training.translation.translator import Translator

BATCHES, MODELS = 10, ("hkn", "hybonet", "transformer")


def steps(model: str, dropout: float) -> Callable[[], None]:
    plan = make_plan("multi30k", *parse({"model": model, "dropout": dropout}))
    translator = Translator.new(plan.options, plan.vocabulary, plan.source())
    network = translator.network
    task = Translation(translator, plan.train, plan.corpus.parts["val"], torch.device("cpu"))
    torch.manual_seed(0)
    batches, optimizer = task.batches()[:BATCHES], RiemannianAdam(param_groups(network))

    def run() -> None:
        for batch in batches:
            differentiate(network, task, batch)
            torch.nn.utils.clip_grad_norm_(network.parameters(), plan.options.clip)
            optimizer.step()

    return run


if __name__ == "__main__":
    for dropout in (0, 0.1):
        times = milliseconds({model: steps(model, dropout) for model in MODELS}, rounds=3, repeats=1)
        for model, time in times.items():
            ratio = time / times["transformer"]
            print(f"{model}, dropout {dropout}: {time / BATCHES:.0f} ms, {ratio:.2f} times the Euclidean transformer's")
