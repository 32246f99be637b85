import numpy as np
import pytest

from vicinal import Index
from vicinal.data.dataset import Examples, Features, Schema, Target
from vicinal.model.split.synthetic import interpolated_rows


def marks(rows, classes, task="classification"):
    features = Features(rows, np.empty((len(rows), 0), np.int32))
    examples = Examples(features, classes.astype(np.int64), np.arange(len(rows)))
    return interpolated_rows(examples, Schema(Target("y", task), row_shape=rows.shape[1:]))


def oversampled(rng, rows, sizes, fold):
    """The last rows form classes of these sizes, to which SMOTE adds `fold` times as many."""
    classes = np.repeat(np.arange(len(sizes) + 1), [len(rows) - sum(sizes), *sizes])
    parts, labels = [rows], [classes]
    for label, size in enumerate(sizes, 1):
        own, count = rows[classes == label], int(fold * size)
        starts = rng.integers(size, size=count)
        ends = Index(own).query(None, 5)[1][starts, rng.integers(5, size=count)]
        parts.append(own[starts] + rng.random((count, 1)) * (own[ends] - own[starts]))
        labels.append(np.full(count, label))
    order = rng.permutation(sum(map(len, parts)))
    return np.vstack(parts)[order], np.hstack(labels)[order], order >= len(rows)


@pytest.mark.parametrize(
    ("width", "decimals", "sizes", "fold"),
    [
        (3, 4, [60], 8),
        (5, 3, [200], 0.3),
        (8, 2, [60], 8),
        (8, 6, [20], 100),
        (8, 4, [15, 40, 90], 5),
        (100, 3, [60], 4),
    ],
)
@pytest.mark.parametrize("scaled", [False, True])
def test_the_synthetic_rows_are_marked_and_no_others(width, decimals, sizes, fold, scaled):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(600, width)) * (np.logspace(0, 4, width) if scaled else 1)
    rows, classes, made = oversampled(rng, rows, sizes, fold)
    marked = marks(rows.round(decimals), classes)
    # A row within rounding of an original may stay in its place.
    assert marked[made].mean() > 0.98 and marked[~made].sum() <= (decimals == 2)


@pytest.mark.parametrize("kind", ["interpolated", "truncated", "copied", "missing"])
def test_whole_numbers_and_missing_cells_do_not_hide_them(kind):
    rng = np.random.default_rng(0)
    whole = np.c_[rng.integers(18, 90, 600), rng.integers(2, size=600), rng.integers(900, size=600)]
    # SMOTE-NC leaves the codes of categories out of its distance.
    rows = np.c_[whole * (kind != "copied"), rng.normal(size=(600, 6))]
    rows, classes, made = oversampled(rng, rows, [80], 5)
    if kind == "truncated":
        rows[:, :3] = np.trunc(rows[:, :3])
    elif kind == "copied":
        rows[:, :3] = whole[rng.integers(600, size=len(rows))]
    elif kind == "missing":
        rows[rng.random(rows.shape) < 0.03] = np.nan
    marked = marks(rows.round(4), classes)
    assert marked[made].mean() > 0.97 and not marked[~made].any()


def resampled(rng, step):
    knots = rng.normal(size=(600, 5)).cumsum(axis=0)
    return np.column_stack([np.interp(np.arange(600) / step, range(600), at) for at in knots.T])


NATURAL = {
    "two columns": lambda rng: rng.normal(size=(600, 2)),
    "three columns": lambda rng: rng.normal(size=(600, 3)),
    "likert": lambda rng: rng.integers(1, 6, (600, 10)),
    "integers": lambda rng: rng.integers(40, size=(600, 3)),
    "grid": lambda _: 0.37 * np.indices((9, 9, 9)).reshape(3, -1).T,
    "line": lambda rng: rng.normal(size=(600, 1)) * [1, 1, 3, -5],
    "plane": lambda rng: rng.normal(size=(600, 2)) @ rng.normal(size=(2, 6)),
    "curve": lambda rng: rng.uniform(1, 4, (600, 1)) ** [0.5, 1, 2, 3],
    "rays": lambda rng: rng.uniform(0, 9, (600, 1)) * np.tile(rng.normal(size=(6, 4)), (100, 1)),
    "mostly zeros": lambda rng: rng.exponential(size=(600, 6)) * (rng.random((600, 6)) < 0.25),
    "duplicates": lambda rng: rng.normal(size=(80, 5))[rng.integers(80, size=600)],
    "empty columns": lambda rng: rng.normal(size=(600, 6)) * [1, 1, 1, 1, 0, np.nan],
    "waves": lambda _: np.sin(np.arange(600)[:, None] / [20, 33, 57, 91]),
    "midpoints": lambda rng: resampled(rng, 2),
    "resampled": lambda rng: resampled(rng, 7.3),
}


@pytest.mark.parametrize("kind", NATURAL)
@pytest.mark.parametrize("decimals", [2, pytest.param(6, marks=pytest.mark.slow)])
def test_natural_rows_are_not_marked(kind, decimals):
    rng = np.random.default_rng(0)
    rows = NATURAL[kind](rng).round(decimals)
    classes, order = np.arange(len(rows)) // 100 % 2, rng.permutation(len(rows))
    assert not marks(rows, classes).any() and not marks(rows[order], classes[order]).any()


def test_a_regression_has_no_classes_to_oversample():
    rng = np.random.default_rng(0)
    rows, classes, _ = oversampled(rng, rng.normal(size=(600, 8)), [60], 8)
    assert not marks(rows, classes, "regression").any()
