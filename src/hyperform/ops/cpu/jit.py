"""How the kernels are compiled and kept."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba

# Numba notices a change to a cached function's own file, but not to the helpers that it was compiled with.
_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]


def helper(function: Callable[..., Any]) -> Any:
    """A piece of a kernel: inlined, and without reference counts, so it must not allocate."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(function, error_model="numpy", forceinline=True, **options)


def kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls. It releases the GIL, and is cached on disk where that is possible.

    It must not allocate either. Reference counts are atomic, and threads that share arrays would queue for them.
    """
    function.__qualname__ += f"_{_DIGEST}"
    compiled = numba.njit(function, error_model="numpy", nogil=True, no_cfunc_wrapper=True, _nrt=False)
    # Numba tries the package's folder, then the user's cache, and raises if it can write to neither.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled
