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
from hyperform.nn import HKBlock, HKConv, HyperbolicHeteroConv, HyperbolicLinear
from hyperform.optim import RiemannianAdam, param_groups

PATH = torch.tensor([[1, 2, 3, 4, 0], [0, 1, 2, 3, 4]])
PAIRS = torch.tensor([[0, 4, 3], [1, 1, 0]])
KNOWS, BUYS, BOUGHT = ("user", "knows", "user"), ("user", "buys", "item"), ("item", "bought", "user")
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
    x, model = shop(), to_hetero(OneLayer(HKBlock(3)), METADATA, aggr="mean")
    out, blocks = model(x, EDGES), {kind: model.layer["__".join(kind)] for kind in EDGES}
    assert list(out) == ["user", "item"]
    assert_close(out["item"], blocks[BUYS]((x["user"], x["item"]), PAIRS))
    each = blocks[KNOWS](x["user"], PATH), blocks[BOUGHT]((x["item"], x["user"]), EDGES[BOUGHT])
    assert_close(out["user"], sum(each) / 2)


@pytest.mark.parametrize(
    "options",
    [{}, {"manifold": PoincareBall(2.0, True), "out_channels": 2}, {"manifold": "klein", "jk": "cat", "norm": "layer"}],
)
def test_with_one_relation_to_hetero_changes_nothing(options):
    x, model = torch.randn(5, 3), HKN(3, 4, 2, **options)
    converted = to_hetero(copy.deepcopy(model), (["user"], [KNOWS]))
    assert_close(converted({"user": x}, {KNOWS: PATH})["user"], model(x, PATH), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "options", [{"manifold": Klein(1.0, True)}, {"norm": "batch_norm", "jk": "max"}, {"norm": "graph"}]
)
def test_a_converted_hkn_learns_from_types_of_any_widths(options):
    x, y, model = shop(3, 7), torch.tensor([0, 1, 1, 0, 1]), to_hetero(HKN(-1, 8, 2, 2, **options), METADATA)
    optimizer = RiemannianAdam(param_groups(model), lr=0.03)
    for _ in range(40):
        optimizer.zero_grad()
        (loss := torch.nn.functional.cross_entropy(model(x, EDGES)["user"], y)).backward()
        optimizer.step()
    assert loss < 0.1
    assert model.input["item"].weight.grad.abs().sum() > 0


def test_relations_are_joined_inside_the_ball():
    x, convs = shop(), {kind: HKBlock(3, manifold="poincare") for kind in EDGES}
    x["user"] = torch.nn.functional.normalize(x["user"]) * 0.9
    each = torch.stack([convs[KNOWS](x["user"], PATH), convs[BOUGHT]((x["item"], x["user"]), EDGES[BOUGHT])])
    joined, ball = HyperbolicHeteroConv(convs)(x, EDGES)["user"], PoincareBall()
    assert each.sum(0).norm(dim=1).max() > 1
    assert_close(ball.dist(joined, each), ball.dist(*each).expand(2, -1) / 2, atol=1e-4, rtol=1e-4)


def test_to_hetero_with_bases_is_refused():
    with pytest.raises(NotImplementedError, match="use to_hetero"):
        to_hetero_with_bases(OneLayer(HKBlock(3)), METADATA, 2)


def test_hooks_see_each_block_and_its_convolution():
    x, model, called = torch.randn(5, 3), HKN(3, 4, 2, 2), []
    for conv in (module for module in model.modules() if isinstance(module, HKConv)):
        conv.register_forward_hook(lambda _, inputs, out: called.append(out.shape))
    _, last = get_embeddings(model, x, PATH)
    assert called == [(5, 4)] * 2
    assert last.equal(model.embed(x, PATH))


@pytest.mark.parametrize("model", [HKN(3, 4, 2, 2), PublishedHKN("skn", 3, 4, 2, 2)], ids=type)
def test_summary(model):
    assert any("HK" in line and "[5, 4]" in line for line in summary(model, torch.randn(5, 3), PATH).splitlines())


def test_pgexplainer_marks_only_the_edges_within_reach():
    x, y, model = torch.randn(5, 3), torch.ones(5, dtype=torch.long), HKN(3, 4, 2, 2)
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(model, PGExplainer(1), "phenomenon", config, edge_mask_type="object")
    explainer.algorithm.train(0, model, x, PATH, target=y, index=0)
    assert (explainer(x, PATH, target=y, index=0).edge_mask > 0).tolist() == [True, True, False, False, False]


