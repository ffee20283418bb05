"""What can be said of a data set before any training."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from hyperform.data.dataset import Dataset
from hyperform.data.hyperbolicity import gromov_delta
from hyperform.data.structure import adjacency
from hyperform.errors import listing, printable
from hyperform.training import leaks, memory
from hyperform.training.plan import Plan

# Of the adjusted homophily: above it neighbours are alike.
_ALIKE = 0.25
_FEW_LABELS = 500


class Findings(dict[str, Any]):
    """A dictionary of JSON values, which prints as text."""

    def __repr__(self) -> str:
        return "\n".join(printable(line) for line in _lines(self))


def findings(dataset: Dataset, plan: Plan | None) -> Findings:
    """Without a plan, which needs a target, only of the columns and the graph. No test label is looked at."""
    count, index = len(dataset.nodes), dataset.edge_index
    loops = index[0] == index[1]
    graph = adjacency(index[:, ~loops], count)
    degrees, sizes = np.diff(graph.indptr), np.bincount(csgraph.connected_components(graph, directed=False)[1])
    found = Findings(name=dataset.name, kind=dataset.layout.kind, columns=_roles(dataset))
    found |= {"items": len(dataset.ids), "unreadable": len(dataset.errors), "nodes": count, "edges": graph.nnz // 2}
    found |= {"self_loops": int(loops.sum()), "degree": _spread(degrees), "isolated": int((degrees == 0).sum())}
    found |= {"components": len(sizes), "largest_component": int(sizes.max(initial=0))}
    found["delta"] = gromov_delta(graph)._asdict()
    if dataset.owner is not None:
        found["nodes_an_item"] = _spread(np.bincount(dataset.owner, minlength=len(dataset.ids))[dataset.readable()])
    if plan is not None:
        found |= _of_task(plan, graph)
    found["models"], found["advice"] = _advice(found)
    found["notes"] = dataset.notes + ([] if plan is None else leaks.warnings(plan))
    return found


def _roles(dataset: Dataset) -> dict[str, list[str]]:
    layout, key = dataset.layout, {"molecules": "SMILES", "paths": "time"}.get(dataset.layout.kind, "graph")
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


def _of_task(plan: Plan, graph: sparse.csr_array) -> dict[str, Any]:
    options, targets, split = plan.options, plan.targets(0), plan.splits[0]
    encoded, known, balance = targets.encode(plan.labels), np.concatenate(split[:2]), {}
    for place, name in enumerate(targets.names):
        labels = pd.Series(encoded[known, place])
        if targets.classes:
            balance[name] = {text: int((labels == code).sum()) for code, text in enumerate(targets.classes[place])}
        else:
            balance[name] = _spread(labels.dropna().to_numpy())  # type: ignore[assignment]
    found = {name: getattr(options, name) for name in ("task", "objective", "metric", "split", "model", "fanout")}
    found |= {"parts": {part: len(items) for part, items in split._asdict().items()}, "targets": balance}
    if options.task == "node":
        seen = np.isin(np.arange(len(encoded)), known) & ((encoded[:, 0] >= 0) | (not targets.classes))
        labels = np.where(seen, encoded[:, 0], np.nan)
        found["homophily"] = homophily(graph, labels, bool(targets.classes))
    return found | {"memory_gb": round(memory.needed(plan.dataset, options, plan.splits) / 1e9, 1)}


def homophily(graph: sparse.csr_array, labels: np.ndarray, classes: bool) -> dict[str, float] | None:
    """Over the edges with both ends labelled: the share within a class, and that `adjusted` so that chance is 0.

    The latter is Newman's assortativity, which for amounts is the correlation between an edge's two ends.
    """
    ends = labels[np.stack(graph.nonzero())]
    first, second = ends[:, ~np.isnan(ends).any(0)]
    if len(np.unique(first)) < 2:
        return None
    if not classes:
        return {"adjusted": float(np.corrcoef(first, second)[0, 1])}
    same, chance = np.mean(first == second), np.square(np.unique(first, return_counts=True)[1] / len(first)).sum()
    return {"edges": float(same), "adjusted": float((same - chance) / (1 - chance))}


def _advice(found: Findings) -> tuple[list[str], list[str]]:
    """Rules of thumb. `compare` is what settles it."""
    kind, delta, alike = found["kind"], found["delta"], (found.get("homophily") or {}).get("adjusted")
    if kind in ("paths", "meshes"):
        return ["nkf", "hkn", "forest"], [f"nkf integrates along {kind}, however finely they are sampled."]
    if kind == "molecules":
        return ["hkn", "gin", "forest"], ["A forest on fingerprints is hard to beat on a few thousand molecules."]
    if kind == "graphs":
        return ["hkn", "gin", "nkf", "forest"], ["If the forest does as well, counts of nodes and edges suffice."]
    if found.get("task") == "link":
        models, advice = ["hkn", "gcn", "mlp"], []
    elif alike is None:
        models, advice = ["hkn", "gcn", "mlp", "forest"], [] if "task" in found else ["Name a --target for more."]
    elif alike > _ALIKE:
        models, advice = ["hkn", "gcn", "gat", "forest"], ["Neighbours are alike, so averaging them should help."]
    else:
        models, advice = ["hkn", "sage", "mlp", "forest"], ["Neighbours are not alike: mlp shows whether edges help."]
    if found["edges"] and delta["value"] <= 1 and 4 * delta["value"] <= delta["diameter"]:
        advice.append("The graph is like a tree, where hyperbolic space has most to offer.")
    if found.get("parts", {}).get("train", _FEW_LABELS) < _FEW_LABELS:
        advice.append("With so few labels, one split's score is noisy: use --splits 5.")
    return models, advice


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
    if "task" in found:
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
