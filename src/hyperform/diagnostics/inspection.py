"""What can be said of a data set before any training."""

from typing import Any

import numpy as np
from scipy.sparse import csgraph

from hyperform.data.dataset import Dataset
from hyperform.data.kinds.base import find_kind
from hyperform.data.splits import Problem
from hyperform.data.structure import adjacency
from hyperform.diagnostics.hyperbolicity import gromov_delta
from hyperform.errors import InputError, listing, printable
from hyperform.recipes.base import serves


class Findings(dict[str, Any]):
    """A dictionary of JSON values, which prints as text."""

    def __repr__(self) -> str:
        return "\n".join(printable(line) for line in _lines(self))


def findings(dataset: Dataset, of_task: dict[str, Any], warnings: list[str]) -> Findings:
    """Describe the columns and the graph. `of_task` is what is known of the task, if the data have a target."""
    if not (kind := find_kind(dataset.layout.kind)).has_graph:
        raise InputError(
            f"inspect describes graphs, and {dataset.name} holds {kind.name}. train says how it reads them."
        )
    count, index = len(dataset.nodes), dataset.edge_index
    loops = index[0] == index[1]
    graph = adjacency(index[:, ~loops], count)
    degrees, sizes = np.diff(graph.indptr), np.bincount(csgraph.connected_components(graph, directed=False)[1])
    found = Findings(name=dataset.name, kind=dataset.layout.kind, columns=_roles(dataset, kind.key_role))
    found |= {"items": len(dataset.ids), "unreadable": len(dataset.errors), "nodes": count, "edges": graph.nnz // 2}
    found |= {"self_loops": int(loops.sum()), "degree": _spread(degrees), "isolated": int((degrees == 0).sum())}
    found |= {"components": len(sizes), "largest_component": int(sizes.max(initial=0))}
    found["delta"] = gromov_delta(graph)._asdict()
    if dataset.owner is not None:
        found["nodes_an_item"] = _spread(np.bincount(dataset.owner, minlength=len(dataset.ids))[dataset.readable()])
    found |= of_task
    models, advice = kind.advice(found)
    models = [model for model in models if not of_task or serves(model, of_task["task"])]
    found |= {"models": models, "advice": advice, "notes": dataset.notes + warnings}
    return found


def _roles(dataset: Dataset, key: str) -> dict[str, list[str]]:
    layout = dataset.layout
    roles: dict[str, Any] = {
        "id": [layout.id_column],
        key: [layout.key_column],
        "target": [] if dataset.targets is None else dataset.targets.header,
        "numeric feature": layout.nodes.numeric,
        "categorical feature": layout.nodes.categorical,
        "feature of the whole": layout.items.numeric + layout.items.categorical,
        "edge weight": [layout.edge_weight],
        "edge feature": layout.edges.numeric + layout.edges.categorical,
    }
    taken = {name for names in roles.values() for name in names}
    roles |= {role: [name for name in names if name not in taken] for role, names in dataset.other_columns.items()}
    return {role: kept for role, names in roles.items() if (kept := [name for name in names if name])}


def _spread(values: np.ndarray) -> dict[str, float]:
    summaries: dict[str, Any] = {"least": np.min, "median": np.median, "mean": np.mean, "greatest": np.max}
    return {name: float(summary(values)) if len(values) else 0.0 for name, summary in summaries.items()}


def label_findings(problem: Problem) -> dict[str, Any]:
    """For each target, the counts of its classes or the spread of its values, in training and validation."""
    targets, known, found = problem.targets(0), np.concatenate(problem.splits[0][:2]), dict[str, Any]()
    for place, (name, labels) in enumerate(zip(targets.names, targets.encode(problem.labels)[known].T, strict=True)):
        if targets.classes:
            found[name] = {text: int((labels == code).sum()) for code, text in enumerate(targets.classes[place])}
        else:
            found[name] = _spread(labels[~np.isnan(labels)])
    return found


def _lines(found: Findings) -> list[str]:
    def spread(values: dict[str, float]) -> str:
        return ", ".join(f"{name} {value:{',.4g' if abs(value) < 1e4 else ',.0f'}}" for name, value in values.items())

    def shares(counts: dict[str, int]) -> str:
        return listing(f"{name}: {count:,} ({count / sum(counts.values()):.0%})" for name, count in counts.items())

    rows = {role.capitalize(): listing(names) for role, names in found["columns"].items()}
    if "nodes_an_item" in found:
        rows[found["kind"].capitalize()] = f"{found['items']:,}, of which {found['unreadable']:,} cannot be read"
        rows["Nodes in each"] = spread(found["nodes_an_item"])
    rows["Nodes"] = f"{found['nodes']:,}, of which {found['isolated']:,} have no neighbour"
    rows["Edges"] = f"{found['edges']:,} joined pairs, and {found['self_loops']:,} loops"
    rows["Degree"] = spread(found["degree"])
    rows["Components"] = f"{found['components']:,}, the largest of {found['largest_component']:,} nodes"
    how = "{:g}" if found["delta"]["exact"] else "at least {:g}, from a sample"
    rows["Gromov's delta"] = how.format(found["delta"]["value"]) + " (a tree has 0)"
    if "targets" in found:
        rows["Task"] = f"{found['task']} {found['objective']}, scored by {found['metric']}"
        rows["Split"] = "{}: {train:,} training, {val:,} validation, {test:,} test".format(
            found["split"], **found["parts"]
        )
        for name, counts in list(found["targets"].items())[:12]:
            rows[f"Labels of {name}"] = (shares if found["objective"] == "classification" else spread)(counts)
        if alike := found.get("homophily"):
            share = f"{alike['edges']:.0%} of edges stay within a class; " if "edges" in alike else ""
            rows["Homophily"] = f"{share}{alike['adjusted']:.2f} on a scale where chance is 0 and all alike is 1"
        rows["Memory"] = f"about {found['memory_gb']} GB for {found['model']}{', sampled' if found['fanout'] else ''}"
    width = min(28, max(map(len, rows)))
    lines = [found["name"], *(f"  {name:{width}}  {value}" for name, value in rows.items()), *found["notes"], ""]
    return [*lines, *found["advice"], f"To try: hyperform compare ... --models {','.join(found['models'])}"]
