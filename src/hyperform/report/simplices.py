"""Pictures of forms, and of what they make of an object's simplices."""

from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.figure import Figure

from hyperform.data.kinds.registry import find_kind
from hyperform.report.canvas import BLUE, COLOURS, GREY, NothingToDraw, Run, panels, plain
from hyperform.runs.commands.supervised import supervised_part


def _part(run: Run, name: str) -> Any:
    if not (part := run.results.sample.get(name)):
        raise NothingToDraw("This run has no forms to show: its model has none, or its objects are too large to draw.")
    return part


def plot_forms(run: Run) -> Figure:
    """The first four learned forms on the main plane of their space: 1-forms as arrows, and others as colours."""
    fields = _part(run, "fields")
    figure, places = panels(len(fields["values"]), 2.6, 2.7, across=4, aspect=1, xticks=[], yticks=[])
    assert run.results.layout is not None
    marks = find_kind(run.results.layout.kind).marker
    for number, (axes, components) in enumerate(zip(places, np.array(fields["values"]), strict=True), 1):
        if fields["k"] == 1:
            longest = np.hypot(*components).max() or 1.0
            axes.quiver(*fields["ticks"], *components / longest, color=BLUE, pivot="middle", scale=12)
        else:
            axes.pcolormesh(*fields["ticks"], components[0], cmap="coolwarm", norm=CenteredNorm(), rasterized=True)
        for cloud, colour in zip(fields["clouds"], COLOURS[1:], strict=False):
            style = {"color": colour if fields["k"] == 1 else "black", "linewidth": 1, "markersize": 2, "alpha": 0.6}
            axes.plot(*np.transpose(cloud), marks, rasterized=True, **style)
        axes.set_title(f"{fields['k']}-form {number}", fontsize=10)
    return figure


def plot_contributions(run: Run) -> Figure:
    """Up to six test objects, with each node, edge and face coloured by what it adds to the prediction."""
    objects = _part(run, "objects")
    solid = "faces" in objects[0]
    figure, places = panels(len(objects), 3.3, 3.1, projection="3d" if solid else None)
    sizes = np.abs([value for item in objects for part in item["simplices"].values() for value in part["values"]])
    reach = (np.quantile(sizes, 0.97) if len(sizes) else 0) or 1.0
    colours = ScalarMappable(Normalize(-reach, reach), "coolwarm")
    for axes, item in zip(places, objects, strict=True):
        parts = {
            int(k): (np.array(part["index"], int).reshape(-1, int(k) + 1), np.array(part["values"], float))
            for k, part in item["simplices"].items()
        }
        (_mesh if solid else _graph)(axes, item, np.array(item["positions"], float), parts, colours)
        caption = f"true {plain(item['target']) or 'unknown'}, predicted {plain(item['prediction'])}"
        if "times" in item and 1 in parts and len(parts[1][1]):
            _timeline(axes, np.array(item["times"], float), parts[1], colours)
        axes.set_title(f"{plain(item['id'])}\n{caption}", fontsize=9)
        axes.set_axis_off()
    targets = supervised_part(run.results.learners[0]).targets
    label = "against and for the predicted class, in log odds" if targets.classes else plain(targets.names[0])
    figure.colorbar(colours, ax=places, label=label, shrink=0.7, aspect=30, extend="both")
    return figure


Parts = dict[int, tuple[np.ndarray, np.ndarray]]


def deciding(times: np.ndarray, shares: np.ndarray) -> tuple[int, int]:
    """The first and last point of the stretch whose steps add the most beyond their part of the path's time."""
    lead = np.r_[0, shares.cumsum()] - shares.sum() * times / times[-1]
    last = int((lead - np.minimum.accumulate(lead)).argmax())
    return (int(lead[:last].argmin()), last) if last else (0, len(shares))


def _timeline(axes: Any, times: np.ndarray, steps: tuple[np.ndarray, np.ndarray], colours: ScalarMappable) -> None:
    """A strip under a path, with its steps in the order of time, and a frame round the stretch that decided."""
    shares, strip = (
        np.bincount(steps[0][:, 0], steps[1], len(times) - 1),
        axes.inset_axes((0, -0.1, 1, 0.07), yticks=[]),
    )
    # An amount may be decided by what lowers it.
    start, stop = times[list(deciding(times, shares * (np.sign(shares.sum()) or 1)))]
    density = shares * np.diff(times).mean() / np.diff(times)
    strip.pcolormesh(times, [0, 1], density[None], cmap=colours.cmap, norm=colours.norm, rasterized=True)
    strip.axvspan(start, stop, fill=False, edgecolor="black", linewidth=1.5, clip_on=False)
    strip.set_xlabel(f"time; most from {start:.4g} to {stop:.4g}", fontsize=8)
    strip.tick_params(labelsize=7)


def _mesh(axes: Any, item: dict[str, Any], positions: np.ndarray, parts: Parts, colours: ScalarMappable) -> None:
    """A face shows its own share, and a part of those of the nodes and edges around it."""
    faces, of_nodes = np.array(item["faces"]), np.zeros(len(positions))
    for k in parts.keys() - {2}:
        np.add.at(of_nodes, parts[k][0], parts[k][1][:, None] / (k + 1))
    values = (of_nodes / np.bincount(faces.ravel(), minlength=len(positions)).clip(1))[faces].sum(1)
    surface = axes.plot_trisurf(*positions.T, triangles=faces, edgecolor="#00000020", linewidth=0.1, rasterized=True)
    surface.set_facecolor(colours.to_rgba(values + (parts[2][1] if 2 in parts else 0)))
    axes.set_box_aspect(np.ptp(positions, axis=0).clip(0.05 * np.ptp(positions) + 1e-30), zoom=1.25)


def _graph(axes: Any, item: dict[str, Any], positions: np.ndarray, parts: Parts, colours: ScalarMappable) -> None:
    edges, width = np.array(item["edges"], int).reshape(-1, 2), 3.5 if len(item["edges"]) < 150 else 1.2
    if 2 in parts:
        index, values = parts[2]
        # A ring's triangles meet at its centre, which is numbered after the nodes.
        centres = [positions[index[index[:, 2] == centre, 0]].mean(0) for centre in np.unique(index[:, 2])]
        corners = np.vstack([positions, *centres]) if index.max(initial=0) >= len(positions) else positions
        faces = PolyCollection(list(corners[index]), facecolors=colours.to_rgba(values), alpha=0.5, rasterized=True)
        axes.add_collection(faces)
    axes.add_collection(LineCollection(list(positions[edges]), colors=GREY, linewidths=width + 0.8, capstyle="round"))
    if 1 in parts:
        index, values = parts[1]
        lines = LineCollection(list(positions[index]), colors=colours.to_rgba(values), linewidths=width)
        axes.add_collection(lines)
    if 0 in parts:
        size = min(110, 2500 / len(positions))
        axes.scatter(*positions.T, size, colours.to_rgba(parts[0][1]), edgecolors=GREY, linewidths=0.5, zorder=3)
    elif "symbols" not in item:
        axes.plot(*positions[0], "ko", markersize=4)
    for symbol, (x, y) in zip(item.get("symbols", ()), positions, strict=False):
        if symbol != "C":
            axes.text(x, y, symbol, ha="center", va="center", fontsize=7, zorder=4)
    axes.margins(0.08)
    axes.autoscale_view()
    if np.ptp(positions, axis=0).min() * 10 >= np.ptp(positions, axis=0).max() or "symbols" in item:
        axes.set_aspect(1, "datalim")
