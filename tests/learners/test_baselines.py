import hashlib
import json

import numpy as np
import pytest
import safetensors.torch
import torch
from rdkit import Chem, DataStructs
from rdkit.Chem import rdFingerprintGenerator
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import hyperform
from hyperform import InputError
from hyperform.data.kinds import fingerprints
from hyperform.learners.trees.arrays import Tree, TreeSum
from tests.helpers import BASELINES, molecules, strokes, town

NODES, EDGES = town()
INPUTS = {
    "club": {"nodes": NODES, "edges": EDGES.assign(weight=np.arange(120) % 3)},
    "amine": {"molecules": molecules()},
}


@pytest.mark.parametrize("target", INPUTS)
@pytest.mark.parametrize("model", BASELINES)
def test_a_baseline_learns_and_is_saved(tmp_path, model, target):
    options = {"trees": 30} if model == "forest" else {"epochs": 30, "hidden": 16, "lr": 0.02, "bins": 0}
    run = hyperform.fit(out=tmp_path, model=model, target=target, **INPUTS[target], **options)
    assert run.metrics["test_mean"] > 0.85
    assert hyperform.load(tmp_path).predict(**INPUTS[target]).equals(run.predict(**INPUTS[target]))


def test_the_arrays_predict_as_scikit_learn_does():
    random = np.random.RandomState(0)
    x, new = random.randint(5, size=(2, 200, 6)).astype(np.float32) / 2
    classes = RandomForestClassifier(7, min_samples_leaf=3, random_state=0).fit(x, random.choice([0, 2, 3], 200))
    amounts = RandomForestRegressor(4, random_state=0).fit(x, random.normal(size=200))
    forest, trees = TreeSum(5, logarithm=False), []
    for model, outputs in ((classes, classes.classes_), (amounts, np.array([4]))):
        for tree in (estimator.tree_ for estimator in model):
            children = np.c_[tree.children_left, tree.children_right]
            trees.append(Tree(children, tree.feature, tree.threshold, tree.value[:, 0] / len(model), outputs))
    forest.set_trees(trees)
    for given in (new, new + 0.25):
        out = forest(torch.from_numpy(given)).numpy()
        assert out[:, [0, 2, 3]] == pytest.approx(classes.predict_proba(given))
        assert out[:, 4] == pytest.approx(amounts.predict(given))
        assert not out[:, 1].any()


def test_a_forest_reads_paths_and_several_amounts_with_gaps():
    assert hyperform.fit(paths=strokes(120), target="sense", model="forest", trees=30).metrics["test_mean"] > 0.7
    table = molecules().assign(double=lambda t: (2 * t["size"] + 100).where(t.index % 4 > 0))
    options = {"target": "size,double", "features": "tail", "objective": "regression"}
    rows = hyperform.fit(molecules=table, model="forest", trees=30, **options).predictions
    errors = (rows.prediction - rows.target)[rows.split == "train"].abs().groupby(rows.target_name).mean()
    assert (errors < rows.groupby("target_name").target.std() / 2).all()


@pytest.mark.parametrize("array", ["branches", "roots", "outputs", "starts"])
def test_a_damaged_forest_is_refused(tmp_path, array):
    hyperform.fit(out=tmp_path / "run", model="forest", trees=2, target="club", **INPUTS["club"])
    weights = safetensors.torch.load_file(path := tmp_path / "run/weights-0.safetensors")
    weights[array][0] = 10**6
    safetensors.torch.save_file(weights, path)
    config = json.loads((tmp_path / "run/config.json").read_text())
    config["files"][path.name] = hashlib.sha256(path.read_bytes()).hexdigest()
    (tmp_path / "run/config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="arrays are not trees"):
        hyperform.load(tmp_path / "run")


def test_fingerprints_are_rdkits():
    smiles = np.array(["CCCCCCO", "c1ccccc1N"], dtype=object)
    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
    parsed = [Chem.MolFromSmiles(text) for text in (*smiles, "CCCO")]
    assert fingerprints.counts(smiles).toarray().tolist() == [
        morgan.GetCountFingerprintAsNumPy(m).tolist() for m in parsed[:2]
    ]
    similarity = DataStructs.TanimotoSimilarity(*map(morgan.GetFingerprint, parsed[::2]))
    assert fingerprints.nearest(np.array(["CCCO"], dtype=object), smiles) == [("CCCCCCO", similarity)]
