"""The printed bounds, against distributions on which a fitted model's true error is known.

Each population is a finite set of points, so a model's error on it is a sum and not an estimate.
"""

import numpy as np
import pytest
from scipy.stats import binom, norm

import vicinal

TRIALS = 200
# At a true failure rate of 5%, more failures than this have a chance below 1 in 1,000.
MOST_FAILURES = binom.isf(0.001, TRIALS, 0.05)


class Population:
    """Points with their chances of being drawn, and of having label 1."""

    def __init__(self, points, frequent_share=0.0):
        self.points = points
        self.chances = np.full(len(points), (1 - frequent_share) / len(points))
        self.chances[0] += frequent_share
        self.positive = np.where(points[:, 0] > 0, 0.85, 0.15)
        if frequent_share:
            self.positive[0] = 0.5

    def sample(self, rng, n):
        rows = rng.choice(len(self.points), n, p=self.chances)
        return self.points[rows], (rng.random(n) < self.positive[rows]).astype(int)

    def error(self, model):
        says_one = model.predict(self.points) == 1
        return self.chances @ np.where(says_one, 1 - self.positive, self.positive)


CLOUD = np.random.default_rng(0).normal(size=(1500, 2))
GRID = np.array([(a, b) for a in (-1.0, 1.0) for b in (0.0, 1.0, 2.0)])
SOURCES = {
    "independent rows": (Population(CLOUD), 200, 1),
    "every row copied once": (Population(CLOUD), 400, 2),
    "every row copied five times": (Population(CLOUD), 100, 6),
    "one frequent noisy row": (Population(CLOUD, frequent_share=0.3), 200, 1),
    "a coarse table": (Population(GRID), 200, 1),
}


@pytest.mark.parametrize("source", SOURCES)
def test_the_error_bound_fails_no_more_often_than_chance_allows(source):
    population, n, copies = SOURCES[source]
    rng, margins = np.random.default_rng(1), []
    for _ in range(TRIALS):
        X, y = population.sample(rng, n)
        model = vicinal.fit(X.repeat(copies, axis=0), y.repeat(copies))
        margins.append(model.guarantee.bound - population.error(model))
    assert np.count_nonzero(np.array(margins) < 0) <= MOST_FAILURES
    assert np.median(margins) < 0.2, "a bound must also say something"


def test_the_tolerance_bound_fails_no_more_often_than_chance_allows():
    rng, coverages = np.random.default_rng(2), []
    means, noise = np.sin(2 * CLOUD[:, 0]), 0.1 + 0.3 * np.abs(CLOUD[:, 1])
    for _ in range(TRIALS):
        rows = rng.integers(len(CLOUD), size=200)
        model = vicinal.fit(CLOUD[rows], rng.normal(means[rows], noise[rows]))
        predictions, bound = model.predict(CLOUD), model.guarantee.bound
        within = norm.cdf(predictions + bound, means, noise)
        coverages.append(np.mean(within - norm.cdf(predictions - bound, means, noise)))
    assert np.count_nonzero(np.array(coverages) < 0.9) <= MOST_FAILURES
    assert np.median(coverages) < 0.99, "a bound must also say something"
