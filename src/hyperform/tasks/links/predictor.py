"""The predictor of links: an encoder's distance, a ranker of the graph's evidence, or a one-line rule."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from scipy import special
from torch import Tensor, nn

from hyperform.data.dataset import Dataset, Split
from hyperform.models.links import Linked
from hyperform.models.ranker import Ranker
from hyperform.recipes.base import Settings
from hyperform.options import Values
from hyperform.tasks.base import Scorer
from hyperform.tasks.links import evidence, examples, pairs, ranking
from hyperform.tasks.links.evidence import Evidence
from hyperform.tasks.links.objective import Links, PairLoader
from hyperform.tasks.links.scores import Scores, averaged, on_pairs, ranked
from hyperform.tasks.supervised.predictor import NodePredictor
from hyperform.training import inference
from hyperform.training.processes import own_randomness, seeded

# A pair's probabilities and score, and its probabilities under the degree baseline. A link that was ranked also has its
# ranking terms under this model, under the best heuristic, and under the degree baseline.
ROW = np.dtype(
    [("p", float, (1, 2)), ("score", float), ("degree_p", float, (1, 2))]
    + [(name, float, ranking.TERMS) for name in ("own", "rule", "degrees")]
)
# The weights of the distance that validation tries, for a distance whose standard deviation is 1.
_PULLS = (0, 0.25, 0.5, 1, 2, 4)


def _undirected(dataset: Dataset) -> Dataset:
    """Messages pass both ways along a link, whatever its direction."""
    return replace(dataset, layout=replace(dataset.layout, directed=False))


class LinkPredictor(NodePredictor):
    """`finish` gives it a `ranker`, and the `line` that makes its score a logit. Until then it goes by the distance."""

    ranker: Any = None
    line: list[float] | None = None

    @classmethod
    def prepare(cls, dataset: Any, train: np.ndarray, val: np.ndarray, settings: Settings) -> Self:
        return super().prepare(_undirected(dataset), train, val, settings)

    def to_json(self) -> dict[str, Any]:
        own = {"line": self.line, "ranker_inputs": self.ranker and len(self.ranker.mean)}
        return super().to_json() | {key: value for key, value in own.items() if value}

    @classmethod
    def from_json(cls, stored: Values, settings: Settings, source: Values, files: Values) -> Self:
        predictor = super().from_json(stored, settings, source, files)
        predictor.line = stored.get("line")
        with own_randomness():
            predictor.ranker = Ranker(stored["ranker_inputs"]) if "ranker_inputs" in stored else None
        return predictor

    @property
    def ranks(self) -> bool:
        return self.ranker is not None

    def stored_module(self) -> nn.Module:
        return nn.ModuleDict({"networks": self.networks, "ranker": self.ranker}) if self.ranks else self.networks

    def size(self) -> int:
        return super().size() + (sum(map(Tensor.numel, self.ranker.parameters())) if self.ranks else 0)

    def build(self) -> nn.Module:
        encoder = self.settings.recipe.build(self.settings.of_model, self.shape._replace(out_channels=None))
        return Linked(encoder) if self.settings.recipe.embeds else encoder

    def graph_loader(self, dataset: Dataset, device: torch.device, training: bool = False) -> Any:
        return super().graph_loader(_undirected(dataset), device, training)

    def objective(self, dataset: Any, train: np.ndarray, val: np.ndarray, device: torch.device) -> Any:
        if not self.settings.recipe.embeds:
            return None
        labels, own = (self.targets, self.targets.encode(dataset.targets), train, val), self.settings.of_task
        loader = PairLoader(self.graph_loader(dataset, device, True), dataset.pairs.ends, dataset.sides)
        return Links(
            loader, *labels, ranking.epoch_metric(self.settings.metric), False, own.decoder == "margin", own.hide
        )

    @torch.no_grad()
    def points(self, loader: Any, items: np.ndarray, device: torch.device) -> Tensor:
        return inference.points(loader, self.networks[0].to(device).eval().encoder, items)

    def embed(self, dataset: Dataset, manifold: str | None, device: torch.device) -> pd.DataFrame:
        rows = super().embed(dataset, manifold, device)
        if dataset.sides is not None:
            rows.insert(1, "side", np.array(["source", "target", None])[dataset.sides])
        return rows

    def finish(self, dataset: Any, train: np.ndarray, val: np.ndarray, device: torch.device) -> None:
        """Fit the ranker to the training links. Then validation chooses a rule, weighs the distance, and calibrates."""
        embeds, content = self.settings.recipe.embeds, None
        if embeds and self.settings.of_task.decoder == "ranker":
            with seeded(self.settings.seed, device):
                found = examples.lists(dataset, content := evidence.content_of(dataset))
                self.ranker = Ranker(found.right.size(1))
                self.ranker.fit(found)
        if not len(val):
            val = pairs.latest(dataset, train, self.settings.seed)
            dataset = pairs.without(dataset, val)
        scores = Scores(self, dataset, Evidence(dataset, content), device)
        ends, linked = dataset.pairs.ends[:, val], pairs.are_links(dataset, val)
        self._choose(scores, ends[:, linked], ends[:, ~linked])
        if self.ranks or not embeds:
            self.line = _calibration(
                self._scale(on_pairs(scores.evidence, ends, lambda *own: {0: scores(*own)})[0]), linked
            )

    def _choose(self, scores: Scores, links: np.ndarray, others: np.ndarray) -> None:
        own, graph = self.settings.of_task, scores.evidence
        rules, weights = [] if own.heuristic else evidence.RULES, []
        if self.ranks and own.distance_weight is None:
            every = np.hstack([links, others])
            spread = scores.distances(every[0], every[1, :, None]).std()
            weights = [float(f"{pull / (spread or 1):.2g}") for pull in _PULLS]

        def judge(sources: np.ndarray, targets: np.ndarray, sums: np.ndarray) -> Mapping[Any, np.ndarray]:
            found = {("heuristic", name): graph.heuristic(name, sources, targets, sums) for name in rules}
            if not weights:
                return found
            logits, distances = scores.of_ranker(sources, targets, sums), scores.distances(sources, targets)
            return found | {("distance_weight", weight): logits - weight * distances for weight in weights}

        if rules or weights:
            metric = self.settings.metric if self.settings.metric in ranking.NAMES else None
            merits = {
                key: ranking.merit(terms, metric) for key, terms in ranked(graph, links, links[:, :0], judge).items()
            }
            for option in dict.fromkeys(option for option, _ in merits):
                _, best = max((key for key in merits if key[0] == option), key=merits.__getitem__)
                self.settings = self.settings.choose(self.settings.chosen | {option: best})

    def _scale(self, scores: np.ndarray) -> np.ndarray:
        """A rule's counts are calibrated on a logarithmic scale."""
        return scores if self.settings.recipe.embeds else np.log(scores + 1e-4)

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """The logit of a link, among pairs of which --link-rate are links."""
        slope, intercept = self.line or (1.0, 0.0)
        return slope * self._scale(scores) + intercept + special.logit(self.settings.of_task.link_rate)

    def predict(self, dataset: Dataset, items: np.ndarray, device: torch.device) -> np.ndarray:
        rows = blank(len(dataset.ids))
        fill(rows, dataset, items, scores_of([self], dataset, device), items[:0])
        return rows

    def predict_split(self, dataset: Any, split: Split, device: torch.device) -> np.ndarray:
        rows, scores = blank(len(dataset.ids)), scores_of([self], dataset, device)
        fill(rows, dataset, split.train, scores, None)
        fill(rows, dataset, split.val, scores, split.val[:0])
        if (later := dataset.pairs.at_test) is not None:
            scores = [Scores(self, later, Evidence(later, scores[0].evidence.content), device)]
        fill(rows, dataset, split.test, scores, split.val)
        return rows

    def scorer(self, dataset: Any, predicted: np.ndarray) -> Scorer:
        of_model, of_degrees = super().scorer(dataset, predicted["p"]), super().scorer(dataset, predicted["degree_p"])

        def score(metric: str, items: np.ndarray) -> float:
            if metric.startswith(ranking.OF_RULE):
                return ranking.measure(metric.removeprefix(ranking.OF_RULE), predicted["rule"][items])
            name = metric.removeprefix(ranking.OF_DEGREES)
            terms, of_classes = ("own", of_model) if name == metric else ("degrees", of_degrees)
            return ranking.measure(name, predicted[terms][items]) if name in ranking.NAMES else of_classes(name, items)

        return score

    def table(self, dataset: Dataset, split: Split, predicted: np.ndarray) -> pd.DataFrame:
        return super().table(dataset, split, predicted["p"]).assign(score=predicted["score"])


