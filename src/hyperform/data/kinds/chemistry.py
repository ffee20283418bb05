"""Parsing, features and scaffolds of molecules, by RDKit. No feature depends on the order in which atoms are written.

RDKit is an optional dependency, so functions take `chem`, the module `rdkit.Chem` as `quiet_rdkit` gives it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from hyperform import limits
from hyperform.data.features import Columns, Features
from hyperform.errors import require

if TYPE_CHECKING:
    from rdkit.Chem import Atom, Bond, Mol

# The last category of each is the Cahn-Ingold-Prelog (CIP) stereo descriptor. Unlike the stereo marks of a SMILES, it
# does not depend on the order of the atoms.
ATOMS = Columns(
    ["aromatic", "charge", "rings"], ["element", "degree", "hydrogens", "hybridisation", "smallest_ring", "chirality"]
)
BONDS = Columns(["conjugated", "in_ring"], ["bond", "geometry"])
_CIP_LABELS = ["none", "R", "S", "r", "s", "E", "Z"]
# The number of columns in each of the three arrays of `integer_rows`.
ROW_WIDTHS = (len(ATOMS.numeric + ATOMS.categorical), 2 + len(BONDS.numeric + BONDS.categorical), 3)
# RDKit's search for a scaffold takes time cubic in the number of atoms, so larger molecules get our own search.
_MAX_ATOMS_FOR_MURCKO = 300


class BadMolecule(ValueError):
    """A structure cannot be read. The message says what is wrong with it."""


@contextmanager
def quiet_rdkit() -> Iterator[ModuleType]:
    """Import `rdkit.Chem`, and silence the log that it would print beside our own messages."""
    with require("rdkit.rdBase", "molecules").BlockLogs():
        yield require("rdkit.Chem", "molecules")


def from_smiles(chem: ModuleType, smiles: str) -> Mol:
    """Parse and sanitise a SMILES, or raise `BadMolecule`."""
    if not smiles:
        raise BadMolecule("the SMILES is empty")
    # By default RDKit takes whatever follows a space as a name, and drops unusual characters at either end.
    settings = chem.SmilesParserParams()
    settings.parseName = False
    settings.sanitize = False
    settings.removeHs = False
    molecule = chem.MolFromSmiles(smiles, settings) if smiles.isascii() and smiles.isprintable() else None
    if molecule is None:
        raise BadMolecule(f"{smiles!r} is not valid SMILES")
    return sanitised(chem, molecule, repr(smiles))


def sanitised(chem: ModuleType, molecule: Mol, name: str) -> Mol:
    """Check a molecule's size and chemistry, and make its hydrogens implicit. `name` is for the error message."""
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


