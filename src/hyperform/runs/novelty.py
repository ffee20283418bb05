"""The file from which a run on labelled paths or meshes gives the novelty of new ones, whatever its model is."""

import json
import logging

import numpy as np
import safetensors.numpy

from hyperform.data.dataset import Objects
from hyperform.data.preprocessing.preparation import Preparation
from hyperform.data.preprocessing.settings import FeatureSettings
from hyperform.errors import listing
from hyperform.learners.rkf.sketch import FormSketch, novelty
from hyperform.runs.plan import Plan

_log = logging.getLogger("hyperform")

FILE = "novelty.safetensors"

_FORMS = 512
_SKETCH_WIDTH = 128
_MAX_ITEMS = 2000
# A warning is given if at least this share of the items have at least this novelty.
_NOVEL = 0.99
_MANY = 0.2


def content(plan: Plan) -> bytes:
    """A sketch of random forms, fitted to the first split's training items, and its values on the labelled items."""
    problem = plan.problem
    objects, train = problem.dataset, problem.splits[0].train
    assert isinstance(objects, Objects)
    preparation = Preparation.fit(objects, train, FeatureSettings(lift=plan.options.feature_settings().lift))
    sketch = FormSketch.fit(objects, train, preparation, _FORMS, _SKETCH_WIDTH, plan.options.seed)
    rows = np.sort(np.random.default_rng(0).permutation(len(problem.items))[:_MAX_ITEMS])
    text = np.frombuffer(json.dumps(sketch.to_json()).encode(), np.uint8)
    arrays: dict[str, np.ndarray] = {"text": text, "rows": rows, "sketches": sketch(objects, problem.items[rows])}
    return safetensors.numpy.save(sketch.to_arrays() | arrays)


def of_readable(stored: bytes, is_known: np.ndarray, objects: Objects) -> np.ndarray:
    """The novelty of each readable object. `is_known` says for each row of items.csv whether the model has seen it."""
    arrays = safetensors.numpy.load(stored)
    sketch = FormSketch.from_stored(json.loads(arrays["text"].tobytes()), arrays)
    known = arrays["sketches"][is_known[arrays["rows"]]]
    return novelty(sketch(objects, np.flatnonzero(objects.readable())), known)


def warn_of_many(objects: Objects, novelties: np.ndarray) -> None:
    """Log a warning if many of the readable objects, which have these novelties, are unlike those of training."""
    novel = objects.ids[objects.readable()][novelties >= _NOVEL]
    if len(novel) and len(novel) >= _MANY * len(novelties):
        _log.warning(
            "%s of %s %s are unlike those of training, with a novelty of %s or more: %s. What the model says of them "
            "is not reliable, however high its probability is.",
            f"{len(novel):,}",
            f"{len(novelties):,}",
            objects.layout.kind,
            _NOVEL,
            listing(map(repr, novel), 3),
        )
