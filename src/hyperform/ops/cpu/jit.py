"""How the kernels are compiled and kept."""

import gc
import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# Numba notices a change to a cached function's own file, but not to the helpers that it was compiled with.
_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]


class _Library(JITCodeLibrary):
    """Optimised once and as a whole, with no loop unrolled: most run twice, and would spend their time in remainders.

    Numba's own optimises each function, and then all of them twice.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_unrolling = options.loop_interleaving = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _InlinedLibrary(_Library):
    """Left as it is until a kernel takes it in. Numba would optimise and assemble it again at each level of calls."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # keeps a copy
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"  # for which LLVM writes no machine code
        super()._finalize_final_module()


class _InlinedCompiler(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _InlinedLibrary(self.state.targetctx.codegen(), "helper")
        return super().define_pipelines()


class _KernelCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        _announce()
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        # Compiling makes millions of objects, and each full collection would look through all of torch's too.
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


@cache
def _announce() -> None:
    logging.getLogger("hyperform").info("Compiling the kernels for this processor. Later runs find them ready.")


def helper(function: Callable[..., Any]) -> Any:
    """A piece of a kernel: inlined, and without reference counts, so it must not allocate."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(function, error_model="numpy", forceinline=True, pipeline_class=_InlinedCompiler, **options)


def kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls. It releases the GIL, and is cached on disk where that is possible.

    It must not allocate either. Reference counts are atomic, and threads that share arrays would queue for them.
    """
    options = {"no_cfunc_wrapper": True, "_nrt": False}
    function.__qualname__ += f"_{_DIGEST}"
    compiled = numba.njit(function, error_model="numpy", nogil=True, pipeline_class=_KernelCompiler, **options)
    # Numba tries the package's folder, then the user's cache, and raises if it can write to neither.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled
