"""The commands of a run that gives paths or meshes features without labels."""

import numpy as np
import pandas as pd
import torch

from hyperform.data.dataset import Colours, Objects
from hyperform.data.read import log_notes
from hyperform.learners.base import Learner
from hyperform.learners.rkf.embedding import FormEmbedding
from hyperform.options import Source
from hyperform.runs import novelty
from hyperform.runs import points as stored_points
from hyperform.runs.commands.base import Commands, Query
from hyperform.runs.commands.supervised import points_of_readable, refuse_link_arguments, with_unreadable
from hyperform.runs.plan import Plan
from hyperform.runs.points import Points
from hyperform.runs.results import Results
from hyperform.tasks.embed.objects import novelty_table


class ObjectEmbedCommands(Commands):
    offered = ("embed", "predict", "nearest", "explore")
    report_sections = ("features", "map", "worst")
    file_names = (stored_points.FILE,)

    def report_files(self, plan: Plan, learner: Learner, device: torch.device) -> dict[str, object]:
        objects = plan.problem.dataset
        assert isinstance(objects, Objects)
        points = points_of_readable(objects, learner, device)
        if objects.targets is not None:
            labels = objects.targets.cells[objects.readable(), 0].tolist()
            points = points._replace(colours=Colours(objects.targets.header[0], labels))
        return {stored_points.FILE: points.to_bytes()}

    def own_points(self, results: Results, number: int = 0) -> Points:
        content = results.files[stored_points.FILE]
        assert isinstance(content, bytes)
        return Points.from_bytes(content)

    def predict(self, query: Query, pairs: Source, top: int | None) -> pd.DataFrame:
        refuse_link_arguments(pairs, top)
        objects = _read(query)
        features = query.learner.predict(objects, np.flatnonzero(objects.readable()), query.device)
        novelty.warn_of_many(objects, features.novelty)
        return novelty_table(objects, features.novelty)

    def embed(self, query: Query, manifold: str | None) -> pd.DataFrame:
        if not query.has_input:
            return self.own_points(query.results).table(manifold)
        objects = _read(query)
        return with_unreadable(points_of_readable(objects, query.learner, query.device).table(manifold), objects)

    def points(self, query: Query) -> Points:
        if not query.has_input:
            return self.own_points(query.results)
        return points_of_readable(_read(query), query.learner, query.device)

    def neighbour_candidates(self, query: Query) -> Points | None:
        return self.own_points(query.results) if query.has_input else None


def _read(query: Query) -> Objects:
    objects = query.read()
    assert isinstance(objects, Objects)
    assert isinstance(query.learner, FormEmbedding)
    objects.notes += query.learner.sketch.preparation.unknown(objects)
    log_notes(objects)
    return objects