def integer_rows(molecule: Mol, smiles: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Describe a molecule by three int32 arrays.

    Returns:
        For each atom, the columns of `ATOMS`. For each bond, its two atoms and the columns of `BONDS`. For each bond
        of each ring, its two atoms and whether it is the first bond of that ring.
    """
    rings = molecule.GetRingInfo()
    chirality, geometry = _stereo_descriptors(molecule) if has_stereo(smiles) else ({}, {})
    atoms = [
        (
            atom.GetIsAromatic(),
            atom.GetFormalCharge(),
            rings.NumAtomRings(index),
            atom.GetAtomicNum(),
            atom.GetDegree(),
            atom.GetTotalNumHs(),
            atom.GetHybridization(),
            min(rings.MinAtomRingSize(index), 8),
            chirality.get(index, 0),
        )
        for index, atom in enumerate(map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms())))
    ]
    bonds = [
        (
            bond.GetBeginAtomIdx(),
            bond.GetEndAtomIdx(),
            bond.GetIsConjugated(),
            bond.IsInRing(),
            bond.GetBondType(),
            geometry.get(index, 0),
        )
        for index, bond in enumerate(map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())))
    ]
    ring_bonds = [(ring[n - 1], atom, n == 0) for ring in rings.AtomRings() for n, atom in enumerate(ring)]
    return (
        np.array(atoms, np.int32),
        np.array(bonds, np.int32).reshape(-1, ROW_WIDTHS[1]),
        np.array(ring_bonds, np.int32).reshape(-1, ROW_WIDTHS[2]),
    )


def has_stereo(smiles: str) -> bool:
    """Whether a SMILES specifies any stereochemistry."""
    return any(mark in smiles for mark in "@/\\")


def _stereo_descriptors(molecule: Mol) -> tuple[dict[int, int], dict[int, int]]:
    """For the atoms and for the bonds that have a CIP label, a map from their index to that in `_CIP_LABELS`."""

    def label_indices(parts: Iterable[Atom | Bond]) -> dict[int, int]:
        labels = {part.GetIdx(): part.GetProp("_CIPCode") for part in parts if part.HasProp("_CIPCode")}
        return {index: _CIP_LABELS.index(label) for index, label in labels.items() if label in _CIP_LABELS}

    copy = type(molecule)(molecule)
    # At its limit of iterations, as on a cage of many equivalent atoms, the labeller leaves the rest unlabelled.
    with suppress(RuntimeError):
        require("rdkit.Chem.rdCIPLabeler", "molecules").AssignCIPLabels(copy, maxRecursiveIterations=10**6)
    return label_indices(copy.GetAtoms()), label_indices(copy.GetBonds())


def to_features(chem: ModuleType, columns: Columns, rows: np.ndarray) -> Features:
    """Convert `integer_rows` to features. Categories become names, since RDKit's codes may change between releases."""
    namers: dict[str, Callable[[int], object]] = {
        "element": chem.GetPeriodicTable().GetElementSymbol,
        "hybridisation": chem.HybridizationType.values.get,
        "bond": chem.BondType.values.get,
        "chirality": _CIP_LABELS.__getitem__,
        "geometry": _CIP_LABELS.__getitem__,
    }
    numeric_count = len(columns.numeric)
    categories = []
    for column, codes in zip(columns.categorical, rows.T[numeric_count:], strict=True):
        name_of = namers.get(column, str)
        distinct, inverse = np.unique(codes, return_inverse=True)
        names = np.array([str(name_of(int(code))) for code in distinct], dtype=object)
        categories.append(names[inverse])
    return Features(columns, rows[:, :numeric_count].astype(np.float32), categories)


def without_stereo(structures: np.ndarray) -> np.ndarray:
    """Remove the stereochemistry from canonical SMILES, so that stereoisomers become equal."""
    stripped = {}
    with quiet_rdkit() as chem:
        for smiles in filter(has_stereo, set(structures)):
            molecule = chem.MolFromSmiles(smiles)
            if molecule is not None:
                chem.RemoveStereochemistry(molecule)
                stripped[smiles] = chem.MolToSmiles(molecule)
    return np.array([stripped.get(smiles, smiles) for smiles in structures], dtype=object)


def scaffolds(structures: np.ndarray) -> np.ndarray:
    """The SMILES of each molecule's Bemis-Murcko scaffold. A molecule without rings has none, and keeps its SMILES."""
    murcko = require("rdkit.Chem.Scaffolds.MurckoScaffold", "molecules")
    scaffold_of = {}
    with quiet_rdkit() as chem:
        for smiles in set(structures):
            molecule = chem.MolFromSmiles(smiles)
            if molecule is None or not molecule.GetRingInfo().NumRings():
                continue
            chem.RemoveStereochemistry(molecule)
            if molecule.GetNumAtoms() > _MAX_ATOMS_FOR_MURCKO:
                scaffold_of[smiles] = _scaffold_by_pruning(chem, molecule)
            else:
                scaffold_of[smiles] = murcko.MurckoScaffoldSmiles(mol=molecule)
    return np.array([scaffold_of.get(smiles) or smiles for smiles in structures], dtype=object)


def _scaffold_by_pruning(chem: ModuleType, molecule: Mol) -> str:
    """The Bemis-Murcko scaffold in linear time: the rings, their linkers, and atoms double-bonded to either."""
    import networkx as nx

    bonds = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), bond.GetBondType()) for bond in molecule.GetBonds()]
    core = set(nx.k_core(nx.Graph([bond[:2] for bond in bonds]), 2))
    kept = set(core)
    for first, second, bond_type in bonds:
        if bond_type == chem.BondType.DOUBLE and (first in core or second in core):
            kept |= {first, second}

    scaffold = chem.RWMol(molecule)
    scaffold.BeginBatchEdit()
    for index in set(range(molecule.GetNumAtoms())) - kept:
        scaffold.RemoveAtom(index)
    scaffold.CommitBatchEdit()
    for atom, index in zip(scaffold.GetAtoms(), sorted(kept), strict=True):
        if atom.GetDegree() < molecule.GetAtomWithIdx(index).GetDegree():
            # A hydrogen replaces the side chain that was removed.
            needs_explicit = atom.GetIsAromatic() and (atom.GetAtomicNum() != 6 or atom.GetFormalCharge() == 1)
            atom.SetNumExplicitHs(int(needs_explicit))
            atom.SetNoImplicit(needs_explicit and atom.GetNoImplicit())
    scaffold.UpdatePropertyCache(strict=False)
    return chem.MolToSmiles(scaffold)


def depiction(atom_count: int, bonds: np.ndarray) -> np.ndarray:
    """`[atoms, 2]` coordinates for the skeletal formula of a molecule with these `[B, 2]` bonds."""
    with quiet_rdkit() as chem:
        skeleton = chem.RWMol()
        for _ in range(atom_count):
            skeleton.AddAtom(chem.Atom(6))
        for first, second in bonds.tolist():
            skeleton.AddBond(first, second, chem.BondType.SINGLE)
        require("rdkit.Chem.rdDepictor", "molecules").Compute2DCoords(skeleton)
        return skeleton.GetConformer().GetPositions()[:, :2]
