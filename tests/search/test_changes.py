"""After any changes, an index answers as a fresh one of the same rows would."""

import gc
import pickle
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import numpy as np
import oracle
import pandas as pd
import pytest
from metric_oracle import sample
from oracle import assert_same
from scipy.sparse import csr_array
from sweeps import sweep

from vicinal import Index, InputError
from vicinal.search.metrics import METRICS
from vicinal.search.metrics.catalog import main_name
from vicinal.search.plan import forced_route
from vicinal.search.segments import ids as id_tables
from vicinal.search.segments import mutable
from vicinal.search.validation import is_frame


@pytest.fixture
def no_compactor(monkeypatch):
    """Leave every change in its segment or mask, where small indexes would soon compact it."""
    monkeypatch.setattr(mutable.MutableRows, "owe", lambda *_: None)
    monkeypatch.setattr(mutable, "_SMALL_SEGMENT", 0)


def settle(index):
    while compactor := index._mutable._compactor:
        compactor.join()


def draw(rng, kind, count, width):
    if kind == "normal":
        return rng.normal(size=(count, width)).astype(np.float32)
    if kind == "grid":
        return rng.integers(0, 3, (count, width)).astype(np.uint8)
    rows = rng.integers(0, 2, (count, width)).astype(float)
    rows[:, 0] = rng.integers(0, 3, count) * 2.0**-26  # unequal keys that have the same root
    return rows


