"""Inputs on which a bound is tight, so that an error term left out loses a row."""

import numpy as np
import pytest
from oracle import assert_same, nearest

from vicinal import Index
from vicinal.kernels.rows import as_rows
from vicinal.kernels.screen.sketches import (
    ERROR,
    NO_INT16,
    STEP,
    int16_sketches,
    new_sketches,
    sketch_rows,
)
from vicinal.search.exact import screen


@pytest.mark.parametrize("size", [32, 64])
@pytest.mark.parametrize("route", ["projected"], indirect=True)
def test_rows_whose_codes_all_round_along_the_leading_axis(route, monkeypatch, size):
    axis, base = np.r_[np.tile([1.0, -1], 31), 0, 0], np.r_[np.full(62, 4000.5), 0, 0]
    base[62] = np.sqrt(32_000**2 - base @ base)
    axes = np.linalg.qr(np.c_[axis, np.random.default_rng(0).normal(size=(64, 30))])[0].T
    monkeypatch.setattr(screen, "find_center", lambda _rows: (np.zeros(64), 1.0))
    monkeypatch.setattr(screen, "leading_axes", lambda *_: (axes, 1.0))
    index = Index(base + np.outer(np.linspace(-1e-3, 1e-3, size), axis))
    assert len(index.query_radius([base - 1e-4 * axis], 0.1)[1][0]) == size


def test_squares_that_float32_rounds_up_from_almost_nothing():
    rows = np.array([[0], [2.9e-23], [1]]) * np.ones(8)
    assert Index(rows).query_radius(rows[:1], 8.3e-23)[1][0].tolist() == [0, 1]


@pytest.mark.parametrize("width", [48, 131, 3000])
def test_each_sketch_is_within_its_stated_error(width):
    rng = np.random.default_rng(width)
    values = rng.standard_t(3, (200, width)) * 10.0 ** rng.integers(-30, 30, (200, 1))
    rows, ids, int8s = as_rows(values), np.arange(200), new_sketches(200, width, np.int8)
    center = np.zeros(int8s.codes.shape[1])
    sketch_rows(rows, ids, center, center.copy(), NO_INT16, int8s, ids)
    for codes, measures in (int8s, int16_sketches(rows, ids, center)):
        gaps = codes[:, :width] * measures[:, STEP, None].astype(np.longdouble) - values
        errors = np.sqrt((gaps**2).sum(axis=1))
        assert (errors <= measures[:, ERROR]).all()
        assert (errors > measures[:, ERROR] / 3).all()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("dtype", "level"), [(np.uint8, 254), (np.int8, -128)])
@pytest.mark.parametrize("width", [49, 32_768])
@pytest.mark.parametrize("route", ["screen"], indirect=True)
def test_bytes_far_from_the_origin_as_their_own_sketch(route, metric, dtype, level, width):
    """The products are at their largest, and all but cancel."""
    rows = np.full((40, width), level, dtype)
    rows[np.arange(40), np.arange(40)] += 1
    mean = rows.mean(axis=0)
    rows[-2:] = ~rows[-2:]  # at the other end of the range
    queries = np.array([mean, mean * (1 + 2.0**-40), mean + 1e-9 * (rows[3] - mean), rows[-1]])
    index, expected = Index(rows, metric), nearest(rows, queries, 40, metric)
    assert_same(index.query(queries, 3), [part[:, :3] for part in expected])
    radii = expected[0][:, 20]
    assert np.array_equal(
        index.count_radius(queries, radii), np.sum(radii >= expected[0].T, axis=0)
    )
