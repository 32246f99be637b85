"""An index over a file, and answers in batches."""

import os
import pickle
import sys
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
from awkward_data import draw
from oracle import assert_same, nearest
from scipy import sparse
from sweeps import sweep

from vicinal import Index, InputError, KNeighborsClassifier
from vicinal.base import cgroups, memory
from vicinal.base.mapping import MappedFile
from vicinal.search import plan
from vicinal.search.exact.scaling import ArraySource
from vicinal.search.segments import shard, streamed


@pytest.fixture
def mapped(tmp_path):
    def save_and_map(rows, mode="r", name="rows.npy"):
        np.save(tmp_path / name, rows)
        return np.load(tmp_path / name, mmap_mode=mode)

    return save_and_map


@pytest.fixture
def free(monkeypatch):
    def set_free(amount):
        for module in (plan, streamed):
            monkeypatch.setattr(module, "available_memory", lambda: int(amount))

    return set_free


def tenths(size, width=8):
    return np.random.default_rng(size).integers(0, 4, (size, width)) / 10


def joined(batches):
    return [np.vstack(parts) for parts in zip(*batches, strict=True)]


@sweep("width", [60], slow=[3])
def test_a_streamed_file_matches_the_oracle(mapped, route, width):
    for seed in range(0, 11, 2):
        rows, queries = draw(seed, width, size=300_000 // (20 + width))
        index = Index(mapped(rows, name=f"{seed}.npy"), memory="1MB")
        assert index.route == "streamed"
        expected = nearest(rows, queries, 7)
        for _ in range(2):  # the second time with kept shards
            assert_same(index.query(queries, 7), expected)


@pytest.mark.parametrize(
    ("metric", "stored"),
    [
        ("l2", "f2"),
        ("l1", ">f8"),
        ("cosine", "f4"),
        ("seuclidean", "columns"),
        ("jaccard", "u1"),
        ("inner_product", "f4"),
    ],
)
def test_own_graph_and_radius_of_a_streamed_file(mapped, metric, stored):
    rows = tenths(1000, 6)[:, np.arange(220) % 6] * 10
    rows = np.asfortranarray(rows) if stored == "columns" else rows.astype(stored)
    whole, in_file = Index(rows, metric), Index(mapped(rows), metric, memory=10**6)
    assert in_file.route == "streamed"
    expected = whole.query(k=3)
    assert_same(in_file.query(k=3), expected)
    radii = expected[0][:, -1]
    for by_index in (False, True):
        lists = (each.neighborhoods(None, radii, by_index=by_index) for each in (whole, in_file))
        for one, other in zip(*lists, strict=True):
            np.testing.assert_array_equal(one, other)


def test_a_streamed_search_stays_within_its_memory(mapped):
    rng = np.random.default_rng(0)
    rows = mapped(rng.normal(size=(150_000, 64)).astype(np.float32))
    queries = rng.normal(size=(300, 64))
    Index(rows[:20_000], memory="4MB").query(queries)  # imports what it needs
    tracemalloc.start()
    index = Index(rows, memory="12MB", n_jobs=2)
    found = [index.query(queries), index.query(queries)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6 < rows.nbytes / 3
    for each in found:
        assert_same(each, Index(np.array(rows)).query(queries))


def test_a_small_budget_limits_the_threads(mapped, monkeypatch):
    monkeypatch.setattr(plan, "thread_count", lambda _: 64)
    monkeypatch.setattr(streamed, "_row_bytes", lambda *_: 10**5)
    rows = mapped(tenths(20_000))
    for budget, threads in [("30MB", 2), ("160MB", 10), ("2GB", 64)]:
        assert Index(rows, memory=budget)._now().backend._plan.threads == threads


def test_a_sample_of_a_file_is_handed_back_as_it_is_read(mapped, monkeypatch):
    rows, released = mapped(tenths(1000)), []
    monkeypatch.setattr(MappedFile, "release", lambda _self: released.append(1))
    np.testing.assert_array_equal(ArraySource(rows).sample(100), rows[::10])
    assert len(released) >= 25


def test_sketches_that_fit_are_built_once(mapped, monkeypatch):
    rows, built, build = mapped(tenths(9000, 64)), [], streamed.Shard
    monkeypatch.setattr(streamed, "Shard", lambda *given: built.append(1) or build(*given))
    index = Index(rows, memory="4MB")
    index.query(rows[:1])
    shards = len(built)
    for _ in range(3):
        index.query(rows[:1])
    assert len(built) == shards > 1
    assert all(each.nbytes for each in index._now().backend._kept.values())


def test_a_read_only_map_stays_mapped(mapped):
    large = mapped(np.zeros((1300, 1000)), name="large.npy")
    assert np.shares_memory(Index(large).rows, large)
    rows = mapped(tenths(300))
    assert np.shares_memory(Index(rows, memory="1GB").rows, rows)
    assert np.shares_memory(Index(np.asarray(rows)[5:], "seuclidean", memory="1GB").rows, rows)


@pytest.mark.parametrize(
    "metric", ["euclidean", "seuclidean", "jaccard", "nan_euclidean", "inner_product"]
)
def test_by_default_a_small_map_is_copied(mapped, tmp_path, metric):
    index = Index(mapped(tenths(300)), metric)
    np.save(tmp_path / "rows.npy", tenths(2))
    assert_same(index.query(k=3), Index(tenths(300), metric).query(k=3))


def test_an_estimator_streams_a_map_that_does_not_fit(mapped, free):
    rows, labels = mapped(tenths(20_000)), np.arange(20_000) % 2
    copied = KNeighborsClassifier().fit(rows, labels)
    free(4e6)
    model = KNeighborsClassifier().fit(rows, labels)
    assert np.shares_memory(model._fit_X, rows) and not np.shares_memory(copied._fit_X, rows)
    np.testing.assert_array_equal(model.predict_proba(rows[:50]), copied.predict_proba(rows[:50]))


def test_an_index_that_joblib_mapped_can_replace_its_file(tmp_path):
    joblib.dump(Index(tenths(300)), tmp_path / "index")
    joblib.dump(joblib.load(tmp_path / "index", mmap_mode="r"), tmp_path / "index")
    assert_same(joblib.load(tmp_path / "index").query(k=3), nearest(tenths(300), None, 3))


def test_a_recall_may_take_all_the_free_memory(mapped, free):
    rows = mapped(tenths(20_000))
    free(5e6)
    assert Index(rows).route == "streamed" != Index(rows, recall=0.9).route


def test_a_writable_map_that_fits_is_copied(mapped):
    rows = mapped(tenths(300), "r+")
    index = Index(rows)
    rows[:] = 0
    assert_same(index.query(k=3), nearest(tenths(300), None, 3))


def test_a_private_map_keeps_its_changes(mapped):
    rows = mapped(tenths(20_000), "c")
    rows[::2] += 1
    changed = np.array(rows)
    assert_same(Index(rows, memory="1MB").query(changed[:9]), nearest(changed, changed[:9], 10))
    np.testing.assert_array_equal(rows, changed)


def test_a_changed_file_is_refused_and_a_replaced_one_is_not(mapped, tmp_path):
    index = Index(mapped(tenths(300)), memory="1GB")
    np.save(tmp_path / "rows.npy", tenths(2))
    for use in (index.query, lambda: index.rows, lambda: pickle.dumps(index)):
        with pytest.raises(InputError, match=r"rows\.npy has changed"):
            use()
    if os.name == "posix":
        index = Index(mapped(tenths(300), name="other.npy"), memory="1GB")
        (tmp_path / "rows.npy").replace(tmp_path / "other.npy")
        assert_same(index.query(k=3), nearest(tenths(300), None, 3))


@pytest.mark.skipif(os.name != "posix", reason="Windows keeps a mapped file as it is")
class TestFilesThatChange:
    @pytest.mark.parametrize("changed", ["rows.npy", "queries.npy"])
    @pytest.mark.parametrize("size", [2, 20_000])
    @pytest.mark.parametrize("by_radius", [False, True])
    def test_between_batches(self, mapped, tmp_path, changed, size, by_radius):
        index = Index(mapped(tenths(20_000)), memory="1MB")
        queries = mapped(tenths(20_000), name="queries.npy")
        ask = index.neighborhood_batches if by_radius else index.query_batches
        next(batches := ask(queries, 0 if by_radius else 5))
        np.save(tmp_path / changed, tenths(size) + 1)
        with pytest.raises(InputError, match=f"{changed} has changed"):
            next(batches)

    def test_between_shards(self, mapped, tmp_path, monkeypatch):
        index, merge = Index(mapped(tenths(20_000)), memory="1MB"), shard.merged

        def cut_and_merge(*given):
            os.truncate(tmp_path / "rows.npy", 200)
            return merge(*given)

        monkeypatch.setattr(shard, "merged", cut_and_merge)
        with pytest.raises(InputError, match="has changed"):
            index.query(tenths(3))

    def test_cut_under_another_name_or_before_the_index(self, mapped, tmp_path):
        index = Index(rows := mapped(tenths(3000)), memory="1GB")
        os.truncate((tmp_path / "rows.npy").rename(tmp_path / "moved"), 200)
        for use in (index.query, lambda: Index(rows)):
            with pytest.raises(InputError, match="has changed"):
                use()

    def test_a_deleted_file_is_still_searched(self, mapped, tmp_path):
        index = Index(mapped(tenths(20_000)), memory="1MB")
        (tmp_path / "rows.npy").unlink()
        assert_same(index.query(tenths(3)), nearest(tenths(20_000), tenths(3), 10))


def test_a_streamed_index_is_saved_and_pickled_whole(mapped, tmp_path):
    index = Index(mapped(tenths(20_000)), memory="1MB", recall=0.9)
    expected = index.query(tenths(5))
    assert "fit in memory" in str(index.recall_bound)
    index.save(tmp_path / "saved")
    for copy in (Index.load(tmp_path / "saved"), pickle.loads(pickle.dumps(index))):
        assert_same(copy.query(tenths(5)), expected)


@pytest.mark.parametrize("budget", ["1MB", "1GB"])
def test_no_queries_get_no_answers(mapped, budget):
    index, none = Index(mapped(tenths(20_000)), memory=budget), np.empty((0, 8))
    assert joined(index.query_batches(none, 3))[1].shape == (0, 3)
    assert [part.offsets.tolist() for part in index.neighborhood_batches(none, 1)] == [[0]]


@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
@pytest.mark.parametrize("is_mapped", [False, True])
def test_a_sudden_crowd_within_the_radius_keeps_to_the_budget(mapped, metric, is_mapped):
    rows = np.random.default_rng(0).normal(size=(24_000, 4))
    rows[:3000] = 9
    queries = np.vstack([rows[3000:3200], rows[:100], rows[3200:4000]])
    index = Index(mapped(rows) if is_mapped else rows, metric, memory="4MB", n_jobs=2)
    assert (index.route == "streamed") == is_mapped
    expected = index.neighborhoods(queries, 0)
    tracemalloc.start()
    pairs = batches = 0
    for part in index.neighborhood_batches(queries, 0):
        assert np.array_equal(part.indices, expected.indices[pairs : pairs + len(part.indices)])
        assert len(part.indices) <= plan.Budget(4 * 10**6).most_pairs()
        pairs, batches = pairs + len(part.indices), batches + 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert pairs == 100 * 3000 + 1000
    assert peak < 4e6 or metric == "canberra"  # whose tiles take some megabytes on top
    assert batches < 130  # they grow again after the crowd


def test_nan_is_named_by_its_place_in_the_file(mapped):
    rows = tenths(20_000).astype(np.float32)
    rows[15_001, 2] = np.nan
    with pytest.raises(InputError, match="X contains NaN at row 15001, column 2"):
        Index(mapped(rows), memory="1MB").query(tenths(2))
    with pytest.raises(InputError, match="Q contains NaN at row 15001, column 2"):
        list(Index(tenths(30), memory="1MB").query_batches(rows))


def test_what_cannot_be_streamed_is_refused(mapped):
    with pytest.raises(InputError, match="'gower' needs all the rows"):
        Index(mapped(tenths(20_000)), "gower", memory="1MB")
    with pytest.raises(InputError, match="need at least 11MB"):
        Index(mapped(tenths(100, 5000), name="wide.npy"), memory="1MB")


@pytest.mark.parametrize(
    ("convert", "metric"),
    [(np.asarray, "euclidean"), (sparse.csr_array, "cosine"), (pd.DataFrame, "gower")],
)
@pytest.mark.parametrize("own", [False, True])
def test_batches_join_to_the_whole_answer(convert, metric, own):
    index = Index(convert(tenths(700, 4)), metric, memory="1MB")
    queries = None if own else convert(tenths(600, 4))
    batches = list(index.query_batches(queries, 5))
    assert len(batches) > 1
    assert_same(joined(batches), index.query(queries, 5))
    parts, whole = list(index.neighborhood_batches(queries, 0.1)), index.neighborhoods(queries, 0.1)
    assert len(parts) > 1
    counts, distances, indices = zip(*((np.diff(p[0]), p[1], p[2]) for p in parts), strict=True)
    np.testing.assert_array_equal(np.concatenate(counts), np.diff(whole.offsets))
    assert_same((np.concatenate(distances), np.concatenate(indices)), whole[1:])


@pytest.mark.parametrize(
    ("given", "size"), [("2GB", 2e9), ("500 mb", 5e8), ("1.5G", 1.5e9), ("1GiB", 2**30), (3e6, 3e6)]
)
def test_amounts_of_memory(given, size):
    assert memory.checked_memory(given) == size


@pytest.mark.parametrize("given", ["500", 500, "lots", "-1GB", "1,5GB", True, np.inf, np.nan])
def test_what_is_no_amount_of_memory(given):
    with pytest.raises(InputError, match="such as '500MB'"):
        Index([[0]], memory=given)


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/a/b", "a/memory.max"), ("4:memory:/a/b", "memory/a/memory.limit_in_bytes")],
)
def test_a_containers_cap_lowers_the_default(tmp_path, monkeypatch, line, file):
    (tmp_path / "groups").write_text(f"3:cpu:/\n{line}\n")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / file).write_text("5000000\n")
    monkeypatch.setattr(cgroups, "_GROUPS", tmp_path / "groups")
    monkeypatch.setattr(cgroups, "_ROOT", tmp_path)
    assert memory.available_memory() <= 5e6
