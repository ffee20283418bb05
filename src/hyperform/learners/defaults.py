"""For each kind of input and task: the default model, the members of auto, and the baselines."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from hyperform.learners.gnn.baselines import APPNPOptions, GCNOptions, GINOptions, MLPOptions, SAGEOptions
from hyperform.learners.gnn.hkn import HKNOptions
from hyperform.learners.nkf import NKFOptions
from hyperform.learners.options import Options
from hyperform.learners.rkf.options import RKFOptions
from hyperform.learners.tanimoto.options import TanimotoOptions
from hyperform.learners.trees.options import BoostOptions, ForestOptions
from hyperform.options import OptionValues


class Member(NamedTuple):
    """A model that auto tries, with the options in which it departs from its defaults."""

    model: str
    options_class: type[Options]
    values: OptionValues = {}


class Defaults(NamedTuple):
    """The models for one kind of input and task.

    Attributes:
        model: What `train` fits without --model.
        tuned: What `tune` searches without --model.
        compared: What `compare` sets beside the default without --models.
        members: What auto tries, by their names on its leaderboard.
        budget: From the number of items, the estimated seconds of work that auto may spend on a split.
    """

    model: str
    tuned: str
    compared: tuple[str, ...]
    members: Mapping[str, Member] = {}
    budget: Callable[[int], float] = lambda items: 300.0


_FOREST, _BOOST = Member("forest", ForestOptions), Member("boost", BoostOptions)
_RKF, _NKF = Member("rkf", RKFOptions), Member("nkf", NKFOptions)
# The members make no choices on validation, each of which would cost another training.
_SETTLED: OptionValues = {"share": 0.0, "bins": 0}

_NODE_MEMBERS = {
    "mlp": Member("mlp", MLPOptions, _SETTLED),
    "appnp": Member("appnp", APPNPOptions, {"bins": 0}),
    "gcn": Member("gcn", GCNOptions, _SETTLED),
    "boost": _BOOST,
    "hkn": Member("hkn", HKNOptions, {"share": 0.0, "direct": True}),
    "hkn, neighbours": Member(
        "hkn", HKNOptions, {"share": 0.95, "direct": True, "base": "sum", "hidden": 32, "bins": 0}
    ),
    "sage": Member("sage", SAGEOptions, _SETTLED),
    "forest": Member("forest", ForestOptions, {"trees": 200}),
    "sage, deep": Member("sage", SAGEOptions, _SETTLED | {"layers": 10, "hidden": 32, "norm": "batch"}),
}
_GRAPH_MEMBERS = {
    "forest": _FOREST,
    "rkf": _RKF,
    "boost": _BOOST,
    "gin": Member("gin", GINOptions),
    "nkf": _NKF,
    "hkn": Member("hkn", HKNOptions),
}
_MOLECULE_MEMBERS = {
    "tanimoto": Member("tanimoto", TanimotoOptions),
    "tanimoto, descriptors": Member("tanimoto", TanimotoOptions, {"descriptors": True}),
    "rkf": _RKF,
    "boost": _BOOST,
    "forest, descriptors": Member("forest", ForestOptions, {"descriptors": True, "trees": 100}),
    "hkn, descriptors": Member("hkn", HKNOptions, {"descriptors": True, "epochs": 60, "patience": 12}),
}
_PATH_MEMBERS = {
    "rkf": _RKF,
    "forest": Member("forest", ForestOptions, {"lift": ["time", "velocity"]}),
    "nkf": Member("nkf", NKFOptions, {"lift": ["time", "velocity", "lags"]}),
}
_MESH_MEMBERS = {"rkf": _RKF, "forest": _FOREST, "nkf": _NKF}


def _molecule_budget(molecules: int) -> float:
    """auto is the default here, so it is to be quick: 50 s up to a thousand molecules, and ten minutes at most."""
    return min(600.0, 50 + 0.1 * max(0, molecules - 1000))


DEFAULTS: dict[tuple[str, str], Defaults] = {
    ("nodes", "node"): Defaults("hkn", "hkn", ("gcn", "appnp", "sage", "mlp", "forest", "boost"), _NODE_MEMBERS),
    ("nodes", "link"): Defaults("ranker", "ranker", ("heuristic", "hkn", "gcn")),
    ("nodes", "embed"): Defaults("hyperbolic", "hyperbolic", ("euclidean",)),
    ("graphs", "graph"): Defaults("hkn", "hkn", ("gin", "mlp", "forest"), _GRAPH_MEMBERS),
    ("molecules", "graph"): Defaults(
        "auto", "hkn", ("tanimoto", "hkn", "gin", "forest"), _MOLECULE_MEMBERS, _molecule_budget
    ),
    ("paths", "graph"): Defaults("rkf", "rkf", ("nkf", "gin", "mlp", "forest"), _PATH_MEMBERS),
    ("steps", "steps"): Defaults("rkf", "rkf", ()),
    ("meshes", "graph"): Defaults("rkf", "rkf", ("nkf", "gin", "mlp", "forest"), _MESH_MEMBERS),
    ("paths", "embed-objects"): Defaults("rkf", "rkf", ()),
    ("meshes", "embed-objects"): Defaults("rkf", "rkf", ()),
    ("hierarchies", "hierarchy"): Defaults("hyperbolic", "hyperbolic", ("euclidean",)),
    ("sentences", "translation"): Defaults("hkn", "hkn", ("hybonet", "transformer")),
}


def defaults_for(kind: str, task: str) -> Defaults:
    return DEFAULTS[kind, task]
