"""Store what the code writes, for later code to open: `python -m tests.stored.make`, once for each format."""

import contextlib
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import trimesh

import hyperform
from hyperform.models.published import VARIANTS
from hyperform.runs.migrate import FORMAT_VERSION
from hyperform.training import loop
from tests.helpers import BASELINES, catalogue, molecules, recordings, reversals, strokes, town

TOWN = {"nodes": "nodes.csv", "edges": "edges.csv"}
MOLECULES = {"molecules": "molecules.csv"}
SENTENCES = {"source": "source.txt", "translation": "translation.txt"}
SMALL = {"epochs": 3, "hidden": 4}
CLUB = SMALL | {"target": "club"}
SEARCH = CLUB | {"layers": 1, "kernel_size": 2}
_SUMS = {"share": 0.5, "base": "sum", "direct": True, "aggr": "attention", "norm": "batch", "learn_curvature": True}
_TRANSLATOR = {"epochs": 2, "hidden": 8, "heads": 2, "layers": 1, "feed_forward": 8, "batch_size": 64}

# Each run's inputs, and its other options.
RUNS = {
    "nodes": (TOWN, CLUB | {"splits": 2, "ensemble": 2, "refit": True}),
    "sums": (TOWN, SMALL | _SUMS | {"target": "age", "kernel": "trainable", "degree_features": True}),
    "edgeless": ({"nodes": "nodes.csv"}, CLUB | {"bins": 16, "normalise": True}),
    "links": (TOWN, SMALL | {"task": "link", "model": "hkn"}),
    "heuristic": (TOWN, {"task": "link", "model": "heuristic"}),
    "molecules": (MOLECULES, SMALL | {"target": "amine", "model": "hkn", "forms": 2, "virtual_node": True}),
    "fingerprints": (MOLECULES, {"target": "size", "model": "forest", "trees": 2}),
    "paths": ({"paths": "paths.csv"}, SMALL | {"target": "sense", "forms": 2, "model": "nkf"}),
    "mixed": ({"paths": "paths.csv"}, {"target": "sense", "random_forms": 32, "lift": "lags", "ensemble": 2}),
    "rkf": ({"meshes": "meshes"}, {"model": "rkf", "random_forms": 32}),
    "hierarchy": ({"hierarchy": "hierarchy.csv"}, {"hidden": 3, "no_distance": True, "preserve": "ancestors"}),
    "tanimoto": (MOLECULES, {"target": "size", "model": "tanimoto", "descriptors": True}),
    "boost": (TOWN, {"target": "club", "model": "boost", "trees": 2, "leaf_size": 2}),
    "appnp": (TOWN, CLUB | {"model": "appnp", "bins": 0}),
    "auto": (TOWN, {"target": "age", "model": "auto", "minutes": 1e-6}),
    "meshes": ({"meshes": "meshes"}, SMALL | {"model": "nkf", "forms": 2}),
    "forest": (TOWN, {"target": "club", "model": "forest", "trees": 2}),
    **{model: (TOWN, CLUB | {"model": model}) for model in (*BASELINES, *VARIANTS) if model != "forest"},
    **{
        f"translator-{model}": (SENTENCES, _TRANSLATOR | {"model": model})
        for model in ("hkn", "hybonet", "transformer")
    },
}

_PATHS, _MESHES, _RECORDINGS = {"paths": "paths.csv"}, {"meshes": "meshes"}, {"paths": "recordings.csv"}
_VECTORS, _MISFILED = {"nodes": "vectors.csv"}, {"hierarchy": "misfiled.csv"}
_MAP, _FORMS = {"task": "embed", "hidden": 3}, {"random_forms": 32}

