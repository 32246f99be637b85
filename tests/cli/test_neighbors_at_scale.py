"""`vicinal neighbors` on mapped files, in batches, and to each kind of output."""

import errno
import io
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from commands import run_vicinal
from PIL import Image

from vicinal import Index
from vicinal.cli import neighbor_search
from vicinal.data import limits
from vicinal.data.formats import arrays

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(3000, 6)).astype(np.float32)
QUERIES = RANDOM.normal(size=(500, 6)).astype(np.float32)
WIDE = RANDOM.normal(size=(16_000, 64)).astype(np.float32)  # 4 MB
COMMAND = [sys.executable, "-m", "vicinal", "neighbors"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(arrays, "_BLOCK_VALUES", 1000)
    np.save("rows.npy", ROWS)
    np.save("queries.npy", QUERIES)


@pytest.fixture
def run(capsys):
    def run_command(arguments, code=0):
        return run_vicinal(capsys, f"neighbors {arguments}", code)

    return run_command


def lines_of(distances, indices):
    return ["query,rank,neighbor,distance"] + [
        f"{query},{rank},{index},{distance}"
        for query, answer in enumerate(zip(indices, distances, strict=True))
        for rank, (index, distance) in enumerate(zip(*answer, strict=True), 1)
    ]


def with_value(rows, place, value):
    rows = rows.copy()
    rows[place] = value
    return rows


def written():
    return {path.name for path in Path().iterdir() if path.suffix != ".npy"}


def test_a_file_four_times_the_memory_gives_the_answer_in_memory():
    np.save("rows.npy", WIDE)
    np.save("queries.npy", queries := WIDE[:300] + 1)
    arguments = ["rows.npy", "--queries", "queries.npy", "--memory", "1MB"]
    done = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == lines_of(*Index(WIDE).query(queries))


@pytest.mark.parametrize("queries", [None, QUERIES], ids=["own", "given"])
def test_batches_join_into_one_table_or_one_set_of_arrays(run, queries):
    command = "rows.npy --memory 1MB" + ("" if queries is None else " --queries queries.npy")
    distances, indices = Index(ROWS).query(queries, 5)
    assert run(f"{command} -k 5")[0].splitlines() == lines_of(distances, indices)
    assert f"Wrote {indices.size:,} pairs" in run(f"{command} -k 5 --out near.npz")[1]
    with np.load("near.npz") as stored:
        assert list(stored) == ["distances", "indices"]
        np.testing.assert_array_equal(stored["distances"], distances, strict=True)
        np.testing.assert_array_equal(stored["indices"], indices, strict=True)

    run(f"{command} --radius 1 --out within.csv")
    expected = lines_of(*Index(ROWS).query_radius(queries, 1))
    assert Path("within.csv").read_text().splitlines() == expected
    run(f"{command} --radius 1 --out within.npz")
    with np.load("within.npz") as stored:
        for name, values in Index(ROWS).neighborhoods(queries, 1)._asdict().items():
            np.testing.assert_array_equal(stored[name], values, strict=True)
    assert written() == {"near.npz", "within.csv", "within.npz"}


def test_arrays_replace_a_file_only_when_asked_and_may_be_empty(run):
    Path("found.NPZ").write_text("mine")
    assert "--overwrite" in run("rows.npy --out found.NPZ", 2)[1]
    run("rows.npy --radius 0 --out found.NPZ --overwrite")
    with np.load("found.NPZ") as stored:
        assert stored["indices"].shape == (0,)
        assert stored["offsets"].tolist() == [0] * 3001


FORMS = {
    "float16": lambda rows: rows.astype(np.float16),
    "big-endian": lambda rows: rows.astype(">f8"),
    "long floats": lambda rows: rows.astype(np.longdouble) / 3,
    "truth values": lambda rows: rows > 0,
    "wide integers": lambda rows: (100 * rows).astype(np.int64) + 2**60,
    "one axis": lambda rows: rows[:, 0],
    "three axes": lambda rows: rows.reshape(-1, 2, 3),
    "column-major": np.asfortranarray,
    "column-major, three axes": lambda rows: np.asfortranarray(rows.reshape(-1, 2, 3)),
    "text": lambda rows: rows.round(2).astype(str),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_mapped_array_gives_the_bytes_of_one_that_is_read(run, form):
    for name, rows in (("rows", ROWS[:400]), ("queries", QUERIES[:200])):
        np.save(f"{name}.npy", FORMS[form](rows))
        np.savez(f"{name}.npz", FORMS[form](rows))
    for metric in ("euclidean", "correlation"):
        command = f"rows.npy --queries queries.npy -k 2 --metric {metric}"
        assert run(command)[0] == run(command.replace(".npy", ".npz"))[0]


def test_mapped_queries_are_matched_with_a_table(run):
    np.savetxt("rows.csv", ROWS[:50], delimiter=",")
    np.savez("queries.npz", QUERIES)
    command = "rows.csv --drop 2 -k 1 --queries queries"
    assert run(f"{command}.npy")[0] == run(f"{command}.npz")[0]
    np.save("queries.npy", with_value(QUERIES, (480, 2), np.inf))
    assert "queries.npy, row 481: column '3' holds 'inf'" in run(f"{command}.npy", 2)[1]


@pytest.mark.parametrize("form", ["one axis", "float16", "column-major, three axes"])
def test_opening_and_checking_a_file_take_no_memory_in_proportion_to_it(monkeypatch, form):
    monkeypatch.setattr(limits, "MOST_ARRAY_BYTES", 1000)
    np.save("rows.npy", FORMS[form](np.tile(ROWS, (100, 1))))
    tracemalloc.start()
    try:
        rows = neighbor_search.open_rows(Path("rows.npy"), neighbor_search.Settings(), [])
        assert rows.first_missing() is None
        assert tracemalloc.get_traced_memory()[1] < len(rows.values) // 2
    finally:
        tracemalloc.stop()


DAMAGE = {
    "ends after 71,995 of its 72,000 bytes": lambda content: content[:-5],
    "longer than its header says": lambda content: content + b"\0",
    "claims the shape (9000, 6)": lambda content: content.replace(b"(3000,", b"(9000,"),
    "claims the shape (-300, 6)": lambda content: content.replace(b"(3000,", b"(-300,"),
    "holds no rows": lambda content: content[:128].replace(b"(3000,", b"(   0,"),
    "damaged header": lambda content: content[:40],
    "pickled": lambda content: content.replace(b"'<f4'", b"'|O' "),
    "type complex": lambda content: content.replace(b"<f4", b"<c8"),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_file_is_not_mapped(run, message):
    Path("bad.npy").write_bytes(DAMAGE[message](Path("rows.npy").read_bytes()))
    assert message in run("bad.npy", 2)[1]
    assert message in run("rows.npy --queries bad.npy", 2)[1]


def test_a_missing_value_is_named_if_the_file_fits_but_gower_does_not(run):
    np.save("rows.npy", with_value(WIDE, (7, 3), np.nan))
    assert "row 8: column '4' has no value" in run("rows.npy --memory 5MB", 2)[1]


def test_a_missing_value_brings_gower_if_the_file_fits(run):
    np.save("rows.npy", with_value(ROWS[:400], (300, 1), np.nan))
    assert "row 301: column '2' has no value, so the metric is gower" in run("rows.npy -k 1")[1]


@pytest.mark.parametrize("name", ["rows.npy", "queries.npy"])
@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nan, "row 15001: column '4' has no value"), (np.inf, "row 15001 holds an infinite")],
)
def test_a_late_bad_value_is_named_before_any_output(run, name, metric, value, message):
    np.save("rows.npy", WIDE)
    np.save("queries.npy", WIDE[:5])
    np.save(name, with_value(WIDE, (15_000, 3), value))
    out, err = run(f"rows.npy --queries queries.npy --memory 1MB --metric {metric}", 2)
    assert not out
    assert f"Error: {name}, {message}" in err


