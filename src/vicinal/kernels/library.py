"""Calls into the library that `toolchain/` builds from the kernels. Nothing is compiled here.

A `kernel` is compiled together with every function that it calls. Its annotations are the types
that it is compiled for, and each call is checked against them. Arrays must be in C order. An array
is `Annotated` with its dtype and its number of dimensions, which is 1 by default. Tuples of dtypes
ask for several variants of the kernel: the first variant has the first dtype of each tuple, and so
on. A dtype on a named tuple goes to those of its arrays that have none.

A negative index does not count from the end, since testing for one would slow every access.
"""

import ctypes
import zlib
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from vicinal.base.errors import InstallationError
from vicinal.kernels.target import REBUILD, chosen_target, unsupported

Function = TypeVar("Function", bound=Callable[..., Any])

ENTRY_POINTS: dict[str, Callable[..., Any]] = {}  # by their symbols
NOT_INLINED: set[Callable[..., Any]] = set()

_PYTHON_FUNCTIONS = (
    "PyErr_Occurred",
    "PyEval_RestoreThread",
    "PyEval_SaveThread",
    "PyFloat_AsDouble",
    "PyLong_AsLongLong",
    "PyObject_IsInstance",
    "PyObject_IsTrue",
    "PyTuple_GetItem",
    "PyTuple_Size",
)
# An entry point returns its kernel's result, or this, or this less 1 + the place of a bad argument.
FAILED = -1


def kernel(function: Function) -> Function:
    """Mark a function that Python may call. It runs without the GIL, and returns None or a bool."""
    symbol = f"{function.__module__}.{function.__name__}".replace(".", "_")
    ENTRY_POINTS[symbol] = function

    @wraps(function)
    def call(*arguments: Any) -> bool:
        if (result := _entry(symbol)(arguments)) <= FAILED:
            raise _failure(function, result)
        return bool(result)

    return cast(Function, subroutine(call))


def subroutine(function: Function) -> Function:
    """Mark a function that is compiled apart from its callers, which inline any other."""
    NOT_INLINED.add(function)
    return function


def sources_checksum() -> int:
    """Return the checksum of the kernels' sources, or 0 where there is only byte code."""
    sources = sorted(Path(__file__).parent.rglob("*.py"), key=Path.as_posix)
    modules = (source for source in sources if source.stem.isidentifier())  # no editor's copies
    return zlib.crc32(b"".join(module.read_bytes() for module in modules))


def given_addresses() -> dict[str, int | None]:
    """What a library is handed as it is loaded, so that it need not be linked to any one Python."""
    return {"ndarray": id(np.ndarray), "object_size": object.__basicsize__} | {
        name: ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value
        for name in _PYTHON_FUNCTIONS
    }


@cache
def _library() -> ctypes.PyDLL:
    if not (target := chosen_target()).runs_here():
        raise unsupported(target)
    library = target.load()
    # Kernels that expect another layout of their arguments would corrupt memory.
    if sources_checksum() not in (0, target.checksum()):
        raise InstallationError(f"The kernels have changed since they were compiled. {REBUILD}")
    for name, address in given_addresses().items():
        ctypes.c_void_p.in_dll(library, f"given_{name}").value = address
    return library


@cache
def _entry(symbol: str) -> Callable[[tuple[Any, ...]], int]:
    entry = _library()[symbol]
    entry.argtypes = [ctypes.py_object]
    return entry


def _failure(function: Callable[..., Any], status: int) -> Exception:
    if status == FAILED:
        return RuntimeError(f"The kernel {function.__name__} raised an exception.")
    name = function.__code__.co_varnames[FAILED - 1 - status]
    return TypeError(f"The kernel {function.__name__} was not compiled for this `{name}`.")
