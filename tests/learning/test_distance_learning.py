"""The parts of the learned distance, each against a slow and obvious reference."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from vicinal.data.dataset import Features
from vicinal.learning import folds
from vicinal.learning.curves import locate, on_curves
from vicinal.learning.distance_tuning import choose_distance
from vicinal.learning.distances.nca import Batch, SoftVote
from vicinal.learning.distances.plain import ZScores
from vicinal.learning.distances.weighted import _heights, _rise_gradient
from vicinal.learning.training_set import TrainingSet, numbered_groups
from vicinal.learning.vote_tuning import FALLOFFS, KS, local_linear_shifts, tune_vote


def training_set(n, n_classes, groups=None, **more):
    rng = np.random.default_rng(0)
    cells = Features(rng.normal(size=(n, 3)), rng.integers(6, size=(n, 1), dtype=np.int32))
    targets = rng.integers(n_classes, size=n) if n_classes else rng.normal(size=n)
    groups = np.arange(n) if groups is None else numbered_groups(rng.integers(groups, size=n))
    return TrainingSet(cells, targets, n_classes, groups, **more)


def plain(training):
    return ZScores.of(training.features, len(training))


def by_means(training):
    start = plain(training)
    start = replace(start, mean_columns=np.zeros(1, np.int32), weights=np.append(start.weights, 1))
    return start.for_fold(training)


def slopes(function, point):
    steps = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    rises = [function(point + step) - function(point - step) for step in steps]
    return np.reshape(rises, point.shape) / 2e-6


@pytest.mark.parametrize("metric", ["manhattan", "euclidean"])
@pytest.mark.parametrize(("n_classes", "balanced"), [(0, False), (3, False), (3, True)])
@pytest.mark.parametrize("count", [7, 8])
def test_the_gradient_is_that_of_the_vote_by_other_groups(metric, n_classes, balanced, count):
    training = training_set(40, n_classes, groups=6, balanced=balanced)
    queries, voters = slice(count), slice(count, None)

    def loss(vectors):
        name = metric.replace("manhattan", "cityblock")
        weights = np.exp(-cdist(vectors[queries], vectors[voters], name))
        weights *= training.groups[queries, None] != training.groups[voters]
        if balanced:
            weights /= np.bincount(training.targets)[training.targets[voters]]
        shares = weights / weights.sum(axis=1, keepdims=True)
        if n_classes:
            right = (shares * (training.targets[queries, None] == training.targets[voters])).sum(
                axis=1
            )
            return -np.log(right + 0.01).mean()
        values = training.standard_targets
        return np.log(np.mean((shares @ values[voters] - values[queries]) ** 2)) / 2

    vectors = training.features.numbers
    batch = Batch(0, np.arange(40), count)
    gradient = SoftVote(training, metric, 3).gradient(batch, vectors.astype(np.float32))
    np.testing.assert_allclose(gradient, slopes(loss, vectors), atol=2e-4)


@pytest.mark.parametrize("metric", ["manhattan", "euclidean"])
def test_the_gradient_does_not_depend_on_the_order_of_many_voters(metric):
    training = training_set(2500, 2)
    vote, vectors = SoftVote(training, metric, 3), training.features.numbers.astype(np.float32)
    rows = np.r_[:5, 2499:4:-1]
    gradient = vote.gradient(Batch(0, np.arange(2500), 5), vectors)
    assert gradient.any(axis=1).all()
    turned = vote.gradient(Batch(0, rows, 5), vectors[rows])
    np.testing.assert_allclose(turned, gradient[rows], rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(("n", "early"), [(5000, 1024), (12_000, 2000), (30_000, 4096)])
def test_the_early_batches_have_fewer_voters_and_none_twice(n, early):
    batches = SoftVote(training_set(n, 2), "euclidean", 3).batches(np.random.default_rng(0), False)
    counts = [len({*each.rows[each.n_queries :].tolist()}) for each in batches]
    assert counts == [early] * 150 + [4096] * 150


def test_a_query_with_no_earlier_row_pulls_on_none():
    training = training_set(80, 0, times=np.arange(80.0))
    vectors = training.features.numbers.astype(np.float32)
    assert (
        not SoftVote(training, "euclidean", 3).gradient(Batch(0, np.arange(80), 1), vectors).any()
    )


def test_later_rows_do_not_pull_on_earlier_ones():
    training = training_set(80, 2, times=np.arange(80.0))
    rows = np.r_[35, np.arange(80)]
    vectors = training.features.numbers[rows].astype(np.float32)
    gradient = SoftVote(training, "manhattan", 3).gradient(Batch(0, rows, 1), vectors)[1:]
    assert gradient[:30].any()
    assert not gradient[30:].any()


def test_the_gradient_of_a_curve():
    rng = np.random.default_rng(0)
    knots, values, pulls = np.sort(rng.normal(size=(2, 33))), *rng.normal(size=(2, 50, 2))
    where, rises = locate(values, knots), rng.random((2, 32))
    curve = on_curves(_heights(rises), *where)[:, 1]
    np.testing.assert_allclose(curve, np.interp(values[:, 1], knots[1], _heights(rises)[1]))
    expected = slopes(lambda each: np.sum(pulls * on_curves(_heights(each), *where)), rises)
    np.testing.assert_allclose(_rise_gradient(pulls, *where, knots.shape), expected, atol=1e-6)


@pytest.mark.parametrize("groups", [None, 2, 3, 150])
@pytest.mark.parametrize("timed", [False, True])
def test_no_row_is_predicted_from_its_group_or_from_later_rows(groups, timed):
    training = training_set(600, 2, groups, times=np.arange(600.0) // 7 if timed else None)
    distance = by_means(training)
    all_folds = [
        *folds.held_out_folds(training, 100),
        *folds.leave_one_out_folds(training, 500, hide_labels=True),
    ]
    found = folds.find_neighbors(training, distance, all_folds, 20)
    for fold, (queries, _, indices, _) in zip(all_folds, found, strict=True):
        assert indices.shape == (len(queries), 20)
        assert len(queries) > 10
        assert (training.groups[indices] != training.groups[queries, None]).all()
        assert not np.isin(training.groups[queries], training.groups[fold.known]).any()
        if timed:
            assert training.times[indices].max() < training.times[queries].min()


@pytest.mark.parametrize(
    ("quiet", "expected"),
    [(slice(200, 300), [(100, 199), (300, 399)]), (slice(300, 400), [(150, 224), (225, 299)])],
)
def test_periods_with_one_target_do_not_judge(quiet, expected):
    training = training_set(400, 2, times=np.arange(400.0))
    training.targets[quiet], training.targets[quiet.start - 1] = 0, 1
    asked = [training.times[each.queries] for each in folds.held_out_folds(training, 400)]
    assert [(times.min(), times.max()) for times in asked] == expected


def test_level_means_read_only_the_known_rows():
    training, known = training_set(300, 2), np.arange(300) < 200
    flipped = replace(training, targets=np.where(known, training.targets, 1 - training.targets))
    first, second = (by_means(training).for_fold(each, known).means for each in (training, flipped))
    assert np.array_equal(first, second)
    codes = 2.0 * (training.targets[known] == 0)
    own = (codes - codes.mean())[training.features.categories[known, 0] == 4]
    assert first[0, 4] == pytest.approx(own.sum() / (len(own) + 10))
    assert first[0, -1] == 0


def test_a_column_that_only_identifies_groups_gets_little_weight():
    rng = np.random.default_rng(0)
    groups = rng.integers(150, size=1500)
    signal, luck, badge = rng.normal(size=(3, 150))[:, groups]
    cells = Features(
        np.c_[signal + 0.3 * rng.normal(size=1500), badge], np.empty((1500, 0), np.int32)
    )

    def badge_share(groups):
        training = TrainingSet(
            cells, (signal + 0.5 * luck > 0).astype(np.intp), 2, numbered_groups(groups)
        )
        spreads = (
            choose_distance(training, rng, "manhattan").distance.coordinates(cells).std(axis=0)
        )
        return 1 - spreads[0] / spreads.sum()

    assert badge_share(groups) < 0.55 < 0.8 < badge_share(np.arange(1500))


@pytest.mark.parametrize(("n_classes", "balanced"), [(0, False), (4, False), (4, True)])
def test_the_losses_are_those_of_leaving_each_group_out(n_classes, balanced):
    training = training_set(150, n_classes, groups=90, balanced=balanced)
    distance = plain(training)
    tuned = tune_vote(training, distance, 1000, ())
    points, queries = distance.coordinates(training.features), tuned.queries
    distances = cdist(points[queries], points)
    distances[training.groups[queries, None] == training.groups] = np.inf
    order, distances = distances.argsort(axis=1), np.sort(distances, axis=1)
    truth = np.eye(4)[training.targets] if n_classes else training.standard_targets[:, None]
    by_row = 1 / np.bincount(training.targets)[training.targets] if balanced else np.ones(150)
    by_query = 1 / (truth[queries] @ truth[queries].sum(axis=0)) if balanced else None
    for row, (power, share) in enumerate(FALLOFFS):
        weights = (distances + share * np.median(distances[:, :10])) ** -power * by_row[order]
        for column, k in enumerate(KS):
            shares = weights[:, :k] / weights[:, :k].sum(axis=1, keepdims=True)
            misses = np.einsum("qk,qkc->qc", shares, truth[order[:, :k]]) - truth[queries]
            expected = np.average((misses**2).sum(axis=1), weights=by_query)
            assert tuned.losses[row, column] == pytest.approx(expected)


@pytest.mark.parametrize(("width", "rows"), [(1, 1), (2, 16), (5, 30), (40, 30), (7, 100)])
@pytest.mark.parametrize(("dtype", "unit"), [(np.float32, 1), (float, 1e200), (float, 1e-200)])
def test_a_local_fit_is_a_ridge_regression_weighted_by_rank(width, rows, dtype, unit):
    rng = np.random.default_rng(0)
    points, queries = (rng.normal(size=(n, width)).astype(dtype) for n in (60, 3))
    indices, targets = rng.integers(60, size=(3, 50)), rng.normal(size=(3, 50))
    shifts = local_linear_shifts(queries * unit, points * unit, indices, targets, rows, 0.3)
    count = min(rows, 50)
    weights = 1 / (1 + 8 * np.arange(count) / count) ** 2
    for query, near, y, found in zip(queries, points[indices], targets, shifts, strict=True):
        moments = np.cov(np.c_[near, y][:count].T, aweights=weights, bias=True)
        scatter = moments[:-1, :-1]
        penalty = (0.3 * scatter.diagonal().mean() + 1e-12) * np.eye(width)
        expected = (query - near) @ np.linalg.solve(scatter + penalty, moments[:-1, -1])
        span = np.ptp(y[:count])
        np.testing.assert_allclose(found, expected.clip(-span, span), atol=1e-6)


def test_a_local_fit_carries_linear_targets_to_the_query():
    rng = np.random.default_rng(0)
    points, queries, slope = rng.normal(size=(30, 3)), 0.1 * rng.normal(size=(4, 3)), [1, -2, 3]
    points[:, 0] *= 0.1
    indices = np.tile(np.argsort(np.abs(points @ slope)), (4, 1))
    targets = (points @ slope)[indices]
    moved = targets + local_linear_shifts(queries, points, indices, targets, 30, 1e-9)
    np.testing.assert_allclose(moved, np.tile(queries @ slope, (30, 1)).T, atol=1e-5)
    assert not local_linear_shifts(queries, np.ones((30, 3)), indices, targets, 30, 0.3).any()