# The runs that predictions.csv does not describe fully: the options of each, and the commands whose answers are stored.
# Archives have them from format 3 on.
QUERIED = {
    "ranker": (TOWN | {"task": "link"}, {"predict": TOWN | {"top": 2}}),
    "steps": (_RECORDINGS | _FORMS | {"target": "state"}, {"predict": _RECORDINGS | {"segments": True}}),
    "novelty": (_PATHS | _FORMS | {"target": "sense"}, {"predict": _PATHS, "embed": _PATHS}),
    "unlabelled-paths": (_PATHS | _FORMS | _MAP, {"predict": _PATHS, "embed": _PATHS}),
    "unlabelled-meshes": (_MESHES | _FORMS | _MAP, {"predict": _MESHES, "embed": _MESHES}),
    "distances": (_MISFILED | SMALL, {"embed": {}, "audit": {}, "place": {"terms": ["blue tea"]}}),
    "flat-distances": (_MISFILED | SMALL | {"model": "euclidean"}, {"embed": {}}),
    "graph-map": ({"edges": "edges.csv", "epochs": 3} | _MAP, {"embed": {}}),
    "vector-map": (_VECTORS | _MAP | {"epochs": 3}, {"embed": {}}),
    "network-map": (_VECTORS | _MAP | {"epochs": 3, "model": "hkn"}, {"embed": _VECTORS}),
    "molecule-auto": (MOLECULES | {"target": "size", "minutes": 1e-6}, {"predict": MOLECULES}),
    "flat-twin": (TOWN | CLUB | {"manifold": "euclidean"}, {"predict": TOWN, "embed": TOWN}),
}


def town_in_memory():
    """A checkpoint would hold the absolute paths of files."""
    return {name: pd.read_csv(file) for name, file in TOWN.items()}


def _write_inputs():
    tables = dict(zip(TOWN, town(30), strict=True)) | {"molecules": molecules()[:30], "paths": strokes(20)}
    tables |= {"hierarchy": catalogue(), "recordings": recordings(count=3, segments=3)}
    tables["misfiled"] = catalogue().replace({"child": {"red tea": "red saw", "red saw": "red tea"}})
    tables["vectors"] = pd.DataFrame(np.random.RandomState(0).normal(size=(30, 3)).round(2), columns=list("abc"))
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    for name, lines in reversals(40).items():
        Path(f"{name}.txt").write_text("\n".join([*lines, ""]))
    random = np.random.RandomState(0)
    for number in range(20):
        (kind := Path("meshes", "long" if number % 2 else "flat")).mkdir(parents=True, exist_ok=True)
        trimesh.creation.box(random.uniform(1, 1.5, 3) * [1, 1, 4 if number % 2 else 0.2]).export(
            kind / f"{number}.off"
        )


def _stop_after_two_epochs(out):
    epoch, left = loop._Trainer.epoch, [2]

    def stopping(*arguments):
        if not left[0]:
            raise KeyboardInterrupt
        left[0] -= 1
        return epoch(*arguments)

    with mock.patch.object(loop._Trainer, "epoch", stopping), contextlib.suppress(KeyboardInterrupt):
        hyperform.fit(out=out, **town_in_memory(), **CLUB, share=0.5, bins=0)


def main():
    target = Path(__file__).with_name(f"format-{FORMAT_VERSION}.zip").absolute()
    with tempfile.TemporaryDirectory() as place, contextlib.chdir(place):
        _write_inputs()
        for name, (inputs, options) in RUNS.items():
            hyperform.fit(out=f"runs/{name}", **inputs, **options)
        for name, (options, commands) in QUERIED.items():
            run = hyperform.fit(out=f"queried/{name}", **options)
            for command, arguments in commands.items():
                getattr(run, command)(**arguments).to_csv(f"queried/{name}-{command}.csv", index=False)
        hyperform.load("runs/hierarchy").place(["blue tea", "rasp"]).to_csv("placed.csv", index=False)
        _stop_after_two_epochs("unfinished")
        hyperform.load("unfinished").predict(**TOWN).to_csv("unfinished.csv", index=False)
        hyperform.tune(out="study", trials=2, **TOWN, **SEARCH)
        hyperform.reproduce("forms", "reproduced", quick=True)
        with zipfile.ZipFile(target, "x", zipfile.ZIP_LZMA) as archive:
            for path in sorted(Path().rglob("*")):
                if path.is_file() and path.name != "report.html":
                    archive.write(path)


if __name__ == "__main__":
    main()
