"""Plots of learned differential forms, and of what each simplex of an object contributes to its prediction."""

from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.figure import Figure

from hyperform.data.kinds.registry import find_kind
from hyperform.options import JsonObject
from hyperform.report.canvas import BLUE, COLOURS, GREY, NothingToDraw, Run, distinct_labels, panels, plain
from hyperform.runs.commands.supervised import supervised_part

if TYPE_CHECKING:
    from mpl_toolkits.mplot3d import Axes3D  # type: ignore[import-untyped]

_NO_FORMS = "This run has no forms to show: its model has none, or its objects are too large to draw."
# The dimension of each kind of simplex.
_NODES, _EDGES, _FACES = 0, 1, 2


class _Contributions(NamedTuple):
    """The k-simplices of one object, and what each of them adds to the prediction."""

    simplices: np.ndarray  # [S, k + 1] node indices
    values: np.ndarray  # [S]


def plot_forms(run: Run) -> Figure:
    """Plot the first four learned forms on the principal plane of their space: 1-forms as arrows, others as colours."""
    fields = run.results.sample.get("fields")
    if not fields:
        raise NothingToDraw(_NO_FORMS)
    assert run.results.layout is not None
    marker = find_kind(run.results.layout.kind).marker
    k = fields["k"]
    grid_x, grid_y = fields["ticks"]
    figure, all_axes = panels(len(fields["values"]), 2.6, 2.7, across=4, aspect=1, xticks=[], yticks=[])
    for number, (axes, components) in enumerate(zip(all_axes, np.array(fields["values"]), strict=True), 1):
        if k == 1:
            longest_arrow = np.hypot(*components).max() or 1.0
            arrows_x, arrows_y = components / longest_arrow
            axes.quiver(grid_x, grid_y, arrows_x, arrows_y, color=BLUE, pivot="middle", scale=12)
        else:
            axes.pcolormesh(grid_x, grid_y, components[0], cmap="coolwarm", norm=CenteredNorm(), rasterized=True)
        # Each cloud holds the points of one example object.
        for cloud, cloud_colour in zip(fields["clouds"], COLOURS[1:], strict=False):
            x, y = np.transpose(cloud)
            colour = cloud_colour if k == 1 else "black"
            axes.plot(x, y, marker, color=colour, linewidth=1, markersize=2, alpha=0.6, rasterized=True)
        axes.set_title(f"{k}-form {number}", fontsize=10)
    return figure


def plot_contributions(run: Run) -> Figure:
    """Plot up to six test objects, with each node, edge and face coloured by what it adds to the prediction."""
    objects = run.results.sample.get("objects")
    if not objects:
        raise NothingToDraw(_NO_FORMS)
    are_meshes = "faces" in objects[0]
    figure, all_axes = panels(len(objects), 3.3, 3.1, projection="3d" if are_meshes else None)
    colour_scale = _symmetric_colour_scale(objects)
    for axes, item in zip(all_axes, objects, strict=True):
        contributions = _contributions_by_dimension(item)
        if are_meshes:
            _draw_mesh(cast("Axes3D", axes), item, contributions, colour_scale)
        else:
            _draw_graph(axes, item, contributions, colour_scale)
        if "times" in item and _EDGES in contributions and len(contributions[_EDGES].values):
            _draw_timeline(axes, np.array(item["times"], float), contributions[_EDGES], colour_scale)
        true, predicted = distinct_labels([item["target"], item["prediction"]])
        caption = f"true {true or 'unknown'}, predicted {predicted}"
        axes.set_title(f"{plain(item['id'])}\n{caption}", fontsize=9)
        axes.set_axis_off()
    targets = supervised_part(run.results.learners[0]).targets
    label = "against and for the predicted class, in log odds" if targets.classes else plain(targets.names[0])
    figure.colorbar(colour_scale, ax=all_axes, label=label, shrink=0.7, aspect=30, extend="both")
    return figure


def _contributions_by_dimension(item: JsonObject) -> dict[int, _Contributions]:
    """Convert the contributions of one object in sample.json to arrays."""
    return {
        int(k): _Contributions(
            np.array(stored["index"], int).reshape(-1, int(k) + 1), np.array(stored["values"], float)
        )
        for k, stored in item["simplices"].items()
    }


def _symmetric_colour_scale(objects: list[JsonObject]) -> ScalarMappable:
    """Return one colour scale for all objects, which is centred on 0 and covers 97% of the contributions."""
    magnitudes = np.abs(
        [value for item in objects for stored in item["simplices"].values() for value in stored["values"]]
    )
    limit = np.quantile(magnitudes, 0.97) if len(magnitudes) else 0
    limit = limit or 1.0
    return ScalarMappable(Normalize(-limit, limit), "coolwarm")


def deciding(times: np.ndarray, shares: np.ndarray) -> tuple[int, int]:
    """Find the interval of a path that decided its prediction, and return the indices of its first and last point.

    It is the interval whose steps contribute the most beyond what an even rate over time would give them.

    Args:
        times: The time of each point, from 0.
        shares: The contribution of each step between two points.
    """
    surplus = np.r_[0, shares.cumsum()] - shares.sum() * times / times[-1]
    last = int((surplus - np.minimum.accumulate(surplus)).argmax())
    if not last:
        return 0, len(shares)
    return int(surplus[:last].argmin()), last


