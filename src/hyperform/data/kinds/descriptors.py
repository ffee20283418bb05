"""RDKit's descriptors of whole molecules. The list is fixed here, because RDKit's own grows, and runs depend on it."""

from functools import lru_cache

import numpy as np

from hyperform.data.features import Columns, Features
from hyperform.data.kinds.chemistry import quiet_rdkit
from hyperform.errors import require

_BINS = {"PEOE_VSA": 14, "SMR_VSA": 10, "SlogP_VSA": 12, "EState_VSA": 11, "VSA_EState": 10}
_NAMES = (
    *[
        "MolWt",
        "MolLogP",
        "MolMR",
        "TPSA",
        "LabuteASA",
        "HeavyAtomCount",
        "FractionCSP3",
        "NHOHCount",
        "NOCount",
        "NumHDonors",
    ],
    *["NumHAcceptors", "NumHeteroatoms", "NumRotatableBonds", "RingCount", "NumAromaticRings", "NumAliphaticRings"],
    *["NumSaturatedRings", "NumAromaticHeterocycles", "NumAliphaticHeterocycles", "NumSaturatedHeterocycles"],
    *["HallKierAlpha", "Kappa1", "Kappa2", "Kappa3", "Chi0v", "Chi1v", "Chi2v", "Chi3v", "Chi4v", "Chi1n", "Chi3n"],
    *["MaxEStateIndex", "MinEStateIndex", "MinAbsEStateIndex", "MaxPartialCharge", "MinPartialCharge"],
    *(f"{name}{number}" for name, count in _BINS.items() for number in range(1, count + 1)),
)
# Some take time that grows steeply with a molecule. Past so many atoms they all count as missing.
_MOST_ATOMS = 300


def described(structures: np.ndarray) -> Features:
    """A row for each SMILES, on a scale that is logarithmic for large values."""
    with quiet_rdkit():
        return Features(Columns(list(_NAMES)), np.arcsinh(np.stack(list(map(_of_one, structures)))))


@lru_cache(2**16)
def _of_one(smiles: str) -> np.ndarray:
    functions, molecule = (
        require("rdkit.Chem.Descriptors", "molecules"),
        require("rdkit.Chem", "molecules").MolFromSmiles(smiles),
    )
    if molecule is None or not 0 < molecule.GetNumAtoms() <= _MOST_ATOMS:
        return np.full(len(_NAMES), np.nan)
    values = np.array([getattr(functions, name)(molecule) for name in _NAMES], float)
    return np.where(np.isfinite(values), values, np.nan)
