"""Morgan fingerprints of radius 2 and length 2,048, and the Tanimoto similarity of molecules."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from scipy import sparse

from hyperform.data.kinds.chemistry import quiet_rdkit
from hyperform.errors import require

if TYPE_CHECKING:
    from rdkit.Chem import Mol
    from rdkit.Chem.rdFingerprintGenerator import FingerprintGenerator64

T = TypeVar("T")

WIDTH = 2048


def counts(structures: np.ndarray, chiral: bool = False) -> sparse.csr_array:
    """`[molecules, WIDTH]` count fingerprints of SMILES. If `chiral`, mirror images are different substructures."""
    fingerprints = _for_each_molecule(_morgan_generator(chiral).GetCountFingerprint, structures)
    rows = [fingerprint.GetNonzeroElements() for fingerprint in fingerprints]
    columns = [column for row in rows for column in row]
    values = [value for row in rows for value in row.values()]
    row_starts = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((values, columns, row_starts), (len(rows), WIDTH), np.float32)


def nearest(structures: np.ndarray, known: np.ndarray) -> list[tuple[str | None, float]]:
    """For each SMILES, the most similar of the `known` ones and their Tanimoto similarity. "" gets None and NaN."""
    tanimoto = require("rdkit.DataStructs", "molecules").BulkTanimotoSimilarity
    nearest_to: dict[str, tuple[str | None, float]] = {smiles: (smiles, 1.0) for smiles in known}
    nearest_to[""] = None, np.nan
    if new := list(set(structures) - nearest_to.keys()):
        bit_fingerprint = _morgan_generator(chiral=False).GetFingerprint
        known_fingerprints = _for_each_molecule(bit_fingerprint, known)
        for smiles, fingerprint in zip(new, _for_each_molecule(bit_fingerprint, new), strict=True):
            similarities = np.array(tanimoto(fingerprint, known_fingerprints))
            nearest_to[smiles] = known[similarities.argmax()], similarities.max()
    return [nearest_to[smiles] for smiles in structures]


def _morgan_generator(chiral: bool) -> FingerprintGenerator64:
    generators = require("rdkit.Chem.rdFingerprintGenerator", "molecules")
    return generators.GetMorganGenerator(radius=2, fpSize=WIDTH, includeChirality=chiral)


def _for_each_molecule(function: Callable[[Mol], T], structures: Iterable[str]) -> list[T]:
    """Apply a function to the molecule of each SMILES. An invalid SMILES counts as a molecule without atoms."""
    with quiet_rdkit() as chem:
        return [function(chem.MolFromSmiles(smiles) or chem.Mol()) for smiles in structures]