class Machine:
    """Makes each change to an index and to plain arrays."""

    def __init__(self, seed, folder):
        self.rng = rng = np.random.default_rng(seed)
        self.kind, self.naming = ("normal", "grid", "roots")[seed % 3], seed // 3 % 3
        self.metric = ("euclidean", "euclidean", "manhattan", "cosine")[rng.integers(4)]
        self.width, self.path, self.used = rng.choice([2, 5, 50]), folder / "index", 0
        self.rows, self.removed = self.draw(rng.choice([0, 1, 300])), []
        given, self.ids = self.new_ids(len(self.rows))
        self.index = Index(self.rows, self.metric, ids=given)

    def draw(self, count):
        return draw(self.rng, self.kind, count, self.width)

    def new_ids(self, count):
        numbers, self.used = np.arange(self.used, self.used + count), self.used + count
        if self.naming == 0:
            return None, numbers
        ids = numbers * 7919 % 10007 - 5000
        ids = np.array([f"n{each}" for each in ids], object) if self.naming == 2 else ids
        again = [self.removed.pop() for _ in range(min(count, len(self.removed)) // 2)]
        ids[: len(again)] = again
        return ids.tolist(), ids

    def add(self):
        rows = self.draw(self.rng.choice([1, 1, 3, 60]))
        given, ids = self.new_ids(len(rows))
        assert self.index.add(rows, given).tolist() == ids.tolist()
        self.rows, self.ids = np.vstack([self.rows, rows]), np.concatenate([self.ids, ids])

    def remove(self):
        gone = self.rng.random(len(self.ids)) < self.rng.choice([0.01, 0.1, 0.3, 0.9])
        self.index.remove(self.rng.permutation(self.ids[gone]))
        self.removed += self.ids[gone].tolist()
        self.rows, self.ids = self.rows[~gone], self.ids[~gone]

    def compact(self):
        self.index.compact()

    def reload(self):
        self.index.save(self.path)
        self.index = Index.load(self.path)

    def unpickle(self):
        self.index = pickle.loads(pickle.dumps(self.index))

    def check(self):
        rng, index, rows, ids = self.rng, self.index, self.rows, self.ids
        assert index.shape == rows.shape and index.ids.tolist() == ids.tolist()
        np.testing.assert_array_equal(index.rows, rows)
        is_own = 0 < len(rows) < 80 and rng.random() < 0.5
        queries = rows if is_own else self.draw(rng.choice([1, 20]))
        allowed, among = np.ones(len(rows), bool), None
        if rng.random() < 0.5:
            allowed = rng.random(len(rows)) < rng.choice([0.02, 0.3, 0.9])
            among = (allowed, ids[allowed], set(ids[allowed].tolist()))[rng.integers(3)]
        ranked = []
        for own, query in enumerate(queries):
            distances, order = oracle.ranking(rows, query, self.metric, own if is_own else None)
            ranked.append((distances[allowed[order]], order[allowed[order]]))
        Q, radius = None if is_own else queries, 1.0
        if (k := min(rng.choice([1, 4, 30]), allowed.sum() - is_own)) > 0:
            expected = [each[:k] for each, _ in ranked], [ids[each[:k]] for _, each in ranked]
            assert_same(index.query(Q, k, among=among), expected)
            assert_same(next(index.query_batches(Q, k, among=among)), expected)
            radius = ranked[0][0][k - 1]
        near = [order[distances <= radius] for distances, order in ranked]
        assert index.count_radius(Q, radius, among=among).tolist() == list(map(len, near))
        found = index.neighborhoods(Q, radius, among=among)
        assert found.indices.tolist() == ids[np.concatenate(near)].tolist()
        assert found.distances.tolist() == [d for each, _ in ranked for d in each if d <= radius]
        found = index.neighborhoods(Q, radius, by_index=True, among=among)
        assert found.indices.tolist() == ids[np.concatenate(list(map(np.sort, near)))].tolist()

        if len(rows) and rng.random() < 0.2:
            fresh = Index(rows, self.metric)
            assert index.duplicates(radius / 2).tolist() == fresh.duplicates(radius / 2).tolist()

    def run(self, steps):
        moves = [self.add] * 6 + [self.remove] * 3 + [self.compact, self.reload, self.unpickle]
        for _ in range(steps):
            self.rng.choice(moves)()
            if self.rng.random() < 0.7:
                self.check()


@sweep("seed", [0, 4, 8], slow=[1, 2, 3, 5, 6, 7])
def test_any_changes_on_each_route(seed, route, no_compactor, tmp_path):
    Machine(seed + 9 * len(route), tmp_path).run(20)


@sweep("seed", [1, 5, 6], slow=[0, 2, 3, 4, *range(7, 18)])
def test_any_changes_while_a_thread_compacts(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(id_tables, "_FEW_IDS", 4)
    Machine(seed, tmp_path).run(25)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "canberra", "inner_product"])
def test_a_segment_with_fewer_than_k_other_rows(metric, no_compactor):
    rows = np.random.default_rng(0).normal(size=(9, 3))
    index = Index(rows[:6], metric)
    index.add(rows[6:])
    assert_same(index.query(k=8), Index(rows, metric).query(k=8))


def test_strings_whose_hashes_collide(tmp_path, monkeypatch):
    monkeypatch.setattr(id_tables, "_FEW_IDS", 4)
    monkeypatch.setattr(id_tables, "hash", len, raising=False)
    Machine(7, tmp_path).run(40)


def changed(rows, metric, parameters=None):
    index = Index(rows[:60], metric, metric_params=parameters)
    for part in (slice(60, 100), slice(100, 110), slice(110, 120)):
        index.add(rows[part])
        index.query(rows[:1], 1)
    index.remove(range(0, 120, 3))
    return index


def assert_as_fresh(index, rows, queries):
    kept = np.flatnonzero(np.arange(120) % 3)
    chosen = rows.iloc[kept] if isinstance(rows, pd.DataFrame) else rows[kept]
    fresh = Index(chosen, index.metric, ids=kept, metric_params=index.metric_params)
    for each in (index, pickle.loads(pickle.dumps(index))):
        for Q in (queries, None):
            assert_same(each.query(Q, 7), expected := fresh.query(Q, 7))
            radii = expected[0][:, -1]
            np.testing.assert_equal(each.neighborhoods(Q, radii), fresh.neighborhoods(Q, radii))
            np.testing.assert_equal(each.count_radius(Q, radii), fresh.count_radius(Q, radii))
        distances, ids = fresh.query(queries, len(kept))
        expected = [part[ids % 5 == 0].reshape(len(ids), -1)[:, :4] for part in (distances, ids)]
        assert_same(each.query(queries, 4, among=kept[kept % 5 == 0]), expected)


def gap(one, other):
    return abs(one - other).sum()


@pytest.mark.parametrize(
    "metric", [*sorted({main_name(each) for each in METRICS} - {"precomputed", "pyfunc"}), gap]
)
def test_every_metric(metric, no_compactor):
    rows = sample(metric, 130)
    assert_as_fresh(changed(rows, metric), rows, rows[120:])


@pytest.mark.parametrize(
    ("scale", "offset"), [(1, 1e9), (1e200, 0), (1e-200, 0), (10**17, 2**60), (1, 2**60)]
)
@pytest.mark.parametrize("parameters", [None, {"w": [0.3, 2, 1]}])
def test_values_of_any_size(scale, offset, parameters, no_compactor):
    rng = np.random.default_rng(0)
    rows = rng.integers(-40, 40, (130, 3)) * scale + offset
    rows = rows + rng.integers(0, 99, rows.shape) * (scale == 10**17)
    assert_as_fresh(changed(rows, "euclidean", parameters), rows, rows[120:])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_sparse_rows(metric, no_compactor):
    rows = csr_array(sample(metric, 130))
    assert_as_fresh(changed(rows, metric), rows, rows[120:])
    for start in (rows[:0], np.empty((0, 11))):
        index = Index(start, metric)
        index.add(rows[:5].toarray()), index.add(rows[5:9])
        assert_same(index.query(k=3), Index(rows[:9], metric).query(k=3))


def test_frames(no_compactor):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"age": rng.integers(18, 30, 130), "town": np.arange(130) // 25})
    rows["town"] = rows["town"].map("town {}".format)
    index = changed(rows, "gower")
    assert_as_fresh(index, rows, rows[120:])
    with pytest.raises(InputError, match="same columns in the same order"):
        index.add(rows[["town", "age"]])


def test_added_rows_widen_the_type_only_if_they_need_it():
    index = Index(np.empty((0, 2)))
    index.add(np.ones((3, 2), np.float32)), index.add([[0.5, 2]])
    assert index.rows.dtype == np.float32
    index.add([[0.1, 2]])
    assert index.rows[-1].tolist() == [0.1, 2]
    index.add([[2**60 + 1, 0]]), index.remove([3, 4])
    index.compact()
    assert index.query([[2**60 + 1, 1]], 1)[1] == 5


def test_an_empty_index_keeps_a_narrow_type(tmp_path):
    index = Index(np.ones((1, 2), np.float16))
    index.remove(0), index.save(tmp_path / "index")
    (index := Index.load(tmp_path / "index")).add([[1, 2]])
    assert index.rows.dtype == np.float16


@pytest.mark.parametrize(
    ("metric", "form", "extreme"),
    [("nan_euclidean", np.array, 1e250), ("sqeuclidean", csr_array, 1e-200)],
)
def test_an_extreme_row_leaves_no_trace(metric, form, extreme, no_compactor):
    rows = np.random.default_rng(0).normal(size=(200, 5))
    index = Index(form(np.vstack([rows, np.full(5, extreme)])), metric)
    index.remove(200)
    assert_same(index.query(rows[:20], 3), Index(form(rows), metric).query(rows[:20], 3))


@pytest.mark.parametrize("count", [2, 2000])
def test_an_interrupted_add_changes_nothing(count, monkeypatch, no_compactor):
    index, appended = Index([[0], [1]], ids=["a", "b"]), id_tables.IdTable.appended

    def interrupted(*arguments):
        appended(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(id_tables.IdTable, "appended", interrupted)
        index.add(np.zeros((count, 1)), [f"n{each}" for each in range(count)])
    index.add([[5]], "c"), index.add([[6]], "n0")
    assert_same(
        index.query([[9]], 4, among=["a", "b", "c", "n0"]), ([[3, 4, 8, 9]], [["n0", *"cba"]])
    )
    with pytest.raises(InputError, match="no id 'n1'"):
        index.remove("n1")


def test_scipy_may_be_half_imported_by_another_thread(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.sparse", ModuleType("scipy.sparse"))
    monkeypatch.setitem(sys.modules, "pandas", ModuleType("pandas"))
    assert Index([[0], [1]], gap).query([[1]], 1)[1] == 1
    assert not is_frame([[1]])


def test_rows_and_ids_are_copied():
    rows, ids = np.array([[1.0], [2.0]]), np.array([5, 6])
    index = Index(rows[:1], ids=ids[:1])
    index.add(rows[1:], ids[1:])[:] = index.ids[:] = rows[:] = ids[:] = 0
    assert_same(index.query([[0]], 2), ([[1, 2]], [[5, 6]]))


def test_a_number_is_never_given_twice(tmp_path):
    index = Index(np.eye(3))
    index.remove([0, 1, 2])
    index.save(tmp_path / "index")
    assert Index.load(tmp_path / "index").add(np.eye(3)).tolist() == [3, 4, 5]
    assert Index([[0], [1]], ids=[40, 7]).add([[2]]).tolist() == [41]


@pytest.mark.parametrize(
    "ids",
    [
        ["é", "a\0", "\ud800", ""],
        np.array(["b", "a", "d", "c"]),
        pd.Series(["b", "a", "d", "c"], dtype="category"),
        pd.Index([9, -3, 2**63 - 1, 0]),
        np.arange(4, dtype=np.uint8),
        dict.fromkeys("dcba").keys(),
        range(10, 14),
    ],
)
def test_ids_as_users_have_them(ids, tmp_path):
    Index(np.eye(4), ids=ids).save(tmp_path / "index")
    index = Index.load(tmp_path / "index")
    assert index.query(np.eye(4), 1, among=ids)[1].ravel().tolist() == list(ids)
    index.remove(next(iter(ids)))
    assert index.ids.tolist() == list(ids)[1:]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index: index.add(np.eye(2), ["x", "a"]), "already has the id 'a'"),
        (lambda index: index.add(np.eye(2), ["x", "x"]), "'x' is given twice"),
        (lambda index: index.add(np.eye(2), ["x"]), "2 rows but 1 ids"),
        (lambda index: index.add(np.eye(2), "xy"), "2 rows but 1 ids"),
        (lambda index: index.add(np.eye(2), {"x", "y"}), "has no order"),
        (lambda index: index.add(np.eye(2)), "each new row needs one"),
        (lambda index: index.add(np.eye(2), [1, 2]), "ids are strings, and 1 is not"),
        (lambda index: index.add(np.eye(2), [1, "x"]), "all integers or all strings"),
        (lambda index: index.add(np.eye(2), [1.0, 2.0]), "one of them is 1.0"),
        (lambda index: index.add(np.eye(2), ["x", None]), "one of them is None"),
        (lambda index: index.add(np.eye(2), np.array([2**63, 1], "u8")), "does not fit in int64"),
        (lambda index: index.add([[0, 0], [0, np.nan]], ["x", "y"]), "rows contains NaN"),
        (lambda index: index.add(np.eye(3), list("xyz")), "has 3 columns"),
        (lambda index: index.remove(["a", "gone"]), "no id 'gone'"),
        (lambda index: index.remove(["a", "a"]), "'a' is given twice"),
        (lambda index: index.remove([True, False]), "one of them is True"),
        (lambda index: index.remove(np.array([["a"]])), "flat list"),
        (lambda index: index.query([[0, 0]], 1, among=["x", "y", "a"]), "'x', nor 1 more"),
        (lambda index: index.query([[0, 0]], 2, among=["a", "a"]), "among has 1 row\\."),
        (lambda index: Index(np.eye(3)).query(k=1, among=[0, 1, 1]), "a 0 or 1 for each row"),
        (lambda index: index.query([[0, 0]], 1, among=[True]), "1 truth values"),
    ],
)
def test_a_refusal_changes_nothing(change, message, no_compactor):
    index = Index([[0, 1], [9, 9]], ids=["a", "gone"])
    index.add([[0, 2]], "b"), index.remove("gone")
    with pytest.raises(InputError, match=message):
        change(index)
    assert_same(index.query([[0, 0]], len(index)), ([[1, 2]], [["a", "b"]]))


