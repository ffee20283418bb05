"""About how much memory a run will need. `python benchmarks/memory.py` sets it beside what runs take."""

from scipy import sparse

from hyperform.training.plan import Plan

_LIBRARIES = 0.75e9
# Bytes for each coordinate of a node, and of an edge, in each layer. The fused kernel keeps no vector for an edge.
_STATE = {"hkn": (90, 0), "mlp": (20, 0), "gcn": (25, 6), "sage": (25, 4), "gin": (35, 4), "gat": (30, 12)}
_OTHER_STATE = (90, 0)
_AN_EDGE, _A_FEATURE, _A_PREDICTION = 110, 40, 200


def needed(plan: Plan) -> float:
    """The peak of the whole process, in bytes."""
    dataset, options = plan.dataset, plan.options
    nodes, edges = float(len(dataset.nodes)), 1.0 * dataset.edge_index.shape[1] * (1 if dataset.layout.directed else 2)
    numbers = dataset.nodes.numbers
    values = (
        numbers.nnz
        if sparse.issparse(numbers)
        else numbers.size * (1 + (16 if options.bins is None else options.bins) / 2)
    )
    held = _AN_EDGE * edges + _A_FEATURE * (values + nodes * len(dataset.nodes.categories))
    held += _A_PREDICTION * len(dataset.ids) * len(plan.splits) * len(plan.labels.header)
    if options.model == "forest":
        return _LIBRARIES + held + 100 * len(plan.splits) * (options.trees or 0) * len(plan.splits[0].train)
    if dataset.owner is not None:
        # A batch is a small graph of its own.
        share = min(1, (options.batch_size or 1) / len(dataset.ids))
        nodes, edges = nodes * share, edges * share
    node, edge = _STATE.get(str(options.model), _OTHER_STATE)
    state = (options.hidden or 0) * (options.layers or 0) * (node * nodes + edge * edges)
    if options.forms:
        state += 100 * (options.hidden or 0) * edges
    return _LIBRARIES + held + state
