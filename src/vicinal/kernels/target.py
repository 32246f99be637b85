"""Which byte dot product this CPU has, and the code layout that follows from it."""

from typing import NamedTuple

from numba.core import config
from numba.core.codegen import get_host_cpu_features


class CpuTarget(NamedTuple):
    feature: str  # LLVM's name for what the CPU must have
    instruction: str  # the LLVM intrinsic; empty for plain vector arithmetic
    register: int  # bytes in a vector register
    group: int  # bytes that one lane multiplies and sums, and so the bytes in a lane
    panel: int  # rows screened at once
    limit: int  # the largest code
    offset: int  # added to the rows' codes where the instruction wants them unsigned


# vpmaddubsw saturates a sum of two products at 32,767, and 2 * (90 + 90) * 90 stays below that.
TARGETS = (
    CpuTarget("avx512vnni", "llvm.x86.avx512.vpdpbusd.512", 64, 4, 32, 127, 127),
    CpuTarget("avx512bw", "llvm.x86.avx512.pmaddubs.w.512", 64, 2, 64, 90, 90),
    CpuTarget("avxvnni", "llvm.x86.avx512.vpdpbusd.256", 32, 4, 16, 127, 127),
    CpuTarget("avx2", "llvm.x86.avx2.pmadd.ub.sw", 32, 2, 32, 90, 90),
    CpuTarget("dotprod", "llvm.aarch64.neon.sdot.v4i32.v16i8", 16, 4, 16, 127, 0),
)
PORTABLE = CpuTarget("", "", 16, 2, 16, 127, 0)


def choose_target(features: str) -> CpuTarget:
    """The best target among LLVM features written like "+avx2,-avx512f"."""
    present = features.split(",")
    return next((target for target in TARGETS if f"+{target.feature}" in present), PORTABLE)


TARGET = choose_target(
    get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
