"""Structural probes: how much of a sentence's dependency tree a translator's frozen encoder holds."""

import logging
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from hyperform.geometry import hyperboloid
from hyperform.geometry.precision import widen
from hyperform.learners.translator.batches import padded, token_batches
from hyperform.learners.translator.learner import Translator
from hyperform.learners.translator.tree_scores import tree_scores
from hyperform.learners.translator.treebank import DependencyTree, Treebanks
from hyperform.models.probe import Probe
from hyperform.models.transformer import END, UNKNOWN, HyperbolicTransformer
from hyperform.training import loop
from hyperform.training.processes import seeded
from hyperform.training.progress import Progress
from hyperform.training.settings import Schedule

_log = logging.getLogger("hyperform")

_SCHEDULE = Schedule(epochs=20, patience=4, lr=3e-3, weight_decay=0.0, halve_every=4)
# The sizes of a batch of the probe, and of one of the encoder.
_WORDS_A_BATCH, _TOKENS_AT_ONCE = 1024, 4096


def probe(
    translator: Translator, treebanks: Treebanks, seed: int, device: torch.device, progress: Progress
) -> pd.DataFrame:
    """The test scores of the translator's encoder and of two controls: an untrained encoder, and the words' order."""
    test_words = translator.languages.encode_sources([word for tree in treebanks.test for word in tree.words])
    if unknown := sum(UNKNOWN in pieces for pieces in test_words):
        _log.warning("%d of %d test words have a letter that the translator never saw.", unknown, len(test_words))
    scores = {}
    with seeded(seed, device):
        untrained = Translator(translator.options, translator.languages)
        for name, probed in (("trained", translator), ("untrained", untrained)):
            scores[name] = _fit_and_score(probed, treebanks, device, f"Probing the {name} encoder", progress)
    positions = [np.arange(len(tree.words)) for tree in treebanks.test]
    chains = [(abs(of_words - of_words[:, None]), of_words) for of_words in positions]
    scores["linear chain"] = tree_scores(treebanks.test, chains)
    return pd.DataFrame.from_dict(scores, orient="index").rename_axis("encoder")


def _fit_and_score(
    translator: Translator, treebanks: Treebanks, device: torch.device, title: str, progress: Progress
) -> dict[str, float]:
    """Train a probe on one encoder's word vectors, and score it on the test trees."""
    unscaled = [_word_vectors(translator, [tree.words for tree in trees], device) for trees in treebanks]
    # All encoders' vectors get the same scale, so that one schedule suits them.
    scale = torch.cat(unscaled[0]).square().mean().sqrt().clamp_min(1e-12)
    train, val, test = ([vectors / scale for vectors in sentences] for sentences in unscaled)
    network = Probe(translator.options.hidden, isinstance(translator.network, HyperbolicTransformer))
    objective = _ProbeObjective(_batched(treebanks.train, train), _batched(treebanks.val, val))
    with progress.epochs(title, _SCHEDULE.epochs, None) as report:
        loop.train(network, objective, _SCHEDULE, report)
    with torch.no_grad():
        outputs = [network(vectors.unsqueeze(0)) for vectors in test]
    return tree_scores(treebanks.test, [(distances[0].numpy(), depths[0].numpy()) for distances, depths in outputs])


@torch.no_grad()
def _word_vectors(translator: Translator, sentences: list[list[str]], device: torch.device) -> list[Tensor]:
    """For each sentence, `[words, width]` on the CPU: the encoder's output, pooled over the pieces of each word."""
    network, max_length = translator.network.to(device).eval(), translator.options.max_length
    encoded = iter(translator.languages.encode_sources([word for sentence in sentences for word in sentence]))
    words = [[pieces[:max_length] for pieces in islice(encoded, len(sentence))] for sentence in sentences]
    sources = [[*(piece for word in sentence for piece in word), END] for sentence in words]
    vectors = {}
    for rows in token_batches(np.array([len(source) for source in sources]), _TOKENS_AT_ONCE):
        outputs = widen(network.encode(padded([sources[row] for row in rows], device)).cpu())
        for row, output in zip(rows, outputs, strict=True):
            piece_counts = torch.tensor([len(word) for word in words[row]])
            vectors[row] = _pooled(output, piece_counts, isinstance(network, HyperbolicTransformer)).float()
    return [vectors[row] for row in range(len(sentences))]


def _pooled(output: Tensor, piece_counts: Tensor, is_hyperbolic: bool) -> Tensor:
    """The mean of each word's consecutive rows, or for hyperbolic points `logmap0` of their centroid."""
    weights = torch.diag(1 / piece_counts).to(output).repeat_interleave(piece_counts, 1)
    pieces = output[: weights.size(1)]
    if not is_hyperbolic:
        return weights @ pieces
    return hyperboloid.logmap0(hyperboloid.normalize(weights @ pieces, weights @ hyperboloid.time(pieces), 1))


class _Batch(NamedTuple):
    words: Tensor  # [sentences, words, width]
    distances: Tensor  # [sentences, words, words], with -1 for padding
    depths: Tensor  # [sentences, words], likewise


def _batched(trees: list[DependencyTree], vectors: list[Tensor]) -> list[_Batch]:
    batches = []
    for rows in token_batches(np.array([len(tree.words) for tree in trees]), _WORDS_A_BATCH):
        words = pad_sequence([vectors[row] for row in rows], batch_first=True)
        of_batch = [trees[row] for row in rows]
        distances = np.stack(
            [np.pad(tree.distances, (0, words.size(1) - len(tree.words)), constant_values=-1) for tree in of_batch]
        )
        depths = distances[range(len(rows)), [tree.root for tree in of_batch]]
        batches.append(_Batch(words, torch.from_numpy(distances), torch.from_numpy(depths)))
    return batches


class _ProbeObjective:
    """Each sentence's mean absolute error of the distances, plus that of the depths."""

    higher_is_better = False

    def __init__(self, train: list[_Batch], val: list[_Batch]) -> None:
        self.train = train
        self.val = val
        # Dividing by the mean size of a batch, and not by each one's own, weights all sentences equally.
        self.mean_batch_size = sum(len(batch.words) for batch in train) / len(train)

    def batches(self) -> Sequence[_Batch]:
        return [self.train[number] for number in torch.randperm(len(self.train))]

    def loss(self, network: nn.Module, batch: _Batch) -> Tensor:
        total = torch.zeros(())
        for predicted, true in zip(network(batch.words), (batch.distances, batch.depths), strict=True):
            errors, is_word = (predicted - true).abs().flatten(1), true.flatten(1) >= 0
            total = total + ((errors * is_word).sum(1) / is_word.sum(1)).sum()
        return total / self.mean_batch_size

    def validate(self, network: nn.Module) -> tuple[float, float]:
        loss = float(sum(self.loss(network, batch) for batch in self.val))
        return loss, loss
