"""What RDKit says of a molecule. No feature depends on the order in which its atoms were written."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from hyperform import limits
from hyperform.data.features import Columns, Features
from hyperform.errors import require

ATOMS = Columns(
    ["aromatic", "charge", "rings"], ["element", "degree", "hydrogens", "hybridisation", "smallest_ring", "chirality"]
)
BONDS = Columns(["conjugated", "in_ring"], ["bond", "geometry"])
# The last of each is the label of Cahn, Ingold and Prelog, which unlike a SMILES's marks depends on no order of atoms.
_LABELS = ["none", "R", "S", "r", "s", "E", "Z"]
# RDKit's search for a scaffold takes a time that grows as the cube of the atoms.
_LARGE = 300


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


def describe(molecule: Any, smiles: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whole numbers: a row of `ATOMS` for each atom; for each bond its two ends and a row of `BONDS`; and for each
    side of each ring its two ends, and whether it is the ring's first."""
    rings, chirality, geometry = molecule.GetRingInfo(), *(_stereo(molecule) if has_stereo(smiles) else ({}, {}))
    atoms = [
        (
            *(atom.GetIsAromatic(), atom.GetFormalCharge(), rings.NumAtomRings(index)),
            *(atom.GetAtomicNum(), atom.GetDegree(), atom.GetTotalNumHs(), atom.GetHybridization()),
            *(min(rings.MinAtomRingSize(index), 8), chirality.get(index, 0)),
        )
        for index, atom in enumerate(map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms())))
    ]
    bonds = [
        (
            *(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), bond.GetIsConjugated(), bond.IsInRing()),
            *(bond.GetBondType(), geometry.get(index, 0)),
        )
        for index, bond in enumerate(map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())))
    ]
    sides = [(ring[n - 1], atom, n == 0) for ring in rings.AtomRings() for n, atom in enumerate(ring)]
    return np.array(atoms, np.int32), np.array(bonds, np.int32).reshape(-1, 6), np.array(sides, np.int32).reshape(-1, 3)


def has_stereo(smiles: str) -> bool:
    return any(mark in smiles for mark in "@/\\")


def _stereo(molecule: Any) -> list[dict[int, int]]:
    """For the atoms that have one, and for the bonds, the place of their label in `_LABELS`."""
    molecule = type(molecule)(molecule)
    # Past its limit, as on a cage of many like atoms, the labeller leaves the rest without labels.
    with suppress(RuntimeError):
        require("rdkit.Chem.rdCIPLabeler", "molecules").AssignCIPLabels(molecule, maxRecursiveIterations=10**6)
    labels = (
        {part.GetIdx(): part.GetProp("_CIPCode") for part in parts if part.HasProp("_CIPCode")}
        for parts in (molecule.GetAtoms(), molecule.GetBonds())
    )
    return [{index: _LABELS.index(label) for index, label in own.items() if label in _LABELS} for own in labels]


def features(chem: Any, columns: Columns, rows: np.ndarray) -> Features:
    """`describe`'s numbers, with categories by name: RDKit's own numbering may change between its releases."""
    names = {
        "element": chem.GetPeriodicTable().GetElementSymbol,
        "hybridisation": chem.HybridizationType.values.get,
        "bond": chem.BondType.values.get,
        **dict.fromkeys(("chirality", "geometry"), _LABELS.__getitem__),
    }
    categories = []
    for name, codes in zip(columns.categorical, rows.T[len(columns.numeric) :], strict=True):
        values, place = np.unique(codes, return_inverse=True)
        categories.append(np.array([str(names.get(name, str)(int(value))) for value in values], dtype=object)[place])
    return Features(columns, rows[:, : len(columns.numeric)].astype(np.float32), categories)


def flattened(structures: np.ndarray) -> np.ndarray:
    """Canonical SMILES without stereochemistry, so that a molecule's stereoisomers have one."""
    with quiet_rdkit() as chem:
        found = {}
        for smiles in filter(has_stereo, set(structures)):
            if (molecule := chem.MolFromSmiles(smiles)) is not None:
                chem.RemoveStereochemistry(molecule)
                found[smiles] = chem.MolToSmiles(molecule)
    return np.array([found.get(smiles, smiles) for smiles in structures], dtype=object)


def scaffolds(structures: np.ndarray) -> np.ndarray:
    """Each molecule's Bemis-Murcko scaffold. One without rings has none, and stands for itself."""
    murcko = require("rdkit.Chem.Scaffolds.MurckoScaffold", "molecules")
    with quiet_rdkit() as chem:
        found = {}
        for smiles in set(structures):
            if (molecule := chem.MolFromSmiles(smiles)) is not None and molecule.GetRingInfo().NumRings():
                chem.RemoveStereochemistry(molecule)
                large = molecule.GetNumAtoms() > _LARGE
                found[smiles] = _pruned(chem, molecule) if large else murcko.MurckoScaffoldSmiles(mol=molecule)
    return np.array([found.get(smiles) or smiles for smiles in structures], dtype=object)


def _pruned(chem: Any, molecule: Any) -> str:
    """The same scaffold, in linear time: rings, what lies between them, and atoms that a double bond ties to those."""
    import networkx as nx

    bonds = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), bond.GetBondType()) for bond in molecule.GetBonds()]
    core = set(nx.k_core(nx.Graph([bond[:2] for bond in bonds]), 2))
    kept = core | {end for *ends, kind in bonds if kind == chem.BondType.DOUBLE and core & set(ends) for end in ends}
    scaffold = chem.RWMol(molecule)
    scaffold.BeginBatchEdit()
    for index in set(range(molecule.GetNumAtoms())) - kept:
        scaffold.RemoveAtom(index)
    scaffold.CommitBatchEdit()
    for atom, index in zip(scaffold.GetAtoms(), sorted(kept), strict=True):
        if atom.GetDegree() < molecule.GetAtomWithIdx(index).GetDegree():
            # Hydrogen takes the place of what is cut off.
            aromatic = atom.GetIsAromatic() and (atom.GetAtomicNum() != 6 or atom.GetFormalCharge() == 1)
            atom.SetNumExplicitHs(int(aromatic))
            atom.SetNoImplicit(aromatic and atom.GetNoImplicit())
    scaffold.UpdatePropertyCache(strict=False)
    return chem.MolToSmiles(scaffold)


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