@pytest.mark.parametrize("make", [lambda **flow: HKConv(3, 3, **flow), lambda **flow: HKBlock(3, **flow)])
def test_flow_sends_messages_against_the_edges(make):
    (user, item), weight = shop().values(), torch.rand(3)
    along, given = make(), make(flow="target_to_source")
    given.load_state_dict(along.state_dict())
    (later := copy.deepcopy(along)).flow = "target_to_source"
    for against in (given, later):
        assert_close(against(user, PATH), along(user, PATH.flip(0)))
        expected = along((item, user), PAIRS.flip(0), edge_weight=weight)
        assert_close(against((user, item), PAIRS, edge_weight=weight), expected)


@pytest.mark.parametrize("widths", [(3, 5), -1, (-1, -1), (3, -1)])
@pytest.mark.parametrize("options", [{}, {"correlation": "point", "kernel": "trainable", "linear": "tangent"}])
def test_paired_and_lazy_widths(widths, options):
    (user, item), conv, plain = shop(3, 5).values(), HKConv(widths, 4, **options), HKConv(5, 4, **options)
    parameters, out = list(conv.parameters()), conv((user, item), PAIRS)
    plain.load_state_dict(conv.state_dict())
    assert out.equal(plain((torch.cat([user, torch.zeros(5, 2)], 1), item), PAIRS))
    assert all(before is after for before, after in zip(parameters, conv.parameters(), strict=True))
    (loaded := HKConv(widths, 4, **options)).load_state_dict(conv.state_dict())
    assert loaded((user, item), PAIRS).equal(out)
    with pytest.raises(ValueError, match="points"):
        conv((user, torch.zeros(2, 6)), PAIRS)


@pytest.mark.parametrize(
    "make", [lambda n: HKN(n, 4, 1), lambda n: Sequential("x, e", [(HyperbolicLinear(n, 4), "x -> x")])]
)
def test_a_lazy_network_loads_weights(make):
    x, model, lazy = torch.randn(5, 3), make(3), make(-1)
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
    x, model = torch.randn(5, 3), HKN(3, 4, 2, 6, manifold=space, jk=jk)
    assert_close(model(x, PATH), model.lin(join(*map(space.logmap0, get_embeddings(model, x, PATH)))))
    assert [HKN(3, 4, 2, jk=jk)(x, PATH).shape for jk in ("last", "lstm")] == [(5, 4)] * 2


@pytest.mark.parametrize("act_first", [False, True])
def test_activations_and_norms_take_their_arguments(act_first):
    options = {"act": "leaky_relu", "act_kwargs": {"negative_slope": 0.3}, "norm": "layer", "act_first": act_first}
    x, model = torch.randn(5, 8), HKN(3, 8, 1, norm_kwargs={"mode": "node"}, **options)
    act, norm = torch.nn.LeakyReLU(0.3), torch.nn.LayerNorm(8)
    assert_close(model.blocks[0].tau(x), (norm(act(x)) if act_first else act(norm(x))) / 2)


@pytest.mark.parametrize("norm", ["graph_norm", "instance_norm", GraphNorm(4)], ids=str)
def test_a_norm_keeps_graphs_apart(norm):
    x, model, batch = torch.randn(10, 3), HKN(3, 4, 2, norm=norm), torch.arange(10) // 5
    together = model(x, torch.cat([PATH, PATH + 5], 1), batch=batch, batch_size=2)
    assert_close(together[:5], model(x[:5], PATH), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("options", [{}, {"jk": "cat"}, {"flow": "target_to_source"}])
def test_trimming_leaves_the_seed_nodes_as_they_were(options):
    index = torch.tensor([[1, 2, 3, 2, 4, 5, 3], [0, 0, 1, 1, 2, 3, 4]])
    x, weight, model = torch.randn(6, 3), torch.rand(7), HKN(3, 4, 3, 2, **options)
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
        def advance(self, layer, x, hop):
            return 0 * x

    assert not Silent(3, 4, 1)(torch.randn(5, 3), PATH).any()


def test_a_network_that_was_pickled_before_blocks_were_message_passing_works():
    x, model = torch.randn(5, 3), HKN(3, 4, 2, norm="batch_norm").eval()
    expected, plain = model(x, PATH), vars(torch.nn.Module())
    del model.jk, model._has_norm
    for block in model.blocks:
        for name in vars(HKConv(4, 4)).keys() & vars(block).keys() - plain.keys():
            delattr(block, name)
        del block.tau.act.act_first, block.tau.act.by_graph
    assert pickle.loads(pickle.dumps(model))(x, PATH).equal(expected)
