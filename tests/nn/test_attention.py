import copy

import numpy as np
import pytest
import torch

from hyperform.nn import HKAttention
from hyperform.nn.attention import CentroidAttention
from hyperform.ops import dense
from hyperform.ops.edges import edges_from_mask
from hyperform.ops.entropy import linear_cross_entropy
from tests import oracle
from tests.helpers import assert_near, perturbed, points

SPACE = oracle.Hyperboloid()
KINDS = [HKAttention, CentroidAttention]


def eq4(layer, inputs, added=0):
    """A `LorentzLinear` on a list of ambient points, giving one for each head."""
    x = np.concatenate(inputs)
    y = layer.linear.weight.detach().numpy() @ x + layer.linear.bias.detach().numpy()
    vectors, gates = np.split(y, [-layer.heads])
    sizes = np.exp(layer.log_scale.detach().numpy()) / (1 + np.exp(-gates))
    return [
        SPACE.from_spatial(s * oracle.unit(v))
        for s, v in zip(sizes, np.split(vectors + added, len(sizes)), strict=True)
    ]


def appendix_g(layer, x, context, allowed):
    """One sequence, pair by pair."""
    xs, seen = ([SPACE.from_spatial(point) for point in side] for side in (x, context))
    queries, centres = ([eq4(part, [point]) for point in xs] for part in (layer.query, layer.value))
    keys, values = ([eq4(part, [point]) for point in seen] for part in (layer.key, layer.value))
    out = []
    n = layer.channels // layer.heads
    for i in range(len(xs)):
        heads = []
        for h in range(layer.heads):
            visible = np.flatnonzero(allowed[i])
            weights = np.exp([-(-2 - 2 * SPACE.inner(queries[i][h], keys[j][h])) / np.sqrt(n) for j in visible])
            terms = [values[j][h] for j in visible]
            if isinstance(layer, HKAttention):
                kernel = [SPACE.from_spatial(point) for point in layer.conv.kernel_points.numpy()]
                terms = [SPACE.move(centres[i][h], SPACE.origin(v), v) for v in terms]
                mapped = [[oracle.linear(SPACE, layer.conv.maps, k, v) for k in range(len(kernel))] for v in terms]
                terms = [SPACE.mean(m, [SPACE.dist(v, p) for p in kernel]) for m, v in zip(mapped, terms, strict=True)]
            heads.append(SPACE.mean(terms, weights / weights.sum()))
        out.append(eq4(layer.join, heads, x[i] * layer.residual)[0][1:])
    return torch.tensor(np.array(out))


