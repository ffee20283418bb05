"""Store runs whose predictions depend on the rules that are easiest to break, with their answers on new data.

Each released commit writes its own archive, once. With that commit's source in the folder RELEASE, run:

    PYTHONPATH=RELEASE/src python tests/stored/make_hard.py FORMAT

This file uses only the public functions, so that every release can run it.
"""

import contextlib
import json
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import hyperform


class Case(NamedTuple):
    """A run to store. Its inputs are files of the folder `train`, and its answers are for those of `new`."""

    first_format: int
    inputs: dict
    options: dict


SHOPS = {"nodes": "shops.csv", "edges": "roads.csv"}
PAPERS = {"nodes": "papers.csv", "edges": "citations.csv"}
ISOMERS = {"molecules": "isomers.csv"}
VOYAGES = {"paths": "voyages.csv"}
SMALL = {"epochs": 8, "hidden": 4}
LINKS = SMALL | {"task": "link"}

CASES = {
    "categories": Case(1, SHOPS, SMALL | {"target": "grade", "categorical": "zone"}),
    "categories-forest": Case(1, SHOPS, {"target": "grade", "categorical": "zone", "model": "forest", "trees": 3}),
    "stereochemistry": Case(1, ISOMERS, SMALL | {"target": "potency", "forms": 2}),
    "stereochemistry-forest": Case(1, ISOMERS, {"target": "potency", "model": "forest", "trees": 3}),
    "longitudes": Case(1, VOYAGES, SMALL | {"target": "heading", "model": "nkf", "forms": 2}),
    "one-channel": Case(1, VOYAGES, SMALL | {"target": "heading", "model": "nkf", "forms": 2, "features": "lat"}),
    "links": Case(1, SHOPS, LINKS | {"ignore": "grade"}),
    "links-distance": Case(2, SHOPS, LINKS | {"ignore": "grade", "distance_weight": 1.5}),
    "links-directed": Case(2, {"edges": "roads.csv"}, LINKS | {"directed": True, "distance_weight": 0.5}),
    "links-bipartite": Case(2, {"edges": "roads.csv"}, LINKS | {"bipartite": True, "distance_weight": 0.5}),
    "mix": Case(2, VOYAGES, SMALL | {"target": "heading", "forms": 2, "random_forms": 32, "trained_share": 0.5}),
    "longitudes-rkf": Case(2, VOYAGES, {"target": "heading", "model": "rkf", "random_forms": 32}),
    "propagated": Case(2, PAPERS, SMALL | {"target": "topic"}),
    "boost": Case(2, PAPERS, {"target": "topic", "model": "boost", "trees": 10, "leaf_size": 3}),
    "auto-nodes": Case(2, SHOPS, {"target": "grade", "categorical": "zone", "model": "auto", "minutes": 60}),
    "auto-molecules": Case(2, ISOMERS, {"target": "potency", "model": "auto", "minutes": 60}),
    "placer": Case(2, {"hierarchy": "goods.csv"}, {"hidden": 3}),
}


def answers(run, inputs):
    """Every table that a run gives for the new data, by the name of its command."""
    if "hierarchy" in inputs:
        return {"place": run.place(["blue tea", "rasp", "small green hammer"]), "embed": run.embed(manifold="poincare")}
    new = {role: f"new/{file}" for role, file in inputs.items()}
    if run.metrics["task"] == "link":
        return {"predict": run.predict(**new, pairs="new/pairs.csv"), "top": run.predict(**new, top=3)}
    # Evaluating on the training data counts the items that the run recognises by their stored keys.
    evaluated = run.evaluate(**{role: f"train/{file}" for role, file in inputs.items()})
    counts = {name: evaluated[name] for name in ("items", "new_items")}
    return {"predict": run.predict(**new), "evaluate": pd.DataFrame([counts | evaluated["scores"]])}


def _edges_within(groups, ids, random, count):
    """Random edges, of which nine in ten join two nodes of the same group."""
    source = random.randint(len(ids), size=count)
    target = [random.choice(np.flatnonzero((groups == groups[node]) | (random.rand() < 0.1))) for node in source]
    return pd.DataFrame({"source": ids[source], "target": ids[target]}).query("source != target").drop_duplicates()


