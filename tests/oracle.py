"""HKConv from the paper's text alone: edge by edge, through log, transport and exp, in float64 NumPy.

It shares no formula with the library. A layer's weights are stored for curvature -1, so `hkconv` scales its
points to that curvature and back, as hyperbolic geometry allows.
"""

import numpy as np
from numpy.linalg import norm


def unit(v):
    return v / norm(v) if norm(v) else v


class Hyperboloid:
    """Appendix A, in ambient coordinates."""

    speed = 1  # the distance that a unit vector at the origin covers

    def from_spatial(self, x):
        return np.r_[np.sqrt(1 + x @ x), x]

    def to_spatial(self, x):
        return x[1:]

    def inner(self, x, y):
        return x[1:] @ y[1:] - x[0] * y[0]

    def dist(self, x, y):
        return 2 * np.arcsinh(np.sqrt(max(self.inner(x - y, x - y), 0)) / 2)

    def exp(self, x, v):
        length = np.sqrt(max(self.inner(v, v), 0))
        return np.cosh(length) * x + (np.sinh(length) / length if length else 1) * v

    def log(self, x, y):
        d = self.dist(x, y)
        return (d / np.sinh(d) if d else 0) * (y + self.inner(x, y) * x)

    def transport(self, x, y, v):
        return v + self.inner(y, v) / (1 - self.inner(x, y)) * (x + y)

    def move(self, x, y, u):
        """Eq. 6."""
        return self.exp(y, self.transport(x, y, self.log(x, u)))

    def origin(self, like):
        return np.eye(len(like))[0]

    def log0(self, x):
        return self.log(self.origin(x), x)[1:]

    def exp0(self, v):
        return self.exp(np.eye(len(v) + 1)[0], np.r_[0, v])

    def add_bias(self, x, bias):
        """Eq. 1."""
        return self.move(self.origin(x), x, bias)

    def mean(self, points, weights):
        total = np.array(weights) @ np.array(points)
        return total / np.sqrt(-self.inner(total, total))


class Ball(Hyperboloid):
    """The same by Mobius operations, with the Klein midpoint as the mean."""

    speed = 2

    def from_spatial(self, x):
        return x / (1 + np.sqrt(1 + x @ x))

    def to_spatial(self, x):
        return 2 * x / (1 - x @ x)

    def add(self, x, y):
        return ((1 + 2 * x @ y + y @ y) * x + (1 - x @ x) * y) / (1 + 2 * x @ y + (x @ x) * (y @ y))

    def dist(self, x, y):
        return 2 * np.arctanh(norm(self.add(-x, y)))

    def exp(self, x, v):
        return self.add(x, np.tanh(norm(v) / (1 - x @ x)) * unit(v))

    def log(self, x, y):
        return (1 - x @ x) * np.arctanh(norm(self.add(-x, y))) * unit(self.add(-x, y))

    def transport(self, x, y, v):
        assert not x.any() or not y.any()
        return v * (1 - y @ y) / (1 - x @ x)

    def origin(self, like):
        return np.zeros_like(like)

    def log0(self, x):
        return self.log(0 * x, x)

    def exp0(self, v):
        return self.exp(0 * v, v)

    def add_bias(self, x, bias):
        """Eq. 2."""
        return self.add(x, bias)

    def mean(self, points, weights):
        klein = np.array([2 * p / (1 + p @ p) for p in points])
        weights = np.array(weights) / np.sqrt(1 - (klein**2).sum(1))
        midpoint = weights @ klein / weights.sum()
        return midpoint / (1 + np.sqrt(1 - midpoint @ midpoint))


def linear(model, maps, k, x, act=lambda v: v, edge=None):
    """The k-th of a `LinearMaps`, on a point of the model."""
    weight, bias = maps.weight[k].detach().numpy(), maps.bias[k].detach().numpy()
    extra = np.zeros(len(bias)) if edge is None else maps.edge_weight[k].detach().numpy() @ edge
    if maps.log_scale is None:
        moved = model.exp0(weight @ act(model.log0(x) * model.speed) / model.speed + extra / model.speed)
        return model.add_bias(moved, model.from_spatial(bias))
    vector = weight[:-1] @ act(x) + bias[:-1] + extra[:-1]
    gate = 1 / (1 + np.exp(-(weight[-1] @ x + bias[-1] + extra[-1])))
    return model.from_spatial(np.exp(maps.log_scale[k].item()) * gate * unit(vector))


def hkconv(model, conv, x, edge_index, edge_attr=None, edge_weight=None, act=lambda v: v):
    """The layer on points of the model at curvature -1."""
    kernel = [model.from_spatial(point) for point in conv.kernel_points.detach().numpy()]
    out = []
    for i, centre in enumerate(x):
        messages, weights = [], []
        for e in np.flatnonzero(edge_index[1] == i):
            neighbour, edge = x[edge_index[0, e]], None if edge_attr is None else edge_attr[e]
            seen = model.move(centre, model.origin(centre), neighbour)
            given = seen if conv.relative else neighbour
            mapped = [linear(model, conv.maps, k, given, act, edge) for k in range(len(kernel))]
            if conv.correlation == "self":
                distances = [model.dist(y, point) for y, point in zip(mapped, kernel, strict=True)]
            elif conv.relative:
                distances = [model.dist(seen, point) for point in kernel]
            else:
                distances = [model.dist(neighbour, model.move(model.origin(p), centre, p)) for p in kernel]
            message = model.mean(mapped, distances)
            messages.append(linear(model, conv.message_map, 0, message) if conv.aggr == "gin" else message)
            weights.append(1.0 if edge_weight is None else edge_weight[e])
        if conv.aggr == "attention" and messages:
            scores = np.exp([conv.attention.detach().numpy() @ model.log0(m) * model.speed for m in messages])
            weights = weights * scores / scores.sum()
        if not messages:
            out.append(model.from_spatial(np.zeros(conv.out_channels)))
        elif conv.aggr == "gin":
            out.append(linear(model, conv.update_map, 0, model.mean(messages, weights)))
        else:
            out.append(model.mean(messages, weights))
    return np.array(out)
