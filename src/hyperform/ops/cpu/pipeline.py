"""Numba compiler pipelines that compile our kernels sooner, and to faster code, than the default pipeline.

This is the only module that subclasses Numba's private classes. `jit` tests it before using it, and falls back to
Numba's default pipeline if it fails.
"""

import gc
from types import FunctionType

from llvmlite import binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_machinery import PassManager


class _KernelLibrary(JITCodeLibrary):
    """The LLVM module of a kernel, which is optimised once and as a whole.

    Numba's default optimises each function, and then the whole module twice. Loops are not unrolled here, because most
    have two iterations and would spend their time in the remainder loop.
    """

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_unrolling = False
        options.loop_interleaving = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    """The LLVM module of a helper, which is neither optimised nor assembled until a kernel inlines it.

    Numba's default would optimise and assemble it again at each level of calls.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        # This caches a copy of the module for the kernels to link, before the linkage is changed below.
        self._get_module_for_linking()
        for function in self._final_module.functions:
            if not function.is_declaration:
                # LLVM emits no machine code for a function with this linkage.
                function.linkage = "available_externally"
        super()._finalize_final_module()


class HelperCompiler(Compiler):
    """Compiles a `jit.helper` into a `_HelperLibrary`."""

    def define_pipelines(self) -> list[PassManager]:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), "helper")
        return super().define_pipelines()


class KernelCompiler(Compiler):
    """Compiles a `jit.kernel` into a `_KernelLibrary`."""

    def compile_extra(self, function: FunctionType) -> CompileResult:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        # Compiling creates millions of objects, and each full garbage collection would also scan all of torch's.
        gc_was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if gc_was_enabled:
                gc.enable()
