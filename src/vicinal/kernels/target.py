"""The kinds of CPU that the kernels are built for, and the choice among them."""

import ctypes
import os
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

# NumPy asks the CPU and the system. LLVM's list lacks Arm's features on Linux and on macOS.
from numpy._core._multiarray_umath import __cpu_features__

from vicinal.base.errors import InstallationError

LIBRARIES = Path(__file__).parent / "libraries"
REBUILD = "Install vicinal again, or run `make kernels` in a checkout."


class CpuTarget(NamedTuple):
    name: str
    machine: str
    needs: str  # NumPy's names for the features that the CPU must have
    cpu: str  # LLVM's name for a CPU, followed by features to add or remove
    instruction: str  # LLVM's byte dot product, or empty for plain vector arithmetic
    register: int  # bytes in a vector register
    group: int  # bytes that one lane multiplies and sums, and so the bytes in a lane
    panel: int  # rows screened at once
    limit: int  # the largest code
    offset: int  # added to the rows' codes where the instruction wants them unsigned

    def lacking(self) -> list[str]:
        """What it needs that this CPU does not have, as far as NumPy knows."""
        return [feature for feature in self.needs.split() if not __cpu_features__.get(feature)]

    def file_name(self, system: str = sys.platform) -> str:
        suffix = {"darwin": "dylib", "win32": "dll"}.get(system, "so")
        return f"vicinal-{self.name}.{suffix}"

    def load(self) -> ctypes.PyDLL:
        try:
            return ctypes.PyDLL(str(LIBRARIES / self.file_name()))
        except OSError as error:
            raise InstallationError(f"The kernels cannot be loaded: {error}. {REBUILD}") from error

    def checksum(self) -> int:
        """Of the sources that its library was built from."""
        return ctypes.c_uint32.in_dll(self.load(), "sources_checksum").value

    def runs_here(self) -> bool:
        # NumPy does not list AVX-VNNI, so that library asks the CPU itself.
        return not self.lacking() and (self.name != "avxvnni" or bool(self.load().has_avx_vnni()))


_SSE4 = "SSE42 POPCNT"
_AVX2 = f"{_SSE4} AVX2 FMA3 F16C"
_AVX512 = f"{_AVX2} AVX512F AVX512CD AVX512VL AVX512BW AVX512DQ"
_V4 = "x86-64-v4 -prefer-256-bit"  # or LLVM would give plain loops half of each register

# Each machine's best comes first. vpmaddubsw saturates a sum of two products at 32,767, and
# 2 * (90 + 90) * 90 stays below that.
# fmt: off
TARGETS = {target.name: target for target in (
    CpuTarget("avx512vnni", "x86_64", f"{_AVX512} AVX512VNNI", f"{_V4} +avx512vnni",
              "llvm.x86.avx512.vpdpbusd.512", 64, 4, 32, 127, 127),
    CpuTarget("avx512bw", "x86_64", _AVX512, _V4,
              "llvm.x86.avx512.pmaddubs.w.512", 64, 2, 64, 90, 90),
    CpuTarget("avxvnni", "x86_64", _AVX2, "x86-64-v3 +avxvnni",
              "llvm.x86.avx512.vpdpbusd.256", 32, 4, 16, 127, 127),
    CpuTarget("avx2", "x86_64", _AVX2, "x86-64-v3",
              "llvm.x86.avx2.pmadd.ub.sw", 32, 2, 32, 90, 90),
    CpuTarget("sse4", "x86_64", _SSE4, "x86-64-v2",
              "", 16, 2, 16, 127, 0),
    CpuTarget("dotprod", "aarch64", "ASIMD ASIMDDP", "generic +dotprod",
              "llvm.aarch64.neon.sdot.v4i32.v16i8", 16, 4, 16, 127, 0),
    CpuTarget("neon", "aarch64", "ASIMD", "generic",
              "", 16, 2, 16, 127, 0),
)}
# fmt: on


def installed_targets() -> list[CpuTarget]:
    return [target for target in TARGETS.values() if (LIBRARIES / target.file_name()).exists()]


@cache
def chosen_target() -> CpuTarget:
    """The one that VICINAL_TARGET names, or else the best installed one that this CPU can run."""
    if name := os.environ.get("VICINAL_TARGET"):
        if name not in TARGETS:
            raise InstallationError(f"VICINAL_TARGET is {name!r}. Give one of {list(TARGETS)}.")
        return TARGETS[name]
    if not (installed := installed_targets()):
        raise InstallationError(f"There are no compiled kernels in {LIBRARIES}. {REBUILD}")
    if best := next(filter(CpuTarget.runs_here, installed), None):
        return best
    raise unsupported(installed[-1])


def unsupported(target: CpuTarget) -> InstallationError:
    lacking = ", ".join(target.lacking()) or "AVX-VNNI"
    if all(each.lacking() for each in TARGETS.values()):
        advice = "vicinal needs an x86-64 CPU with SSE4.2, or a 64-bit Arm CPU."
    elif os.environ.get("VICINAL_TARGET"):
        advice = "Unset VICINAL_TARGET."
    else:
        advice = f"They were built for another machine. {REBUILD}"
    return InstallationError(
        f"This CPU lacks {lacking}, which the {target.name} kernels use. {advice}"
    )
