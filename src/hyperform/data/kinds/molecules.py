"""Molecules, from a table of SMILES or an SDF file."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hyperform.data.dataset import Dataset, Layout, joined, numbered
from hyperform.data.features import Features
from hyperform.data.files import read_table
from hyperform.data.files.access import opened, reading, suffix
from hyperform.data.files.table import Table
from hyperform.data.inputs import Inputs
from hyperform.data.kinds import chemistry, fingerprints
from hyperform.data.kinds.base import InputKind, Purpose
from hyperform.data.kinds.roles import Roles, unique_ids
from hyperform.errors import InputError
from hyperform.schema import Source

_LAYOUT = Layout(chemistry.ATOMS, chemistry.BONDS, kind="molecules")


class Molecules(InputKind):
    models = ("hkn", "gin", "forest")
    hint = "A forest on fingerprints is hard to beat on a few thousand molecules."
    named_flags = ()
    key_role = "SMILES"
    ranked = True

    def read(self, inputs: Inputs, purpose: Purpose) -> Dataset:
        return read_molecules(inputs, purpose)

    def item_keys(self, dataset: Dataset) -> np.ndarray:
        """A molecule's key is its canonical SMILES."""
        assert dataset.structures is not None
        return dataset.structures

    def groups(self, dataset: Dataset, by_scaffold: bool) -> np.ndarray:
        return chemistry.scaffolds(self.item_keys(dataset)) if by_scaffold else self.item_keys(dataset)

    def item_features(self, dataset: Dataset, items: np.ndarray) -> Features | None:
        return None if dataset.items is None else dataset.items.take(items)

    def fingerprints(self, dataset: Dataset) -> sparse.csr_array:
        return fingerprints.counts(self.item_keys(dataset))

    def annotate(self, rows: pd.DataFrame, dataset: Dataset, each: np.ndarray, trained_on: np.ndarray) -> pd.DataFrame:
        """Add what tells how far to trust a row: the nearest training molecule, and an ensemble's spread.

        The spread is the standard deviation, over the networks, of the value or of the predicted class's probability.
        """
        found, item = fingerprints.nearest(self.item_keys(dataset), trained_on), np.arange(len(rows)) // each.shape[2]
        nearest = pd.DataFrame(found, columns=["nearest", "similarity"])
        rows.insert(1, "smiles", np.asarray(dataset.smiles)[item])
        columns = {name: nearest[name].to_numpy()[item] for name in nearest}
        if len(each) > 1:
            spread = each.std(0, ddof=1)
            spread = np.take_along_axis(spread, each.mean(0).argmax(2)[..., None], 2) if each.ndim == 4 else spread
            columns["spread"] = np.where(dataset.readable()[item], spread.ravel(), np.nan)
        return rows.assign(**columns)

    def drawing(self, dataset: Dataset, nodes: np.ndarray, edges: np.ndarray, faces: np.ndarray) -> dict[str, Any]:
        symbols = dataset.nodes.categories[chemistry.ATOMS.categorical.index("element")][nodes].tolist()
        return {"positions": chemistry.depicted(len(nodes), edges), "edges": edges.tolist(), "symbols": symbols}


def read_molecules(inputs: Inputs, purpose: Purpose) -> Dataset:
    """Read a table of SMILES or an SDF file. A structure that cannot be read keeps its row, and gets an error."""
    layout = purpose.layout
    with chemistry.quiet_rdkit() as chem:
        if suffix(inputs.molecules) in (".sdf", ".sd"):
            (table, records), smiles = _read_sdf(chem, inputs.molecules, inputs.decimal), None
            parse: Callable[[Any, Any], Any] = _from_record
        else:
            table = read_table(inputs.molecules, "molecules", inputs.skip_rows, inputs.decimal)
            smiles = table.find(layout.key_column if layout else None, "smiles")
            if inputs.smiles_column or not smiles:
                smiles = table.column(inputs.smiles_column or "smiles", "--smiles-column names it")
            records, parse = list(table[smiles]), chemistry.from_smiles
        if not len(table):
            raise InputError(f"{table.name} has no molecules.")
        reserved, assigned = list(filter(None, [smiles])), layout is None or inputs.target
        roles = Roles.assign(table, inputs, reserved, False, purpose.needs_target) if assigned else None
        key = _id_column(table, inputs, layout, roles, smiles)
        ids = numbered(len(table)) if not key else table[key] if key == smiles else unique_ids(table, key)
        if roles and not layout:
            layout = replace(_LAYOUT, id_column=key, items=roles.features, key_column=smiles)
        assert layout is not None
        items = Features.from_table(table, layout.items) if layout.items else None
        dataset = replace(_graphs(chem, table, ids, records, parse), layout=layout, items=items)
    dataset.defaults, dataset.smiles = {"split": "scaffold"}, table[smiles] if smiles else dataset.structures
    return roles.label(dataset, table) if roles else dataset


def _id_column(table: Table, inputs: Inputs, layout: Layout | None, roles: Roles | None, smiles: str | None) -> str:
    """Find the column of ids. Many tables of molecules have none: then "" stands for numbering the rows from 0."""
    if inputs.id_column:
        return table.column(inputs.id_column, "--id-column")
    if found := table.find(layout.id_column if layout else None, "id"):
        return found
    first = table.header[0]
    taken = first in [*roles.of_items, *roles.features.numeric] if roles else layout and layout.id_column == ""
    names_each = first == smiles or ("" not in table[first] and pd.Index(table[first]).is_unique)
    return first if names_each and not taken else ""


def _graphs(chem: Any, table: Table, ids: np.ndarray, records: Sequence[Any], parse: Callable[..., Any]) -> Dataset:
    described, structures, errors = [], np.full(len(ids), "", dtype=object), {}
    widths = len(chemistry.ATOMS.numeric + chemistry.ATOMS.categorical), 5, 3
    for row, record in enumerate(records):
        try:
            molecule = parse(chem, record)
        except chemistry.BadMolecule as error:
            errors[row] = f"row {table.lines[row]}: {error}"
            described.append(tuple(np.empty((0, width), np.int32) for width in widths))
        else:
            described.append(chemistry.describe(molecule))
            structures[row] = chem.MolToSmiles(molecule)
    atoms, bonds, sides = zip(*described, strict=True)
    sizes = list(map(len, atoms))
    owner, edge_index = joined(sizes, [rows[:, :2].T for rows in bonds], 2)
    nodes = chemistry.features(chem, chemistry.ATOMS, np.vstack(atoms))
    edges = chemistry.features(chem, chemistry.BONDS, np.vstack(bonds)[:, 2:])
    rings = np.vstack([joined(sizes, [rows[:, :2].T for rows in sides], 2)[1], np.vstack(sides)[:, 2].cumsum()])
    graph = Dataset(table.name, _LAYOUT, ids, nodes, edge_index, edges, notes=table.notes, owner=owner, rings=rings)
    return replace(graph, structures=structures, errors=errors)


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