@pytest.mark.parametrize("metric", ["cosine", "inner_product", "jaccard", "canberra", "gower"])
def test_errors_call_added_rows_by_their_name(metric):
    with pytest.raises(InputError, match="rows contains infinity"):
        Index(np.eye(2), metric).add([[0, np.inf]])


@pytest.mark.parametrize("kind", [int, str])
def test_an_id_that_is_repeated_among_many(kind, no_compactor):
    ids, rows = [kind(each) for each in [77, *range(1, 3000)]], np.zeros((3000, 1))
    index = Index([[0]], ids=[kind(0)])
    for change in (lambda: Index(rows, ids=ids), lambda: index.add(rows, ids)):
        with pytest.raises(InputError, match=f"{kind(77)!r} is given twice"):
            change()
    assert index.add(rows[1:], ids[1:]).tolist() == index.ids[1:].tolist() == ids[1:]


def test_the_search_that_checked_added_rows_serves_the_next_query(monkeypatch, no_compactor):
    (index := Index([[0], [5]])).add([[2]])
    monkeypatch.setattr(mutable.ShardSpec, "build", None)
    assert index.query([[2]], 3)[1].tolist() == [[2, 0, 1]]


def test_ids_may_come_back_during_a_compaction(monkeypatch, no_compactor):
    index, compacted = Index(np.arange(9)[:, None]), mutable.MutableRows._compacted

    def overtaken(*arguments):
        index.remove(range(1, 8)), index.add(np.arange(11, 18)[:, None], range(1, 8))
        return compacted(*arguments)

    monkeypatch.setattr(mutable.MutableRows, "_compacted", overtaken)
    monkeypatch.setattr(id_tables, "_FEW_IDS", 4)
    index.remove(0), index.compact()
    assert_same(index.query([[0]], 3, among=[1, 7, 8]), ([[8, 11, 17]], [[8, 1, 7]]))


