import numpy as np
import pytest
import torch
from scipy import sparse, special
from sklearn.linear_model import Ridge

from hyperform.forms import Chain, basis
from hyperform.learners import ridge
from hyperform.learners.ridge_head import Labels
from hyperform.learners.rkf import complexes
from hyperform.learners.rkf.bank import Bank
from hyperform.learners.rkf.kernel import COPIES, LANES, OFFSET, ROWS, TIME
from hyperform.learners.rkf.model import RKF
from hyperform.learners.rkf.views import with_views


def cube(bank, lift, points, rate):
    """The formulas of docs/paths.md, literally."""
    (channels, copies, slope), (lag, window, duration) = bank.counts[lift], bank.spans[lift].astype(float)
    weights, size = bank.weights[lift * ROWS : (lift + 1) * ROWS].astype(float), len(points)
    mixed = points[:, bank.channels[lift, :channels]].astype(float) @ weights[:channels]
    stretch = (size - 1) / duration if duration else rate
    width = min(max(int(window * stretch + 0.5), slope), size - 1)
    heights = weights[OFFSET] + np.linspace(-1, 1, size)[:, None] * weights[TIME]
    for vertex in range(size):
        for copy in range(copies):
            shift = np.floor((copy - (copies - 1) / 2) * min(lag * stretch, size) + 0.5)
            start = int(np.clip(vertex + shift - width // 2, 0, size - 1 - width))
            seen = mixed[start : start + width + 1]
            value = (seen[-1] - seen[0]) * stretch / max(width, 1) if slope else seen.mean(0)
            heights[vertex] += weights[COPIES + copy] * value
    return torch.from_numpy(heights.clip(0, 1))


def forms(k):
    """In the cube: for each i, the form x[i + k] dx[i] ^ ... ^ dx[i + k - 1]."""

    def components(points):
        found, places = points.new_zeros(len(points), LANES, len(basis(LANES, k))), list(map(tuple, basis(LANES, k)))
        for lane in range(LANES):
            axes = [(lane + shift) % LANES for shift in range(k)]
            sign = 1 if axes == sorted(axes) else -1
            found[:, lane, places.index(tuple(sorted(axes)))] = sign * points[:, (lane + k) % LANES]
        return found

    return components


def some(kind, random):
    if kind == "paths":
        sizes = np.array([1, 2, 9, 30, 14])
        times = np.concatenate([np.r_[0, random.uniform(0.3, 2, size - 1).cumsum()] for size in sizes])
        return complexes.of_paths(random.normal(size=(sizes.sum(), 3)).cumsum(0), sizes, times)
    corners = np.hstack([np.stack([random.permutation(8)[:3] for _ in range(12)], 1) + start for start in (0, 8)])
    points, sizes = random.normal(size=(16, 20)), np.array([8, 8])
    if kind == "meshes":
        return complexes.of_graphs(points, sizes, corners[:2], False, None, corners, random.uniform(size=16))
    return complexes.of_graphs(points, sizes, corners[:2], kind == "directed", random.uniform(size=24))


@pytest.mark.parametrize("kind", ["paths", "graphs", "directed", "meshes"])
def test_the_kernel_gives_what_integrate_does(kind):
    random = np.random.default_rng(0)
    bank = Bank.draw(objects := some(kind, random), 24 * LANES, random)
    found = torch.from_numpy(bank(objects)).view(len(objects.rates), 24, 3, LANES).double()
    assert found.std(0).mean() > 0.05
    for item, ((first, start), (last, stop)) in enumerate(zip(objects.starts, objects.starts[1:], strict=False)):
        index, weight = (torch.from_numpy(part[start:stop]) for part in (objects.simplices, objects.weights))
        for lift in range(24):
            points = cube(bank, lift, objects.points[first:last], objects.rates[item])
            chain = Chain(points, index.T.long(), weight)
            signed, size = (chain.integrate(forms(chain.k), 1, kind=norm)[0] for norm in ("sum", "l1"))
            measure = torch.from_numpy(objects.masses[first:last]).double() @ (points * points.roll(-1, 1))
            totals = found[item, lift] * found[item, lift].abs()
            expected = torch.stack([measure, signed * (kind != "graphs"), size])
            torch.testing.assert_close(totals, expected, atol=2e-3, rtol=1e-3)


def test_threads_and_neighbours_in_a_batch_change_nothing():
    random = np.random.default_rng(0)
    points, sizes = random.normal(size=(9000, 2)), np.array([5000, 4000])
    bank = Bank.draw(both := complexes.of_paths(points, sizes), 1024, random)
    np.testing.assert_array_equal(bank(both, threads=2)[1:], bank(complexes.of_paths(points[5000:], sizes[1:])))


def test_the_views_are_the_path_its_z_scores_and_the_root_of_its_velocity():
    paths = complexes.of_paths(np.array([[1.0], [5], [4], [7], [3], [3]]), np.array([3, 1, 2]))
    # By the trapezoidal rule, the first path has the mean 3.75 and the variance 2.6875.
    z_scores = [*(np.array([1, 5, 4]) - 3.75) / 2.6875**0.5, 0, 0, 0]
    expected = np.c_[paths.points, z_scores, [2, -1, -1, 0, 0, 0]]
    np.testing.assert_allclose(with_views(paths).points, expected, atol=1e-3)


def test_a_long_path_loses_no_time():
    random = np.random.default_rng(0)
    bank = Bank.draw(path := complexes.of_paths(np.ones((1_000_000, 1)), np.array([1_000_000])), LANES, random)
    bank.weights[:], bank.weights[OFFSET] = 0, 1
    assert bank(path)[0, :LANES].tolist() == pytest.approx([1] * LANES, abs=1e-4)


def test_uneven_times_give_the_features_of_even_ones():
    random, even = np.random.default_rng(0), np.arange(61.0)
    corners, values = np.array([0.0, 7, 9, 30, 44, 60]), random.normal(size=6)
    paths = [complexes.of_paths(np.interp(t, corners, values)[:, None], np.array([len(t)]), t) for t in (even, corners)]
    bank = Bank.draw(paths[0], 256, random)
    torch.testing.assert_close(bank(paths[0]) ** 2, bank(paths[1]) ** 2, atol=1e-3, rtol=0)


def test_a_long_pause_does_not_crowd_out_the_motion():
    places, sizes, _ = complexes.even_places(np.r_[0:10, 1e9 : 1e9 + 10], np.array([20]))
    assert sizes == 51
    assert set(range(20)) <= set(places.round(9))


def _problem():
    random = np.random.default_rng(0)
    x = random.normal(size=(60, 25)) * random.uniform(1, 9, 25) + 3
    y = x[:, :2] / 5 + random.normal(size=(60, 2))
    return x.astype(np.float32), y, random.integers(20, size=60), np.arange(60) >= 45


def _by_refitting(x, y, rows, penalty):
    return Ridge(float(penalty)).fit(x[~rows], y[~rows]).predict(x[rows])


def test_leaving_out_in_closed_form_is_refitting():
    x, y, groups, is_validation = _problem()
    fit = ridge.ridge(lambda rows: x[rows], np.arange(60), y, groups, is_validation)
    standard = ((x - x.mean(0)) / (x.std(0) + 0.01) / 5).astype(float)
    tried = np.zeros((len(ridge._PENALTIES), *y.shape))
    for predicted, penalty in zip(tried, ridge._PENALTIES, strict=True):
        for group in set(groups):
            predicted[groups == group] = _by_refitting(standard, y, groups == group, penalty)
    best = np.square(tried - y).sum((1, 2)).argmin()
    assert 0 < best < len(tried) - 1
    np.testing.assert_allclose(fit.left_out, tried[best], atol=1e-4)
    np.testing.assert_allclose(
        fit.validation, _by_refitting(standard, y, is_validation, ridge._PENALTIES[best]), atol=1e-4
    )
    whole = Ridge(float(ridge._PENALTIES[best])).fit(standard, y).predict(standard)
    np.testing.assert_allclose((x - fit.mean) @ fit.weights + fit.bias, whole, atol=1e-4)


def test_many_items_are_solved_in_chunks_and_all_are_used(monkeypatch):
    x, y, groups, is_validation = _problem()
    monkeypatch.setattr(ridge, "MOST_ITEMS", 10)
    monkeypatch.setattr(ridge, "_CHUNK", 16)
    asked, some = [], x[np.random.default_rng(0).permutation(60)[:16]]
    fit = ridge.ridge(lambda rows: asked.append(len(rows)) or x[rows], np.arange(60), y, groups, is_validation)
    standard = ((x - some.mean(0)) / (some.std(0) + 0.01) / 5).astype(float)
    penalties = ridge._PENALTIES[2::2]
    best = min(
        penalties,
        key=lambda penalty: np.square(_by_refitting(standard, y, is_validation, penalty) - y[is_validation]).sum(),
    )
    assert max(asked) <= 16
    np.testing.assert_allclose(fit.validation, _by_refitting(standard, y, is_validation, best), atol=1e-4)
    whole = Ridge(float(best)).fit(standard, y).predict(standard)
    np.testing.assert_allclose((x - fit.mean) @ fit.weights + fit.bias, whole, atol=1e-4)


def test_the_fifth_that_is_left_out_does_not_follow_the_order_of_rows(monkeypatch):
    x, y, _, _ = _problem()
    monkeypatch.setattr(ridge, "MOST_ITEMS", 10)
    fit = ridge.ridge(lambda rows: x[rows], np.arange(60), y, np.arange(60), np.zeros(60, bool))
    assert len(set(np.flatnonzero(np.isfinite(fit.left_out[:, 0])) % 5)) > 3


def fitted(cases, labels, **options):
    def load(items):
        return [complexes.of_paths(cases[items].reshape(-1, 1), np.full(len(items), cases.shape[1]))]

    known = Labels(labels[:, None].astype(float), [2], **options)
    model, _ = RKF.fit(load, np.arange(len(labels)), known, 768, np.random.default_rng(0), threads=1)
    return model, lambda items: load(items)[0]


def test_probabilities_are_near_the_true_ones():
    random = np.random.default_rng(0)
    level = random.normal(size=1500)
    truth = special.expit(2 * level)
    model, load = fitted(level[:, None] + random.normal(0, 0.1, (1500, 6)), random.uniform(size=1200) < truth[:1200])
    assert np.abs(special.softmax(model.outputs(load(np.arange(1200, 1500)), 1), 1)[:, 1] - truth[1200:]).mean() < 0.06


@pytest.mark.parametrize(("grouped", "low", "high"), [(False, 0.85, 1), (True, 0.5, 0.65)])
def test_near_copies_in_one_group_give_no_confidence(grouped, low, high):
    random, groups = np.random.default_rng(0), np.arange(120) // 4
    cases = random.normal(size=(30, 20))[groups] + random.normal(0, 0.01, (120, 20))
    model, load = fitted(cases, groups % 2, groups=groups if grouped else None)
    assert low <= special.softmax(model.outputs(load(np.arange(120)), 1), 1).max(1).mean() <= high


@pytest.mark.parametrize(("name", "value"), [("lift_channels", -1), ("lift_counts", 99), ("lift_spans", np.inf)])
def test_damaged_arrays_do_not_reach_the_kernel(name, value):
    state = fitted(np.eye(4), np.arange(4) % 2)[0].to_arrays()
    state[name][0, 0] = value
    with pytest.raises(ValueError, match="do not fit"):
        RKF.from_arrays(state)


def test_a_vertex_also_gets_the_means_around_it():
    edges, points = np.array([[1, 0, 2, 1], [0, 1, 1, 2]]), np.array([[6.0], [0], [0]])
    mean = sparse.csr_array([[1 / 2, 1 / 2, 0], [1 / 3, 1 / 3, 1 / 3], [0, 1 / 2, 1 / 2]])
    graph = complexes.of_graphs(points, np.array([3]), edges, False)
    np.testing.assert_allclose(graph.points, np.hstack([points, mean @ points, mean @ mean @ mean @ points]), 1e-6)
    assert graph.simplices.tolist() == [[0, 1], [1, 2]]
