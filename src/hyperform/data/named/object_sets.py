"""Public sets of graphs, molecules, paths and meshes."""

import gzip
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import io

from hyperform.data.dataset import Dataset, Split
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import Purpose
from hyperform.data.kinds.graphs.tu import read_tu
from hyperform.data.kinds.meshes import read_meshes
from hyperform.data.kinds.molecules import read_molecules
from hyperform.data.kinds.paths.reader import from_paths
from hyperform.data.kinds.paths.series import from_series, with_test
from hyperform.data.named.store import Published, archive, download, plain_files
from hyperform.io.series import read_series

_TU = "https://www.chrsmrrs.com/graphkerneldatasets"
_MOLECULENET = "https://deepchemdata.s3-us-west-1.amazonaws.com/datasets"
_OGB = "https://snap.stanford.edu/ogb/data/graphproppred/csv_mol_download"
_UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases"
_ZENODO = "https://zenodo.org/records"
_SHREC = "https://www.dropbox.com/s/w16st84r6wc57u7/shrec_16.tar.gz?dl=1"

_TU_SETS = (
    "AIDS",
    "BZR",
    "ENZYMES",
    "IMDB-BINARY",
    "IMDB-MULTI",
    "Letter-low",
    "Letter-med",
    "Letter-high",
    "MUTAG",
    "PROTEINS",
    "PROTEINS_full",
    "PTC_MR",
)
# The number of each set's record in Zenodo's TSML community, as listed by aeon 1.6.0.
UEA_SETS = {
    "BasicMotions": 11206179,
    "Epilepsy": 11206204,
    "ERing": 11206210,
    "Handwriting": 11206227,
    "JapaneseVowels": 18735628,
    "Libras": 11206239,
    "RacketSports": 11206263,
    "UWaveGestureLibrary": 11206282,
}


def _tu(key: str) -> Published[Dataset]:
    """Describe a set of graphs from TUDataset."""
    files = tuple(f"{key}_{part}.txt" for part in ("A", "graph_indicator", "graph_labels"))
    fetch = archive(f"{_TU}/{key}.zip", key)
    return Published(f"tu/{key}/raw", files, fetch, lambda name, raw: replace(read_tu(raw), name=name))


def _read_molecule_table(name: str, file: Path, target: str | None) -> Dataset:
    """Read a CSV file of molecules, whose ids become the row numbers from 0.

    Without a `target`, all columns except the SMILES and the id are targets.
    """
    frame = pd.read_csv(file, dtype=str).rename(columns={"mol": "smiles"})
    targets = [target] if target else [column for column in frame if column not in ("smiles", "mol_id")]
    inputs = Inputs.parse({"molecules": frame[["smiles", *targets]].rename_axis("id"), "target": targets})
    return replace(read_molecules(inputs, Purpose()), name=name, defaults={})


def _moleculenet(key: str, file: str, target: str | None, gzipped: bool = False) -> Published[Dataset]:
    """Describe a set of MoleculeNet. If the publisher serves it `gzipped`, it is unpacked after the download."""

    def fetch(into: Path) -> None:
        download(f"{_MOLECULENET}/{file}{'.gz' if gzipped else ''}", into / file)
        if gzipped:
            pd.read_csv(into / file, dtype=str, compression="gzip").to_csv(into / file, index=False)

    def read(name: str, folder: Path) -> Dataset:
        return _read_molecule_table(name, folder / file, target)

    return Published(f"moleculenet/{key}/raw", (file,), fetch, read)


def _ogb(key: str, metric: str) -> Published[Dataset]:
    """Describe a set of molecules from the Open Graph Benchmark, with its scaffold split and its official metric."""
    split_files = [f"split/scaffold/{part}.csv.gz" for part in ("train", "valid", "test")]

    def read(name: str, folder: Path) -> Dataset:
        train, val, test = (np.loadtxt(folder / file, dtype=int) for file in split_files)
        dataset = _read_molecule_table(name, folder / "mapping/mol.csv.gz", None)
        return replace(dataset, splits=[Split(train, val, test)], defaults={"metric": metric})

    files = ("mapping/mol.csv.gz", *split_files)
    return Published(f"ogbg_mol{key}", files, archive(f"{_OGB}/{key}.zip", key), read)


