"""Molecules, from a table of SMILES or an SDF file."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from types import ModuleType
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from hyperform.data.dataset import Layout, Molecules, numbered
from hyperform.data.features import Columns, Features
from hyperform.data.inputs import Inputs
from hyperform.data.kinds import chemistry, fingerprints
from hyperform.data.kinds.base import InputKind, Purpose
from hyperform.data.kinds.roles import Roles, read_input_table, unique_ids
from hyperform.errors import InputError
from hyperform.io import numerals, read_table
from hyperform.io.access import read_text, suffix, text_lines
from hyperform.io.table import Table
from hyperform.options import JsonObject, Source

if TYPE_CHECKING:
    from rdkit.Chem import Mol

RecordT = TypeVar("RecordT")

_LAYOUT = Layout(chemistry.ATOMS, chemistry.BONDS, kind="molecules")


class MoleculeInput(InputKind[Molecules]):
    name = "molecules"
    named_flags = ()
    key_role = "SMILES"
    ranked = True

    def read(self, inputs: Inputs, purpose: Purpose) -> Molecules:
        return read_molecules(inputs, purpose)

    def finish(self, dataset: Molecules, inputs: Inputs, layout: Layout | None) -> Molecules:
        """Drop the stereochemistry features, unless the training input specifies some stereochemistry."""
        has_stereo = any(map(chemistry.has_stereo, dataset.structures))
        keeps_stereo = _uses_stereo(layout) if layout else has_stereo
        if keeps_stereo:
            return dataset
        if has_stereo:
            dataset.notes.append("The model knows no stereochemistry, and treats stereoisomers as one molecule.")
        assert dataset.edges is not None
        atoms = _without_stereo_column(dataset.nodes)
        bonds = _without_stereo_column(dataset.edges)
        layout = replace(dataset.layout, nodes=atoms.columns, edges=bonds.columns)
        return replace(dataset, layout=layout, nodes=atoms, edges=bonds)

    def item_keys(self, dataset: Molecules) -> np.ndarray:
        """A molecule's key is its canonical SMILES."""
        return dataset.structures

    def groups(self, dataset: Molecules, by_scaffold: bool) -> np.ndarray:
        """A split keeps stereoisomers together, and if `by_scaffold`, all molecules with the same scaffold."""
        structures = stereo_free_structures(dataset)
        return dataset.cached("scaffolds", lambda: chemistry.scaffolds(structures)) if by_scaffold else structures

    def item_features(self, dataset: Molecules, items: np.ndarray) -> Features | None:
        return None if dataset.items is None else dataset.items.take(items)

    def fingerprints(self, dataset: Molecules) -> sparse.csr_array:
        chiral = _uses_stereo(dataset.layout)
        return dataset.cached(f"fingerprints, {chiral=}", lambda: fingerprints.counts(dataset.structures, chiral))

    def annotate(
        self, rows: pd.DataFrame, dataset: Molecules, spread: np.ndarray | None, trained_on: np.ndarray
    ) -> pd.DataFrame:
        """Add the columns that show how far to trust a prediction: the nearest training molecule, and the spread.

        The spread is the standard deviation, over an ensemble's members, of the predicted value or of the predicted
        class's probability.
        """
        # With several targets, each molecule has several consecutive rows.
        item_of_row = np.arange(len(dataset.ids)).repeat(len(rows) // len(dataset.ids))
        nearest = pd.DataFrame(fingerprints.nearest(dataset.structures, trained_on), columns=["nearest", "similarity"])
        rows.insert(1, "smiles", np.asarray(dataset.smiles)[item_of_row])
        columns = {name: nearest[name].to_numpy()[item_of_row] for name in nearest}
        if spread is not None:
            columns["spread"] = np.where(dataset.readable()[item_of_row], spread.ravel(), np.nan)
        return rows.assign(**columns)

    def svg(self, key: str) -> str:
        """The structural formula. A molecule's key is its canonical SMILES."""
        try:
            from rdkit import Chem
            from rdkit.Chem.Draw import rdMolDraw2D
        except ImportError:
            # A report can be rebuilt without RDKit, and RDKit's drawing needs system libraries that a server may lack.
            return ""
        molecule = Chem.MolFromSmiles(key)
        if molecule is None or molecule.GetNumAtoms() > self.most_drawn:
            return ""
        drawer = rdMolDraw2D.MolDraw2DSVG(240, 180)
        rdMolDraw2D.PrepareAndDrawMolecule(drawer, molecule)
        drawer.FinishDrawing()
        return drawer.GetDrawingText()

    def drawing(self, dataset: Molecules, nodes: np.ndarray, edges: np.ndarray, faces: np.ndarray) -> JsonObject:
        elements = dataset.nodes.categories[chemistry.ATOMS.categorical.index("element")]
        positions = chemistry.depiction(len(nodes), edges)
        return {"positions": positions, "edges": edges.tolist(), "symbols": elements[nodes].tolist()}


def stereo_free_structures(molecules: Molecules) -> np.ndarray:
    """Each molecule's canonical SMILES without stereochemistry, which its stereoisomers share."""
    return molecules.cached("without stereo", lambda: chemistry.without_stereo(molecules.structures))


def _uses_stereo(layout: Layout) -> bool:
    return layout.nodes == chemistry.ATOMS


def _without_stereo_column(features: Features) -> Features:
    """Drop the last category of atoms or bonds, which is their stereo descriptor."""
    columns = Columns(features.columns.numeric, features.columns.categorical[:-1])
    return Features(columns, features.numbers, features.categories[:-1])


def read_molecules(inputs: Inputs, purpose: Purpose) -> Molecules:
    """Read a table, a .smi file or an SDF file. A structure that cannot be read keeps its row, and gets an error."""
    layout = purpose.layout
    with chemistry.quiet_rdkit() as chem:
        if suffix(inputs.molecules) in (".sdf", ".sd"):
            table, records = _read_sdf(chem, inputs.molecules, inputs.decimal)
            smiles_column = None
        else:
            table = _read_smiles_table(chem, inputs, purpose)
            smiles_column = _find_smiles_column(table, inputs, layout)
        if not len(table):
            raise InputError(f"{table.name} has no molecules.")

        roles = None
        if layout is None or inputs.target:
            reserved = [smiles_column] if smiles_column else []
            roles = Roles.assign(table, inputs, purpose, reserved, by_default=False)
        id_column = _find_id_column(table, inputs, layout, roles, smiles_column)
        if not id_column:
            ids = numbered(len(table))
        else:
            # SMILES that serve as ids may repeat.
            ids = table[id_column] if id_column == smiles_column else unique_ids(table, id_column)
        if layout is None:
            assert roles is not None
            tables = {"molecules": table.settings}
            layout = replace(
                _LAYOUT, id_column=id_column, items=roles.features, key_column=smiles_column, tables=tables
            )
        items = Features.from_table(table, layout.items) if layout.items else None

        if smiles_column is None:
            dataset = _molecular_graphs(chem, table, ids, records, _from_sdf_record)
        else:
            dataset = _molecular_graphs(chem, table, ids, list(table[smiles_column]), chemistry.from_smiles)
    smiles = table[smiles_column] if smiles_column else dataset.structures
    dataset = replace(dataset, layout=layout, items=items, smiles=smiles, defaults={"split": "scaffold"})
    return roles.label(dataset, table) if roles else dataset


def _read_smiles_table(chem: ModuleType, inputs: Inputs, purpose: Purpose) -> Table:
    """Read a table or a .smi file, and skip the rows in which PubChem describes its columns."""
    if suffix(inputs.molecules) in (".smi", ".smiles", ".ism", ".can") and not inputs.skip_rows:
        with text_lines(inputs.molecules) as file:
            stripped = enumerate(map(str.strip, file), 1)
            lines = {number: line for number, line in stripped if line and not line.startswith("#")}
        first_lines = list(islice(lines.values(), 5))
        has_header = first_lines and (inputs.smiles_column or "smiles").lower() in first_lines[0].lower()
        first_cells = (chem.MolFromSmiles(line.split()[0], sanitize=False) for line in first_lines)
        if not has_header and any(molecule is not None for molecule in first_cells):
            return _headerless_table(str(inputs.molecules), lines, inputs.decimal)

    table = read_input_table(inputs.molecules, "molecules", inputs, purpose.layout)
    tag_column = table.find("PUBCHEM_RESULT_TAG")
    if not tag_column:
        return table
    is_description = np.array([text.startswith("RESULT_") for text in table[tag_column]], bool)
    if is_description.any():
        table.notes.append(f"{table.name}: skipped {is_description.sum()} rows that describe columns.")
    return table.take(np.flatnonzero(~is_description))


def _headerless_table(name: str, lines: dict[int, str], decimal: str | None) -> Table:
    """Make a table from lines, by their numbers, that each hold a SMILES and perhaps a name.

    More columns may follow if they are separated by tabs, or if every line has the same number of words.
    """
    rows = [line.split("\t") if "\t" in line else line.split() for line in lines.values()]
    if len(set(map(len, rows))) > 1 and not any("\t" in line for line in lines.values()):
        rows = [line.split(None, 1) for line in lines.values()]
    cells = pd.DataFrame(rows).fillna("").map(str.strip).to_numpy(object)
    header = ["smiles", *(f"column {number}" for number in range(2, cells.shape[1] + 1))]
    if len(header) > 1 and _are_unique_ids(cells[:, 1]):
        header[1] = "id"
    return Table(name, header, cells, np.array(list(lines)), decimal, header_line=0)


def _are_unique_ids(cells: np.ndarray) -> bool:
    return "" not in cells and pd.Index(cells).is_unique


def _find_smiles_column(table: Table, inputs: Inputs, layout: Layout | None) -> str:
    """The user's choice, else that of training, else `smiles`, else the only column with that word in its name."""
    candidates = [layout.key_column if layout else None, "smiles"]
    containing = [name for name in table.header if "smiles" in name.lower()]
    if len(containing) == 1:
        candidates += containing
    return table.column(inputs.smiles_column or table.find(*candidates) or "smiles", "--smiles-column names it")


def _find_id_column(
    table: Table, inputs: Inputs, layout: Layout | None, roles: Roles | None, smiles_column: str | None
) -> str:
    """Find the column of ids. Many tables of molecules have none, and then "" means that rows are numbered from 0."""
    if inputs.id_column:
        return table.column(inputs.id_column, "--id-column")
    if column := table.find(layout.id_column if layout else None, "id"):
        return column
    first = table.header[0]
    if roles:
        is_unavailable = first in [*roles.item_columns, *roles.features.numeric]
    else:
        is_unavailable = layout is not None and layout.id_column == ""
    identifies_rows = first == smiles_column or _are_unique_ids(table[first])
    if identifies_rows and not is_unavailable and not len(numerals.rounded_rows(table[first])):
        return first
    return ""


def _molecular_graphs(
    chem: ModuleType,
    table: Table,
    ids: np.ndarray,
    records: Sequence[RecordT],
    parse: Callable[[ModuleType, RecordT], Mol],
) -> Molecules:
    """Parse the record of each row of a table, and collect the atoms, bonds and rings of all the molecules."""
    structures = np.full(len(ids), "", dtype=object)
    errors = {}
    # One growing buffer each for atoms, bonds and ring bonds. Three arrays for each molecule would fragment the memory.
    buffers = [bytearray() for _ in chemistry.ROW_WIDTHS]
    row_counts = np.zeros((len(buffers), len(ids)), int)
    for item, record in enumerate(records):
        try:
            molecule = parse(chem, record)
        except chemistry.BadMolecule as error:
            errors[item] = f"row {table.lines[item]}: {error}"
            continue
        structures[item] = chem.MolToSmiles(molecule)
        for index, rows in enumerate(chemistry.integer_rows(molecule, structures[item])):
            buffers[index] += rows.tobytes()
            row_counts[index, item] = len(rows)

    atoms, bonds, ring_bonds = (
        np.frombuffer(buffer, np.int32).reshape(-1, width)
        for buffer, width in zip(buffers, chemistry.ROW_WIDTHS, strict=True)
    )
    atom_counts, bond_counts, ring_bond_counts = row_counts
    first_atoms = atom_counts.cumsum() - atom_counts
    ring_ends = ring_bonds[:, :2].T + first_atoms.repeat(ring_bond_counts)
    return Molecules(
        table.name,
        _LAYOUT,
        ids,
        nodes=chemistry.to_features(chem, chemistry.ATOMS, atoms),
        edge_index=np.add(bonds[:, :2].T, first_atoms.repeat(bond_counts), order="C"),
        edges=chemistry.to_features(chem, chemistry.BONDS, bonds[:, 2:]),
        notes=table.notes,
        owner=np.arange(len(ids)).repeat(atom_counts),
        rings=np.vstack([ring_ends, ring_bonds[:, 2].cumsum()]),
        structures=structures,
        errors=errors,
    )


def _read_sdf(chem: ModuleType, source: Source, decimal: str | None) -> tuple[Table, list[Mol | None]]:
    """Read an SDF file.

    Returns:
        A table of the records' titles and data fields, whose rows are numbered from 1, and each record's unsanitised
        molecule, or None if the record is damaged.
    """
    text = read_text(source)
    # The records are separated here, because after a damaged record RDKit's reader can lose the next one.
    first_block, *later_blocks = f"{text.rstrip()}\n".split("\n$$$$")
    blocks = [first_block, *(block.partition("\n")[2] for block in later_blocks)]
    molecules = []
    rows = []
    for block in filter(str.strip, blocks):
        supplier = chem.SDMolSupplier()
        supplier.SetData(f"{block}\n\n$$$$\n", sanitize=False, removeHs=False)
        molecule = next(supplier, None)
        fields = {} if molecule is None else {name: molecule.GetProp(name) for name in molecule.GetPropNames()}
        molecules.append(molecule)
        rows.append({"title": block.partition("\n")[0], **fields})
    table = read_table(pd.DataFrame(rows), "molecules")
    return replace(table, name=str(source), lines=table.lines + 1, decimal=decimal), molecules


def _from_sdf_record(chem: ModuleType, molecule: Mol | None) -> Mol:
    if molecule is None:
        raise chemistry.BadMolecule("the record is not a valid mol block")
    return chemistry.sanitised(chem, molecule, "the record")
