"""What a translation of the whole space does to HKConv. `test_hkconv.py` has the paper's Theorem 1."""

import torch
from torch.testing import assert_close

from hyperform.geometry import Lorentz
from hyperform.nn import HKBlock, HKConv
from tests.helpers import perturbed, points

# Node 0 has the neighbours 1 to 4, and node 1 has 0, 2 and 3.
EDGES = torch.tensor([[1, 2, 3, 4, 0, 2, 3], [0, 0, 0, 0, 1, 1, 1]])
SPACE = Lorentz()


def shift_along(direction):
    return SPACE.expmap0(1.5 * direction / direction.norm())


def test_a_translation_rotates_each_nodes_relative_positions_and_so_changes_the_output():
    conv, x, shift = perturbed(HKConv(3, 4).double()), points(5, 3, radius=3), shift_along(points(3))
    moved = SPACE.translate(shift, x)
    identity = torch.eye(3).double()
    rotations = []
    for node in (0, 1):
        # The rotation is the gyration of Mobius addition: u -> -(a + x) + (a + (x + u)).
        rotation = SPACE.relative(SPACE.translate(shift, SPACE.translate(x[node], identity)), moved[node])
        assert_close(rotation @ rotation.T, identity)
        assert_close(conv(moved, EDGES)[node], conv(SPACE.relative(x, x[node]) @ rotation, EDGES)[node])
        before = conv(x, EDGES)[node]
        assert (conv(moved, EDGES)[node] - before).norm() > 0.05 * before.norm()
        rotations.append(rotation)
    assert not rotations[0].allclose(rotations[1], atol=0.05)


def test_a_node_on_the_axis_of_the_translation_keeps_its_output_but_not_in_a_block():
    conv, block, x = perturbed(HKConv(3, 4).double()), HKBlock(3).double(), points(5, 3, radius=3)
    for shift in (shift_along(x[0]), shift_along(-x[0])):
        moved = SPACE.translate(shift, x)
        assert_close(conv(moved, EDGES)[0], conv(x, EDGES)[0])
        before, after = block(x, EDGES)[0], block(moved, EDGES)[0]
        assert min(SPACE.dist(after, before), SPACE.dist(after, SPACE.translate(shift, before))) > 0.01


def test_the_euclidean_twin_is_unchanged_by_every_translation():
    conv, x = perturbed(HKConv(3, 4, manifold="euclidean").double()), points(5, 3, radius=3)
    assert_close(conv(x + shift_along(points(3)), EDGES), conv(x, EDGES))