def _calibration(scores: np.ndarray, linked: np.ndarray) -> list[float]:
    """Platt's slope and intercept, for as many links as other pairs. The slope is positive, so it keeps the order."""
    from sklearn.linear_model import LogisticRegression

    mean, spread = scores.mean(), scores.std() or 1.0
    model = LogisticRegression(C=10, class_weight="balanced").fit((scores[:, None] - mean) / spread, linked)
    slope = max(float(model.coef_[0, 0]), 1e-3) / spread
    return [float(slope), float(model.intercept_[0] - slope * mean)]


def scores_of(predictors: list[LinkPredictor], graph: Dataset, device: torch.device) -> list[Scores]:
    shared = Evidence(graph, evidence.content_of(graph) if any(predictor.ranks for predictor in predictors) else None)
    return [Scores(predictor, graph, shared, device) for predictor in predictors]


def blank(count: int) -> np.ndarray:
    rows = np.zeros(count, ROW)
    rows["p"] = rows["score"] = np.nan
    return rows


def jointly(each: list[Scores], *arguments: np.ndarray) -> dict[str, np.ndarray]:
    """The `score` and `logit` of one predictor, or of several, whose score is the logit of their mean probability."""
    scores = [own(*arguments) for own in each]
    logits = np.stack([own.predictor.logits(found) for own, found in zip(each, scores, strict=True)])
    logit = averaged(torch.from_numpy(logits)).numpy()
    return {"score": scores[0] if len(each) == 1 else logit, "logit": logit}


