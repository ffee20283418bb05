"""The models of each task. To add one, subclass `options.Options` and `base.Learner`, and give it a line here."""

from pydantic.fields import FieldInfo

from hyperform.errors import InputError, listing
from hyperform.learners.auto.options import AutoOptions
from hyperform.learners.embedding.options import HIERARCHY_MODELS
from hyperform.learners.gnn import baselines
from hyperform.learners.gnn.hkn import HKNOptions
from hyperform.learners.gnn.published import PublishedOptions
from hyperform.learners.heuristics.options import HeuristicOptions
from hyperform.learners.link_encoder import options as encoders
from hyperform.learners.link_ranker.options import RankerOptions
from hyperform.learners.maps.options import MAP_MODELS
from hyperform.learners.nkf import NKFOptions
from hyperform.learners.options import Options
from hyperform.learners.rkf.options import FormEmbeddingOptions, RKFOptions
from hyperform.learners.steps.options import StepOptions
from hyperform.learners.tanimoto.options import TanimotoOptions
from hyperform.learners.translator.options import TRANSLATION_MODELS
from hyperform.learners.trees.options import BoostOptions, ForestOptions
from hyperform.options import OptionValues

_ON_GRAPHS: dict[str, type[Options]] = {
    "auto": AutoOptions,
    "hkn": HKNOptions,
    **dict.fromkeys(("skn", "lkn", "bkn", "bkn-iso"), PublishedOptions),
    "mlp": baselines.MLPOptions,
    "gcn": baselines.GCNOptions,
    "gat": baselines.GATOptions,
    "sage": baselines.SAGEOptions,
    "gin": baselines.GINOptions,
    **dict.fromkeys(("hgcn", "hybonet"), baselines.HyperbolicGCNOptions),
    "forest": ForestOptions,
    "boost": BoostOptions,
}
_ON_LINKS: dict[str, type[Options]] = {
    "ranker": RankerOptions,
    "heuristic": HeuristicOptions,
    "hkn": encoders.HKNEncoderOptions,
    **dict.fromkeys(("skn", "lkn", "bkn", "bkn-iso"), encoders.PublishedEncoderOptions),
    "mlp": encoders.MLPEncoderOptions,
    "gcn": encoders.GCNEncoderOptions,
    "gat": encoders.GATEncoderOptions,
    "sage": encoders.SAGEEncoderOptions,
    "gin": encoders.GINEncoderOptions,
    **dict.fromkeys(("hgcn", "hybonet"), encoders.HyperbolicGCNEncoderOptions),
}

MODELS: dict[str, dict[str, type[Options]]] = {
    "node": _ON_GRAPHS | {"appnp": baselines.APPNPOptions},
    "graph": _ON_GRAPHS | {"nkf": NKFOptions, "rkf": RKFOptions, "tanimoto": TanimotoOptions},
    "steps": {"rkf": StepOptions},
    "link": _ON_LINKS,
    "hierarchy": HIERARCHY_MODELS,
    "embed": MAP_MODELS,
    "embed-objects": {"rkf": FormEmbeddingOptions},
    "translation": TRANSLATION_MODELS,
}


def model_names() -> list[str]:
    return list(dict.fromkeys(name for models in MODELS.values() for name in models))


def task_names() -> list[str]:
    """The values of --task. embed-objects is what embed means for paths and meshes."""
    return [name for name in MODELS if name != "embed-objects"]


def options_class(model: str, task: str) -> type[Options]:
    """The class of a model's options for a task."""
    if model not in MODELS[task]:
        served = [other for other, models in MODELS.items() if model in models]
        scope = f" {model} is for the task {' or '.join(served)}." if served else ""
        raise InputError(
            f"For the task {task}, --model must be one of {listing(MODELS[task], 50)}, not {model}.{scope}"
        )
    return MODELS[task][model]


def parse_options(values: OptionValues) -> Options:
    """The options of the model that they name, such as those that a run has stored."""
    return options_class(values["model"], values["task"]).parse(values)


def all_fields() -> dict[str, FieldInfo]:
    """Every model's options. Of two with the same name, the first is taken, which must allow all the other's values."""
    fields: dict[str, FieldInfo] = {}
    for models in MODELS.values():
        for options in models.values():
            for name, field in options.model_fields.items():
                fields.setdefault(name, field)
    return fields
