"""Molecules, from a table of SMILES or an SDF file."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hyperform.data.dataset import Dataset, Layout, Molecules, numbered
from hyperform.data.features import Columns, Features
from hyperform.data.inputs import Inputs
from hyperform.data.kinds import chemistry, fingerprints
from hyperform.data.kinds.base import InputKind, Purpose
from hyperform.data.kinds.roles import Roles, recalled, unique_ids
from hyperform.errors import InputError
from hyperform.io import numerals, read_table
from hyperform.io.access import opened, reading, suffix
from hyperform.io.table import Table
from hyperform.options import Source

_LAYOUT = Layout(chemistry.ATOMS, chemistry.BONDS, kind="molecules")


class MoleculeInput(InputKind):
    name = "molecules"
    named_flags = ()
    key_role = "SMILES"
    ranked = True

    def read(self, inputs: Inputs, purpose: Purpose) -> Dataset:
        return read_molecules(inputs, purpose)

    def finish(self, dataset: Dataset, inputs: Inputs, layout: Layout | None) -> Dataset:
        """Stereochemistry is a feature only if the training input states any."""
        stated = dataset.layout.edition > 1 and any(map(chemistry.has_stereo, self.item_keys(dataset)))
        if _is_chiral(layout) if layout else stated:
            return dataset
        assert dataset.edges is not None
        atoms, bonds = (
            Features(Columns(own.columns.numeric, own.columns.categorical[:-1]), own.numbers, own.categories[:-1])
            for own in (dataset.nodes, dataset.edges)
        )
        if any(map(chemistry.has_stereo, self.item_keys(dataset))):
            dataset.notes.append("The model knows no stereochemistry, and takes stereoisomers for one molecule.")
        layout = replace(dataset.layout, nodes=atoms.columns, edges=bonds.columns)
        return replace(dataset, layout=layout, nodes=atoms, edges=bonds)

    def item_keys(self, dataset: Dataset) -> np.ndarray:
        """A molecule's key is its canonical SMILES."""
        assert dataset.structures is not None
        return dataset.structures

    def groups(self, dataset: Dataset, by_scaffold: bool) -> np.ndarray:
        flat = dataset.cached("without stereo", lambda: chemistry.flattened(dataset.structures))
        return dataset.cached("scaffolds", lambda: chemistry.scaffolds(flat)) if by_scaffold else flat

    def item_features(self, dataset: Dataset, items: np.ndarray) -> Features | None:
        return None if dataset.items is None else dataset.items.take(items)

    def fingerprints(self, dataset: Dataset) -> sparse.csr_array:
        chiral = _is_chiral(dataset.layout)
        return dataset.cached(f"fingerprints, {chiral=}", lambda: fingerprints.counts(dataset.structures, chiral))

    def annotate(
        self, rows: pd.DataFrame, dataset: Dataset, spread: np.ndarray | None, trained_on: np.ndarray
    ) -> pd.DataFrame:
        """Add what tells how far to trust a row: the nearest training molecule, and an ensemble's spread.

        The spread is the standard deviation, over the networks, of the value or of the predicted class's probability.
        """
        found, item = (
            fingerprints.nearest(self.item_keys(dataset), trained_on),
            np.arange(len(dataset.ids)).repeat(len(rows) // len(dataset.ids)),
        )
        nearest = pd.DataFrame(found, columns=["nearest", "similarity"])
        rows.insert(1, "smiles", np.asarray(dataset.smiles)[item])
        columns = {name: nearest[name].to_numpy()[item] for name in nearest}
        if spread is not None:
            columns["spread"] = np.where(dataset.readable()[item], spread.ravel(), np.nan)
        return rows.assign(**columns)

    def drawing(self, dataset: Dataset, nodes: np.ndarray, edges: np.ndarray, faces: np.ndarray) -> dict[str, Any]:
        symbols = dataset.nodes.categories[chemistry.ATOMS.categorical.index("element")][nodes].tolist()
        return {"positions": chemistry.depicted(len(nodes), edges), "edges": edges.tolist(), "symbols": symbols}


def _is_chiral(layout: Layout) -> bool:
    return layout.nodes == chemistry.ATOMS


def read_molecules(inputs: Inputs, purpose: Purpose) -> Dataset:
    """Read a table, a .smi or an SDF file. A structure that cannot be read keeps its row, and gets an error."""
    layout = purpose.layout
    with chemistry.quiet_rdkit() as chem:
        if suffix(inputs.molecules) in (".sdf", ".sd"):
            (table, records), smiles = _read_sdf(chem, inputs.molecules, inputs.decimal), None
            parse: Callable[[Any, Any], Any] = _from_record
        else:
            table = _read_smiles(chem, inputs, purpose)
            smiles = _smiles_column(table, inputs, layout)
            records, parse = list(table[smiles]), chemistry.from_smiles
        if not len(table):
            raise InputError(f"{table.name} has no molecules.")
        reserved, assigned = list(filter(None, [smiles])), layout is None or inputs.target
        roles = Roles.assign(table, inputs, purpose, reserved, False) if assigned else None
        key = _id_column(table, inputs, layout, roles, smiles)
        ids = numbered(len(table)) if not key else table[key] if key == smiles else unique_ids(table, key)
        if roles and not layout:
            layout = replace(_LAYOUT, id_column=key, items=roles.features, key_column=smiles)
            layout = replace(layout, tables={"molecules": table.settings})
        assert layout is not None
        items = Features.from_table(table, layout.items) if layout.items else None
        dataset = replace(_graphs(chem, table, ids, records, parse), layout=layout, items=items)
    dataset.defaults, dataset.smiles = {"split": "scaffold"}, table[smiles] if smiles else dataset.structures
    return roles.label(dataset, table) if roles else dataset


def _read_smiles(chem: Any, inputs: Inputs, purpose: Purpose) -> Table:
    """A table, without the rows in which PubChem describes its columns. A .smi file may have no header."""
    if suffix(inputs.molecules) in (".smi", ".smiles", ".ism", ".can") and not inputs.skip_rows:
        with reading(inputs.molecules) as path, opened(path) as file:
            lines = {number: line.strip() for number, line in enumerate(file, 1) if line.strip()[:1] not in "#"}
        first = list(islice(lines.values(), 5))
        named = first and (inputs.smiles_column or "smiles").lower() in first[0].lower()
        if not named and any(chem.MolFromSmiles(line.split()[0], sanitize=False) is not None for line in first):
            return _without_header(str(inputs.molecules), lines, inputs.decimal)
    table = recalled(inputs.molecules, "molecules", inputs, purpose.layout)
    if purpose.edition > 1 and (tag := table.find("PUBCHEM_RESULT_TAG")):
        described = np.array([text.startswith("RESULT_") for text in table[tag]], bool)
        table.notes += [f"{table.name}: passed over {described.sum()} rows that describe columns."] * int(
            described.any()
        )
        return table.take(np.flatnonzero(~described))
    return table


def _without_header(name: str, lines: dict[int, str], decimal: str | None) -> Table:
    """A SMILES and a name on each line. After tabs, or after blanks in every line alike, more columns may follow."""
    rows = [line.split("\t") if "\t" in line else line.split() for line in lines.values()]
    if len(set(map(len, rows))) > 1 and not any("\t" in line for line in lines.values()):
        rows = [line.split(None, 1) for line in lines.values()]
    cells = pd.DataFrame(rows).fillna("").map(str.strip).to_numpy(object)
    names_each = cells.shape[1] > 1 and "" not in cells[:, 1] and pd.Index(cells[:, 1]).is_unique
    header = ["smiles", "id" if names_each else "column 2", *(f"column {n + 1}" for n in range(2, cells.shape[1]))]
    return Table(name, header[: cells.shape[1]], cells, np.array(list(lines)), decimal, 0)


def _smiles_column(table: Table, inputs: Inputs, layout: Layout | None) -> str:
    """The user's choice, else that of training, else `smiles`, else the only one with that word in its name."""
    alike = [name for name in table.header if "smiles" in name.lower()]
    found = table.find(layout.key_column if layout else None, "smiles", *alike * (len(alike) == 1))
    return table.column(inputs.smiles_column or found or "smiles", "--smiles-column names it")


def _id_column(table: Table, inputs: Inputs, layout: Layout | None, roles: Roles | None, smiles: str | None) -> str:
    """Find the column of ids. Many tables of molecules have none: then "" stands for numbering the rows from 0."""
    if inputs.id_column:
        return table.column(inputs.id_column, "--id-column")
    if found := table.find(layout.id_column if layout else None, "id"):
        return found
    first = table.header[0]
    taken = first in [*roles.of_items, *roles.features.numeric] if roles else layout and layout.id_column == ""
    names_each = first == smiles or ("" not in table[first] and pd.Index(table[first]).is_unique)
    return first if names_each and not taken and not len(numerals.rounded_rows(table[first])) else ""


def _graphs(chem: Any, table: Table, ids: np.ndarray, records: Sequence[Any], parse: Callable[..., Any]) -> Dataset:
    structures, errors = np.full(len(ids), "", dtype=object), {}
    widths = len(chemistry.ATOMS.numeric + chemistry.ATOMS.categorical), 6, 3
    # Three arrays for each molecule would leave the memory in pieces.
    buffers, counts = [bytearray() for _ in widths], np.zeros((len(widths), len(ids)), int)
    for row, record in enumerate(records):
        try:
            molecule = parse(chem, record)
        except chemistry.BadMolecule as error:
            errors[row] = f"row {table.lines[row]}: {error}"
            continue
        structures[row] = chem.MolToSmiles(molecule)
        for place, rows in enumerate(chemistry.describe(molecule, structures[row])):
            buffers[place] += rows.tobytes()
            counts[place, row] = len(rows)
    atoms, bonds, sides = (np.frombuffer(own, np.int32).reshape(-1, n) for own, n in zip(buffers, widths, strict=True))
    owner, starts = np.arange(len(ids)).repeat(counts[0]), counts[0].cumsum() - counts[0]
    edge_index = np.add(bonds[:, :2].T, starts.repeat(counts[1]), order="C")
    nodes = chemistry.features(chem, chemistry.ATOMS, atoms)
    edges = chemistry.features(chem, chemistry.BONDS, bonds[:, 2:])
    rings = np.vstack([sides[:, :2].T + starts.repeat(counts[2]), sides[:, 2].cumsum()])
    return Molecules(
        table.name,
        _LAYOUT,
        ids,
        nodes,
        edge_index,
        edges,
        notes=table.notes,
        owner=owner,
        rings=rings,
        structures=structures,
        errors=errors,
    )


def _read_sdf(chem: Any, source: Source, decimal: str | None) -> tuple[Table, list[Any]]:
    """The records' titles and fields as a table, whose rows are counted from 1, and their unchecked molecules."""
    with reading(source) as path, opened(path) as file:
        text = file.read()
    # Parted here, because after a damaged record RDKit's own reader can lose the next.
    blocks, molecules, rows = f"{text.rstrip()}\n".split("\n$$$$"), [], []
    for block in blocks[:1] + [block.partition("\n")[2] for block in blocks[1:]]:
        if block.strip():
            supplier = chem.SDMolSupplier()
            supplier.SetData(f"{block}\n\n$$$$\n", sanitize=False, removeHs=False)
            molecules.append(molecule := next(supplier, None))
            names = [] if molecule is None else molecule.GetPropNames()
            fields = {name: molecule.GetProp(name) for name in names}  # type: ignore[union-attr]
            rows.append({"title": block.partition("\n")[0], **fields})
    table = read_table(pd.DataFrame(rows), "molecules")
    return replace(table, name=str(source), lines=table.lines + 1, decimal=decimal), molecules


def _from_record(chem: Any, molecule: Any) -> Any:
    if molecule is None:
        raise chemistry.BadMolecule("the record is not a valid mol block")
    return chemistry.sanitised(chem, molecule, "the record")