def test_what_cannot_start_empty_or_change(tmp_path):
    for metric in ("seuclidean", "mahalanobis", "gower"):
        with pytest.raises(InputError, match="from X, which has no rows"):
            Index(np.empty((0, 2)), metric)
    with pytest.raises(InputError, match="p must be"):
        Index(np.empty((0, 2)), "minkowski", metric_params={"p": -1})
    with pytest.raises(InputError, match="has 0 rows"):
        Index(np.empty((0, 2)), "mahalanobis", metric_params={"V": np.eye(2)}).query([[0, 0]], 1)
    with pytest.raises(InputError, match="column for each row"):
        Index(np.eye(2), "precomputed").remove(0)
    np.save(tmp_path / "rows.npy", np.eye(40))
    with forced_route("streamed"):
        index = Index(np.load(tmp_path / "rows.npy", "r"), ids=range(1, 41))
    with pytest.raises(InputError, match="stay in their file"):
        index.add(np.eye(40))
    assert index.query(np.eye(40)[7:8], 2, among=[3, 8, 9])[1].tolist() == [[8, 3]]


def test_a_recall_holds_or_the_search_is_exact(approximate_when_small):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(6000, 6))
    index, exact = Index(rows[:4000], recall=0.8), Index(rows[:4000])
    queries, among = rows[5000:], np.arange(0, 4000, 9)
    assert index.freeze().basis == "training rows"
    assert_same(index.query(queries, among=among), exact.query(queries, among=among))
    assert index.recall_bound.basis == "exact"
    for each in (index, exact):
        each.add(rows[4000:5000]), each.remove(among)
    settle(index)
    for each in (index, pickle.loads(pickle.dumps(index))):
        assert_same(each.query(queries), exact.query(queries))
        assert "added or removed" in str(each.recall_bound)
    assert index.freeze().basis == "training rows"
    found, truth = index.query(queries)[1], exact.query(queries)[1]
    assert 0.8 <= (found[:, :, None] == truth[:, None]).any(axis=2).mean() < 1


