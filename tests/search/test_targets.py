"""The one kernel source on CPUs that this machine may not have."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite import binding, ir

from vicinal.kernels.simd import emit_byte_products
from vicinal.kernels.target import PORTABLE, TARGETS, choose_target

MACHINES = {
    "avx512vnni": ("x86_64-linux-gnu", "icelake-server", "vpdpbusd\t%zmm"),
    "avx512bw": ("x86_64-linux-gnu", "skylake-avx512", "vpmaddubsw\t%zmm"),
    "avxvnni": ("x86_64-linux-gnu", "alderlake", "vpdpbusd\t%ymm"),
    "avx2": ("x86_64-linux-gnu", "haswell", "vpmaddubsw\t%ymm"),
    "dotprod": ("aarch64-linux-gnu", "neoverse-n1", "sdot\t"),
}


def test_the_widest_instruction_present_is_chosen():
    assert choose_target("+avx2,+avx512bw,-avx512vnni").feature == "avx512bw"
    assert choose_target("+neon,+dotprod").feature == "dotprod"
    assert choose_target("-avx2,+sse2") == choose_target("") == PORTABLE


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.feature)
def test_each_target_compiles_to_its_dot_product(target):
    triple, cpu, instruction = MACHINES[target.feature]
    sums = ir.VectorType(ir.IntType(8 * target.group), target.panel)
    codes = ir.VectorType(ir.IntType(8), target.panel * target.group)
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(sums, [sums, codes, codes]), "step")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(emit_byte_products(builder, target, *function.args))
    parsed = binding.parse_assembly(str(module))
    parsed.verify()
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        machine = binding.Target.from_triple(triple).create_target_machine(cpu=cpu)
    except RuntimeError:
        pytest.skip(f"this llvmlite cannot compile for {triple}")
    assert instruction in machine.emit_assembly(parsed)


RERUN = """
import sys, pytest
from vicinal.kernels import target
if sys.argv[1]:  # another CPU's layout, with plain arithmetic in place of its instruction
    target.TARGET = target.choose_target("+" + sys.argv[1])._replace(instruction="")
sys.exit(pytest.main(["-qx", "-p", "no:cacheprovider", "-k", *sys.argv[2:]]))
"""
# Batches and own graphs, with both kinds of heap, leaves of copies, zero rows and clipped codes.
QUANTIZED = (
    "(calibration_counts and (10-50 or 70-13) and (copies or cosine or scales)) or bytes_rank"
)


def rerun(selection, layout="", **settings):
    selection = f"({selection}) and not test_targets"
    command = [sys.executable, "-c", RERUN, layout, selection, str(Path(__file__).parent)]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]


def test_answers_are_the_same_on_the_generic_target():
    rerun(
        f"test_exactness or a_format_2_file or (test_hard_cases and not recall) or {QUANTIZED}",
        NUMBA_CPU_NAME="generic",
    )


def test_no_kernel_reads_or_writes_out_of_bounds():
    files = "test_exactness or test_minkowski or test_metrics or test_sparse or test_dense_rows"
    rerun(f"{files} or the_probed_cells or {QUANTIZED}", NUMBA_BOUNDSCHECK="1")


@pytest.mark.parametrize("layout", ["avx512vnni", "avx512bw", "dotprod"])
def test_answers_are_the_same_in_other_cpus_layouts(layout):
    exact = "(test_awkward_data or (test_nearest_matches and manhattan)) and not scan"
    # The first two have lanes of 32 and of 16 bits, which is what the quantized scan depends on.
    rerun(exact if layout == "dotprod" else f"({exact}) or {QUANTIZED}", layout)
