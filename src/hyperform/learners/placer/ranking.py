"""The networks that rank a shortlist of possible parents, and their training."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hyperform.learners.placer.candidates import CandidateSearch, Queries, Shortlist, feature_count
from hyperform.learners.placer.encoder import TextEncoder, as_tensor
from hyperform.models.ranker import LinearRanker, Lists, Ranker

_MOST_TRAINING_TERMS = 2000
# A training example has the first so many negatives of its shortlist, and as many that are drawn from the rest.
_NEGATIVES = 32
# An encoder's graph has its training terms, so many other terms, and the ancestors of both.
_OTHER_TERMS = 1000
# The terms that an encoder has not trained on get their distances in so many groups, each with its links hidden.
_GROUPS = 4


class RankerShape(NamedTuple):
    measures: int  # of similarity
    encoder_inputs: int  # the width of an encoder's input
    has_encoders: bool


class ParentRanker(nn.Module):
    """The mean of a small network and a linear model, which score each candidate from its features.

    If there are encoders, the last feature is the candidate's log probability under them. Each of the two is trained
    on half of the training terms.
    """

    def __init__(self, shape: RankerShape) -> None:
        super().__init__()
        self.shape = shape
        self._encoders = [TextEncoder(shape.encoder_inputs).eval() for _ in range(2 if shape.has_encoders else 0)]
        self.encoders = nn.ModuleList(self._encoders)
        features = feature_count(shape.measures) + shape.has_encoders
        self.ranker = Ranker(features)
        self.linear = LinearRanker(features)

    @torch.no_grad()
    def fit(self, search: CandidateSearch, training_terms: np.ndarray) -> None:
        """Remove each training term from the hierarchy in turn, and learn to rank its true parents first."""
        terms = training_terms[torch.randperm(len(training_terms))[:_MOST_TRAINING_TERMS].numpy()]
        queries = Queries([search.texts.terms[term] for term in terms], search.texts.vectors[terms], terms)
        candidates, features = [], []
        for shortlist in search.shortlists(queries, with_true_parents=True):
            candidates.append(shortlist.candidates)
            features.append(torch.from_numpy(shortlist.features))
        if self._encoders:
            for position, column in self._fit_encoders(search, terms, candidates):
                features[position] = torch.column_stack([features[position], torch.from_numpy(column)])
        is_parent = [np.isin(of_term, search.parents_of(term)) for term, of_term in zip(terms, candidates, strict=True)]
        examples = _examples(features, is_parent)
        self.linear.fit(examples)
        self.ranker.fit(examples, steps=40 + len(terms) // 8)

    def _fit_encoders(
        self, search: CandidateSearch, terms: np.ndarray, candidates: Sequence[np.ndarray]
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Train the encoders, and give each position in `terms` with its candidates' out-of-fold log probabilities."""
        features, links = search.texts.features, search.links
        x, present = as_tensor(features), np.flatnonzero(search.present)
        for fold, encoder in enumerate(self._encoders):
            in_fold, out_of_fold = terms[fold::2], terms[1 - fold :: 2]
            sampled = np.r_[in_fold, present[torch.randperm(len(present))[:_OTHER_TERMS].numpy()]]
            nodes = np.union1d(sampled, search.tree.ancestors[sampled].indices)
            fold_links = links[:, np.isin(links[0], nodes) & ~np.isin(links[0], out_of_fold)]
            encoder.fit(features[nodes], nodes.searchsorted(fold_links), nodes.searchsorted(in_fold))
            for group in np.array_split(np.arange(1 - fold, len(terms), 2), _GROUPS):
                parents = encoder.parent_points(x, links[:, ~np.isin(links[0], terms[group])])
                for position, query in zip(group, encoder.query_points(features[terms[group]]), strict=True):
                    yield position, encoder.log_probabilities(query, parents[candidates[position]])

    @torch.no_grad()
    def rank(
        self, search: CandidateSearch, queries: Queries, with_true_parents: bool = False
    ) -> Iterator[tuple[Shortlist, np.ndarray]]:
        """Each query's shortlist, and its candidates' log probabilities. No query's result depends on the others."""
        texts = search.texts
        parent_points = [encoder.parent_points(as_tensor(texts.features), search.links) for encoder in self._encoders]
        for position, shortlist in enumerate(search.shortlists(queries, with_true_parents)):
            features = torch.from_numpy(shortlist.features)
            if self._encoders:
                inputs = texts.features_of([queries.terms[position]], queries.vectors[[position]])
                columns = []
                for encoder, points in zip(self._encoders, parent_points, strict=True):
                    points = encoder.parent_points_without(
                        texts.features, search.links, points, queries.numbers[position]
                    )
                    columns.append(
                        encoder.log_probabilities(encoder.query_points(inputs)[0], points[shortlist.candidates])
                    )
                features = torch.column_stack([features, torch.from_numpy(np.mean(columns, 0))])
            logits = (self.ranker(features) + self.linear(features)[:, 0]) / 2
            yield shortlist, logits.double().log_softmax(0).numpy()


def _examples(features: Sequence[Tensor], is_parent: Sequence[np.ndarray]) -> Lists:
    """The rankers' training data, from each shortlist's `[K, features]` and which candidates are true parents."""
    negatives = torch.zeros(len(features), 2 * _NEGATIVES, features[0].size(1))
    weights = torch.zeros(len(features), 2 * _NEGATIVES)
    positives = []
    for position, (rows, is_true) in enumerate(zip(features, map(torch.from_numpy, is_parent), strict=True)):
        positives.append(rows[is_true])
        hardest, rest = rows[~is_true][:_NEGATIVES], rows[~is_true][_NEGATIVES:]
        chosen = torch.cat([hardest, rest[torch.randperm(len(rest))[:_NEGATIVES]]])
        # A short list is padded with its first candidate, which gets no weight.
        negatives[position] = rows[0]
        negatives[position, : len(chosen)] = chosen
        weights[position, : len(chosen)] = 1
        # The drawn negatives stand for all the rest.
        weights[position, _NEGATIVES:] *= max(1, len(rest) / _NEGATIVES)
    list_of_positive = torch.arange(len(features)).repeat_interleave(torch.tensor([len(rows) for rows in positives]))
    return Lists(negatives, weights, torch.ones(len(features)), torch.cat(positives), list_of_positive)
