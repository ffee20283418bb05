"""The learner that places terms in a hierarchy."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from scipy import special

from hyperform.data.kinds.hierarchies.dataset import Hierarchy, from_json
from hyperform.data.kinds.hierarchies.terms import Term
from hyperform.errors import listing
from hyperform.learners.base import Learner, State
from hyperform.learners.placer.candidates import CandidateSearch, Queries
from hyperform.learners.placer.options import PlacingOptions
from hyperform.learners.placer.ranking import ParentRanker, RankerShape
from hyperform.learners.placer.similarity import TextIndex, words
from hyperform.learners.placer.text_model import TextModel
from hyperform.tasks.hierarchy.prediction import Placements
from hyperform.training.monitor import Monitor
from hyperform.training.processes import find_device, seeded

_log = logging.getLogger("hyperform")

TERMS_FILE = "terms.json"
# With fewer training terms no ranker is trained, and a softmax of this multiple of the similarity decides.
_FEWEST_TRAINING_TERMS, _SIMILARITY_SCALE = 10, 10
# A term that is not on the shortlist scores its similarity plus the first. No candidate scores under the second.
_OFF_SHORTLIST, _LEAST_LOG_PROBABILITY = -1000, -900


class Parent(NamedTuple):
    position: int  # in the hierarchy
    probability: float


def stored_hierarchy(state: State) -> Hierarchy:
    """The hierarchy that a learner has stored among its files."""
    content = state.files[TERMS_FILE]
    if not isinstance(content, dict):
        raise ValueError(f"{TERMS_FILE} holds no hierarchy")
    return from_json(content, TERMS_FILE)


class Placer(Learner[PlacingOptions, Hierarchy, Placements]):
    """Ranks a hierarchy's terms as the parents of a term, from its text. It makes no use of the terms' free points.

    Inside, the terms are numbered in the order of a hash of their ids. The numbers decide the tokens' hash buckets, the
    random draws and all ties. Files are often sorted by parent, so the order of their rows would reveal where a
    held-out term belongs.

    Args:
        held_out: The positions of the terms whose links were not used in training.
        vectors: `[terms, 2, width]` in float16, from `TextModel.embed`. Without a pretrained model the width is 0.
        revision: The pretrained model's commit on the Hub, if it has one.
        hashed_order: If False, the terms keep the order of their file.
    """

    def __init__(
        self,
        options: PlacingOptions,
        hierarchy: Hierarchy,
        held_out: np.ndarray,
        vectors: np.ndarray,
        revision: str | None,
        hashed_order: bool = True,
    ) -> None:
        super().__init__(options)
        self.hierarchy = hierarchy
        self.held_out = held_out
        self.vectors = vectors
        self.revision = revision
        self.hashed_order = hashed_order
        self.ranker: ParentRanker | None = None
        # The position in the hierarchy of the term with each number, and the reverse.
        self._positions = _by_hash(hierarchy.ids) if hashed_order else np.arange(len(hierarchy.ids))
        self._numbers = self._positions.argsort()

    def _add_ranker(self, shape: RankerShape) -> ParentRanker:
        self.ranker = ParentRanker(shape)
        self.networks = [self.ranker]
        return self.ranker

    @cached_property
    def _texts(self) -> TextIndex:
        return TextIndex([self.hierarchy.terms[term] for term in self._positions], self.vectors[self._positions])

    def _search_without(self, absent: np.ndarray) -> CandidateSearch:
        """The search for parents among all terms but the leaves at these positions."""
        tree = self.hierarchy.tree.renumbered(self._positions)
        return CandidateSearch(tree, self._texts, ~np.isin(self._positions, absent))

    @classmethod
    def fit(
        cls, options: PlacingOptions, data: Hierarchy, train: np.ndarray, val: np.ndarray, monitor: Monitor
    ) -> Self:
        """Train on the links of the `train` terms. The other terms' text still counts in TF-IDF's weights."""
        vectors, revision = _no_vectors(data.terms), None
        if options.pretrained_model is not None:
            model = TextModel(options.pretrained_model, None, str(find_device(options.device)))
            vectors, revision = model.embed(data.terms), model.revision
        placer = cls(options, data, np.setdiff1d(np.arange(len(data.ids)), train), vectors, revision)
        search, texts = placer._search_without(placer.held_out), placer._texts
        has_text = np.array([any(term) for term in texts.terms])
        training_terms = np.flatnonzero(search.present & (search.tree.depths > 0) & has_text)
        if len(training_terms) >= _FEWEST_TRAINING_TERMS:
            with seeded(options.seed, torch.device("cpu")):
                ranker = placer._add_ranker(RankerShape(texts.measures, texts.feature_width, options.uses_encoder))
                ranker.fit(search, training_terms)
        return placer

    def predict(self, data: Hierarchy, items: np.ndarray, device: torch.device) -> Placements:
        """Place some of the hierarchy's own terms among the training terms."""
        queries = Queries([data.terms[item] for item in items], self.vectors[items], self._numbers[items])
        shape = len(items), len(self._numbers)
        placements = Placements(np.empty(shape), np.empty(shape, np.float32), np.empty(len(items), int))
        for row, (scores, cosines) in enumerate(self._scores(self._search_without(self.held_out), queries)):
            placements.scores[row] = scores[self._numbers]
            placements.text_scores[row] = cosines[self._numbers]
            placements.best_parents[row] = self._positions[scores.argmax()]
        return placements

    def best_parents(self, ids: list[str], terms: Sequence[Term], top: int, device: torch.device) -> list[list[Parent]]:
        """For each new term, its `top` most probable parents among all the hierarchy's terms, the best first."""
        vectors = self._embed(terms, device)
        positions = self._positions_of(ids, terms)
        queries = Queries(terms, vectors, np.where(positions < 0, -1, self._numbers[positions]))
        parents = []
        for scores, _ in self._scores(self._search_without(self.held_out[:0]), queries):
            best = [number for number in np.argsort(-scores, kind="stable")[:top] if scores[number] > -np.inf]
            parents.append([Parent(self._positions[number], np.exp(scores[number])) for number in best])
        return parents

    def parent_probabilities(self, positions: np.ndarray) -> Iterator[np.ndarray]:
        """For each of some of the hierarchy's own terms, every term's probability as its parent once it is removed."""
        terms = [self.hierarchy.terms[position] for position in positions]
        queries = Queries(terms, self.vectors[positions], self._numbers[positions])
        for scores, _ in self._scores(self._search_without(self.held_out[:0]), queries, with_true_parents=True):
            yield np.exp(scores[self._numbers])

    def _scores(
        self, search: CandidateSearch, queries: Queries, with_true_parents: bool = False
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each query, two scores of each numbered term as its parent: its log probability and its text's cosine."""
        if self.ranker is None:
            for shortlist in search.shortlists(queries):
                yield special.log_softmax(_SIMILARITY_SCALE * shortlist.similarity), shortlist.cosine
            return
        for shortlist, log_probabilities in self.ranker.rank(search, queries, with_true_parents):
            scores = shortlist.similarity.astype(float) + _OFF_SHORTLIST
            scores[shortlist.candidates] = log_probabilities.clip(_LEAST_LOG_PROBABILITY)
            yield scores, shortlist.cosine

    def _embed(self, terms: Sequence[Term], device: torch.device) -> np.ndarray:
        """New terms' vectors under the pretrained model of training."""
        if self.options.pretrained_model is None:
            return _no_vectors(terms)
        model = TextModel(self.options.pretrained_model, self.revision, str(device))
        model.check_unchanged(self.hierarchy.terms, self.vectors)
        return model.embed(terms, batch_size=1)

    def _positions_of(self, ids: list[str], terms: Sequence[Term]) -> np.ndarray:
        """Each term's position if the hierarchy has it already, or else -1. Under another name, an id is a new term."""
        hierarchy = self.hierarchy
        positions = pd.Index(hierarchy.ids, dtype=object).get_indexer(ids)
        descendant_counts = np.bincount(hierarchy.tree.ancestors.indices, minlength=len(hierarchy.ids))
        for row in np.flatnonzero(positions >= 0).tolist():
            names = {words(terms[row].name), words(hierarchy.terms[positions[row]].name)} - {()}
            # Removing the only root would leave no parent.
            is_only_root = descendant_counts[positions[row]] == len(hierarchy.ids) - 1
            if len(names) > 1 or is_only_root:
                positions[row] = -1
        if (positions >= 0).any():
            _log.warning(
                "These terms are already in the hierarchy, so each is removed with its descendants before it is "
                "placed: %s.",
                listing(map(repr, hierarchy.ids[positions[positions >= 0]]), 3),
            )
        return positions

    def state(self) -> State:
        config = {
            "hashed_order": self.hashed_order,
            "text_model_revision": self.revision,
            "ranker": None if self.ranker is None else self.ranker.shape._asdict(),
        }
        tensors = {"held_out": torch.from_numpy(self.held_out), "vectors": torch.from_numpy(self.vectors)}
        if self.ranker is not None:
            tensors |= self.ranker.state_dict()
        return State(config, tensors, files={TERMS_FILE: self.hierarchy.to_json()})

    @classmethod
    def from_state(cls, options: PlacingOptions, state: State) -> Self:
        hierarchy, config, weights = stored_hierarchy(state), state.config, dict(state.tensors)
        held_out, vectors = weights.pop("held_out").numpy(), weights.pop("vectors").numpy()
        if vectors.shape[:-1] != (len(hierarchy.ids), 2):
            raise ValueError("its text vectors do not fit its terms")
        placer = cls(options, hierarchy, held_out, vectors, config["text_model_revision"], config["hashed_order"])
        if config["ranker"] is not None:
            placer._add_ranker(RankerShape(**config["ranker"])).load_state_dict(weights)
        return placer


def _by_hash(ids: np.ndarray) -> np.ndarray:
    """The positions of some ids in the order of their SHA-256."""
    return np.argsort([hashlib.sha256(key.encode(errors="surrogatepass")).digest() for key in ids], kind="stable")


def _no_vectors(terms: Sequence[Term]) -> np.ndarray:
    return np.zeros((len(terms), 2, 0), np.float16)