def _shops(random, prefix, count=90):
    """Categories and classes that are written as 1.0, and a class that shows in the features and in the graph."""
    grade, ids = np.arange(count) % 3, np.array([f"{prefix}{number}" for number in range(count)])
    zone = np.where(random.rand(count) < 0.6, grade, random.randint(3, size=count))
    nodes = {"id": ids, "size": (grade + random.normal(size=count)).round(3), "zone": zone + 1.0, "grade": grade + 1.0}
    roads = _edges_within(grade, ids, random, 3 * count)
    pairs = pd.DataFrame({"source": roads.source[:30].to_numpy(), "target": roads.target[-30:].to_numpy()})
    return {"shops.csv": pd.DataFrame(nodes), "roads.csv": roads, "pairs.csv": pairs.query("source != target")}


def _papers(random, prefix, count=90):
    """Bags of words on a graph whose edges follow the classes, on which the default network propagates."""
    topic, ids = np.arange(count) % 2, np.array([f"{prefix}{number}" for number in range(count)])
    words = random.rand(count, 40) < np.where(np.arange(40) % 2 == topic[:, None], 0.14, 0.08)
    nodes = pd.DataFrame(words.astype(int)).add_prefix("word").assign(topic=np.where(topic, "law", "art"))
    nodes.insert(0, "id", ids)
    return {"papers.csv": nodes, "citations.csv": _edges_within(topic, ids, random, 4 * count)}


def _isomers(random, rings):
    """Both isomers of a stereocentre and of a double bond, which differ in potency."""
    heads = {"C[C@H](N)": 1.0, "C[C@@H](N)": 0.0, "C/C=C/": 0.7, "C/C=C\\": 0.2, "OCC": 0.4, "ClCCC": 1.5}
    rows = [(head + ring, effect + len(ring) / 4) for ring in rings for head, effect in heads.items()]
    table = pd.DataFrame(rows, columns=["smiles", "potency"])
    return {"isomers.csv": table.assign(potency=(table.potency + random.normal(0, 0.1, len(table))).round(3))}


def _voyages(random, count=30):
    """Tracks that cross the date line, eastwards or westwards, with uneven times."""
    rows = []
    for number in range(count):
        sign, times = (-1) ** number, np.cumsum(random.randint(5, 15, 8))
        longitudes = 180 + sign * (times - 40) / 20 + random.normal(0, 0.1, 8)
        latitudes = 20 + sign * times / 50 + random.normal(0, 0.1, 8)
        points = zip(times, latitudes.round(4), ((longitudes + 180) % 360 - 180).round(4), strict=True)
        rows += [(f"ship{number}", *point, "east" if sign > 0 else "west") for point in points]
    return {"voyages.csv": pd.DataFrame(rows, columns=["id", "time", "lat", "lon", "heading"])}


def _goods():
    kinds = {"food": "tea soup bread cheese jam rice", "tools": "saw hammer drill spade knife brush"}
    rows = [(kind, aisle) for aisle in kinds for kind in kinds[aisle].split()]
    rows += [(f"{colour} {kind}", kind) for kind, _ in rows for colour in ("red", "green", "black", "white", "pale")]
    return {"goods.csv": pd.DataFrame([*rows, *((aisle, "goods") for aisle in kinds)], columns=["child", "parent"])}


def _write_inputs():
    rings = ["c1ccccc1", "C1CC1", "C1CCC1", "C1CCCC1", "C1CCCCC1", "c1ccoc1", "c1ccsc1", "C1CCOC1", "C1CCOCC1"]
    rings += ["c1ccncc1", "C1CCSC1", "C1CCNC1", "C1CCCCCC1", "c1cncnc1"]
    for seed, (folder, own_rings) in enumerate({"train": rings[:12], "new": rings[12:]}.items()):
        random = np.random.RandomState(seed)
        tables = _shops(random, folder) | _papers(random, folder) | _isomers(random, own_rings) | _voyages(random)
        Path(folder).mkdir()
        for name, table in (tables | _goods()).items():
            table.to_csv(Path(folder, name), index=False)


def main(version):
    target = Path(__file__).with_name(f"hard-{version}.zip").absolute()
    with tempfile.TemporaryDirectory() as place, contextlib.chdir(place):
        _write_inputs()
        for name, (first_format, inputs, options) in CASES.items():
            if first_format > version:
                continue
            hyperform.fit(out=f"runs/{name}", **{role: f"train/{file}" for role, file in inputs.items()}, **options)
            assert json.loads(Path("runs", name, "config.json").read_bytes())["format_version"] == version
            Path("answers", name).mkdir(parents=True)
            for command, table in answers(hyperform.load(f"runs/{name}"), inputs).items():
                table.to_csv(Path("answers", name, f"{command}.csv"), index=False)
        with zipfile.ZipFile(target, "x", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(Path().rglob("*")):
                if path.is_file() and path.name != "report.html":
                    archive.write(path)


if __name__ == "__main__":
    main(int(sys.argv[1]))