@pytest.mark.parametrize("asked", [False, True])
def test_nothing_waits_for_a_compaction(asked, monkeypatch):
    began, may_end, compacted = threading.Event(), threading.Event(), mutable.MutableRows._compacted

    def held(*arguments):
        began.set()
        assert may_end.wait(60)
        return compacted(*arguments)

    monkeypatch.setattr(mutable.MutableRows, "_compacted", held)
    rows = np.random.default_rng(0).normal(size=(4100, 3))
    with forced_route("screen"):
        index = Index(rows[:4000])
    if asked:
        monkeypatch.setattr(mutable.MutableRows, "owe", lambda *_: None)
    index.query(rows[:1]), index.remove(range(300))
    (caller := threading.Thread(target=index.compact if asked else None)).start()
    assert began.wait(60)
    index.add(rows[4000:]), index.remove([300, 4001])
    kept = np.setdiff1d(np.arange(301, 4100), [4001])
    expected = Index(rows[kept], ids=kept).query(rows[::50])
    assert_same(index.query(rows[::50]), expected)
    assert_same(index.query(rows[::50], among=kept), expected)
    may_end.set()
    caller.join(), settle(index)
    assert index._now().size < 3800 and index.route == "screen"
    assert_same(index.query(rows[::50]), expected)


def test_queries_alone_lead_to_a_compaction():
    index = Index(np.random.default_rng(0).normal(size=(1000, 3)))
    index.add([[0, 0, 0]])
    assert not index._now().is_compact
    for _ in range(2000):
        index.query([[1, 1, 1]])
    settle(index)
    assert index._now().is_compact


