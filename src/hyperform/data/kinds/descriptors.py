"""RDKit's descriptors of whole molecules. The list is fixed here, because RDKit's own grows, and runs depend on it."""

import numpy as np

from hyperform.data.dataset import Molecules
from hyperform.data.features import Columns, Features
from hyperform.data.kinds.chemistry import quiet_rdkit
from hyperform.errors import require

# The families of descriptors that are numbered bins, with the number of bins in each.
_BINS = {"PEOE_VSA": 14, "SMR_VSA": 10, "SlogP_VSA": 12, "EState_VSA": 11, "VSA_EState": 10}
_NAMES = (
    *["MolWt", "MolLogP", "MolMR", "TPSA", "LabuteASA", "HeavyAtomCount", "FractionCSP3"],
    *["NHOHCount", "NOCount", "NumHDonors", "NumHAcceptors", "NumHeteroatoms", "NumRotatableBonds"],
    *["RingCount", "NumAromaticRings", "NumAliphaticRings", "NumSaturatedRings"],
    *["NumAromaticHeterocycles", "NumAliphaticHeterocycles", "NumSaturatedHeterocycles"],
    *["HallKierAlpha", "Kappa1", "Kappa2", "Kappa3", "Chi0v", "Chi1v", "Chi2v", "Chi3v", "Chi4v", "Chi1n", "Chi3n"],
    *["MaxEStateIndex", "MinEStateIndex", "MinAbsEStateIndex", "MaxPartialCharge", "MinPartialCharge"],
    *(f"{name}{number}" for name, count in _BINS.items() for number in range(1, count + 1)),
)
# Some descriptors take time that grows steeply with a molecule's size. For larger molecules, all count as missing.
_MAX_ATOMS = 300


def descriptors_of(molecules: Molecules) -> Features:
    """A row of descriptors for each molecule, passed through arcsinh, which is logarithmic for large values."""
    return molecules.cached("descriptors", lambda: _compute(molecules.structures))


def _compute(structures: np.ndarray) -> Features:
    rdkit_descriptors = require("rdkit.Chem.Descriptors", "molecules")
    functions = [getattr(rdkit_descriptors, name) for name in _NAMES]
    distinct, inverse = np.unique(structures, return_inverse=True)
    values = np.full((len(distinct), len(_NAMES)), np.nan)
    with quiet_rdkit() as chem:
        for row, smiles in enumerate(distinct):
            molecule = chem.MolFromSmiles(smiles)
            if molecule is not None and 0 < molecule.GetNumAtoms() <= _MAX_ATOMS:
                values[row] = [function(molecule) for function in functions]
    values[~np.isfinite(values)] = np.nan
    return Features(Columns(list(_NAMES)), np.arcsinh(values[inverse]))