def _read_pendigits(name: str, folder: Path) -> Dataset:
    """Read UCI's pen-based digits. A row has eight points and then the digit. There is no validation part."""
    train, test = (np.loadtxt(folder / f"pendigits.{part}", delimiter=",", dtype=int) for part in ("tra", "tes"))
    rows = np.vstack([train, test])
    strokes = list(rows[:, :16].reshape(-1, 8, 2).astype(float))
    dataset = from_paths(name, strokes, ["x", "y"], rows[:, 16])
    items = np.arange(len(rows))
    return replace(dataset, splits=[Split(items[: len(train)], items[:0], items[len(train) :])])


def _fetch_characters(into: Path) -> None:
    """Download UCI's Character Trajectories, and save them in the layout of the widely used file of half of them."""
    file = into / "trajectories_train.mat"
    download(f"{_UCI}/character-trajectories/mixoutALL_shifted.mat", file)
    stored = io.loadmat(file)
    constants = stored["consts"][0, 0]
    io.savemat(file, {"xtrain": stored["mixout"], "ytrain": constants[4], "key": constants[3]})


def _read_characters(name: str, folder: Path) -> Dataset:
    """Read Character Trajectories. The file has the pen's velocities, which are summed to positions, and force."""
    stored = io.loadmat(folder / "trajectories_train.mat", squeeze_me=True)
    strokes = [np.c_[steps[:2].cumsum(1).T, steps[2]] for steps in stored["xtrain"]]
    letters = stored["key"].astype(str)[stored["ytrain"] - 1]
    return from_paths(name, strokes, ["x", "y", "force"], letters)


def _uea(key: str) -> Published[Dataset]:
    """Describe a set of time series from the UEA archive. Its two files are kept gzipped."""
    files = f"{key}_TRAIN.ts.gz", f"{key}_TEST.ts.gz"

    def fetch(into: Path) -> None:
        for file in files:
            path = into / file
            download(f"{_ZENODO}/{UEA_SETS[key]}/files/{file.removesuffix('.gz')}?download=1", path)
            path.write_bytes(gzip.compress(path.read_bytes()))

    def read(name: str, folder: Path) -> Dataset:
        train, test = (from_series(name, read_series(folder / file)) for file in files)
        return with_test(train, test)

    return Published(f"uea/{key}", files, fetch, read)


SETS: dict[str, Published[Dataset]] = {
    **{key.lower().replace("_", "-"): _tu(key) for key in _TU_SETS},
    "bace": _moleculenet("bace", "bace.csv", "Class"),
    "bbbp": _moleculenet("bbbp", "BBBP.csv", "p_np"),
    "hiv": _moleculenet("hiv", "HIV.csv", "HIV_active"),
    "esol": _moleculenet("esol", "delaney-processed.csv", "measured log solubility in mols per litre"),
    "tox21": _moleculenet("tox21", "tox21.csv", None, gzipped=True),
    "molhiv": _ogb("hiv", "auroc"),
    "molpcba": _ogb("pcba", "average_precision"),
    **{key.lower(): _uea(key) for key in UEA_SETS},
    "pendigits": plain_files(
        "trajectories/pendigits", [f"{_UCI}/pendigits/pendigits.{part}" for part in ("tra", "tes")], _read_pendigits
    ),
    "character-trajectories": Published(
        "trajectories/character_trajectories", ("trajectories_train.mat",), _fetch_characters, _read_characters
    ),
    "shrec11": Published(
        "meshes/shrec11",
        ("alien", "two_balls"),
        archive(_SHREC, "shrec_16"),
        lambda name, folder: replace(read_meshes(folder, labelled=True), name=name),
    ),
}
