"""How annotations become types, what is compiled again, and what Numba's translation must be."""

import re
import shutil
import subprocess
import sys
from typing import Annotated, NamedTuple

import numpy as np
import pytest
from numba import types

from toolchain import libraries
from toolchain.entry_points import signatures
from vicinal.base.arrays import Array, Floats, Integers2D
from vicinal.kernels.target import TARGETS


class Codes(NamedTuple):
    values: Annotated[Array, 2]
    steps: Floats


def test_annotations_give_the_types_of_each_variant():
    def kernel(
        count: int,
        ids: Integers2D,
        codes: Annotated[Codes, (np.int8, np.int16)],
        out: Annotated[Array, (np.float32, np.float64)],
    ) -> None: ...

    def variant(code, real):
        codes = types.NamedTuple([code[:, ::1], types.float64[::1]], Codes)
        return types.int64, types.int64[:, ::1], codes, real[::1]

    expected = [variant(types.int8, types.float32), variant(types.int16, types.float64)]
    assert signatures(kernel) == expected


def test_an_array_with_no_dtype_is_refused():
    def kernel(codes: Codes) -> None: ...

    with pytest.raises(AssertionError, match="dtype"):
        signatures(kernel)


@pytest.mark.parametrize(
    ("changed", "compiled_again"),
    [
        ("kernels/learning.py", {"learning"}),
        ("kernels/scan/panels.py", {"scan.scan", "screen.traverse"}),
        ("kernels/scan/block.py", {"scan.scan", "screen.traverse"}),
        ("search/engine.py", set()),
    ],
)
def test_a_change_outdates_the_modules_that_import_it(
    tmp_path, monkeypatch, changed, compiled_again
):
    ignore = shutil.ignore_patterns("__pycache__", "libraries")
    sources = shutil.copytree(libraries.SOURCES, tmp_path / "src", ignore=ignore)
    monkeypatch.setattr(libraries, "SOURCES", sources)
    monkeypatch.setattr(libraries, "CACHE", tmp_path / "cache")
    build = TARGETS["neon"], libraries.PLATFORMS["linux-aarch64"], False
    before = libraries.object_files(*build)
    with (sources / "vicinal" / changed).open("a") as source:
        source.write("# changed\n")
    outdated = dict(libraries.object_files(*build).items() - before.items())
    assert {module.removeprefix("vicinal.kernels.") for module in outdated} == compiled_again


def test_a_module_that_is_imported_whole_counts_as_a_source():
    kernels = libraries.SOURCES / "vicinal" / "kernels"
    assert kernels / "simd.py" in libraries._with_imports(kernels / "ensemble.py")


@pytest.mark.parametrize(("named", "count"), [([], None), (["best"], 1)])
def test_best_is_the_first_of_the_targets_for_this_cpu(monkeypatch, named, count):
    built = []
    monkeypatch.setattr(libraries, "build", lambda targets, *_: built.extend(targets))
    monkeypatch.setattr(sys, "argv", ["libraries", *named])
    libraries.main()
    assert built == libraries.host_targets()[:count]


TRANSLATE = """
from toolchain import compiler
compiler.prepare(["vicinal.kernels.rows"])
print(compiler.translated("vicinal.kernels.rows")[0])
"""


@pytest.mark.slow
def test_numbas_translation_holds_nothing_of_this_process_and_no_fast_math():
    command = [sys.executable, "-c", TRANSLATE]
    first, second = (
        subprocess.check_output(command, cwd=libraries.ROOT, text=True) for _ in range(2)
    )
    assert first == second  # so there is no address in it
    assert re.search(r"= fmul <8 x double>", first)
    assert not re.search(r"= f(add|sub|mul|div) (fast|contract|reassoc|nnan|ninf|nsz|arcp)", first)
    assert '"target-cpu"' not in first
    assert "NRT_MemInfo_alloc" not in first
