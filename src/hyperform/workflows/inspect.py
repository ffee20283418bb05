"""What can be said of a data set before any training."""

import numpy as np
from scipy.sparse import csgraph

from hyperform.data.dataset import Dataset, Graph, Objects, Steps
from hyperform.data.kinds.registry import find_kind
from hyperform.data.read import with_notes
from hyperform.data.structure import adjacency, summary_statistics
from hyperform.errors import InputError, listing, printable
from hyperform.learners import workload
from hyperform.learners.defaults import defaults_for
from hyperform.options import JsonObject, Source
from hyperform.runs.arguments import parse
from hyperform.runs.plan import make_plan, read_for, task_for
from hyperform.workflows.hyperbolicity import gromov_delta

# Above this adjusted homophily, neighbours count as alike.
_HOMOPHILOUS_ABOVE = 0.25
_FEW_LABELS = 500


class Findings(JsonObject):
    """A dictionary of JSON values, which prints as text."""

    def __repr__(self) -> str:
        return "\n".join(printable(line) for line in _format_findings(self))


def inspect(data: Source = None, **options: object) -> Findings:
    """Say how `fit` would understand these arguments, what the graph is like, and which models to try.

    Returns:
        A dictionary that prints as text. Without a target, it speaks only of the columns and the graph.

    >>> inspect("disease-tree")["delta"]["value"]
    0.0
    """
    inputs, given = parse(options)
    dataset = with_notes(read_for(data, inputs, given, needs_target=False))
    task = task_for(dataset, given)
    if not isinstance(dataset, Graph):
        kind = dataset.layout.kind
        raise InputError(f"inspect describes graphs, and {dataset.name} holds {kind}. train says how it reads them.")
    findings, warnings = _graph_statistics(dataset), []
    if dataset.targets is not None or task.purpose.edges_are_targets:
        plan = make_plan(dataset, given)
        planned = plan.options.to_json()
        findings |= {name: planned.get(name) for name in ("task", "objective", "metric", "split", "model", "fanout")}
        findings["parts"] = dict(zip(("train", "val", "test"), task.split_sizes(plan.problem), strict=True))
        findings |= task.findings(plan.problem)
        findings["memory_gb"] = round(workload.total_memory(plan.problem, plan.options) / 1e9, 1)
        warnings = task.warnings(plan.problem)
    is_embedding = not task.purpose.needs_target and ("task" in given or dataset.layout.id_column is None)
    defaults = defaults_for(dataset.layout.kind, task.name)
    findings["models"] = [defaults.model, *defaults.compared]
    findings |= {
        "advice": _advice(findings, "task" not in findings and not is_embedding),
        "notes": dataset.notes + warnings,
    }
    return findings


def _graph_statistics(dataset: Graph) -> Findings:
    """The columns' roles, and the size and shape of the graph."""
    kind = dataset.layout.kind
    columns = _column_roles(dataset, find_kind(kind).key_role)
    findings = Findings(
        name=dataset.name, kind=kind, columns=columns, items=len(dataset.ids), unreadable=len(dataset.errors)
    )
    if isinstance(dataset, Steps):
        findings.update(recordings=int(dataset.owner[-1]) + 1)
        return findings
    edges = dataset.edge_index
    loops = edges[0] == edges[1]
    graph = adjacency(edges[:, ~loops], len(dataset.nodes))
    degrees = np.diff(graph.indptr)
    component_sizes = np.bincount(csgraph.connected_components(graph, directed=False)[1])
    findings.update(
        nodes=len(dataset.nodes),
        edges=graph.nnz // 2,
        self_loops=int(loops.sum()),
        degree=summary_statistics(degrees),
        isolated=int((degrees == 0).sum()),
        components=len(component_sizes),
        largest_component=int(component_sizes.max(initial=0)),
        delta=gromov_delta(graph)._asdict(),
    )
    if isinstance(dataset, Objects):
        sizes = np.bincount(dataset.owner, minlength=len(dataset.ids))
        findings["nodes_an_item"] = summary_statistics(sizes[dataset.readable()])
    return findings


