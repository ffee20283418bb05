"""Files of molecules, their stereochemistry and their scaffolds."""

import numpy as np
import pandas as pd
import pytest
from rdkit import Chem

import hyperform
from hyperform import InputError
from hyperform.data.inputs import Inputs
from hyperform.data.kinds import chemistry
from hyperform.runs.plan import read_for
from tests.helpers import molecules, plan_of, read_as, written

PAIRS = pd.DataFrame(
    [(f"C[C{mark}H](O){'C' * n}", len(mark)) for n in range(2, 12) for mark in ("@", "@@")], columns=["smiles", "y"]
)


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("CC ethane\nCO methanol\n", ["ethane", "methanol"]),
        ("# made today\nCC\tethane gas\r\n\nCO\tmethanol\n", ["ethane gas", "methanol"]),
        ("CC ethane gas\nCO methanol\n", ["ethane gas", "methanol"]),
        ("CC\nCO\n", ["CC", "CO"]),
        ("No,smiles\n1,CC\n2,CO\n", ["1", "2"]),
        ("SMILES id\nCC a\nCO b\n", ["a", "b"]),
    ],
)
def test_a_smi_file_needs_no_header(tmp_path, text, ids):
    dataset = read_for(None, Inputs(molecules=written(tmp_path, text, "lib.smi")), {}, needs_target=False)
    assert (dataset.ids.tolist(), dataset.structures.tolist()) == (ids, ["CC", "CO"])


def test_a_byte_that_is_not_utf8_has_its_line_named(tmp_path):
    block = Chem.MolToMolBlock(Chem.MolFromSmiles("CC")).encode()
    (tmp_path / "lib.sdf").write_bytes(block + b">  <y>\n\xb5M\n\n$$$$\n")
    with pytest.raises(InputError, match=f"line {len(block.splitlines()) + 2}: this is not UTF-8"):
        read_as(molecules=tmp_path / "lib.sdf", target="y")


def stated(smiles):
    dataset = read_as(molecules=pd.DataFrame({"smiles": [smiles], "y": 1}), target="y")
    return [label for part in (dataset.nodes, dataset.edges) for label in part.categories[-1] if label != "none"]


@pytest.mark.parametrize(
    ("smiles", "labels"),
    [
        ("C[C@@H](C(=O)O)N", ["S"]),  # L-alanine
        ("C[C@H](C(=O)O)N", ["R"]),
        ("C(=C/C(=O)O)\\C(=O)O", ["E"]),  # fumaric acid
        ("C(=C\\C(=O)O)\\C(=O)O", ["Z"]),  # maleic acid
        ("C[C@H]1CC[C@H](C)CC1", ["r", "r"]),  # trans-1,4-dimethylcyclohexane
    ],
)
def test_stereochemistry_is_a_feature_in_any_order_of_atoms(smiles, labels):
    for spelling in Chem.MolToRandomSmilesVect(Chem.MolFromSmiles(smiles), 4, randomSeed=1):
        assert stated(spelling) == labels


@pytest.mark.parametrize("options", [{"model": "forest", "trees": 20}, {"epochs": 40, "hidden": 8, "lr": 0.03}])
def test_a_model_tells_mirror_images_apart(options):
    assert hyperform.fit(molecules=PAIRS, target="y", **options).metrics["scores"]["auroc"]["test"] == [1]


@pytest.mark.parametrize("split", ["scaffold", "random"])
def test_isomers_stay_on_one_side_and_are_counted(split):
    plan = plan_of(molecules=PAIRS, target="y", split=split, splits=3)
    for part in (part for own in plan.problem.splits for part in own):
        assert set(np.bincount(part // 2)) <= {0, 2}
    assert "10 pairs or sets of molecules differ only in stereochemistry, 10 of" in str(
        plan.task.warnings(plan.problem)
    )


def test_a_model_that_saw_no_stereochemistry_says_so(caplog):
    rows = hyperform.fit(molecules=molecules(), target="amine", epochs=1, hidden=4).predict(molecules=PAIRS)
    assert rows.p_yes[0] == rows.p_yes[1]
    assert "knows no stereochemistry" in caplog.text


def test_the_scaffold_of_a_large_molecule_is_found_without_rdkits_search(monkeypatch):
    texts = [*molecules().smiles, "CC(=O)c1ccc(C(=O)NC2CC2=O)n1C", "C[N+]1(C)CCS(=O)(=O)C1", "C1CC1.CCO", "CC=C1CC1"]
    expected = chemistry.scaffolds(np.array(texts, dtype=object)).tolist()
    monkeypatch.setattr("rdkit.Chem.Scaffolds.MurckoScaffold.MurckoScaffoldSmiles", None)
    chains = np.array(["C" * 1990, "C" * 1980 + "c1ccccc1"], dtype=object)
    assert chemistry.scaffolds(chains).tolist() == [chains[0], "c1ccccc1"]
    monkeypatch.setattr(chemistry, "_MAX_ATOMS_FOR_MURCKO", 0)
    assert chemistry.scaffolds(np.array(texts, dtype=object)).tolist() == expected
