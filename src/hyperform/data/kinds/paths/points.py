"""Turning each form of paths that has columns into one table with a row for each point.

Each function returns that table with the options by which to read it.
"""

from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from hyperform import limits
from hyperform.data.columns.paths import (
    MIN_STEPS,
    counts_its_rows,
    has_a_series_in_each_row,
    has_no_header,
    label_position,
    step_columns,
)
from hyperform.data.columns.rule import gives_names, is_row_number_column, named_by_flags, stop
from hyperform.data.dataset import Layout, numbered
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.base import Purpose
from hyperform.data.kinds.folders import classes_of, list_files, parts_of
from hyperform.data.kinds.roles import read_input_table, unique_ids
from hyperform.errors import InputError, listing
from hyperform.io import numerals
from hyperform.io.access import suffix
from hyperform.io.frames import as_text, from_frame
from hyperform.io.table import Table
from hyperform.options import Source

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".parquet", ".pq", ".xlsx")
_NOT_RECORDINGS = ("readme", "licen", "citation")
_PART_NAMES = np.array(["train", "val", "test"], object)


def is_multi_index_frame(source: Source) -> bool:
    """Whether this is a DataFrame whose index is the case and the time, as in sktime, alone or with its labels."""
    frame = source[0] if isinstance(source, tuple) and source else source
    return isinstance(frame, pd.DataFrame) and isinstance(frame.index, pd.MultiIndex)


def read_points(inputs: Inputs, purpose: Purpose) -> tuple[Table, Inputs]:
    """Read --paths: a table of points or of series, a folder of recordings, or a frame with a MultiIndex."""
    source = inputs.paths
    layout = purpose.layout
    if is_multi_index_frame(source) and not _names_its_levels(source, inputs, layout):
        return _from_multi_index_frame(inputs, purpose)
    if isinstance(source, str | Path) and Path(source).expanduser().is_dir():
        return _from_folder(inputs, purpose)
    table = read_input_table(source, "paths", inputs, layout)
    if has_no_header(table, inputs.target):
        id_column = inputs.id_column or (layout and layout.id_column) or ""
        if id_column.isdecimal() and not inputs.wide:
            return table.with_header_as_row(), inputs
        return _from_series_without_header(table, inputs, purpose)
    if not len(table):
        raise InputError(f"{table.name} has a header, but no points.")
    if inputs.wide or (layout.settings_of("paths").get("wide") if layout else has_a_series_in_each_row(table, inputs)):
        return _from_series_in_rows(table, inputs, layout)
    return table, inputs


def _names_its_levels(source: Source, inputs: Inputs, layout: Layout | None) -> bool:
    """Whether the user or the run says which level or column of a frame holds the ids, so that it is a plain table."""
    return isinstance(source, pd.DataFrame) and bool(
        inputs.id_column or (layout and layout.id_column not in (None, "id"))
    )


def _from_series_without_header(table: Table, inputs: Inputs, purpose: Purpose) -> tuple[Table, Inputs]:
    """Read the UCR archive's form: a label and then a series in each row. --target may put the label elsewhere."""
    layout = purpose.layout
    trained = layout.settings_of("paths") if layout else {}
    if not (inputs.wide or trained.get("wide")) and (len(table.header) <= MIN_STEPS or counts_its_rows(table)):
        advice = "Give the positions of --id-column and --time-column, or if each row is a series, pass --wide."
        raise stop(table, "it has no header", advice)
    rows = table.with_header_as_row()
    position = label_position(rows, inputs.target, trained)
    if position is None and (inputs.target or (layout is None and purpose.needs_target)):
        advice = f"Give the position of the label with --target, as in --target {len(table.header)}."
        raise stop(table, "it has no header, and its first column holds no classes", advice)
    if position is None:
        return _from_series_in_rows(rows, inputs, layout)

    target = inputs.target[0] if inputs.target and gives_names(inputs.target) else "class"
    header = list(rows.header)
    header[position] = target
    rows = replace(rows, header=header)
    if len(distinct := sorted(set(rows[target]))) <= limits.CLASSES:
        rows.settings["labels"] = distinct
    if numerals.share_of_numbers(rows[target]) == 1:
        # The older files of the archive write the class 1 as 1.0000000e+00.
        labels = ["" if np.isnan(number) else as_text(number, rows.mark() or ".") for number in rows.numbers(target)]
        rows = rows.with_column(target, np.array(labels, object))
    rows.settings |= {"label_position": position, "columns": len(header), "classes": not inputs.target}
    points, labelled = _from_series_in_rows(rows, inputs.changed(target=[target]), layout)
    return points, labelled if layout is None or inputs.target else labelled.changed(target=None)


