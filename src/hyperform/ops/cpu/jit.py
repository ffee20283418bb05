"""The decorators `kernel` and `helper`, which compile functions with Numba and cache the result on disk."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType

import numba
from numba.core.compiler import Compiler
from numba.core.cpu import CPUTargetOptions
from numba.core.dispatcher import Dispatcher

_logger = logging.getLogger("hyperform")

# Numba's cache notices a change to a kernel's own file, but not to the helpers that were inlined into it. Each kernel's
# name therefore ends with a digest of all files in this folder.
_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]


def _supported(**options: bool) -> dict[str, bool]:
    """Return those of the undocumented `njit` options that this version of Numba has. They affect only speed."""
    return {name: value for name, value in options.items() if hasattr(CPUTargetOptions, name)}


# `_nrt=False` turns off reference counting. The counts are atomic, so threads that share an array would wait for them.
_KERNEL_OPTIONS = {"error_model": "numpy", "nogil": True, **_supported(no_cfunc_wrapper=True, _nrt=False)}
_HELPER_OPTIONS = {
    "error_model": "numpy",
    "forceinline": True,
    **_supported(no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False),
}


def helper(function: Callable[..., object]) -> Dispatcher:
    """Compile a function that only kernels and other helpers call. It is inlined, and must not allocate arrays."""
    return numba.njit(function, pipeline_class=_helper_compiler, **_HELPER_OPTIONS)


def kernel(function: Callable[..., object]) -> Dispatcher:
    """Compile a function that Python calls. It releases the GIL, and must not allocate arrays.

    The machine code is cached on disk where that is possible.
    """
    function.__qualname__ += f"_{_DIGEST}"
    compiled = numba.njit(function, pipeline_class=_kernel_compiler, **_KERNEL_OPTIONS)
    # Numba tries the package's folder and then the user's cache, and raises if it can write to neither.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


# Numba calls the next two functions only when it has to compile, so a process that finds its kernels in the cache does
# not pay for the test in `_custom_pipeline`.


def _helper_compiler(*arguments: object) -> Compiler:
    pipeline = _custom_pipeline()
    return Compiler(*arguments) if pipeline is None else pipeline.HelperCompiler(*arguments)


def _kernel_compiler(*arguments: object) -> Compiler:
    pipeline = _custom_pipeline()
    return Compiler(*arguments) if pipeline is None else pipeline.KernelCompiler(*arguments)


@cache
def _custom_pipeline() -> ModuleType | None:
    """Return the module `pipeline` if it compiles a small kernel correctly with this version of Numba, or else None."""
    _logger.info("Compiling the kernels for this processor. Later runs load them from a cache.")
    try:
        from hyperform.ops.cpu import pipeline  # The import itself fails if Numba has moved a private class.

        double = numba.njit(lambda x: 2 * x, pipeline_class=pipeline.HelperCompiler, **_HELPER_OPTIONS)
        trial = numba.njit(lambda x: double(x) + 1, pipeline_class=pipeline.KernelCompiler, **_KERNEL_OPTIONS)
        if trial(20) != 41:
            raise RuntimeError("a test kernel gave a wrong result")
    except Exception as error:  # A change to a private API can cause any type of error.
        _logger.warning(
            "hyperform's compiler settings do not work with Numba %s (%s: %s). Numba's defaults are used instead, "
            "with which the kernels compile and run more slowly.",
            numba.__version__,
            type(error).__name__,
            str(error).strip()[:200],
        )
        return None
    return pipeline
