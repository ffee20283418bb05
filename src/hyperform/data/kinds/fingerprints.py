"""Morgan fingerprints of radius 2 in 2,048 places, and the similarity of molecules by them."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from hyperform.data.kinds.chemistry import quiet_rdkit
from hyperform.errors import require

WIDTH = 2048


def _fingerprints(structures: np.ndarray, kind: str, chiral: bool = False) -> list[Any]:
    generators = require("rdkit.Chem.rdFingerprintGenerator", "molecules")
    morgan = generators.GetMorganGenerator(radius=2, fpSize=WIDTH, includeChirality=chiral)
    with quiet_rdkit() as chem:
        return [getattr(morgan, kind)(chem.MolFromSmiles(smiles) or chem.Mol()) for smiles in structures]


def counts(structures: np.ndarray, chiral: bool = False) -> sparse.csr_array:
    """`[molecules, WIDTH]`: how often each substructure occurs. If `chiral`, mirror images are two."""
    return _counts(tuple(structures), chiral)


# Each fold of each model asks for the same ones.
@lru_cache(1)
def _counts(structures: Any, chiral: bool) -> sparse.csr_array:
    rows = [row.GetNonzeroElements() for row in _fingerprints(structures, "GetCountFingerprint", chiral)]
    places, values = [place for row in rows for place in row], [value for row in rows for value in row.values()]
    return sparse.csr_array((values, places, np.cumsum([0, *map(len, rows)])), (len(rows), WIDTH), np.float32)


def nearest(structures: np.ndarray, known: np.ndarray) -> list[tuple[str | None, float]]:
    """For each structure the most similar known one, and their Tanimoto similarity. "" has none."""
    tanimoto = require("rdkit.DataStructs", "molecules").BulkTanimotoSimilarity
    found: dict[str, tuple[str | None, float]] = {smiles: (smiles, 1.0) for smiles in known} | {"": (None, np.nan)}
    if new := list(set(structures) - found.keys()):
        others = _fingerprints(known, "GetFingerprint")
        for smiles, own in zip(new, _fingerprints(np.array(new, dtype=object), "GetFingerprint"), strict=True):
            similarities = np.array(tanimoto(own, others))
            found[smiles] = known[similarities.argmax()], similarities.max()
    return [found[smiles] for smiles in structures]
