"""How kernels are compiled, cached and announced."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from numba import njit, types
from numba.core import config, event

from vicinal.base.progress import notice
from vicinal.kernels.target import TARGET

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts. There is no fastmath anywhere.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def _sources_digest() -> str:
    digest = hashlib.sha256(repr((TARGET, config.BOUNDSCHECK)).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


_DIGEST = _sources_digest()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk where that is possible."""
    # Numba's cache watches only the function's own file, but it names its files after this.
    function.__qualname__ += f"_{_DIGEST}"
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no writable cache folder
        return njit(**_OPTIONS)(function)


def _callee(function: Function, forceinline: bool) -> Function:
    dispatcher = njit(no_cpython_wrapper=True, forceinline=forceinline, **_OPTIONS)(function)
    # Numba would compile the function again for each constant that it is called with.
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, names: resolve(
        tuple(map(types.unliteral, args)), names
    )
    return dispatcher


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return _callee(function, forceinline=False)


def inline(function: Function) -> Function:
    """Compile a function into each kernel that calls it."""
    return _callee(function, forceinline=True)


class _CompileNotice(event.Listener):
    """Says once why a first run is slow. Numba sends the event only on a cache miss."""

    announced = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self.announced and module.startswith("vicinal."):
            self.announced = True
            notice("vicinal: compiling the search for this CPU. Later runs reuse the result.")

    def on_end(self, _ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
