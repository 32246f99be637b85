import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from vicinal import KNeighborsClassifierCV, KNeighborsRegressorCV
from vicinal.estimators.tuned import best_choice, means_by_k, winners_by_k
from vicinal.learning.votes import (
    TIE_BREAKS,
    WEIGHTINGS,
    neighbor_weights,
    weighted_means,
    winning_classes,
)

WIDTH = 20


@pytest.fixture
def distances():
    """Sorted rows, with ties and exact matches."""
    return np.sort(np.random.default_rng(0).integers(0, 60, (7000, WIDTH)) / 7)


def at_every_k(vote, distances, labels):
    return np.array(
        [
            [
                vote(labels[:, :k], neighbor_weights(distances[:, :k], weighting))
                for k in range(1, WIDTH + 1)
            ]
            for weighting in WEIGHTINGS
        ]
    )


@pytest.mark.parametrize("tie_break", TIE_BREAKS)
@pytest.mark.parametrize("n_classes", [2, 12])
def test_running_winners_equal_a_vote_at_each_k(distances, tie_break, n_classes):
    labels = np.random.default_rng(1).integers(0, n_classes, distances.shape)
    winners = at_every_k(lambda *table: winning_classes(*table, tie_break), distances, labels)
    assert_array_equal(winners_by_k(distances, labels, tie_break), winners.transpose(0, 2, 1))


def test_running_means_equal_a_mean_at_each_k(distances):
    targets = np.random.default_rng(2).normal(size=distances.shape)
    means = at_every_k(weighted_means, distances, targets)
    assert_array_equal(means_by_k(distances, targets), means.transpose(0, 2, 1))


@pytest.mark.parametrize("scale", [2.0**700, 2.0**-700, 0.0])
def test_regression_losses_scale_with_the_targets(scale):
    rng = np.random.default_rng(3)
    X, y = rng.integers(0, 60, (7000, 2)), rng.normal(size=7000)  # several blocks of votes
    plain, scaled = (KNeighborsRegressorCV(WIDTH).fit(X, each) for each in (y, y * scale))
    for weighting in WEIGHTINGS:
        assert_array_equal(scaled.losses_[weighting], plain.losses_[weighting] * scale)


def test_memory_does_not_grow_with_the_classes():
    y = np.arange(7000) // 2  # each row's one classmate is its copy
    X = y[:, None].astype(float)
    model = KNeighborsClassifierCV(WIDTH).fit(X, y % 2)  # imports what it needs
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.losses_["uniform"][0] == 0
    assert peak < 20e6


def test_equal_losses_go_to_the_smallest_k_then_uniform():
    assert best_choice(np.array([[3, 2, 1.0], [3, 1, 1]])) == (2, "distance", 1)
    assert best_choice(np.array([[3, 1, 1.0], [3, 1, 1]])) == (2, "uniform", 1)