def _from_series_in_rows(table: Table, inputs: Inputs, layout: Layout | None) -> tuple[Table, Inputs]:
    """Unpivot a wide table. The missing values at the end of a row are padding, and are dropped."""
    not_steps = layout.settings_of("paths").get("not_steps", []) if layout else []
    steps = step_columns(table, inputs.changed(wide=True), not_steps)
    length = max(map(len, steps.values()))
    if length < 2:
        raise stop(table, "--wide needs a column of numbers for each time step", "Name them with --features.")
    has_usable_names = len(steps) > 1 and all(stem and not table.find(stem) for stem in steps)
    channels = list(steps) if has_usable_names else [f"x{channel}" for channel in range(len(steps))]
    if layout and len(layout.nodes.numeric) == len(channels) and set(layout.nodes.numeric) != set(channels):
        channels = layout.nodes.numeric
    values = np.stack([np.stack([table[name] for name in group], 1) for group in steps.values()], 2)
    codes, texts = pd.factorize(values.ravel())
    missing_texts = np.array([text.lower() in numerals.MISSING for text in texts])
    is_missing = missing_texts[codes].reshape(values.shape).all(2)
    if not all(map(numerals.is_number, texts[~missing_texts])):
        # This raises the error while the cell still has the column that the user knows.
        for name in chain(*steps.values()):
            table.numbers(name)
    lengths = np.where(is_missing.all(1), 1, length - is_missing[:, ::-1].argmin(1))

    of_steps = {name for group in steps.values() for name in group}
    targets = table.columns(inputs.target, "--target")
    flagged = named_by_flags(table, targets, inputs.split_column, inputs.group_column) - of_steps
    kept = [name for name in table.header if name in flagged]
    others = [name for name in table.header if name not in of_steps | flagged and not is_row_number_column(table, name)]
    id_column = table.column(inputs.id_column, "--id-column") if inputs.id_column else table.find("id")
    if not inputs.id_column:
        id_column = next((name for name in [id_column, *others[:1]] if name and pd.Index(table[name]).is_unique), None)
    ids = unique_ids(table, id_column) if id_column else numbered(len(table))
    if layout is None:
        first, *_, last = next(iter(steps.values()))
        table.notes.append(f"{table.name}: each row is a series, with its steps in the columns {first!r} to {last!r}.")
        ignored = {id_column, *named_by_flags(table, inputs.ignore)}
        if unused := [name for name in others if name not in ignored]:
            table.notes.append(f"{table.name}: not using {listing(unused)}. See --group-column.")

    key = "id" if "id" not in kept else "path id"
    of_items = np.stack([ids, *map(table.__getitem__, kept)], 1).repeat(lengths, 0)
    cells = np.hstack([of_items, values[np.arange(length) < lengths[:, None]]])
    points = replace(table, header=[key, *kept, *channels], cells=cells, lines=table.lines.repeat(lengths))
    points.settings |= {"wide": True, "not_steps": [name for name in table.header if name not in of_steps]}
    return points, inputs.changed(id_column=key, features=None if layout else channels, ignore=None)


