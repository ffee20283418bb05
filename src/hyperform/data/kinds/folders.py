"""A folder with a file for each item, arranged as class/file, class/train/file or train/class/file."""

from pathlib import Path

import numpy as np

from hyperform.data.kinds.roles import PARTS
from hyperform.errors import InputError
from hyperform.options import Source


def list_files(source: Source, content: str) -> tuple[Path, list[Path]]:
    """The folder of a source, and the sorted relative paths of the source's files, except hidden ones."""
    if not isinstance(source, str | Path) or not Path(source).expanduser().exists():
        raise InputError(f"{source}: there is no such folder of {content}.")
    path = Path(source).expanduser()
    root = path if path.is_dir() else path.parent
    entries = path.rglob("*") if path.is_dir() else [path]
    files = sorted(entry.relative_to(root) for entry in entries if not entry.is_dir())
    return root, [file for file in files if not any(part.startswith(".") for part in file.parts)]


def classes_of(root: Path, files: list[Path]) -> np.ndarray:
    """Each file's class, which is its outermost folder that does not name a part of the split."""
    classes = [next((name for name in path.parts[:-1] if name.lower() not in PARTS), "") for path in files]
    if "" in classes:
        stray = root / files[classes.index("")]
        raise InputError(f"{stray} is in no class's folder. Put each file in a folder named for its class.")
    return np.array(classes)


def parts_of(root: Path, files: list[Path]) -> list[int]:
    """The index of each file's part of the split, or an empty list if no folder names a part."""
    parts = [next((PARTS[name.lower()] for name in path.parts[:-1] if name.lower() in PARTS), -1) for path in files]
    if max(parts) < 0:
        return []
    if -1 in parts:
        raise InputError(f"{root / files[parts.index(-1)]} is in no train, val or test folder, though others are.")
    return parts
