from pathlib import Path

import numpy as np
import pytest
from oracle import assert_same

from vicinal import Index, InputError
from vicinal.base.archive import Archive, read_archive, write_archive
from vicinal.search import plan
from vicinal.search.exact import cache

FROZEN = Path(__file__).parent / "format-1"


@pytest.mark.parametrize(
    ("layout", "query", "distances"),
    [("dense", [0, 0], [0, 11]), ("csr", [0, 2], [0, 1]), ("cells", [1, "b"], [0.125, 0.875])],
)
def test_format_1_is_read_forever(layout, query, distances):
    index = Index.load(FROZEN / f"{layout}.index")
    assert_same(index.query([query], 2), ([distances], [[1, 0]]))


@pytest.mark.parametrize(
    "rows",
    [np.array([[2**62], [2**62 + 1]]), np.array([[1e-300], [3e-300]]), np.eye(2, dtype="f4")],
)
def test_rows_keep_every_bit(rows, tmp_path):
    index = Index(rows, "minkowski", metric_params={"p": np.inf})
    index.save(tmp_path / "index")
    loaded = Index.load(tmp_path / "index")
    np.testing.assert_array_equal(loaded.rows, rows, strict=True)
    assert_same(loaded.query(k=1), index.query(k=1))


def test_what_cannot_be_saved(tmp_path):
    with pytest.raises(InputError, match="function cannot be saved"):
        Index([[1]], lambda a, b: 0).save(tmp_path / "index")
    with pytest.raises(InputError, match="only numbers, text"):
        Index([[Path("a")]], "gower").save(tmp_path / "index")
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(InputError, match="vicinal did not save it"):
        Index([[1]]).save(tmp_path / "notes")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("layout", "content", "arrays"),
    [
        ("dense", {"metric": "gone"}, {}),
        ("dense", {"layout": "csr"}, {}),
        ("dense", {"shape": None}, {}),
        ("dense", {"shape": [3, 2]}, {}),
        ("dense", {}, {"rows": np.full((2, 2), np.nan)}),
        ("dense", {}, {"parameter.w": np.ones(3)}),
        ("csr", {}, {"indices": np.array([0, 9])}),
        ("csr", {}, {"indptr": np.array([0, 9, 2])}),
        ("cells", {}, {"cells": np.frombuffer(b"[[1", np.uint8)}),
    ],
)
def test_content_that_makes_no_sense(layout, content, arrays, tmp_path):
    stored = read_archive(FROZEN / f"{layout}.index", "index", 1)
    changed = Archive("index", 1, stored.content | content, stored.arrays | arrays)
    write_archive(tmp_path / "index", changed)
    with pytest.raises(InputError, match="damaged or incomplete"):
        Index.load(tmp_path / "index")


def test_a_file_cut_short_or_of_another_kind(tmp_path):
    (tmp_path / "index").write_bytes((FROZEN / "dense.index").read_bytes()[:-40])
    with pytest.raises(InputError, match="damaged or incomplete"):
        Index.load(tmp_path / "index")
    with pytest.raises(InputError, match="model file"):
        Index.load(FROZEN.parents[1] / "model" / "format-1" / "shop.vicinal")


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "cosine"])
def test_a_loaded_index_builds_no_screen(metric, tmp_path, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(5100, 60)).astype(np.float32)
    index = Index(rows[:5000], metric)
    index.add(rows[5000:]), index.remove(range(50))
    index.save(tmp_path / "index")
    expected = index.query(rows[:300])
    index.compact()
    monkeypatch.setattr(plan, "Screen", None)
    loaded = Index.load(tmp_path / "index")
    assert loaded.route in ("screen", "projected")
    assert_same(loaded.query(rows[:300]), expected)


@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
def test_a_file_with_no_cache_for_here_is_screened_as_it_loads(metric, tmp_path, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(5000, 60))
    Index(rows, metric).save(tmp_path / "index")
    monkeypatch.setattr(cache, "RELEASE", "a later one")
    loaded = Index.load(tmp_path / "index")
    assert loaded.route in ("screen", "projected")
    assert_same(loaded.query(rows[:9]), Index(rows, metric).query(rows[:9]))


def test_a_path_may_start_at_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Index([[1], [2]]).save("~/rows.index")
    assert (tmp_path / "rows.index").exists() and len(Index.load("~/rows.index")) == 2