def _from_folder(inputs: Inputs, purpose: Purpose) -> tuple[Table, Inputs]:
    """Join the tables of a folder, each of which is one path. Without --target, its subfolders name the classes."""
    root, all_files = list_files(inputs.paths, "recordings")
    files = [path for path in all_files if suffix(root / path) in _TABLE_SUFFIXES]
    files = [path for path in files if not path.name.lower().startswith(_NOT_RECORDINGS)]
    if not files:
        raise InputError(f"{inputs.paths} has no recording: no file ends in {listing(_TABLE_SUFFIXES)}.")
    tables = [_read_recording(root / path, inputs, purpose.layout) for path in files]
    header = tables[0].header
    columns = []
    for table in tables:
        if len(table.header) != len(header) or not all(map(table.find, filter(None, header))):
            advice = f"Give it the columns {listing(header)}."
            raise stop(table, f"its columns are not those of {tables[0].name}", advice)
        columns.append(np.stack([table[table.find(name) or name] for name in header], 1))

    sizes = list(map(len, tables))
    added = {"file": np.array([path.as_posix() for path in files], object)}
    changes: dict[str, object] = {"id_column": "file"}
    is_labelled = inputs.target or (purpose.layout is None and (purpose.requires_labels or len(files[0].parts) > 1))
    if is_labelled and (not inputs.target or (inputs.target == ["class"] and not tables[0].find("class"))):
        added["class"] = classes_of(root, files).astype(object)
        changes["target"] = ["class"]
    if purpose.layout is None and not inputs.split_column and (parts := parts_of(root, files)):
        added["folder"] = _PART_NAMES[parts]
        changes["split_column"] = "folder"
    if inputs.id_column:
        raise InputError("--id-column does not apply to a folder of recordings, whose ids are the names of its files.")

    # A recording's own id, or a column named like one that is added here, would only repeat them.
    kept = [index for index, name in enumerate(header) if name.lower() not in ("id", *added)]
    cells = np.hstack([np.stack(list(added.values()), 1).repeat(sizes, 0), np.vstack(columns)[:, kept]])
    lines = [f"{line} of {name}" for name, table in zip(added["file"], tables, strict=True) for line in table.lines]
    notes = [note for table in tables for note in table.notes][:3]
    if skipped := sorted(set(all_files) - set(files)):
        notes.append(f"{inputs.paths}: skipped the files that are not recordings: {listing(skipped, 3)}.")
    settings = tables[0].settings | {"classes": "class" in added}
    names = [*added, *(header[index] for index in kept)]
    joined = Table(str(inputs.paths), names, cells, np.array(lines, object), tables[0].decimal, 0, notes, settings)
    return joined, inputs.changed(**changes)


def _read_recording(path: Path, inputs: Inputs, layout: Layout | None) -> Table:
    """Read one recording. If it has no header, its columns are named x0, x1 and so on."""
    table = read_input_table(path, "paths", inputs, layout)
    if table.header_line and not table.has_numbered_header() and numerals.is_number(table.header[-1]):
        table = table.with_header_as_row([f"x{index}" for index in range(len(table.header))])
    if not len(table):
        raise InputError(f"{table.name} has a header, but no points.")
    return table


def _from_multi_index_frame(inputs: Inputs, purpose: Purpose) -> tuple[Table, Inputs]:
    """Read a frame whose innermost index level is the time, and whose other levels identify the case."""
    frame, labels = inputs.paths if isinstance(inputs.paths, tuple) else (inputs.paths, None)
    assert isinstance(frame, pd.DataFrame)
    owner, cases = pd.factorize(frame.index.droplevel(-1))
    if labels is None and inputs.target and len(inputs.target) == len(cases) > 1:
        labels = inputs.target
    ids = np.array(["/".join(map(str, case)) if isinstance(case, tuple) else case for case in cases], object)
    rows = frame.reset_index(drop=True).assign(id=ids[owner], time=frame.index.get_level_values(-1))
    if labels is not None:
        if isinstance(labels, pd.Series) and labels.index.is_unique and cases.isin(labels.index).all():
            labels = labels.loc[cases]
        if np.shape(labels) not in ((len(cases),), (len(cases), 1)):
            raise InputError(f"The frame of paths has {len(cases):,} cases, but {np.size(labels):,} labels are given.")
        target = purpose.targets.names[0] if purpose.targets else "target"
        rows[target] = np.ravel(labels)[owner]
        inputs = inputs.changed(target=[target])
    return from_frame(rows, "the frame of paths", inputs.decimal), inputs.changed(id_column="id", time_column="time")