def test_each_answer_is_of_one_moment():
    """A window slides over the rows, so any moment's rows are a run of them."""
    rng, size, steps = np.random.default_rng(0), 200, 400
    rows, queries = rng.normal(size=(size + steps, 4)), rng.normal(size=(30, 4))
    index, done = Index(rows[:size]), [0]
    distances, order = oracle.nearest(rows, queries, len(rows))

    def answer_at(changes):
        inside = (changes // 2 <= order) & (order < size + (changes + 1) // 2)
        return [each[inside].reshape(len(queries), -1)[:, :40] for each in (distances, order)]

    def read():
        while (before := done[0]) < 2 * steps:
            found = index.query(queries, 40)
            moments = map(answer_at, range(before, done[0] + 2))
            assert any(all(map(np.array_equal, found, each)) for each in moments)

    with ThreadPoolExecutor() as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            for step in range(steps):
                index.add(rows[size + step][None])
                done[0] += 1
                index.remove(step)
                done[0] += 1
        finally:
            done[0] = 2 * steps
    for reader in readers:
        reader.result()


def test_writers_share_the_numbers():
    index = Index(np.empty((0, 1)))
    with ThreadPoolExecutor(4) as pool:
        ids = np.concatenate(list(pool.map(lambda value: index.add([[value]]), range(400))))
    assert sorted(ids) == list(range(400))
    assert index.query(np.arange(400)[:, None], 1)[1].ravel().tolist() == ids.tolist()


def test_a_deleted_index_frees_its_rows_at_once(no_compactor):
    index = Index(np.eye(3))
    index.add(np.eye(3)), index.query(k=1)
    engine = weakref.ref(index._now().segments[0].backend)
    gc.disable()
    try:
        del index
        assert engine() is None
    finally:
        gc.enable()
