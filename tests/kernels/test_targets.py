"""The one kernel source on every target."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from toolchain.libraries import CACHE, build, platform_named, suits_host
from vicinal.kernels.target import chosen_target

pytestmark = pytest.mark.slow

RERUN = """
import sys, pathlib, pytest
from vicinal.kernels import target
if sys.argv[1]:  # a checked library, which runs on any CPU
    target.LIBRARIES, target.CpuTarget.runs_here = pathlib.Path(sys.argv[1]), lambda _: True
sys.exit(pytest.main(["-qx", "-p", "no:cacheprovider", *sys.argv[2:]]))
"""
TESTS = Path(__file__).parents[1]
# Batches and own graphs, with both kinds of heap, leaves of copies, zero rows and clipped codes.
QUANTIZED = (
    "(calibration_counts and (10-50 or 70-13) and (copies or cosine or scales)) or bytes_rank"
)
EVERY_KERNEL = (
    "test_exactness or test_hard_cases or test_minkowski or test_metrics or test_sparse"
    " or test_inner_product"
    " or (test_scan and not any_number) or (any_number and 33) or a_grid_full"
    " or (test_narrow_rows and not every_metric) or test_screen_cache or as_their_own_sketch"
    f" or test_dense_rows or the_probed_cells or a_format_2_file or {QUANTIZED}"
)


def rerun(target, *arguments, checked=False):
    folder = CACHE / f"checked-{target.name}"
    if checked:
        build([target], platform_named(None), folder, checked=True)
    command = [sys.executable, "-c", RERUN, str(folder) * checked, *map(str, arguments)]
    environment = os.environ | {"VICINAL_TARGET": target.name}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def assert_passes(result):
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]


OTHERS = [target for target in platform_named(None).targets() if target != chosen_target()]


@pytest.mark.parametrize("target", OTHERS, ids=lambda target: target.name)
def test_every_other_target_gives_the_oracles_answers(target):
    """A target that this CPU cannot run is tested in its layout, with plain arithmetic."""
    assert_passes(
        rerun(target, TESTS / "search", "-k", EVERY_KERNEL, checked=not suits_host(target))
    )


def test_no_kernel_reads_or_writes_out_of_bounds(tmp_path):
    assert_passes(rerun(chosen_target(), TESTS / "search", "-k", EVERY_KERNEL, checked=True))
    (overrun := tmp_path / "test_overrun.py").write_text(OVERRUN)
    assert_passes(rerun(chosen_target(), overrun, checked=True))


OVERRUN = """
import numpy as np, pytest
from vicinal.kernels.rows import as_rows, read_rows
from vicinal.kernels.row_filter import EVERY_ROW
from vicinal.kernels.topk import new_heaps, write_heaps

@pytest.mark.parametrize("width", [1, 8])
def test_the_check_can_fail(width):
    with pytest.raises(RuntimeError, match="read_points"):
        read_rows(as_rows(np.zeros((2, width))), np.array([2]))

def test_a_negative_index_is_out_of_bounds():
    answers = np.ones((2, 1)), np.ones((2, 1), int)
    with pytest.raises(RuntimeError, match="write_heaps"):
        write_heaps(new_heaps(1, 1, EVERY_ROW), np.array([-1]), *answers)
"""
