"""The layers and HKN under PyG's own tools, and with the arguments of PyG's own layers."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.explain import Explainer, PGExplainer
from torch_geometric.nn import GraphNorm, Sequential, summary, to_hetero, to_hetero_with_bases
from torch_geometric.utils import get_embeddings

import hyperform
from hyperform.geometry import Klein, Lorentz, PoincareBall
from hyperform.models import HKN, PublishedHKN
from hyperform.nn import HKBlock, HKConv, HKConvBase, HyperbolicHeteroConv, HyperbolicLinear
from hyperform.optim import RiemannianAdam, param_groups

PATH = torch.tensor([[1, 2, 3, 4, 0], [0, 1, 2, 3, 4]])
PAIRS = torch.tensor([[0, 4, 3], [1, 1, 0]])
KNOWS = ("user", "knows", "user")
BUYS = ("user", "buys", "item")
BOUGHT = ("item", "bought", "user")
EDGES = {KNOWS: PATH, BUYS: PAIRS, BOUGHT: PAIRS.flip(0)}
METADATA = ["user", "item"], list(EDGES)


def shop(user=3, item=3):
    return {"user": torch.rand(5, user) / 2, "item": torch.rand(2, item) / 2}


class OneLayer(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, edge_index):
        return self.layer(x, edge_index)


def test_to_hetero_joins_the_relations_of_a_block():
    x = shop()
    model = to_hetero(OneLayer(HKBlock(3)), METADATA, aggr="mean")
    out = model(x, EDGES)
    blocks = {kind: model.layer["__".join(kind)] for kind in EDGES}
    assert list(out) == ["user", "item"]
    assert_close(out["item"], blocks[BUYS]((x["user"], x["item"]), PAIRS))
    each = blocks[KNOWS](x["user"], PATH), blocks[BOUGHT]((x["item"], x["user"]), EDGES[BOUGHT])
    assert_close(out["user"], sum(each) / 2)


@pytest.mark.parametrize(
    "options",
    [{}, {"manifold": PoincareBall(2.0, True), "out_channels": 2}, {"manifold": "klein", "jk": "cat", "norm": "layer"}],
)
def test_with_one_relation_to_hetero_changes_nothing(options):
    x = torch.randn(5, 3)
    model = HKN(3, 4, 2, **options)
    converted = to_hetero(copy.deepcopy(model), (["user"], [KNOWS]))
    assert_close(converted({"user": x}, {KNOWS: PATH})["user"], model(x, PATH), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "options", [{"manifold": Klein(1.0, True)}, {"norm": "batch_norm", "jk": "max"}, {"norm": "graph"}]
)
def test_a_converted_hkn_learns_from_types_of_any_widths(options):
    x = shop(3, 7)
    y = torch.tensor([0, 1, 1, 0, 1])
    model = to_hetero(HKN(-1, 8, 2, 2, **options), METADATA)
    optimizer = RiemannianAdam(param_groups(model), lr=0.03)
    for _ in range(40):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x, EDGES)["user"], y)
        loss.backward()
        optimizer.step()
    assert loss < 0.1
    assert model.input["item"].weight.grad.abs().sum() > 0


def test_relations_are_joined_inside_the_ball():
    x = shop()
    convs = {kind: HKBlock(3, manifold="poincare") for kind in EDGES}
    x["user"] = torch.nn.functional.normalize(x["user"]) * 0.9
    each = torch.stack([convs[KNOWS](x["user"], PATH), convs[BOUGHT]((x["item"], x["user"]), EDGES[BOUGHT])])
    joined = HyperbolicHeteroConv(convs)(x, EDGES)["user"]
    ball = PoincareBall()
    assert each.sum(0).norm(dim=1).max() > 1
    assert_close(ball.dist(joined, each), ball.dist(*each).expand(2, -1) / 2, atol=1e-4, rtol=1e-4)


def test_to_hetero_with_bases_is_refused():
    with pytest.raises(NotImplementedError, match="use to_hetero"):
        to_hetero_with_bases(OneLayer(HKBlock(3)), METADATA, 2)


def test_hooks_see_each_block_and_its_convolution():
    x = torch.randn(5, 3)
    model = HKN(3, 4, 2, 2)
    called = []
    for conv in (module for module in model.modules() if isinstance(module, HKConvBase)):
        conv.register_forward_hook(lambda _, inputs, out: called.append(out.shape))
    _, last = get_embeddings(model, x, PATH)
    assert called == [(5, 4)] * 2
    assert last.equal(model.embed(x, PATH))


@pytest.mark.parametrize("model", [HKN(3, 4, 2, 2), PublishedHKN("skn", 3, 4, 2, 2)], ids=type)
def test_summary(model):
    assert any("HK" in line and "[5, 4]" in line for line in summary(model, torch.randn(5, 3), PATH).splitlines())


def test_pgexplainer_marks_only_the_edges_within_reach():
    x = torch.randn(5, 3)
    y = torch.ones(5, dtype=torch.long)
    model = HKN(3, 4, 2, 2)
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(model, PGExplainer(1), "phenomenon", config, edge_mask_type="object")
    explainer.algorithm.train(0, model, x, PATH, target=y, index=0)
    assert (explainer(x, PATH, target=y, index=0).edge_mask > 0).tolist() == [True, True, False, False, False]


@pytest.mark.parametrize("make", [lambda **flow: HKConv(3, 3, **flow), lambda **flow: HKBlock(3, **flow)])
def test_flow_sends_messages_against_the_edges(make):
    user, item = shop().values()
    weight = torch.rand(3)
    forward_flow = make()
    from_argument = make(flow="target_to_source")
    from_argument.load_state_dict(forward_flow.state_dict())
    from_attribute = copy.deepcopy(forward_flow)
    from_attribute.flow = "target_to_source"
    for reverse_flow in (from_argument, from_attribute):
        assert_close(reverse_flow(user, PATH), forward_flow(user, PATH.flip(0)))
        expected = forward_flow((item, user), PAIRS.flip(0), edge_weight=weight)
        assert_close(reverse_flow((user, item), PAIRS, edge_weight=weight), expected)


@pytest.mark.parametrize("widths", [(3, 5), -1, (-1, -1), (3, -1)])
@pytest.mark.parametrize("options", [{}, {"correlation": "point", "kernel": "trainable", "linear": "tangent"}])
def test_paired_and_lazy_widths(widths, options):
    user, item = shop(3, 5).values()
    conv = HKConv(widths, 4, **options)
    plain = HKConv(5, 4, **options)
    parameters = list(conv.parameters())
    out = conv((user, item), PAIRS)
    plain.load_state_dict(conv.state_dict())
    assert out.equal(plain((torch.cat([user, torch.zeros(5, 2)], 1), item), PAIRS))
    assert all(before is after for before, after in zip(parameters, conv.parameters(), strict=True))
    loaded = HKConv(widths, 4, **options)
    loaded.load_state_dict(conv.state_dict())
    assert loaded((user, item), PAIRS).equal(out)
    with pytest.raises(ValueError, match="points"):
        conv((user, torch.zeros(2, 6)), PAIRS)


@pytest.mark.parametrize(
    "make", [lambda n: HKN(n, 4, 1), lambda n: Sequential("x, e", [(HyperbolicLinear(n, 4), "x -> x")])]
)
def test_a_lazy_network_loads_weights(make):
    x = torch.randn(5, 3)
    model = make(3)
    lazy = make(-1)
    lazy.load_state_dict(make(-1).state_dict())
    lazy.load_state_dict(model.state_dict())
    assert lazy(x, PATH).equal(model(x, PATH))
    assert make(-1)(x, PATH).shape == (5, 4)


@pytest.mark.parametrize("layer", [HKConv(3, 3), HKBlock(3)], ids=type)
def test_size(layer):
    x = torch.randn(5, 3)
    assert layer((x, None), PAIRS, size=(5, 2)).equal(layer((x, torch.zeros(2, 3)), PAIRS))
    assert layer(x, PATH, size=(5, 5)).equal(layer(x, PATH))
    with pytest.raises(ValueError, match=r"size is \(5, 2\)"):
        layer(x, PAIRS, size=(5, 2))


@pytest.mark.parametrize(("jk", "join"), [("cat", lambda a, b: torch.cat([a, b], 1)), ("max", torch.maximum)])
@pytest.mark.parametrize("space", [Lorentz(), Klein()], ids=type)
def test_jumping_knowledge(jk, join, space):
    x = torch.randn(5, 3)
    model = HKN(3, 4, 2, 6, manifold=space, jk=jk)
    assert_close(model(x, PATH), model.lin(join(*map(space.logmap0, get_embeddings(model, x, PATH)))))
    assert [HKN(3, 4, 2, jk=jk)(x, PATH).shape for jk in ("last", "lstm")] == [(5, 4)] * 2


@pytest.mark.parametrize("act_first", [False, True])
def test_activations_and_norms_take_their_arguments(act_first):
    options = {"act": "leaky_relu", "act_kwargs": {"negative_slope": 0.3}, "norm": "layer", "act_first": act_first}
    x = torch.randn(5, 8)
    model = HKN(3, 8, 1, norm_kwargs={"mode": "node"}, **options)
    act = torch.nn.LeakyReLU(0.3)
    norm = torch.nn.LayerNorm(8)
    assert_close(model.blocks[0].tau(x), (norm(act(x)) if act_first else act(norm(x))) / 2)


@pytest.mark.parametrize("norm", ["graph_norm", "instance_norm", GraphNorm(4)], ids=str)
def test_a_norm_keeps_graphs_apart(norm):
    x = torch.randn(10, 3)
    model = HKN(3, 4, 2, norm=norm)
    batch = torch.arange(10) // 5
    together = model(x, torch.cat([PATH, PATH + 5], 1), batch=batch, batch_size=2)
    assert_close(together[:5], model(x[:5], PATH), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("options", [{}, {"jk": "cat"}, {"flow": "target_to_source"}])
def test_trimming_leaves_the_seed_nodes_as_they_were(options):
    index = torch.tensor([[1, 2, 3, 2, 4, 5, 3], [0, 0, 1, 1, 2, 3, 4]])
    x = torch.randn(6, 3)
    weight = torch.rand(7)
    model = HKN(3, 4, 3, 2, **options)
    index = index.flip(0) if "flow" in options else index
    counts = {"num_sampled_nodes_per_hop": [1, 2, 2, 1], "num_sampled_edges_per_hop": [2, 3, 2]}
    out = model(x, index, weight, **counts)
    assert len(out) == 3
    assert_close(out[0], model(x, index, weight)[0])


def test_dir_lists_the_functions():
    assert {"fit", "load", "compare"} <= set(dir(hyperform))


def test_widths_may_be_numpys():
    assert HKN(3, np.int64(4), 1)(torch.randn(5, 3), PATH).shape == (5, 4)


def test_a_subclass_may_change_a_layer():
    class Silent(HKN):
        def apply_layer(self, layer, x, hop):
            return 0 * x

    assert not Silent(3, 4, 1)(torch.randn(5, 3), PATH).any()


@pytest.mark.parametrize("make", [lambda: HKN(3, 4, 2, norm="batch_norm"), lambda: PublishedHKN("bkn", 3, 4, 2)])
def test_a_network_can_be_pickled(make):
    x = torch.randn(5, 3)
    model = make().eval()
    expected = model(x, PATH)
    assert pickle.loads(pickle.dumps(model))(x, PATH).equal(expected)
