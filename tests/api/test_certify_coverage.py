"""The bounds of `certify`, on sources whose true error is known.

VICINAL_TRIALS sets the number of samples, and with -s each test prints its count of failures.
"""

import os

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from sklearn.tree import DecisionTreeClassifier

import vicinal

TRIALS = int(os.environ.get("VICINAL_TRIALS", "60"))
POINTS = pd.DataFrame(np.random.default_rng(0).normal(size=(4000, 2)), columns=["a", "b"])
POSITIVE = np.where(POINTS["a"] > 0, 0.8, 0.2)


def sample(rng, n_groups, size):
    """A group's rows share a point and a label, and a tree that knows one knows them all."""
    drawn = rng.integers(len(POINTS), size=n_groups)
    groups = rng.permutation(np.arange(n_groups * size) // size)
    labels = (rng.random(n_groups) < POSITIVE[drawn]).astype(int)
    rows = POINTS.iloc[drawn[groups]].reset_index(drop=True)
    # The tree is not given the noise, which only keeps the rows from being copies.
    return rows.assign(c=rng.normal(size=len(rows)), patient_id=groups + 100, y=labels[groups])


class TreeOnTwoColumns(DecisionTreeClassifier):
    def fit(self, X, y):
        return super().fit(X[["a", "b"]], y)

    def predict_proba(self, X):
        return super().predict_proba(X[["a", "b"]])

    def predict(self, X):
        return super().predict(X[["a", "b"]])


def estimator_margin(rng, size):
    result = vicinal.certify(sample(rng, 200, size), target="y", model=TreeOnTwoColumns())
    answers = result.estimator.predict(POINTS.assign(c=0.0))
    return result.guarantee.bound - np.where(answers == 1, 1 - POSITIVE, POSITIVE).mean()


def predictions_margin(rng, size):
    rows = sample(rng, 80, size)
    rows = rows[["patient_id", "y"]].assign(guess=rows["a"] > 0)
    return vicinal.certify(rows, target="y", predictions="guess").guarantee.bound - 0.2


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 5], ids=["independent rows", "groups of five"])
@pytest.mark.parametrize("margin", [estimator_margin, predictions_margin])
def test_the_bound_fails_no_more_often_than_it_says(margin, size):
    margins = np.array([margin(np.random.default_rng(seed), size) for seed in range(TRIALS)])
    failures = np.count_nonzero(margins < 0)
    print(f"\n{margin.__name__}, groups of {size}: {failures} of {TRIALS} failed")
    assert failures <= binom.isf(0.001, TRIALS, 0.05)
    assert np.median(margins) < 0.2, "a bound must also say something"