def probabilities(logits: np.ndarray) -> np.ndarray:
    """`[pairs, 1, 2]`, as for any two classes."""
    return special.expit(np.stack([-logits, logits], 1))[:, None]


def fill(rows: np.ndarray, dataset: Any, items: np.ndarray, each: list[Scores], known: np.ndarray | None) -> None:
    """Score these items. Unless `known` is None, also rank their links, with those of the `known` items left out."""
    graph, first = each[0].evidence, each[0].predictor
    if not len(items):
        return
    found = on_pairs(graph, ends := dataset.pairs.ends[:, items], lambda *own: jointly(each, *own))
    # A link that the graph has is certain.
    certain = graph.linked[ends[0], ends[1]] & (first.line is not None)
    rows["p"][items], rows["score"][items] = probabilities(np.where(certain, np.inf, found["logit"])), found["score"]
    if known is None:
        return
    rows["degree_p"][items] = probabilities(np.log(graph.degree_baseline(ends[0], ends[1, :, None])[:, 0]))
    if not len(links := items[pairs.are_links(dataset, items) & np.not_equal(*ends)]):
        return

    links = links[np.unique(graph.space.numbers(dataset.pairs.ends[:, links]), return_index=True)[1]]

    def judge(*own: np.ndarray) -> Mapping[str, np.ndarray]:
        rule = first.settings.of_task.heuristic
        scores = {"own": jointly(each, *own)["score"], "degrees": graph.heuristic("degrees", *own)}
        return scores | ({"rule": graph.heuristic(rule, *own)} if rule else {})

    others = dataset.pairs.ends[:, known[pairs.are_links(dataset, known)]]
    for name, terms in ranked(graph, dataset.pairs.ends[:, links], others, judge).items():
        rows[name][links] = terms
