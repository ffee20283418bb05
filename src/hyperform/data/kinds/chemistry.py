"""What RDKit says of a molecule. No feature depends on the order in which its atoms were written."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from hyperform import limits
from hyperform.data.features import Columns, Features
from hyperform.errors import require

ATOMS = Columns(["aromatic", "charge", "rings"], ["element", "degree", "hydrogens", "hybridisation", "smallest_ring"])
BONDS = Columns(["conjugated", "in_ring"], ["bond"])


class BadMolecule(ValueError):
    """Its message says what is wrong with the structure."""


@contextmanager
def quiet_rdkit() -> Iterator[Any]:
    """`rdkit.Chem`, without the log that it would print beside our own messages."""
    with require("rdkit.rdBase", "molecules").BlockLogs():
        yield require("rdkit.Chem", "molecules")


def from_smiles(chem: Any, smiles: str) -> Any:
    if not smiles:
        raise BadMolecule("the SMILES is empty")
    settings = chem.SmilesParserParams()
    # By default RDKit takes what follows a space as a name, and drops odd characters at either end.
    settings.parseName, settings.sanitize, settings.removeHs = False, False, False
    molecule = chem.MolFromSmiles(smiles, settings) if smiles.isascii() and smiles.isprintable() else None
    if molecule is None:
        raise BadMolecule(f"{smiles!r} is not valid SMILES")
    return sanitised(chem, molecule, repr(smiles))


def sanitised(chem: Any, molecule: Any, name: str) -> Any:
    """The molecule with its chemistry checked, and its hydrogens as counts."""
    if not molecule.GetNumAtoms():
        raise BadMolecule(f"{name} has no atoms")
    if molecule.GetNumAtoms() > limits.ATOMS:
        raise BadMolecule(f"it has {molecule.GetNumAtoms():,} atoms, and the most is {limits.ATOMS:,}")
    try:
        chem.SanitizeMol(molecule)
        molecule = chem.RemoveHs(molecule)
    except (ValueError, RuntimeError) as error:
        raise BadMolecule(f"{name} is not a valid structure: {' '.join(str(error).split())}") from None
    chem.AssignStereochemistry(molecule, cleanIt=True)
    return molecule


def describe(molecule: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whole numbers: a row of `ATOMS` for each atom; for each bond its two ends and a row of `BONDS`; and for each
    side of each ring its two ends, and whether it is the ring's first."""
    rings = molecule.GetRingInfo()
    atoms = [
        (
            *(atom.GetIsAromatic(), atom.GetFormalCharge(), rings.NumAtomRings(index)),
            *(atom.GetAtomicNum(), atom.GetDegree(), atom.GetTotalNumHs(), atom.GetHybridization()),
            min(rings.MinAtomRingSize(index), 8),
        )
        for index, atom in enumerate(map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms())))
    ]
    bonds = [
        (bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), bond.GetIsConjugated(), bond.IsInRing(), bond.GetBondType())
        for bond in map(molecule.GetBondWithIdx, range(molecule.GetNumBonds()))
    ]
    sides = [(ring[n - 1], atom, n == 0) for ring in rings.AtomRings() for n, atom in enumerate(ring)]
    return np.array(atoms, np.int32), np.array(bonds, np.int32).reshape(-1, 5), np.array(sides, np.int32).reshape(-1, 3)


def features(chem: Any, columns: Columns, rows: np.ndarray) -> Features:
    """`describe`'s numbers, with categories by name: RDKit's own numbering may change between its releases."""
    names = {
        "element": chem.GetPeriodicTable().GetElementSymbol,
        "hybridisation": chem.HybridizationType.values.get,
        "bond": chem.BondType.values.get,
    }
    categories = []
    for name, codes in zip(columns.categorical, rows.T[len(columns.numeric) :], strict=True):
        values, place = np.unique(codes, return_inverse=True)
        categories.append(np.array([str(names.get(name, str)(int(value))) for value in values], dtype=object)[place])
    return Features(columns, rows[:, : len(columns.numeric)].astype(np.float32), categories)


def scaffolds(structures: np.ndarray) -> np.ndarray:
    """Each molecule's Bemis-Murcko scaffold. One without rings has none, and stands for itself."""
    murcko = require("rdkit.Chem.Scaffolds.MurckoScaffold", "molecules")
    with quiet_rdkit() as chem:
        found = {}
        for smiles in set(structures):
            molecule = chem.MolFromSmiles(smiles)
            if molecule is not None:
                chem.RemoveStereochemistry(molecule)
            found[smiles] = (molecule is not None and murcko.MurckoScaffoldSmiles(mol=molecule)) or smiles
    return np.array([found[smiles] for smiles in structures], dtype=object)


def depicted(atoms: int, bonds: np.ndarray) -> np.ndarray:
    """`[atoms, 2]`: where a chemist would draw a skeleton with these `[B, 2]` bonds."""
    with quiet_rdkit() as chem:
        skeleton = chem.RWMol()
        for _ in range(atoms):
            skeleton.AddAtom(chem.Atom(6))
        for first, second in bonds.tolist():
            skeleton.AddBond(first, second, chem.BondType.SINGLE)
        require("rdkit.Chem.rdDepictor", "molecules").Compute2DCoords(skeleton)
        return skeleton.GetConformer().GetPositions()[:, :2]