@pytest.mark.parametrize("case", ["plain", "causal", "cross"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [(HKAttention, {}), (HKAttention, {"backend": "reference", "kernel_size": 3}), (CentroidAttention, {})],
)
def test_it_matches_the_appendix(kind, options, case):
    layer = perturbed(kind(10, 2, residual=case == "causal", **options)).double()
    x = points(2, 5, 10, radius=2)
    context = points(2, 5, 10, radius=2)[:, :4] if case == "cross" else None
    seen = x if context is None else context
    padding = torch.arange(seen.size(1)) >= torch.tensor([[9], [3]])
    out = layer(x, context, causal=case == "causal", padding_mask=padding)
    for row in range(2):
        allowed = ~padding[row].numpy() & (np.tri(5, dtype=bool) if case == "causal" else np.ones((5, 1), bool))
        assert_near(out[row], appendix_g(layer, x[row].numpy(), seen[row].numpy(), allowed), 1e-9)


@pytest.mark.parametrize(
    ("kernel_size", "dtype", "scale", "tolerance"),
    [
        (1, torch.float64, 2, 1e-9),
        (4, torch.float64, 2, 1e-9),
        (4, torch.float32, 2, 1e-4),
        (3, torch.float32, 99, 1e-3),
    ],
)
def test_the_kernels_gradients_are_the_references(kernel_size, dtype, scale, tolerance, threads):
    threads(2)
    layer = perturbed(HKAttention(12, 3, kernel_size))
    layer.value.log_scale.data.fill_(np.log(scale))
    reference = copy.deepcopy(layer).double()
    reference.conv.backend = "reference"
    x = points(13, 9, 12, dtype=torch.float32)
    padding = torch.rand(13, 9) < 0.3
    padding[0] = True

    def results(layer, x):
        out = layer(x.requires_grad_(), causal=True, padding_mask=padding)
        gradients = torch.autograd.grad(out.sin().sum(), [x, *layer.parameters()])
        return out, gradients[0], torch.cat([gradient.flatten() for gradient in gradients[1:]])

    for actual, expected in zip(results(layer.to(dtype), x.to(dtype)), results(reference, x.double()), strict=True):
        assert_near(actual, expected, tolerance)


@pytest.mark.parametrize("kind", KINDS)
def test_later_positions_and_padding_change_nothing(kind):
    layer = perturbed(kind(16, 4))
    x = torch.randn(3, 6, 16)
    other = 5 * torch.randn(3, 4, 16)
    longer = torch.cat([x, other], 1)
    padding = (torch.arange(10) >= 6).expand(3, 10)
    assert_near(layer(longer, causal=True)[:, :6], layer(x, causal=True), 1e-5)
    assert_near(layer(longer, padding_mask=padding)[:, :6], layer(x), 1e-5)
    assert_near(layer(other, longer, padding_mask=padding), layer(other, x), 1e-5)
    assert not torch.allclose(layer(longer)[:, :6], layer(x), atol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_a_cache_gives_the_same_step_by_step(kind):
    layer = perturbed(kind(16, 4))
    x = torch.randn(3, 6, 16)
    context = torch.randn(3, 4, 16)
    for options in ({"causal": True}, {"context": context}):
        cache = {}
        steps = [layer(part, cache=cache, **options) for part in x.split([1, 3, 2], 1)]
        assert_near(torch.cat(steps, 1), layer(x, **options), 1e-5)


def test_no_vector_is_stored_for_a_pair():
    layer = HKAttention(32, 2)
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()) or t, lambda t: t):
        layer(torch.randn(1, 200, 32, requires_grad=True))
    assert max(sizes) == 2 * 200 * 200


def test_it_compiles_and_ignores_autocast():
    layer = HKAttention(8, 2)
    x = torch.randn(2, 3, 8, requires_grad=True)
    out = layer(x, causal=True)
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")(x, causal=True)
    assert_near(*(torch.autograd.grad(y.sin().sum(), x)[0] for y in (compiled, out)), 1e-4)
    with torch.autocast("cpu"):
        assert torch.equal(layer(x, causal=True), out)
    shapes = (2, 3, 4), (2, 5, 4), (2, 5, 3), (12, 4), (2, 12), (3, 2)
    arguments = tuple((torch.rand(shape) + 5 * (shape == (3, 2))).requires_grad_() for shape in shapes)
    assert set(torch.library.opcheck(dense._forward, arguments).values()) == {"SUCCESS"}


def test_wrong_shapes_are_named():
    layer = HKAttention(8, 2)
    x = torch.randn(2, 3, 8)
    with pytest.raises(ValueError, match="multiple of heads"):
        HKAttention(8, 3)
    with pytest.raises(ValueError, match=r"not \[3, 8\]"):
        layer(x[0])
    with pytest.raises(ValueError, match="with one B"):
        layer(x, x[:1])
    with pytest.raises(ValueError, match=r"\[2, 3\] booleans"):
        layer(x, padding_mask=torch.zeros(2, 3))
    assert layer(x[:0]).shape == (0, 3, 8)


def test_a_masks_edges_stay_within_their_graph():
    edges = edges_from_mask(torch.tensor([[[0, 1, 0], [1, 0, 0]], [[0, 0, 0], [0, 0, 1]]], dtype=torch.bool))
    assert (edges.index.tolist(), edges.order.tolist(), edges.counts) == ([[1, 0, 5], [0, 1, 3]], [1, 3, 11], (6, 4))


def test_the_chunked_loss_is_torchs():
    arguments = [
        torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ((700, 4), (3000, 4), (3000,))
    ]
    target = torch.randint(3000, (700,))
    ours = linear_cross_entropy(*arguments, target, 0.1)
    true = torch.nn.functional.cross_entropy(
        torch.nn.functional.linear(*arguments), target, reduction="sum", label_smoothing=0.1
    )
    for actual, expected in zip(
        *([loss, *torch.autograd.grad(3 * loss, arguments)] for loss in (ours, true)), strict=True
    ):
        assert_near(actual, expected, 1e-12)
