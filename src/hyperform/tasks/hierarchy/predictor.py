"""The predictor of a hierarchy: its points, and what places new terms in it."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from scipy import special
from torch import nn

from hyperform.data.dataset import Split
from hyperform.data.kinds.hierarchies import Hierarchy, from_json
from hyperform.data.kinds.hierarchies.terms import Term
from hyperform.data.kinds.hierarchies.tree import Tree
from hyperform.errors import InputError, listing
from hyperform.recipes.base import Settings, Shape
from hyperform.options import Values
from hyperform.tasks.base import Predictor, Scorer
from hyperform.tasks.hierarchy import task
from hyperform.tasks.hierarchy.evidence import Evidence
from hyperform.tasks.hierarchy.placer import FEWEST_TAUGHT, Placer
from hyperform.tasks.hierarchy.text_model import TextModel
from hyperform.tasks.hierarchy.texts import Texts, words
from hyperform.training.processes import own_randomness, seeded

_log = logging.getLogger("hyperform")

# For a held-out term: the best parent found, and its true parent's rank by the model and by the text alone.
_ROW = np.dtype([("parent", int), ("rank", float), ("text_rank", float)])
# With more terms, reconstruction is measured on a sample.
_RECONSTRUCTED = 5000
# What config.json holds of a predictor that has read text.
_TEXT_FACTS = ("text_width", "placer", "term_order", "text_model_revision")


class HierarchyPredictor(Predictor):
    """The points learn from every link. The placer learns from the training terms, and never sees those points."""

    def __init__(self, settings: Settings, hierarchy: Hierarchy) -> None:
        super().__init__(settings)
        self.hierarchy, self.parts = hierarchy, nn.ModuleDict({"points": self.networks})
        self.parts.register_buffer("vectors", torch.zeros(len(hierarchy.ids), 2, 0, dtype=torch.float16))
        self.facts: Values = {}  # those of `_TEXT_FACTS` that apply
        self.trained_on = np.ones(len(hierarchy.ids), bool)

    @classmethod
    def prepare(cls, dataset: Any, train: np.ndarray, val: np.ndarray, settings: Settings) -> Self:
        return cls(settings, dataset)

    def to_json(self) -> dict[str, Any]:
        return {"networks": len(self.networks), **self.facts}

    @classmethod
    def from_json(cls, stored: Values, settings: Settings, source: Values, files: Values) -> Self:
        predictor = cls(settings, from_json(files[task.TERMS], source["name"]))
        predictor.facts = {name: stored[name] for name in _TEXT_FACTS if name in stored}
        predictor.parts.vectors = torch.zeros(
            len(predictor.trained_on), 2, stored.get("text_width", 0), dtype=torch.float16
        )
        if "placer" in stored:
            with own_randomness():
                predictor.parts["placer"] = Placer(*stored["placer"])
        return predictor

    def stored_module(self) -> nn.Module:
        return self.parts

    def build(self) -> nn.Module:
        return self.settings.recipe.build(self.settings.of_model, Shape(len(self.hierarchy.ids)))

    def objective(self, dataset: Any, train: np.ndarray, val: np.ndarray, device: torch.device) -> Any:
        return dataset.tree

    @property
    def points(self) -> Any:
        return self.networks[0]

    @cached_property
    def _order(self) -> np.ndarray:
        """The hierarchy's terms in the order in which the placer numbers them.

        These numbers decide the tokens' hash buckets, the random draws and all ties. Files are often sorted by parent,
        so the order of their rows would reveal where a held-out term belongs, and a hash of the ids is used instead.
        A run without the setting `term_order` was trained in the order of its file.
        """
        ids = self.hierarchy.ids
        if "term_order" not in self.facts:
            return np.arange(len(ids))
        return np.argsort([hashlib.sha256(key.encode(errors="surrogatepass")).digest() for key in ids], kind="stable")

    @cached_property
    def _numbers(self) -> np.ndarray:
        """The placer's number for each term of the hierarchy. `_terms`, `_tree` and `_texts` use these numbers."""
        return self._order.argsort()

    @cached_property
    def _terms(self) -> list[Term]:
        return [self.hierarchy.terms[term] for term in self._order]

    @cached_property
    def _tree(self) -> Tree:
        return self.hierarchy.tree.renumbered(self._order)

    @cached_property
    def _texts(self) -> Texts:
        return Texts(self._terms, self._vectors[self._order])

    @property
    def _vectors(self) -> np.ndarray:
        return self.parts.get_buffer("vectors").numpy()

    def finish(self, dataset: Any, train: np.ndarray, val: np.ndarray, device: torch.device) -> None:
        own = self.settings.of_task
        if not task.reads_text(self.hierarchy, own.text_model):
            return
        if name := task.model_of(own):
            model = TextModel(name, None, str(device))
            self.parts.vectors = torch.from_numpy(model.embed(self.hierarchy.terms))
            self.facts["text_model_revision"] = model.revision
        self.facts |= {"text_width": self._vectors.shape[2], "term_order": "id_hash"}
        self.trained_on = np.isin(np.arange(len(self._terms)), train)
        known = Evidence(self._tree, self._texts, self.trained_on[self._order])
        taught = np.flatnonzero(known.present & (self._tree.depths > 0) & list(map(any, self._terms)))
        if len(taught) >= FEWEST_TAUGHT:
            width = self._texts.features(self._terms[:1], self._texts.vectors[:1]).shape[1]
            self.facts["placer"] = [self._texts.views, width, not own.no_distance]
            with seeded(self.settings.seed, torch.device("cpu")):
                self.parts["placer"] = placer = Placer(*self.facts["placer"])
                placer.fit(known, self._terms, taught)

    def _orders(
        self, present: np.ndarray, new: Sequence[Term], vectors: np.ndarray, own: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each new term, two scores of every term as its parent: the model's log probability, and the text's.

        The arguments follow the hierarchy's order of terms, and the scores follow `_order`.
        """
        known = Evidence(self._tree, self._texts, present[self._order])
        own = np.where(own < 0, -1, self._numbers[own])
        if "placer" not in self.parts:
            yield from ((special.log_softmax(10 * case.blend), case.plain) for case in known.cases(new, vectors, own))
            return
        placer: Any = self.parts["placer"]
        for case, chances in placer.rank(known, self._terms, new, vectors, own):
            # The terms that the rankers have not seen come after all that they have.
            scores = case.blend.astype(float) - 1000
            scores[case.candidates] = chances.clip(-900)
            yield scores, case.plain

    def place(self, ids: list[str], new: Sequence[Term], top: int, device: torch.device) -> pd.DataFrame:
        if "text_width" not in self.facts:
            raise InputError(
                "This run cannot place terms: it is unfinished, or has read no text. See --nodes and --text-model."
            )
        hierarchy, vectors = self.hierarchy, self._embed(new, device)
        own, rows = self._known(ids, new), []
        orders = self._orders(np.ones(len(hierarchy.ids), bool), new, vectors, own)
        for key, (scores, _) in zip(ids, orders, strict=True):
            best = [parent for parent in np.argsort(-scores, kind="stable")[:top] if scores[parent] > -np.inf]
            rows += [
                (key, rank, hierarchy.ids[self._order[parent]], np.exp(scores[parent]), self._terms[parent].name)
                for rank, parent in enumerate(best, 1)
            ]
        found = pd.DataFrame(rows, columns=["id", "rank", "parent", "score", "parent_name"])
        return found if task.has_own_names(hierarchy) else found.drop(columns="parent_name")

    def _embed(self, new: Sequence[Term], device: torch.device) -> np.ndarray:
        """The new terms' vectors under the text model of training. Without a text model they have no columns."""
        if (name := task.model_of(self.settings.of_task)) is None:
            return np.zeros((len(new), 2, 0), np.float16)
        model = TextModel(name, self.facts.get("text_model_revision"), str(device))
        model.check_unchanged(self.hierarchy.terms, self._vectors)
        return model.embed(new, batch_size=1)

    def _known(self, ids: list[str], new: Sequence[Term]) -> np.ndarray:
        """Each term's place in the hierarchy, or -1. The same id under another name is another term."""
        hierarchy, own = self.hierarchy, pd.Index(self.hierarchy.ids, dtype=object).get_indexer(ids)
        under = np.bincount(hierarchy.tree.ancestors.indices, minlength=len(hierarchy.ids))
        for row in np.flatnonzero(own >= 0).tolist():
            names = {words(term.name) for term in (new[row], hierarchy.terms[own[row]])} - {()}
            # Without the top of everything, no parent would be left.
            if len(names) > 1 or under[own[row]] == len(under) - 1:
                own[row] = -1
        if (own >= 0).any():
            known = listing(map(repr, hierarchy.ids[own[own >= 0]]), 3)
            _log.warning("Already in the hierarchy, and placed as if they and all under them were not: %s.", known)
        return own

    def predict(self, dataset: Any, items: np.ndarray, device: torch.device) -> np.ndarray:
        """Place held-out terms among those of training. Of several true parents, the best ranked counts."""
        found, (children, parents) = np.full(len(dataset.ids), np.array((-1, np.nan, np.nan), _ROW)), dataset.tree.links
        if len(items):
            new = [dataset.terms[item] for item in items], self._vectors[items], np.full(len(items), -1)
            for item, both in zip(items, self._orders(self.trained_on, *new), strict=True):
                best = [scores[self._numbers[parents[children == item]]].max() for scores in both]
                # A tie counts as the middle of its places.
                ranks = [
                    ((scores > own).sum() + (scores >= own).sum() + 1) / 2
                    for scores, own in zip(both, best, strict=True)
                ]
                found[item] = self._order[both[0].argmax()], *ranks
        return found

    def predict_split(self, dataset: Any, split: Split, device: torch.device) -> np.ndarray:
        held_out = np.concatenate(split[1:]) if "text_width" in self.facts else split.val[:0]
        return self.predict(dataset, held_out, device)

    @cached_property
    def reconstruction(self) -> float:
        """The mean average precision with which distance finds each term's ancestors among all the others."""
        tree = self.hierarchy.tree
        terms = np.random.default_rng(0).permutation(np.flatnonzero(tree.depths))[:_RECONSTRUCTED]
        return float(self.points.precisions(tree.ancestors, terms).mean())

    def scorer(self, dataset: Any, predicted: np.ndarray) -> Scorer:
        def score(metric: str, items: np.ndarray) -> float:
            name = metric.removeprefix(task.OF_TEXT)
            ranks = predicted["rank" if name == metric else "text_rank"][items]
            return self.reconstruction if metric == "map" else task.measure(name, ranks)

        return score

    def table(self, dataset: Any, split: Split, predicted: np.ndarray) -> pd.DataFrame:
        parts, ids = np.full(len(dataset.ids), "train", object), np.append(dataset.ids, np.nan)
        # Only the placer holds terms out.
        if "text_width" in self.facts:
            parts[split.val], parts[split.test] = "val", "test"
        rows = {
            "id": dataset.ids,
            "split": parts,
            "target": ids[dataset.tree.parent],
            "prediction": ids[predicted["parent"]],
        }
        return pd.DataFrame(rows | {name: predicted[name] for name in ("rank", "text_rank")}).infer_objects()
