from collections import defaultdict

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from vicinal.learning.votes import (
    TIE_BREAKS,
    WEIGHTINGS,
    class_shares,
    neighbor_weights,
    weighted_means,
    winning_classes,
)


def plain_totals(labels, weights):
    totals = defaultdict(float)
    for label, weight in zip(labels, weights, strict=True):
        totals[label] += weight
    return totals


def plain_winner(labels, weights, tie_break):
    totals = plain_totals(labels, weights)
    tied = [label for label in labels if totals[label] == max(totals.values())]
    return {"first": min(tied), "last": max(tied), "nearest": tied[0]}[tie_break]


@pytest.mark.parametrize(
    ("distances", "expected"),
    [
        ([1, 2, 4], [1, 0.5, 0.25]),
        ([0, 0, 1e-300], [1, 1, 0]),
        ([1e-320, 2e-320, 1e200], [1, 0.5, 0]),
        ([1e200, 2e200, np.inf], [1, 0.5, 0]),
        ([np.inf, np.inf, np.inf], [1, 1, 1]),
    ],
)
def test_inverse_distance_weights_at_any_scale(distances, expected):
    assert_array_equal(neighbor_weights(np.array([distances], float), "distance"), [expected])


@pytest.mark.parametrize(("tie_break", "winner"), [("first", 0), ("last", 2), ("nearest", 1)])
def test_a_tie_goes_only_to_a_tied_class(tie_break, winner):
    labels = np.array([[3, 1, 0, 2, 2, 0, 1]])
    assert winning_classes(labels, np.ones((1, 7)), tie_break) == [winner]


@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("label_type", [np.intp, np.uint8])
def test_votes_equal_a_plain_loop(weighting, label_type):
    rng = np.random.default_rng(0)
    weights = neighbor_weights(np.sort(rng.integers(0, 30, (200, 20)) / 7), weighting)
    labels = rng.integers(0, 5, weights.shape).astype(label_type)
    rows = list(zip(labels, weights, strict=True))
    for tie_break in TIE_BREAKS:
        expected = [plain_winner(*row, tie_break) for row in rows]
        assert_array_equal(winning_classes(labels, weights, tie_break), expected)
        assert_array_equal(winning_classes(labels, weights, tie_break, n_classes=6), expected)
    shares = [[plain_totals(*row)[c] / sum(row[1]) for c in range(6)] for row in rows]
    assert_array_equal(class_shares(labels, weights, 6), shares)
    assert_allclose(weighted_means(labels, weights), np.average(labels, 1, weights), rtol=1e-14)


def test_unknown_rules_are_refused():
    with pytest.raises(ValueError, match="weighting must be one of"):
        neighbor_weights(np.ones((1, 2)), "gaussian")
    with pytest.raises(ValueError, match="tie_break must be one of"):
        winning_classes(np.array([[0, 1]]), np.ones((1, 2)), "random")


@pytest.mark.parametrize("label", [-1, 3])
def test_a_label_of_no_class_is_refused(label):
    with pytest.raises(ValueError, match="from 0 to 2"):
        class_shares(np.array([[0, 1], [label, 2], [0, 1]]), np.ones((3, 2)), 3)
