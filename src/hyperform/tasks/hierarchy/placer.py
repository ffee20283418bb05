"""Ranking the terms of a hierarchy as parents of a new one."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hyperform.data.kinds.hierarchies.terms import Term
from hyperform.models.ranker import LinearRanker, Lists, Ranker
from hyperform.tasks.hierarchy import evidence
from hyperform.tasks.hierarchy.encoder import TextEncoder, as_tensor
from hyperform.tasks.hierarchy.evidence import Case, Evidence

FEWEST_TAUGHT = 10
_MOST_TAUGHT, _TURNS = 2000, 4
_LIKELY = 32
# An encoder is trained on the taught terms, their ancestors, and so many others.
_BYSTANDERS = 1000


class Placer(nn.Module):
    """The mean of two rankers. Their last input is the distance under `encoders`, each taught half of the terms."""

    def __init__(self, views: int, features: int, distance: bool) -> None:
        super().__init__()
        self.encoders: Any = nn.ModuleList(TextEncoder(features).eval() for _ in range(2 * distance))
        inputs = evidence.inputs(views) + distance
        self.ranker, self.linear = Ranker(inputs), LinearRanker(inputs)

    @torch.no_grad()
    def fit(self, known: Evidence, terms: Sequence[Term], taught: np.ndarray) -> None:
        """Take each of the `taught` terms out in turn, and learn to put it back."""
        taught, vectors = taught[torch.randperm(len(taught))[:_MOST_TAUGHT].numpy()], known.texts.vectors
        cases = known.cases([terms[term] for term in taught], vectors[taught], taught, taught=True)
        shortlists = [case[:2] for case in cases]
        rows = [torch.from_numpy(rows) for _, rows in shortlists]
        if self.encoders:
            nearness = self._out_of_fold(known, terms, taught, [candidates for candidates, _ in shortlists])
            rows = [torch.column_stack([own, nearness[place]]) for place, own in enumerate(rows)]
        wrong, weights, right = (
            torch.zeros(len(rows), 2 * _LIKELY, rows[0].size(1)),
            torch.zeros(len(rows), 2 * _LIKELY),
            [],
        )
        for place, (term, (candidates, _), own) in enumerate(zip(taught, shortlists, rows, strict=True)):
            true = torch.from_numpy(np.isin(candidates, known.parents[[term]].indices))
            right.append(own[true])
            # The likeliest wrong candidates are all shown, and a few stand for the rest.
            likely, rest = own[~true][:_LIKELY], own[~true][_LIKELY:]
            shown = torch.cat([likely, rest[torch.randperm(len(rest))[:_LIKELY]]])
            wrong[place], weights[place, : len(shown)] = own[0], 1
            wrong[place, : len(shown)] = shown
            weights[place, _LIKELY:] *= max(1, len(rest) / _LIKELY)
        owner = torch.arange(len(rows)).repeat_interleave(torch.tensor(list(map(len, right))))
        self.linear.fit(lists := Lists(wrong, weights, torch.ones(len(rows)), torch.cat(right), owner))
        self.ranker.fit(lists, steps=40 + len(rows) // 8)

    def _out_of_fold(
        self, known: Evidence, terms: Sequence[Term], taught: np.ndarray, lists: list[np.ndarray]
    ) -> dict[int, Tensor]:
        """Train the encoders. A term's distances are from the one that has not seen it, with its own links hidden."""
        features, found = known.texts.features(terms, known.texts.vectors), dict[int, Tensor]()
        x, others = as_tensor(features), np.flatnonzero(known.present)
        for fold, encoder in enumerate(self.encoders):
            own, drawn = taught[fold::2], others[torch.randperm(len(others))[:_BYSTANDERS].numpy()]
            kept = np.unique(np.r_[own, drawn, known.tree.ancestors[np.r_[own, drawn]].indices])
            links = known.links[:, np.isin(known.links[0], kept) & ~np.isin(known.links[0], taught[1 - fold :: 2])]
            encoder.fit(features[kept], kept.searchsorted(links), kept.searchsorted(own))
            for places in np.array_split(np.arange(1 - fold, len(taught), 2), _TURNS):
                parents = encoder.parents(x, known.links[:, ~np.isin(known.links[0], taught[places])])
                nearness = encoder.nearness(as_tensor(features[taught[places]]), parents)
                found |= {place: torch.from_numpy(nearness(row, lists[place])) for row, place in enumerate(places)}
        return found

    @torch.no_grad()
    def rank(
        self, known: Evidence, terms: Sequence[Term], new: Sequence[Term], vectors: np.ndarray, own: np.ndarray
    ) -> Iterator[tuple[Case, np.ndarray]]:
        """Each new term's case, and its candidates' log probabilities. The last three are as for `Evidence.cases`.

        Each term is scored by itself, so its result does not depend on the other terms.
        """
        if self.encoders:
            features, new_features = (
                known.texts.features(terms, known.texts.vectors),
                known.texts.features(new, vectors),
            )
            all_points = [encoder.parents(as_tensor(features), known.links) for encoder in self.encoders]
        for place, case in enumerate(known.cases(new, vectors, own)):
            rows = torch.from_numpy(case.rows)
            if self.encoders:
                x, nearness = as_tensor(new_features[[place]]), []
                for encoder, points in zip(self.encoders, all_points, strict=True):
                    if own[place] >= 0:
                        points = encoder.parents_without(features, known.links, points, own[place])
                    nearness.append(encoder.nearness(x, points[case.candidates])(0, np.arange(len(rows))))
                rows = torch.column_stack([rows, torch.from_numpy(np.mean(nearness, 0))])
            yield case, ((self.ranker(rows) + self.linear(rows)[:, 0]) / 2).double().log_softmax(0).numpy()
