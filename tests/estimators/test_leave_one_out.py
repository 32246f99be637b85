import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from vicinal.estimators.leave_one_out import (
    best_choice,
    classification_losses,
    means_by_k,
    regression_losses,
)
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
    """More queries than one block holds, with ties and exact matches."""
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
def test_error_rates_equal_a_vote_at_each_k(distances, tie_break, n_classes):
    rng = np.random.default_rng(1)
    labels = rng.integers(0, n_classes, distances.shape)
    own = rng.integers(0, n_classes, len(distances))
    winners = at_every_k(lambda *table: winning_classes(*table, tie_break), distances, labels)
    losses = classification_losses(distances, labels, own, tie_break)
    assert_array_equal(losses, (winners != own).mean(axis=2))


def test_regression_losses_equal_a_mean_at_each_k(distances):
    rng = np.random.default_rng(2)
    targets, own = rng.normal(size=distances.shape), rng.normal(size=len(distances))
    means = at_every_k(weighted_means, distances, targets)
    assert_array_equal(means_by_k(distances, targets), means.transpose(0, 2, 1))
    expected = np.sqrt(np.square(means - own).mean(axis=2))
    assert_allclose(regression_losses(distances, targets, own), expected, rtol=1e-13)


@pytest.mark.parametrize("scale", [2.0**700, 2.0**-700, 0.0])
def test_regression_losses_scale_with_the_targets(distances, scale):
    rng = np.random.default_rng(3)
    targets, own = rng.normal(size=distances.shape), rng.normal(size=len(distances))
    assert_array_equal(
        regression_losses(distances, targets * scale, own * scale),
        regression_losses(distances, targets, own) * scale,
    )


def test_memory_does_not_grow_with_the_classes(distances):
    labels = np.random.default_rng(4).integers(0, 100_000, distances.shape)
    tracemalloc.start()
    losses = classification_losses(distances, labels, labels[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert losses[0, 0] == 0
    assert peak < 20e6


def test_equal_losses_go_to_the_smallest_k_then_uniform():
    assert best_choice(np.array([[3, 2, 1.0], [3, 1, 1]])) == (2, "distance", 1)
    assert best_choice(np.array([[3, 1, 1.0], [3, 1, 1]])) == (2, "uniform", 1)


def test_an_empty_table_is_refused():
    with pytest.raises(ValueError, match="at least one query"):
        regression_losses(np.empty((0, 3)), np.empty((0, 3)), np.empty(0))
