"""A screen comes back from its arrays, and arrays that do not fit give none."""

from unittest.mock import Mock

import numpy as np
import pytest
from awkward_data import narrow
from oracle import assert_same, nearest

from vicinal import Index
from vicinal.base.archive import Archive, read_archive, write_archive
from vicinal.kernels.row_filter import EVERY_ROW
from vicinal.kernels.target import CpuTarget, chosen_target
from vicinal.search.exact import cache
from vicinal.search.exact.cache import cached, restored
from vicinal.search.exact.screen import Screen

KINDS = {
    "short": (np.float16, 3, "manhattan", False),
    "sketched": (np.float16, 50, "euclidean", False),
    "bytes": (np.int8, 50, "cosine", False),
    "projected": (np.uint8, 50, "euclidean", True),
}


class Case:
    def __init__(self, dtype, width, metric, projected):
        self.rows, self.queries = narrow(dtype, width, size=1200)
        self.metric, self.projected = metric, projected
        self.engine = Index(self.rows, metric)._now().backend
        self.arrays = cached(self.build(1))

    def build(self, threads):
        engine = self.engine
        return Screen(engine.stored, engine.norm, threads, 0, 10, projected=self.projected)

    def restore(self, arrays):
        return restored(self.engine.stored, self.engine.norm, arrays)

    def answer(self, screen, k=5):
        return self.engine.nearest(self.queries, k, EVERY_ROW, screen)


@pytest.fixture(params=KINDS)
def case(request):
    return Case(*KINDS[request.param])


def test_a_saved_screen_answers_with_no_build_and_no_pilot(case, tmp_path, monkeypatch):
    write_archive(tmp_path / "saved", Archive("index", 1, {}, case.arrays))
    screen = case.restore(read_archive(tmp_path / "saved", "index", 1).arrays)
    built = case.build(1)
    assert (screen.route, screen.nbytes) == (built.route, built.nbytes)
    assert_same(case.answer(screen), nearest(case.rows, case.queries, 5, case.metric))
    monkeypatch.setattr(screen, "run", None)
    assert screen.seconds(1, 10) == built.seconds(1, 10)


def test_equal_screens_give_equal_bytes(case, monkeypatch):
    empty = np.empty

    def soiled(*arguments, **options):
        (array := empty(*arguments, **options)).reshape(-1).view(np.uint8).fill(0x55)
        return array

    monkeypatch.setattr(np, "empty", soiled)
    case.answer(screen := case.build(3), k=2)
    for again in (cached(screen), cached(case.restore(case.arrays))):
        assert list(again) == list(case.arrays)
        assert [
            name for name in again if again[name].tobytes() != case.arrays[name].tobytes()
        ] == []


def test_other_rows_and_another_norm_are_noticed(case):
    signed = case.rows.view(np.int8 if case.rows.dtype == np.uint8 else np.uint8)
    others = [Index(rows, case.metric) for rows in (case.rows[::-1], case.rows[1:], signed)]
    for engine in (index._now().backend for index in (*others, Index(case.rows, "chebyshev"))):
        assert restored(engine.stored, engine.norm, case.arrays) is None


@pytest.mark.parametrize(
    "change",
    [
        (cache, "RELEASE", "0.0.1"),
        (CpuTarget, "checksum", lambda _target: 1),
        (cache, "chosen_target", lambda: Mock(wraps=chosen_target())),  # with another name
    ],
)
def test_another_release_or_library_is_noticed(monkeypatch, change):
    case = Case(*KINDS["short"])
    monkeypatch.setattr(*change)
    assert case.restore(case.arrays) is None


def test_an_array_of_another_shape_or_type_is_refused(case):
    for name, array in case.arrays.items():
        others = {other: each for other, each in case.arrays.items() if other != name}
        assert case.restore(others) is None, name
        changed = [array[None], array.astype(np.complex128)]
        for axis in range(array.ndim):
            changed.append(np.insert(array, 0, 0, axis))
            changed += [np.delete(array, 0, axis)] if array.shape[axis] else []
        for each in changed:
            assert case.restore(others | {name: each}) is None, name


def test_an_altered_place_or_count_is_refused(case):
    rng = np.random.default_rng(0)
    for name, array in case.arrays.items():
        if array.dtype == np.int64:
            # A node may split on any column, and a leaf may have room to spare.
            is_free = name in ("tree/columns", "tree/leaf_size")
            for change in (-(2**62), -2000, 2**40) + (-1, 1) * (not is_free):
                for at in (0, array.size - 1, rng.integers(array.size)):
                    (changed := array.copy()).flat[at] += change
                    assert case.restore(case.arrays | {name: changed}) is None, (name, at, change)


def test_a_tree_with_a_cycle_or_a_leaf_too_large_is_refused(case):
    children = np.zeros_like(case.arrays["tree/children"])
    children[len(children) // 2 + 1 :] = np.arange(1, len(children), 2)
    assert case.restore(case.arrays | {"tree/children": children}) is None
    assert case.restore(case.arrays | {"tree/leaf_size": np.array(8)}) is None


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_no_codes_or_bounds_lead_a_search_astray_in_memory(case, monkeypatch):
    """They are taken on trust, so the answers may be wrong. The checked library tests the rest."""
    rng, searched = np.random.default_rng(0), 0
    radii = nearest(case.rows, case.queries, 5, case.metric)[0][:, -1]
    for name, array in case.arrays.items():
        noise = np.frombuffer(rng.bytes(array.nbytes), array.dtype).reshape(array.shape)
        changed = [~array] if array.dtype == bool else [noise]
        if array.dtype == float:
            changed += [np.full_like(array, value) for value in (np.nan, np.inf, -np.inf, -1, 0)]
        for each in changed * (array.size > 0):
            if screen := case.restore(case.arrays | {name: each}):
                searched += 1
                for ids in (case.answer(screen, k)[1] for k in (3, 20)):
                    assert ((ids >= 0) & (ids < len(case.rows))).all(), name
                monkeypatch.setattr(case.engine.planner, "choose", Mock(return_value=(screen, 0)))
                counts = case.engine.count(case.queries, radii, EVERY_ROW)
                assert counts.max() <= len(case.rows), name
    assert searched > 40