def _advice(findings: Findings, lacks_target: bool) -> list[str]:
    """What the findings suggest, by rules of thumb."""
    advice = ["Name a --target for more."] if lacks_target else []
    if homophily := findings.get("homophily"):
        if homophily["adjusted"] > _HOMOPHILOUS_ABOVE:
            advice.append("Neighbours are alike, so averaging them should help.")
        else:
            advice.append("Neighbours are not alike: mlp shows whether edges help.")
    delta = findings.get("delta")
    has_one_graph = "nodes_an_item" not in findings and findings.get("edges")
    if delta and has_one_graph and delta["value"] <= 1 and 4 * delta["value"] <= delta["diameter"]:
        advice.append("The graph is like a tree, where hyperbolic space has most to offer.")
    if "targets" in findings and findings["parts"]["train"] < _FEW_LABELS:
        advice.append("With so few labels, one split's score is noisy: use --splits 5.")
    return advice


def _column_roles(dataset: Dataset, key_role: str) -> dict[str, list[str]]:
    """The names of the columns in each role. `key_role` says what the layout's key column holds, such as SMILES."""
    layout = dataset.layout
    roles: JsonObject = {
        "id": [layout.id_column],
        key_role: [layout.key_column],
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


def _format_statistics(values: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:{',.4g' if abs(value) < 1e4 else ',.0f'}}" for name, value in values.items())


def _format_graph(findings: Findings) -> dict[str, str]:
    rows = {}
    rows["Nodes"] = f"{findings['nodes']:,}, of which {findings['isolated']:,} have no neighbour"
    rows["Edges"] = f"{findings['edges']:,} joined pairs, and {findings['self_loops']:,} loops"
    rows["Degree"] = _format_statistics(findings["degree"])
    rows["Components"] = f"{findings['components']:,}, the largest of {findings['largest_component']:,} nodes"
    how = "{:g}" if findings["delta"]["exact"] else "at least {:g}, from a sample"
    rows["Gromov's delta"] = how.format(findings["delta"]["value"]) + " (a tree has 0)"
    return rows


def _format_findings(findings: Findings) -> list[str]:
    """The lines that `inspect` prints."""

    def format_class_counts(counts: dict[str, int]) -> str:
        return listing(f"{name}: {count:,} ({count / sum(counts.values()):.0%})" for name, count in counts.items())

    rows = {role.capitalize(): listing(names) for role, names in findings["columns"].items()}
    if "nodes_an_item" in findings:
        rows[findings["kind"].capitalize()] = (
            f"{findings['items']:,}, of which {findings['unreadable']:,} cannot be read"
        )
        rows["Nodes in each"] = _format_statistics(findings["nodes_an_item"])
    if "recordings" in findings:
        rows["Recordings"] = f"{findings['recordings']:,}, with {findings['items']:,} steps in all"
    else:
        rows |= _format_graph(findings)
    if "targets" in findings:
        rows["Task"] = f"{findings['task']} {findings['objective']}, scored by {findings['metric']}"
        rows["Split"] = "{}: {train:,} training, {val:,} validation, {test:,} test".format(
            findings["split"], **findings["parts"]
        )
        for name, counts in list(findings["targets"].items())[:12]:
            rows[f"Labels of {name}"] = (
                format_class_counts if findings["objective"] == "classification" else _format_statistics
            )(counts)
        if homophily := findings.get("homophily"):
            share = f"{homophily['edges']:.0%} of edges stay within a class; " if "edges" in homophily else ""
            rows["Homophily"] = f"{share}{homophily['adjusted']:.2f} on a scale where chance is 0 and all alike is 1"
        rows["Memory"] = (
            f"about {findings['memory_gb']} GB for {findings['model']}{', sampled' if findings['fanout'] else ''}"
        )
    width = min(28, max(map(len, rows)))
    lines = [findings["name"], *(f"  {name:{width}}  {value}" for name, value in rows.items()), *findings["notes"], ""]
    models = findings["models"]
    command = f"compare ... --models {','.join(models)}" if len(models) > 1 else "train ..."
    return [*lines, *findings["advice"], f"To try: hyperform {command}"]
