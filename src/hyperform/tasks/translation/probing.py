"""How much of a sentence's dependency tree a frozen encoder holds."""

import logging
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hyperform.data.splits import hold_out, repeats
from hyperform.geometry import hyperboloid
from hyperform.geometry.precision import widen
from hyperform.models.probe import Probe
from hyperform.models.transformer import END, UNKNOWN, HyperbolicTransformer
from hyperform.tasks.translation.translator import Translator
from hyperform.tasks.translation.tree_scores import tree_scores
from hyperform.tasks.translation.treebank import Tree, read_treebank
from hyperform.training.loaders.sentences import by_tokens, padded
from hyperform.training.loop import train
from hyperform.training.processes import seeded
from hyperform.training.progress import Progress
from hyperform.training.settings import Schedule

_log = logging.getLogger("hyperform")

_SCHEDULE = Schedule(epochs=20, patience=4, lr=3e-3, weight_decay=0.0, halve_every=4)
_WORDS_A_BATCH, _TOKENS_AT_ONCE = 1024, 4096

Parts = dict[str, list[Tree]]


def read_parts(train: str | Path, val: str | Path | None, test: str | Path | None, seed: int) -> Parts:
    """Each part that is not given comes out of the training sentences."""
    parts = {"train": read_treebank(train)}
    for part, file in (("test", test), ("val", val)):
        if file is None:
            parts["train"], parts[part] = hold_out(parts["train"], lambda tree: tuple(tree.words), seed, train)
        else:
            parts[part] = read_treebank(file)
    _log.info("Trees: %d training, %d validation, %d test", *(len(parts[part]) for part in ("train", "val", "test")))
    for note in repeats({part: [tuple(tree.words) for tree in trees] for part, trees in parts.items()}):
        _log.warning("%s", note)
    return parts


@torch.no_grad()
def word_vectors(translator: Translator, network: Any, sentences: list[list[str]]) -> list[Tensor]:
    """Each word's mean over its pieces, on the CPU. For a hyperbolic encoder, `logmap0` of their centroid."""
    most, vectors = translator.settings.of_task.max_length, {}
    pieces = iter(translator.vocabulary.encode(translator.cased([word for words in sentences for word in words])))
    words = [[own[:most] for own in islice(pieces, len(text))] for text in sentences]
    sources = [[piece for word in sentence for piece in word] + [END] for sentence in words]
    for rows in by_tokens(np.array([[len(source)] for source in sources]), _TOKENS_AT_ONCE):
        states = network.encode(padded((sources[row] for row in rows), next(network.parameters()).device)).cpu()
        for row, state in zip(rows, widen(states), strict=True):
            counts = torch.tensor([len(word) for word in words[row]])
            shares = torch.diag(1 / counts).to(state).repeat_interleave(counts, 1)
            x = state[: shares.size(1)]
            if isinstance(network, HyperbolicTransformer):
                vectors[row] = hyperboloid.logmap0(hyperboloid.normalize(shares @ x, shares @ hyperboloid.time(x), 1))
            else:
                vectors[row] = shares @ x
    return [vectors[row].float() for row in range(len(sentences))]


class _Batch(NamedTuple):
    words: Tensor  # [B, n, d]
    distances: Tensor  # [B, n, n], and -1 for padding
    depths: Tensor  # [B, n], likewise


def _batched(trees: list[Tree], vectors: list[Tensor]) -> list[_Batch]:
    batches = []
    for rows in by_tokens(np.array([[len(tree.words)] for tree in trees]), _WORDS_A_BATCH):
        words, own = pad_sequence([vectors[row] for row in rows], batch_first=True), [trees[row] for row in rows]
        distances = np.stack([np.pad(t.distances, (0, words.size(1) - len(t.words)), constant_values=-1) for t in own])
        depths = distances[range(len(own)), [tree.root for tree in own]]
        batches.append(_Batch(words, torch.from_numpy(distances), torch.from_numpy(depths)))
    return batches


class _Probing:
    """The objective: the mean absolute error in each sentence, of the distances plus of the depths."""

    higher_is_better = False

    def __init__(self, train: list[_Batch], val: list[_Batch]) -> None:
        self.train, self.val = train, val
        self.sentences_a_batch = sum(len(batch.words) for batch in train) / len(train)

    def batches(self) -> Sequence[_Batch]:
        return [self.train[number] for number in torch.randperm(len(self.train))]

    def loss(self, network: Any, batch: _Batch) -> Tensor:
        total = torch.zeros(())
        for found, true in zip(network(batch.words), batch[1:], strict=True):
            errors, present = (found - true).abs().flatten(1), true.flatten(1) >= 0
            total = total + ((errors * present).sum(1) / present.sum(1)).sum()
        return total / self.sentences_a_batch

    def validate(self, network: Any) -> tuple[float, float]:
        loss = float(sum(self.loss(network, batch) for batch in self.val))
        return loss, loss


def _probed(translator: Translator, network: Any, parts: Parts, title: str, progress: Progress) -> dict[str, float]:
    vectors = {part: word_vectors(translator, network, [tree.words for tree in own]) for part, own in parts.items()}
    # One scale for all encoders, so that one schedule suits them.
    scale = torch.cat(vectors["train"]).square().mean().sqrt().clamp_min(1e-12)
    vectors = {part: [words / scale for words in sentences] for part, sentences in vectors.items()}
    probe = Probe(translator.settings.of_model.hidden, isinstance(network, HyperbolicTransformer))
    objective = _Probing(*(_batched(parts[part], vectors[part]) for part in ("train", "val")))
    with progress.epochs(title, _SCHEDULE.epochs, None) as report:
        train(probe, objective, _SCHEDULE, report)
    with torch.no_grad():
        found = [probe(words.unsqueeze(0)) for words in vectors["test"]]
    return tree_scores(parts["test"], [(distances[0].numpy(), depths[0].numpy()) for distances, depths in found])


def probe(translator: Translator, parts: Parts, seed: int, progress: Progress) -> pd.DataFrame:
    """The test scores of the encoder, of one that is not trained, and of the words' order alone."""
    scores, device = {}, next(translator.networks.parameters()).device
    words = translator.vocabulary.encode(translator.cased([word for tree in parts["test"] for word in tree.words]))
    if strange := sum(UNKNOWN in pieces for pieces in words):
        _log.warning("%d of %d test words have a letter that the translator never saw.", strange, len(words))
    with seeded(seed, device):
        for name, network in (("trained", translator.networks[0]), ("untrained", translator.build().to(device))):
            scores[name] = _probed(translator, network.eval(), parts, f"Probing the {name} encoder", progress)
    places = [np.arange(len(tree.words)) for tree in parts["test"]]
    scores["linear chain"] = tree_scores(parts["test"], [(abs(own - own[:, None]), own) for own in places])
    return pd.DataFrame.from_dict(scores, orient="index").rename_axis("encoder")
