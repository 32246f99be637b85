"""Compiles the kernels of some modules to object files, for the target that VICINAL_TARGET names.

    python -m toolchain.compiler TRIPLE MODULE OBJECT [MODULE OBJECT ...]

Numba only translates each function to LLVM's IR, which does not yet depend on the machine. LLVM
then optimizes a module's kernels together. So any machine can compile for any other.
"""

import gc
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from inspect import getmembers, isfunction, unwrap
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import njit
from numba.core.codegen import CodeLibrary
from numba.core.registry import cpu_target
from numba.cpython import slicing
from numba.extending import overload

from toolchain.entry_points import define_entry_point, signatures
from toolchain.simd import TARGET
from vicinal.kernels import library, simd

# Kernels allocate nothing, so they need no reference counts. There is no fastmath anywhere.
_OPTIONS = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
}
_C_NAMES = {"numba_nextafterf": "nextafterf"}


class Translation(CodeLibrary):
    """Takes the place of Numba's library of machine code, and only keeps a function's IR."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.modules: list[Any] = []
        self.callees: list[Translation] = []

    def add_ir_module(self, module: Any) -> None:
        self.modules.append(llvm.parse_assembly(str(module)))

    def add_linking_library(self, callee: "Translation") -> None:
        self.callees.append(callee)

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, _name: str) -> int:
        return 0

    def with_callees(self, found: "dict[Translation, None]") -> None:
        if self not in found:
            found[self] = None
            for callee in self.callees:
                callee.with_callees(found)

    get_function = get_llvm_str = get_asm_str = None


def prepare(names: Sequence[str]) -> None:
    """Import these modules, and make Numba ready to translate their kernels."""
    codegen = cpu_target.target_context.codegen()
    codegen._library_class, codegen.set_env = Translation, lambda *_: None
    slicing.fix_index = lambda _builder, index, _size: index  # no index counts from the end
    for name in names:
        import_module(name)
    for name, module in list(sys.modules.items()):
        if name.startswith("vicinal.kernels.") and module is not simd:
            for _, function in getmembers(module, isfunction):
                if function.__module__ == name:  # it is translated only if a kernel calls it
                    is_inlined = function not in library.NOT_INLINED
                    _make_callable(function, _OPTIONS | {"forceinline": is_inlined})


def _make_callable(function: Callable[..., Any], options: dict[str, Any]) -> None:
    overload(function, options, strict=False)(lambda *_arguments: unwrap(function))


def translated(name: str) -> tuple[Any, list[str]]:
    """The IR of a module's kernels, and the symbols of their entry points."""
    context, entries, symbols = cpu_target.target_context, ir.Module(), []
    translations: dict[Translation, None] = {}
    for symbol, function in library.ENTRY_POINTS.items():
        if function.__module__ == name:
            variants = list(njit(signatures(function), **_OPTIONS)(function).overloads.values())
            define_entry_point(context, entries, symbol, variants)
            symbols.append(symbol)
            for variant in variants:
                variant.library.with_callees(translations)
    module = llvm.parse_assembly(str(entries))
    for translation in translations:
        for part in translation.modules:
            module.link_in(part, preserve=True)
    return module, symbols


def object_code(module: Any, exported: list[str], triple: str) -> bytes:
    cpu, *features = TARGET.cpu.split()
    machine = llvm.Target.from_triple(triple).create_target_machine(
        cpu, ",".join(features), opt=3, reloc="pic", codemodel="small"
    )
    module.triple, module.data_layout = triple, str(machine.target_data)
    for symbol in [*module.functions, *module.global_variables]:
        if symbol.name in exported:
            symbol.storage_class = "dllexport" if "windows" in triple else "default"
        elif not symbol.is_declaration:
            symbol.linkage = "internal"
        symbol.name = _C_NAMES.get(symbol.name, symbol.name)
    # Loops come out about 5% faster if all is inlined and simplified before they are reshaped.
    for is_last in (False, True):
        options = llvm.create_pipeline_tuning_options(speed_level=3 if is_last else 2)
        options.loop_vectorization = options.loop_unrolling = is_last
        options.slp_vectorization = False
        passes = llvm.create_pass_builder(machine, options)
        passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


def main(triple: str, *jobs: str) -> None:
    gc.disable()  # Numba makes millions of objects, and this process is short
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    prepare(jobs[::2])
    for name, path in zip(jobs[::2], jobs[1::2], strict=True):
        # Only a whole file may get the name that the cache looks for.
        partial = Path(f"{path}.{os.getpid()}")
        partial.write_bytes(object_code(*translated(name), triple))
        partial.replace(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