def test_a_query_that_fails_late_leaves_no_file_and_marks_printed_output(run):
    np.save("rows.npy", ROWS[:, :2] / 10)
    np.save("queries.npy", with_value(QUERIES[:, :2] / 10, (490, 0), 45))
    command = "rows.npy --queries queries.npy --metric haversine --memory 1MB"
    out, err = run(command, 2)
    assert f"incomplete: it ends before query {(len(out.splitlines()) - 1) // 10}." in err
    Path("old.npz").write_text("mine")
    for name in ("new.csv", "new.npz", "old.npz"):
        assert "latitude" in run(f"{command} --out {name} --overwrite", 2)[1]
    assert written() == {"old.npz"}
    assert Path("old.npz").read_text() == "mine"


def test_a_full_temporary_folder_is_named(run, monkeypatch):
    class FullFile(io.BytesIO):
        def writelines(self, _parts):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(arrays.tempfile, "TemporaryFile", FullFile)
    np.save("rows.npy", FORMS["column-major, three axes"](ROWS))
    assert "No space left on device. Free some space, or name another" in run("rows.npy", 2)[1]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("interrupt", [False, True], ids=["closed pipe", "Ctrl-C"])
def test_a_long_job_streams_and_ends_quietly_when_stopped(interrupt):
    np.save("queries.npy", np.tile(QUERIES, (400, 1)))  # 200 million lines
    arguments = ["rows.npy", "--queries", "queries.npy", "-k", "1000", "--memory", "50MB"]
    with subprocess.Popen(
        [*COMMAND, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        assert job.stdout.readline() == b"query,rank,neighbor,distance\n"
        if interrupt:
            job.send_signal(signal.SIGINT)
            job.stdout.read()
        job.stdout.close()
        messages = job.stderr.read().lower()
    assert job.returncode == (130 if interrupt else 1)
    assert b"error" not in messages
    assert b"traceback" not in messages


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rows.npy --memory 12", "at least 1MB"),
        ("rows.npy --memory 1GB --recall 0.9", "cannot keep to --memory"),
        ("rows.npy --memory 1GB --drop 1", "--drop does not apply"),
        ("rows.csv --memory 1GB", "rows.csv is not one"),
        ("rows.npy --device tpu", "'cuda' or 'cuda:N'"),
        ("rows.npy --device cuda --recall 0.9", "--device is always exact"),
        ("rows.npy --size 8", "--size is for a folder of pictures"),
        ("shards", "Give its address with --scheduler"),
        ("shards --memory 1GB", "Give its address with --scheduler"),
        ("shards --scheduler unused --recall 0.9", "--scheduler is always exact"),
        ("shards --scheduler unused --kind 1=number", "--kind does not apply"),
        ("shards --scheduler unused --memory 1GB", "Leave out --memory"),
    ],
)
def test_options_that_cannot_apply(run, arguments, message):
    Path("rows.csv").write_text("x\n1\n5\n")
    Path("shards").mkdir()
    np.save("shards/0.npy", ROWS)
    assert message in run(arguments, 2)[1]


def test_dropping_columns_of_a_file_beyond_memory_is_refused(run, monkeypatch):
    monkeypatch.setattr(neighbor_search, "available_memory", lambda: 1000)
    assert "too large for that" in run("rows.npy --drop 1", 2)[1]


def test_pictures_with_an_array_beside_them_are_no_shards(run):
    for shade in (0, 90):
        Image.new("L", (4, 4), shade).save(f"{shade}.png")
    assert "0,1,1,360.0,0.png,90.png" in run(".")[0]


def test_a_device_reaches_the_search(run):
    pytest.importorskip("torch")
    command = "rows.npy --queries queries.npy"
    assert run(f"{command} --device torch:cpu")[0] == run(f"{command} --device cpu")[0]
    assert "does not run on a GPU" in run(f"{command} --device torch:cpu --metric l1", 2)[1]
