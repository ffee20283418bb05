"""The commands of a map's run."""

import numpy as np
import pandas as pd

from hyperform.data.dataset import Graph
from hyperform.data.read import log_notes
from hyperform.errors import InputError
from hyperform.learners.maps.learner import GraphMap
from hyperform.learners.maps.network import NetworkMap
from hyperform.runs.commands.base import Commands, Query
from hyperform.runs.plan import Plan
from hyperform.runs.points import MOST_EDGES, Points
from hyperform.runs.results import Results

# The nodes and edges of the graph, stored as points without coordinates.
GRAPH_FILE = "graph.safetensors"


class MapCommands(Commands):
    offered = ("embed", "nearest", "explore")
    report_sections = ("map_summary", "distortion", "map", "worst")
    file_names = checkpoint_file_names = (GRAPH_FILE,)

    def input_files(self, plan: Plan) -> dict[str, object]:
        graph = plan.problem.dataset
        assert isinstance(graph, Graph)
        return {GRAPH_FILE: _without_coordinates(graph).to_bytes()}

    def own_points(self, results: Results, number: int = 0) -> Points:
        content, learner = results.files[GRAPH_FILE], results.learners[number]
        assert isinstance(content, bytes)
        assert isinstance(learner, GraphMap | NetworkMap)
        points = learner.points
        is_table = results.layout is not None and results.layout.edgeless
        return Points.from_bytes(content)._replace(
            coordinates=points.coordinates(), curvature=points.curvature, is_map=True, is_table=is_table
        )

    def points(self, query: Query) -> Points:
        if not query.has_input:
            return self.own_points(query.results, query.numbers[0])
        if not isinstance(query.learner, NetworkMap):
            raise InputError(
                "This run has a free point for each of its own nodes, and takes no input. To give points to new nodes, "
                "train with --model hkn."
            )
        graph = query.read()
        assert isinstance(graph, Graph)
        graph.notes += query.learner.preparation.unknown(graph)
        log_notes(graph)
        coordinates, curvature = query.learner.embed(graph, np.arange(len(graph.ids)), query.device)
        return _without_coordinates(graph)._replace(coordinates=coordinates, curvature=curvature, is_map=True)

    def coordinates(self, points: Points, manifold: str | None) -> pd.DataFrame:
        return points.with_sides(points.table(manifold, default="poincare"))

    def embed(self, query: Query, manifold: str | None) -> pd.DataFrame:
        return self.coordinates(self.points(query), manifold)


def _without_coordinates(graph: Graph) -> Points:
    points = Points(graph.ids, np.empty((len(graph.ids), 0)), 0.0, groups=graph.side_names, colours=graph.colours)
    return points._replace(edges=graph.edge_index) if graph.edge_index.shape[1] <= MOST_EDGES else points
