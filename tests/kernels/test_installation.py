"""Which library a CPU gets, and what a user is told when there is none for it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import vicinal
from vicinal.base.errors import InstallationError
from vicinal.kernels import library, target
from vicinal.kernels.target import TARGETS, CpuTarget, chosen_target

NEHALEM = "SSE42 POPCNT"
HASWELL = f"{NEHALEM} AVX2 FMA3 F16C"
SKYLAKE = f"{HASWELL} AVX512F AVX512CD AVX512VL AVX512BW AVX512DQ"


@pytest.fixture
def choose(tmp_path, monkeypatch):
    def choose(features, installed=TARGETS):
        for name in installed:
            (tmp_path / TARGETS[name].file_name()).touch()
        loaded = SimpleNamespace(has_avx_vnni=lambda: "AVXVNNI" in features)
        monkeypatch.setattr(CpuTarget, "load", lambda _: loaded)
        monkeypatch.setattr(target, "__cpu_features__", dict.fromkeys(features.split(), True))
        return chosen_target.__wrapped__().name

    monkeypatch.setattr(target, "LIBRARIES", tmp_path)
    monkeypatch.delenv("VICINAL_TARGET", raising=False)
    return choose


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        (f"{SKYLAKE} AVX512VNNI AVXVNNI", "avx512vnni"),
        (SKYLAKE, "avx512bw"),
        (f"{HASWELL} AVXVNNI", "avxvnni"),
        (f"{HASWELL} AVX512F AVX512CD", "avx2"),
        (f"{NEHALEM} AVX2", "sse4"),  # a virtual machine that hides FMA
        ("ASIMD ASIMDDP", "dotprod"),
        ("ASIMD", "neon"),
    ],
)
def test_a_cpu_gets_the_best_target_that_it_can_run(choose, features, expected):
    assert choose(features) == expected


def test_a_better_cpu_can_use_the_libraries_of_a_lesser_one(choose):
    assert choose(SKYLAKE, ["avx2", "sse4"]) == "avx2"


@pytest.mark.parametrize(
    ("features", "installed", "message"),
    [
        ("SSE3", ["avx2", "sse4"], "lacks SSE42, POPCNT.*needs an x86-64 CPU with SSE4.2"),
        (HASWELL, ["avx512bw"], "lacks AVX512F.*another machine. Install vicinal again"),
        (HASWELL, [], "no compiled kernels in .*Install vicinal again"),
    ],
)
def test_with_no_library_for_the_cpu_the_cause_is_named(choose, features, installed, message):
    with pytest.raises(InstallationError, match=message):
        choose(features, installed)


@pytest.mark.parametrize(("name", "message"), [("fast", "Give one of"), ("neon", "Unset VICINAL")])
def test_a_named_target_is_checked(choose, monkeypatch, name, message):
    monkeypatch.setenv("VICINAL_TARGET", name)
    monkeypatch.setattr(library, "chosen_target", lambda: TARGETS[choose(HASWELL)])
    with pytest.raises(InstallationError, match=message):
        library._library.__wrapped__()


def test_a_library_that_cannot_be_loaded_is_named(tmp_path, monkeypatch):
    (tmp_path / (chosen := chosen_target()).file_name()).write_text("damaged")
    monkeypatch.setattr(target, "LIBRARIES", tmp_path)
    with pytest.raises(InstallationError, match="The kernels cannot be loaded"):
        chosen.load()


@pytest.fixture
def installed(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(vicinal.__file__).parent, tmp_path / "vicinal", ignore=ignore)


def search_with(package, **settings):
    (rows := package.parent / "rows.csv").write_text("x,y\n0,0\n5,1\n2,2\n")
    command = [sys.executable, "-B", "-m", "vicinal", "neighbors", rows, "-k", "1"]
    environment = os.environ | {"PYTHONPATH": str(package.parent)} | settings
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def assert_refused(result, message):
    assert result.returncode == 1
    assert message in " ".join(result.stderr.split())
    assert "Traceback" not in result.stderr


def test_a_search_writes_nothing_anywhere(installed):
    home = str(installed.parent)
    before = {*installed.parent.rglob("*"), installed.parent / "rows.csv"}
    assert search_with(installed, HOME=home, XDG_CACHE_HOME=home, TMPDIR=home).returncode == 0
    assert set(installed.parent.rglob("*")) == before


@pytest.mark.slow
def test_a_damaged_library_is_refused(installed):
    (installed / "kernels" / "libraries" / chosen_target().file_name()).write_text("damaged")
    assert_refused(search_with(installed), "The kernels cannot be loaded")


def test_a_library_of_older_kernels_is_refused(installed):
    with (installed / "kernels" / "topk.py").open("a") as source:
        source.write("# changed\n")
    assert_refused(search_with(installed), "have changed since they were compiled")


@pytest.mark.slow
def test_a_named_target_must_exist_and_suit_the_cpu(installed):
    foreign = "neon" if chosen_target().machine == "x86_64" else "sse4"
    assert_refused(search_with(installed, VICINAL_TARGET=foreign), "Unset VICINAL_TARGET")
    assert_refused(search_with(installed, VICINAL_TARGET="fast"), "Give one of")


def test_a_search_of_dense_rows_imports_no_large_library(tmp_path):
    code = f"""
import sys, numpy as np, vicinal
from vicinal.search.metrics import METRICS
rows = np.random.default_rng(0).random((50, 50))
for metric in METRICS - {{"gower", "pyfunc"}}:
    given = rows if metric == "precomputed" else rows[:, :2]
    vicinal.Index(given, metric).query_radius(given, 0.1)
vicinal.Index(rows, recall=0.9).save(path := {str(tmp_path / "rows.index")!r})
vicinal.Index.load(path).query(k=1)
print(*{{"llvmlite", "numba", "pandas", "scipy", "sklearn"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"
