import numpy as np
import pytest
import torch
import trimesh
from matplotlib.figure import Figure

import hyperform
from hyperform import report
from hyperform.geometry import Lorentz, PoincareBall
from hyperform.learners.network.explain import contributions
from hyperform.report import projection
from hyperform.report.canvas import NothingToDraw
from tests.helpers import molecules, strokes, town

GRAPH = dict(zip(("nodes", "edges"), town(), strict=True))
REASONS = {
    "timeline": "Only a finished run of the task steps",
    "contributions": "has no forms to show",
    "curves": "(forest|ranker|rkf) has no learning curves",
    "embedding": "has stored no embedding",
    "forms": "has no forms to show",
    "kernel_points": "(gcn|forest|nkf|ranker|rkf) has no kernel points",
}


@pytest.mark.parametrize(
    ("options", "drawn"),
    [
        (GRAPH | {"target": "age", "model": "gcn"}, "curves embedding errors"),
        (GRAPH | {"task": "link", "model": "hkn"}, "curves embedding errors kernel_points"),
        (GRAPH | {"target": "club", "model": "forest", "trees": 2, "epochs": None}, "errors"),
        ({"paths": strokes(), "target": "sense", "model": "nkf"}, "contributions curves embedding errors forms"),
        ({"paths": strokes(), "target": "sense", "epochs": None}, "contributions embedding errors"),
        (GRAPH | {"task": "link", "epochs": None}, "errors"),
        (
            {"molecules": molecules(), "target": "size", "model": "nkf", "k": "2"},
            "contributions curves embedding errors forms",
        ),
    ],
)
def test_each_plot_draws_or_says_why_not(options, drawn):
    run = hyperform.fit(**{"epochs": 2} | options)
    for name in report.__all__:
        if name.removeprefix("plot_") in drawn.split():
            figure = getattr(report, name)(run)
            assert isinstance(figure, Figure)
            assert figure.axes[0].has_data()
        else:
            with pytest.raises(NothingToDraw, match=REASONS[name.removeprefix("plot_")]):
                getattr(report, name)(run)


def test_each_face_of_a_mesh_is_coloured(tmp_path, fine_meshes):
    for number in range(10):
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        trimesh.creation.icosphere(1).apply_scale([1, 1, 1 + number]).export(folder / f"{number}.off")
    figure = report.plot_contributions(hyperform.fit(meshes=tmp_path, coordinates="own"))
    assert "<image" in figure._repr_svg_()
    assert len(figure.axes[0].collections[0].get_facecolor()) == 80 * 4 * 4


def test_the_confusion_matrix_counts_the_test_items():
    run = hyperform.fit(**GRAPH, target="city", epochs=1, splits=2, share=0, bins=0)
    axes, rows = report.plot_errors(run).axes[0], run.predictions.query("split == 'test'")
    names = [label.get_text() for label in axes.get_xticklabels()]
    cells = {tuple(names[place] for place in text.get_position()): int(text.get_text()) for text in axes.texts}
    assert cells == rows.value_counts(["prediction", "target"]).to_dict()


def test_edges_are_drawn_along_geodesics():
    ends, ball = np.random.default_rng(0).uniform(-0.65, 0.65, (5, 2, 2)), PoincareBall()
    arcs = torch.from_numpy(projection.geodesics(ends))
    assert np.allclose(arcs[:, [0, -1]], ends)
    assert np.allclose(ball.dist(arcs[:, 1:], arcs[:, :-1]).sum(1), ball.dist(arcs[:, 0], arcs[:, -1]))


def test_a_hyperbolic_plane_keeps_its_distances_in_the_disk():
    plane = torch.randn(30, 2, dtype=torch.float64)
    points = plane @ torch.linalg.qr(torch.randn(6, 2, dtype=torch.float64))[0].T
    flat = torch.from_numpy(projection.in_disk(points.numpy()))
    assert np.allclose(PoincareBall().dist(flat[:, None], flat), Lorentz().dist(plane[:, None], plane), atol=1e-6)


def test_hyperbolic_umap_parts_what_is_apart():
    random, group = np.random.default_rng(0), np.arange(90) % 3
    apart = projection.distances(5 * np.eye(3)[group] + 0.2 * random.normal(size=(90, 3)), False)
    flat = torch.from_numpy(projection.hyperbolic_umap(apart, random.uniform(-0.3, 0.3, (90, 2))))
    assert (flat.norm(dim=1) < 1).all()
    assert (group[PoincareBall().dist(flat[:, None], flat).argsort(1)[:, 1]] == group).all()


def test_a_share_is_what_strengthening_that_simplex_changes():
    run = hyperform.fit(paths=strokes(), target="sense", model="nkf", epochs=2)
    network = run.networks[0].double().eval()
    points, index = torch.randn(6, 2, dtype=torch.float64), torch.stack([torch.arange(5), torch.arange(1, 6)])
    graph = {"edge_index": index, "batch": torch.zeros(6, dtype=torch.long)}
    _, shares = contributions(network, points, graph, run.results.learners[0].targets, 0)

    def odds(weights):
        logits = network(x=points, edge_weight=weights, batch_size=1, **graph)[0]
        return logits[0] - logits[1]

    slopes = torch.autograd.functional.jacobian(odds, torch.ones(5, dtype=torch.float64))
    assert slopes.std() > 1e-4
    torch.testing.assert_close(shares[1][1] - shares[1][1].mean(), slopes - slopes.mean())
