import itertools

import pytest
import torch

from hyperform.geometry import Lorentz
from hyperform.learners.translator.options import TRANSLATION_MODELS
from hyperform.models import beam
from hyperform.models.transformer import END, PAD, START, Caches
from tests.helpers import assert_near, perturbed

MODELS = ["hkn", "hybonet", "transformer"]
SOURCE = torch.tensor([[4, 5, 5, 4, END], [5, 4, END, PAD, PAD], [5, END, PAD, PAD, PAD]])


def network(model, size=6, **changes):
    options = {"hidden": 8, "layers": 2, "heads": 2, "feed_forward": 12, "dropout": 0.1, "kernel_size": 2} | changes
    kind = TRANSLATION_MODELS[model]
    applicable = {name: value for name, value in options.items() if name in kind.model_fields}
    return perturbed(kind.model_construct(**applicable).build(size)).eval()


@pytest.mark.parametrize("model", MODELS)
def test_cached_decoding_is_causal_decoding_whatever_the_padding(model):
    net = network(model)
    tokens = torch.randint(2, 6, (3, 7))
    caches = Caches()
    whole = net(SOURCE, tokens)
    memory = net.encode(SOURCE)
    steps = [net.decode(token, memory, SOURCE == PAD, caches) for token in tokens.split(1, 1)]
    assert_near(torch.cat(steps, 1), whole, 1e-4)
    assert_near(net(SOURCE[1:2, :3], tokens[1:2]), whole[1:2], 1e-4)


def test_logits_are_negated_squared_lorentzian_distances():
    net = network("hkn").double()
    states = torch.randn(5, 8, dtype=torch.float64)
    distances = Lorentz().dist(states.unsqueeze(1), net.tokens)
    assert_near(net.logits(states), net.bias - (2 * distances.cosh() - 2), 1e-9)


def test_the_three_models_are_of_one_size():
    shape = {"hidden": 64, "layers": 3, "heads": 4, "feed_forward": 256, "kernel_size": 4}
    sizes = [sum(p.numel() for p in network(model, 4000, **shape).parameters()) for model in MODELS]
    assert max(sizes) < 1.06 * min(sizes)


@pytest.mark.parametrize("model", MODELS)
def test_a_wide_beam_finds_the_best_sentence_and_a_narrow_one_the_greedy(model, monkeypatch):
    monkeypatch.setattr(beam, "EXTRA_TOKENS", 0)
    net = network(model).double()
    net.bias.data[END] -= 2

    def log_p(source, tokens):
        return net.logits(net(source.unsqueeze(0), torch.tensor([[START, *tokens]])))[0].log_softmax(1)

    for source, wide, narrow in zip(
        SOURCE, beam.search(net, SOURCE, 48, 1), beam.search(net, SOURCE, 1, 1), strict=True
    ):
        max_length = int((source != PAD).sum())
        sentences = [list(s) for length in range(max_length) for s in itertools.product((4, 5), repeat=length)]
        best = max(sentences, key=lambda s: log_p(source, s)[range(len(s) + 1), [*s, END]].mean())
        greedy = []
        while len(greedy) < max_length - 1:
            token = END + int(log_p(source, greedy)[-1, END:].argmax())
            if token == END:
                break
            greedy.append(token)
        assert (wide[wide != PAD].tolist(), narrow[narrow != PAD].tolist()) == (best, greedy)
