"""A saved index whose rows do not fit in memory."""

import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest
from oracle import assert_same

from vicinal import Index, InputError
from vicinal.base import archive
from vicinal.search import plan

ROWS = np.random.default_rng(0).normal(size=(40_000, 64)).astype(np.float32)  # 10 MB
QUERIES = ROWS[:20] + 1


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved"


@pytest.mark.parametrize("by_default", [False, True])
def test_rows_that_do_not_fit_stay_in_the_file(path, monkeypatch, by_default):
    (index := Index(ROWS, "cosine")).save(path)
    Index.load(path, memory="4MB").query(QUERIES)  # imports what it needs
    monkeypatch.setattr(plan, "available_memory", lambda: 8_000_000)
    tracemalloc.start()
    loaded = Index.load(path, memory=None if by_default else "4MB")
    found, peak = loaded.query(QUERIES), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6
    assert_same(found, index.query(QUERIES))
    assert loaded.rows.ctypes.data % 64 == 0  # or each shard would be copied


def test_rows_that_fit_do_not_depend_on_the_file(path, monkeypatch):
    (index := Index(ROWS)).save(path)
    monkeypatch.setattr(plan, "available_memory", lambda: 100_000_000)
    loaded = Index.load(path)
    path.write_bytes(b"")
    assert_same(loaded.query(QUERIES), index.query(QUERIES))


@pytest.mark.parametrize("metric", ["euclidean", "p", "seuclidean"])
def test_unaligned_rows_as_earlier_releases_wrote_them(path, monkeypatch, metric):
    monkeypatch.setattr(archive, "_aligned_entry", lambda name, _start: zipfile.ZipInfo(name))
    (index := Index(ROWS.astype(float), metric)).save(path)
    for memory in ("4MB", "1GB"):
        assert_same(Index.load(path, memory=memory).query(QUERIES), index.query(QUERIES))


def test_a_mapped_index_can_be_saved_over_its_own_file(path):
    (index := Index(ROWS, memory="4MB")).save(path)
    before, loaded = path.read_bytes(), Index.load(path, memory="4MB")
    loaded.save(path)
    assert path.read_bytes() == before
    assert_same(loaded.query(QUERIES), index.query(QUERIES))


def test_damage_is_found_before_the_rows_are_mapped(path):
    Index(ROWS).save(path)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        Index.load(path, memory="4MB")


def test_too_little_memory_is_not_blamed_on_the_file(path):
    Index(ROWS, "nan_euclidean").save(path)
    with pytest.raises(InputError, match="needs all the rows"):
        Index.load(path, memory="4MB")
    with pytest.raises(InputError, match="such as '500MB'"):
        Index.load(path, memory="lots")


@pytest.mark.usefixtures("approximate_when_small")
def test_a_frozen_effort_waits_while_the_rows_are_in_shards(path):
    rows = ROWS[:12_000, :10] @ ROWS[:10, :24]
    index, queries = Index(rows, recall=0.9), rows[:20] + 1
    assert index.freeze().basis == "training rows"
    index.save(path)
    loaded = Index.load(path, memory="1MB")
    for each in (loaded, pickle.loads(pickle.dumps(loaded))):
        each.save(path)
        assert Index.load(path).recall_bound == index.recall_bound
    assert_same(loaded.query(queries), Index(rows).query(queries))
    assert "fit in memory" in str(loaded.recall_bound)
