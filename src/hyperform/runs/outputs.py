"""The check that every command on a run makes of its output file, so that the output never replaces data."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from hyperform.data.dataset import Layout
from hyperform.data.inputs import Inputs
from hyperform.data.kinds.paths.series import matching_test_file
from hyperform.errors import InputError
from hyperform.io import destinations, output_formats
from hyperform.io.output_formats import Format
from hyperform.io.writing import read_header
from hyperform.options import JsonObject
from hyperform.runs import store

# The headers, joined by commas, of the tables that predict, embed, nearest and place write.
_OUTPUT_HEADER = re.compile(
    r"id,(smiles,|source_id,target_id,|time,)?(target_name,)?(start,end,)?(prediction|novelty)(,.*)?"
    r"|id(,side)?(,x\d+)+(,error)?"
    r"|id(,name|,side)*,distance(,name|,side)*"
    r"|id,(name,)?rank,parent,(.*,)?score(,.*)?",
    re.DOTALL,
)


class Fingerprint(TypedDict):
    """What a run stores of a training file. It identifies the file in any folder, and does not say where it was."""

    name: str
    size: int
    sha256: str


def training_fingerprints(data: object, inputs: Inputs) -> list[Fingerprint]:
    """The fingerprints of the files that training reads. Data in memory have none."""
    files = _files(
        [*(getattr(inputs, name) for name in sorted(inputs.files() - {"data_root"})), matching_test_file(inputs.paths)]
    )
    if isinstance(name := inputs.dataset if data is None else data, str):
        from hyperform.data.named import files_under_root

        files += _files(files_under_root(name, inputs.data_root))
    return [Fingerprint(name=path.name, size=path.stat().st_size, sha256=_sha256(path)) for path in files]


def check_output(
    out: Path,
    formats: tuple[Format, ...],
    inputs: Iterable[object],
    run_folder: Path | None,
    source: JsonObject,
    layout: Layout | None,
) -> None:
    """Raise an InputError unless `out` can be written in one of `formats` without replacing data.

    Args:
        out: The output file.
        formats: The formats that the command can write.
        inputs: The command's own input arguments. Those that are not paths are skipped.
        run_folder: The folder of the run, if it has one.
        source: The run's record of its training input.
        layout: The columns that the run was trained on.
    """
    destinations.check_file(out)
    if out.is_file() and not destinations.is_stream(out):
        if store.is_part_of_a_run(out, run_folder) or any(map(out.samefile, _files(inputs))):
            raise InputError(f"--out {out} would overwrite an input or a part of the run. Choose another name.")
        _check_training_files(out.resolve(), source, layout)
    output_formats.format_of(out, formats)


def _check_training_files(existing: Path, source: JsonObject, layout: Layout | None) -> None:
    if not (size := existing.stat().st_size):
        return
    fingerprints: list[Fingerprint] | None = source.get("files")
    same_size = {entry["sha256"] for entry in fingerprints or () if entry["size"] == size}
    if same_size and _sha256(existing) in same_size:
        raise InputError(f"--out would overwrite {existing}, which the run was trained on. Choose another name.")
    if fingerprints is None:
        reason = "This run did not record its training files, so the file may be one of them."
    elif existing.name in {entry["name"] for entry in fingerprints}:
        reason = "The run was trained on a file of that name."
    else:
        return
    if not _is_earlier_output(existing, layout):
        raise InputError(f"--out would overwrite {existing}. {reason} Choose another name, or remove the file first.")


def _is_earlier_output(path: Path, layout: Layout | None) -> bool:
    if path.name.lower().removesuffix(".gz").endswith((".html", ".htm", ".vec", ".w2v")):
        return True
    header = read_header(path)
    # An embedding may itself have been the table of features that the run was trained on.
    features = {*layout.nodes.numeric, *layout.items.numeric} if layout and layout.id_column is not None else set()
    return bool(_OUTPUT_HEADER.fullmatch(",".join(header))) and not (features and features <= set(header))


def _files(sources: Iterable[object]) -> list[Path]:
    """The regular files among the sources. A folder stands for the text files of the TU format in it."""
    files: list[Path] = []
    for path in (Path(source).expanduser() for source in sources if isinstance(source, str | Path)):
        # The reader reports an input that cannot be opened.
        with suppress(OSError):
            files += filter(Path.is_file, [path, *sorted(path.glob("*_*.txt")), *sorted(path.glob("raw/*_*.txt"))])
    return files


def _sha256(path: Path) -> str:
    try:
        return store.checksum(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
