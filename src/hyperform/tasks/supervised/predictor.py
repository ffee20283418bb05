"""The predictors of nodes' and of whole objects' targets."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from hyperform.data.dataset import Dataset, Split
from hyperform.io.writing import PLAIN_ROWS
from hyperform.data.splits import Problem
from hyperform.data.targets import Targets
from hyperform.errors import InputError, check_choice
from hyperform.geometry import Space, convert
from hyperform.geometry.precision import widen
from hyperform.geometry.spaces import as_space
from hyperform.nn import FormPool
from hyperform.recipes.base import Settings, Shape
from hyperform.schema import Values
from hyperform.tasks import points as kept
from hyperform.tasks.base import Predictor, Scorer
from hyperform.tasks.supervised import metrics, predictions, sample, splitting
from hyperform.tasks.supervised.objective import Supervised, decode
from hyperform.training import inference
from hyperform.training.loaders.graphs import SampledGraph, WholeGraph
from hyperform.training.loaders.objects import EncodedBatches, ObjectBatches
from hyperform.data.preprocessing.preparation import Preparation
from hyperform.training.settings import FEATURES_KEPT

# Past this size in edges, of which a node costs 20, even a model that trained on a whole graph predicts in parts.
_WHOLE_UP_TO = 20_000_000


class SupervisedPredictor(Predictor):
    # Validation items that were learned from after all, and what was predicted for them before that.
    validated: tuple[np.ndarray, np.ndarray] | None = None

    def __init__(self, settings: Settings, preparation: Preparation, targets: Targets) -> None:
        super().__init__(settings)
        self.preparation, self.targets = preparation, targets

    @classmethod
    def prepare(cls, dataset: Any, train: np.ndarray, val: np.ndarray, settings: Settings) -> Self:
        targets = Targets.fit(dataset.targets, settings.objective, np.concatenate([train, val]))
        return cls(settings, Preparation.fit(dataset, train, settings.data), targets)

    def to_json(self) -> dict[str, Any]:
        own = {"preparation": self.preparation.to_json(), "targets": self.targets.to_json()}
        return {"networks": len(self.networks), "chosen": self.settings.chosen, **own}

    @classmethod
    def from_json(cls, stored: Values, settings: Settings, source: Values, files: Values) -> Self:
        return cls(settings, Preparation.from_json(stored["preparation"]), Targets.from_json(stored["targets"]))

    @property
    def shape(self) -> Shape:
        inputs = self.preparation
        rest = inputs.edge_dim, inputs.graph_dim, inputs.oriented, not self.targets.classes
        return Shape(inputs.in_channels, self.targets.width, *rest)

    @property
    def space(self) -> Space | None:
        """The hyperbolic space of the first network, if it has one."""
        return getattr(getattr(self.networks[0], "encoder", self.networks[0]), "space", None)

    @abstractmethod
    def graph_loader(self, dataset: Dataset, device: torch.device, training: bool = False) -> Any:
        """The loader that graph networks take."""

    def loader(self, dataset: Dataset, device: torch.device, training: bool = False) -> Any:
        return self.settings.recipe.loader(dataset, self.preparation) or self.graph_loader(dataset, device, training)

    def objective(self, dataset: Any, train: np.ndarray, val: np.ndarray, device: torch.device) -> Supervised:
        labels = self.targets, self.targets.encode(dataset.targets), train, val
        loader = self.loader(dataset, device, training=True)

        def groups() -> np.ndarray:
            found = splitting.groups_of(dataset, by_scaffold=self.settings.options.get("split") == "scaffold")
            return np.arange(len(dataset.ids)) if found is None else found

        own = self.settings.metric, self.settings.of_task.balance
        data = self.settings.data
        return Supervised(
            loader, *labels, *own, groups=groups, consistency=data.consistency, full_batch=data.full_batch
        )

    def bounded(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Predictions with their intervals or sets of classes, if this model has such."""
        return rows

    def predict_each(self, dataset: Dataset, items: np.ndarray, device: torch.device) -> np.ndarray:
        """Each network's probabilities or amounts, for all items. Those that are not in `items` get NaN."""
        shape = decode(self.targets, torch.zeros(1, self.targets.width)).shape[1:]
        decoded = np.full((len(self.networks), len(dataset.ids), *shape), np.nan)
        if len(items):
            loader = self.loader(dataset, device)
            for own, network in zip(decoded, self.networks.to(device), strict=True):
                outputs = inference.all_outputs(loader, network, items)
                for part in np.array_split(np.arange(len(items)), 1 + outputs.numel() // PLAIN_ROWS):
                    own[items[part]] = decode(self.targets, outputs[part])
        totals = decoded.sum((0, *range(2, decoded.ndim)))[items, None]
        inference.finite(torch.from_numpy(totals), dataset.name)
        return decoded

    def predict(self, dataset: Dataset, items: np.ndarray, device: torch.device) -> np.ndarray:
        each = self.predict_each(dataset, np.setdiff1d(items, self.validated[0]) if self.validated else items, device)
        predicted = each.mean(0) if len(each) > 1 else each[0]
        if self.validated:
            predicted[self.validated[0]] = self.validated[1]
        return predicted

    def scorer(self, dataset: Any, predicted: np.ndarray) -> Scorer:
        encoded = self.targets.encode(dataset.targets)
        return lambda metric, items: metrics.score(metric, encoded[items], predicted[items], self.targets.classes)

    def table(self, dataset: Dataset, split: Split, predicted: np.ndarray) -> pd.DataFrame:
        return predictions.of_split(dataset, split, self.targets, predicted)

    @torch.no_grad()
    def points(self, loader: Any, items: np.ndarray, device: torch.device) -> Tensor:
        """The first network's embeddings of these objects or nodes, from a `graph_loader`."""
        return inference.points(loader, self.networks[0].to(device).eval(), items)

    @torch.no_grad()
    def embed(self, dataset: Dataset, manifold: str | None, device: torch.device) -> pd.DataFrame:
        """A table of `id` and coordinates, by the first network: a node's point, or an object's centroid."""
        model, space = self.settings.recipe.name, self.space
        if not self.settings.recipe.embeds:
            raise InputError(f"A {model} has no embedding.")
        if manifold is not None:
            check_choice("--manifold", manifold, ("lorentz", "poincare", "klein"))
            if space is None:
                raise InputError(f"--manifold does not apply: the vectors of {model} are Euclidean.")
        items = np.flatnonzero(dataset.readable())
        if not len(items):
            raise InputError(f"{dataset.name}: no item could be read.")
        points = widen(inference.finite(self.points(self.graph_loader(dataset, device), items, device), dataset.name))
        curvature = 0.0 if space is None else -space.c.item()
        if space is not None:
            points = convert(points, space, as_space(manifold or "lorentz", -curvature))
        rows = pd.DataFrame(points.cpu().double().numpy(), items, [f"x{axis + 1}" for axis in range(points.size(1))])
        rows = rows.reindex(range(len(dataset.ids)))
        rows.insert(0, "id", dataset.ids)
        if dataset.errors:
            rows["error"] = rows.index.map(dataset.errors)
        rows.attrs["curvature"] = curvature
        return rows

    def report_files(self, problem: Problem, seen: Dataset, device: torch.device) -> dict[str, Any]:
        if not self.settings.recipe.embeds:
            return {"sample.json": {}}
        files: dict[str, Any] = {"sample.json": (drawn := self._sample(problem, seen, device))}
        count = len(seen.node_ids)
        if count <= kept.MOST_ITEMS and count * len(drawn["points"][0]) <= kept.MOST_NUMBERS:
            files[kept.FILE] = self.all_points(seen, device, problem.dataset.edge_index).to_bytes()
        return files

    @property
    def embeds(self) -> bool:
        return self.settings.recipe.embeds

    def all_points(self, dataset: Dataset, device: torch.device, edges: np.ndarray | None = None) -> kept.Points:
        """Those of all items, with any classes. One graph comes with its edges, or with these."""
        if dataset.pairs:
            dataset = replace(dataset, ids=dataset.pairs.node_ids, errors={}, targets=None)
        found, edges = (
            kept.Points.from_table(self.embed(dataset, None, device)),
            dataset.edge_index if edges is None else edges,
        )
        if self.targets.classes and dataset.targets is not None and dataset.targets.header == self.targets.names:
            labels = self.targets.spelled(dataset.targets)[dataset.readable(), 0]
            found = found._replace(groups=[label or "" for label in labels])
        return found._replace(edges=edges) if dataset.owner is None and edges.shape[1] <= kept.MOST_EDGES else found

    @abstractmethod
    def _sample(self, problem: Problem, seen: Dataset, device: torch.device) -> dict[str, Any]:
        """A few items' embeddings and labels, for the report."""


class NodePredictor(SupervisedPredictor):
    def build(self) -> nn.Module:
        return self.settings.recipe.build(self.settings.of_model, self.shape)

    def graph_loader(self, dataset: Dataset, device: torch.device, training: bool = False) -> WholeGraph | SampledGraph:
        large = 20 * len(dataset.nodes) + dataset.edge_index.shape[1] > _WHOLE_UP_TO
        if self.settings.data.fanout or (large and not training):
            return SampledGraph(dataset, self.preparation, self.settings.data, device)
        return WholeGraph(self.preparation(dataset), device)

    def _sample(self, problem: Problem, seen: Dataset, device: torch.device) -> dict[str, Any]:
        nodes, edges = sample.patches(seen)
        points = self.points(self.graph_loader(seen, device), nodes, device)
        labels = None if seen.pairs else sample.labels(self.targets, problem.labels, nodes)
        return sample.record(seen, self.space, points, labels, edges.tolist())


class GraphPredictor(SupervisedPredictor):
    def build(self) -> nn.Module:
        return self.settings.recipe.build_pooled(self.settings.of_model, self.shape)

    def graph_loader(self, dataset: Dataset, device: torch.device, training: bool = False) -> ObjectBatches:
        data = self.settings.data
        if len(dataset.nodes) * self.preparation.in_channels > FEATURES_KEPT:
            return EncodedBatches(dataset, self.preparation, data, device)
        return ObjectBatches(self.preparation.objects(dataset, "2" in data.k), data.batch_size, data.rotate, device)

    def _sample(self, problem: Problem, seen: Dataset, device: torch.device) -> dict[str, Any]:
        items = np.sort(np.random.default_rng(0).permutation(problem.items)[: sample.POINTS])
        loader = self.graph_loader(seen, device)
        points, labels = self.points(loader, items, device), sample.labels(self.targets, problem.labels, items)
        found, examples = sample.record(seen, self.space, points, labels, []), sample.examples(problem)
        if len(examples) and (explain := self.explainer(seen, device, loader)):
            predicted = self.predict(seen, examples, device)
            found["objects"] = sample.explained(problem, self.targets, loader, predicted, explain)
            if pool := self._forms:
                clouds = [self._cloud(loader.graph(item)).cpu() for item in examples[:, None]]
                found["fields"] = sample.fields(pool, clouds)
        return found

    @property
    def _forms(self) -> FormPool | None:
        pool = getattr(self.networks[0], "pool", None)
        return pool if isinstance(pool, FormPool) else None

    @torch.no_grad()
    def _cloud(self, graph: dict[str, Any]) -> Tensor:
        """An object's nodes in the space of the forms."""
        network: Any = self.networks[0]
        return network.embed(**graph) if hasattr(network, "embed") else graph["x"]

    def explainer(self, dataset: Dataset, device: torch.device, loader: Any) -> sample.Explainer | None:
        """What finds an object's contributions, if the readout is by forms. `loader` is the `graph_loader`."""

        def explain(item: int, place: int) -> sample.Shares:
            graph = loader.graph(np.array([item]))
            return sample.contributions(self.networks[0], self._cloud(graph), graph, self.targets.classes, place)[1]

        return explain if self._forms else None