def _draw_timeline(axes: Axes, times: np.ndarray, steps: _Contributions, colour_scale: ScalarMappable) -> None:
    """Draw a strip under a path that shows its steps in time order, with a frame around the deciding interval."""
    step_values = np.bincount(steps.simplices[:, 0], steps.values, len(times) - 1)
    # A regression target may be decided by the steps that lower it.
    direction = np.sign(step_values.sum()) or 1
    first, last = deciding(times, step_values * direction)
    durations = np.diff(times)
    density = step_values * durations.mean() / durations
    strip = axes.inset_axes((0, -0.1, 1, 0.07), yticks=[])
    low, high = colour_scale.get_clim()
    strip.pcolormesh(times, [0, 1], density[None], cmap=colour_scale.cmap, vmin=low, vmax=high, rasterized=True)
    strip.axvspan(times[first], times[last], fill=False, edgecolor="black", linewidth=1.5, clip_on=False)
    strip.set_xlabel(f"time; most from {times[first]:.4g} to {times[last]:.4g}", fontsize=8)
    strip.tick_params(labelsize=7)


def _draw_mesh(
    axes: "Axes3D", item: JsonObject, contributions: dict[int, _Contributions], colour_scale: ScalarMappable
) -> None:
    """Draw a mesh. A face's colour shows its own contribution, plus a share of those of its nodes and their edges."""
    positions = np.array(item["positions"], float)
    faces = np.array(item["faces"])
    node_values = np.zeros(len(positions))
    for k in contributions.keys() - {_FACES}:
        simplices, values = contributions[k]
        np.add.at(node_values, simplices, values[:, None] / (k + 1))
    faces_per_node = np.bincount(faces.ravel(), minlength=len(positions)).clip(1)
    face_values = (node_values / faces_per_node)[faces].sum(1)
    if _FACES in contributions:
        face_values += contributions[_FACES].values

    x, y, z = positions.T
    surface = axes.plot_trisurf(x, y, z, triangles=faces, edgecolor="#00000020", linewidth=0.1, rasterized=True)
    surface.set_facecolor(colour_scale.to_rgba(face_values))
    # The box must have some thickness even if the mesh is flat.
    axes.set_box_aspect(np.ptp(positions, axis=0).clip(0.05 * np.ptp(positions) + 1e-30), zoom=1.25)


def _draw_graph(
    axes: Axes, item: JsonObject, contributions: dict[int, _Contributions], colour_scale: ScalarMappable
) -> None:
    """Draw a graph, a molecule or a path in the plane, with its triangles, edges and nodes coloured."""
    positions = np.array(item["positions"], float)
    edges = np.array(item["edges"], int).reshape(-1, 2)
    is_molecule = "symbols" in item
    line_width = 3.5 if len(edges) < 150 else 1.2
    if _FACES in contributions:
        triangles, values = contributions[_FACES]
        corners = _with_ring_centres(positions, triangles)[triangles]
        colours = colour_scale.to_rgba(values)
        axes.add_collection(PolyCollection(list(corners), facecolors=colours, alpha=0.5, rasterized=True))
    outlines = LineCollection(list(positions[edges]), colors=GREY, linewidths=line_width + 0.8, capstyle="round")
    axes.add_collection(outlines)
    if _EDGES in contributions:
        simplices, values = contributions[_EDGES]
        colours = colour_scale.to_rgba(values)
        axes.add_collection(LineCollection(list(positions[simplices]), colors=colours, linewidths=line_width))
    if _NODES in contributions:
        size = min(110, 2500 / len(positions))
        colours = colour_scale.to_rgba(contributions[_NODES].values)
        axes.scatter(positions[:, 0], positions[:, 1], s=size, c=colours, edgecolors=GREY, linewidths=0.5, zorder=3)
    elif not is_molecule:
        # Mark the first node, which is where a path starts.
        axes.plot(positions[0, 0], positions[0, 1], "ko", markersize=4)
    for symbol, (x, y) in zip(item.get("symbols", ()), positions, strict=False):
        if symbol != "C":
            axes.text(x, y, symbol, ha="center", va="center", fontsize=7, zorder=4)
    axes.margins(0.08)
    axes.autoscale_view()
    extents = np.ptp(positions, axis=0)
    if is_molecule or extents.min() * 10 >= extents.max():
        axes.set_aspect(1, "datalim")


def _with_ring_centres(positions: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Append the positions of ring centres, if the triangles refer to any.

    The triangles of a ring meet at its centre, which is their third corner and is numbered after the nodes.
    """
    if triangles.max(initial=0) < len(positions):
        return positions
    centres = [positions[triangles[triangles[:, 2] == centre, 0]].mean(0) for centre in np.unique(triangles[:, 2])]
    return np.vstack([positions, *centres])
