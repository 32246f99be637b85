"""The printed bounds, against distributions on which a fitted model's true error is known.

Each population is a finite set of points, so a model's error on it is a sum and not an estimate.
VICINAL_TRIALS sets the number of samples, and with -s each test prints its count of failures.
"""

import os

import numpy as np
import pytest
from scipy.stats import binom, norm

import vicinal
from vicinal.model.guarantee.drift import anytime_lower_bound

TRIALS = int(os.environ.get("VICINAL_TRIALS", "60"))
# At a true failure rate of 5%, more failures than this have a chance below 1 in 1,000.
MOST_FAILURES = binom.isf(0.001, TRIALS, 0.05)


def check(name, margins, widest):
    """`margins` holds how far each bound lay above the truth."""
    failures = np.count_nonzero(np.array(margins) < 0)
    print(f"\n{name}: {failures} of {TRIALS} failed, median margin {np.median(margins):.3f}")
    assert failures <= MOST_FAILURES
    assert np.median(margins) < widest, "a bound must also say something"


class Population:
    """Points with their chances of being drawn, and of having label 1."""

    def __init__(self, points, frequent_share=0.0, rates=(0.15, 0.85)):
        self.points = points
        self.chances = np.full(len(points), (1 - frequent_share) / len(points))
        self.chances[0] += frequent_share
        self.positive = np.where(points[:, 0] > 0, rates[1], rates[0])
        if frequent_share:
            self.positive[0] = 0.5

    def sample(self, rng, n):
        rows = rng.choice(len(self.points), n, p=self.chances)
        return self.points[rows], (rng.random(n) < self.positive[rows]).astype(int)

    def errors(self, model):
        """The error on all rows, and on each class."""
        joint = self.chances * np.array([1 - self.positive, self.positive])
        wrong = (joint * (model.predict(self.points) != np.array([[0], [1]]))).sum(axis=1)
        return wrong.sum(), wrong / joint.sum(axis=1)


CLOUD = np.random.default_rng(0).normal(size=(1500, 2))
GRID = np.array([(a, b) for a in (-1.0, 1.0) for b in (0.0, 1.0, 2.0)])
SOURCES = {
    "independent rows": (Population(CLOUD), 200, 1),
    "every row copied once": (Population(CLOUD), 400, 2),
    "every row copied five times": (Population(CLOUD), 100, 6),
    "one frequent noisy row": (Population(CLOUD, frequent_share=0.3), 200, 1),
    "a coarse table": (Population(GRID), 200, 1),
}


@pytest.mark.slow
@pytest.mark.parametrize("source", SOURCES)
def test_the_error_bounds_fail_no_more_often_than_chance_allows(source):
    population, n, copies = SOURCES[source]
    rng, margins, class_margins = np.random.default_rng(1), [], []
    for _ in range(TRIALS):
        X, y = population.sample(rng, n)
        model = vicinal.fit(X.repeat(copies, axis=0), y.repeat(copies))
        error, class_errors = population.errors(model)
        margins.append(model.guarantee.bound - error)
        class_margins.append(model.evaluation.classes[1].bound - class_errors[1])
    check(source, margins, 0.2)
    check(f"{source}, one class", class_margins, 0.3)


@pytest.mark.slow
def test_the_balanced_bound_fails_no_more_often_than_chance_allows():
    population, rng, margins = Population(CLOUD, rates=(0.02, 0.3)), np.random.default_rng(3), []
    for _ in range(TRIALS):
        model = vicinal.fit(*population.sample(rng, 300), class_weight="balanced")
        margins.append(model.guarantee.bound - population.errors(model)[1].mean())
    check("balanced error", margins, 0.25)


@pytest.mark.slow
def test_the_tolerance_bound_fails_no_more_often_than_chance_allows():
    rng, margins = np.random.default_rng(2), []
    means, noise = np.sin(2 * CLOUD[:, 0]), 0.1 + 0.3 * np.abs(CLOUD[:, 1])
    for _ in range(TRIALS):
        rows = rng.integers(len(CLOUD), size=200)
        model = vicinal.fit(CLOUD[rows], rng.normal(means[rows], noise[rows]))
        margins.append(share_within(model, CLOUD, means, noise) - 0.9)
    check("regression", margins, 0.09)


def share_within(model, points, means, noise):
    predictions, bound = model.predict(points), model.guarantee.bound
    upper, lower = (norm.cdf(predictions + each, means, noise) for each in (bound, -bound))
    return np.mean(upper - lower)


JITTER = 0.003 * np.random.default_rng(4).normal(size=(8, 2))
HOMES = CLOUD[:400]
VISITS = (HOMES[:, None] + JITTER).reshape(-1, 2)


def patients(rng, n, draw_targets):
    """Each patient is one of the homes, with one target and 2 to 6 visits around it."""
    points = rng.integers(len(HOMES), size=n)
    who = np.repeat(np.arange(n), rng.integers(2, 7, n))
    X = HOMES[points[who]] + JITTER[rng.integers(len(JITTER), size=len(who))]
    return {"patient_id": who, "a": X[:, 0], "b": X[:, 1], "y": draw_targets(points)[who]}


@pytest.mark.slow
def test_the_bound_for_new_groups_fails_no_more_often_than_chance_allows():
    rng, margins, flattered = np.random.default_rng(5), [], []
    positive = Population(HOMES).positive
    population = Population(VISITS)
    population.positive = positive.repeat(len(JITTER))
    for trial in range(TRIALS):
        table = patients(rng, 100, lambda points: (rng.random(100) < positive[points]).astype(int))
        model = vicinal.fit(table)
        margins.append(model.guarantee.bound - population.errors(model)[0])
        if trial < 10:
            model = vicinal.fit(table, split="random")
            flattered.append(model.guarantee.bound < population.errors(model)[0])
    check("groups", margins, 0.3)
    assert sum(flattered) >= 5, "these groups must be a trap for a random split"


@pytest.mark.slow
def test_the_tolerance_bound_for_new_groups_fails_no_more_often_than_chance_allows():
    rng, margins, means = np.random.default_rng(6), [], np.sin(2 * HOMES[:, 0])
    for _ in range(TRIALS):
        model = vicinal.fit(patients(rng, 110, lambda points: rng.normal(means[points], 0.4)))
        margins.append(share_within(model, VISITS, means.repeat(len(JITTER)), 0.4) - 0.9)
    check("regression with groups", margins, 0.098)


@pytest.mark.slow
def test_the_bound_for_a_test_period_fails_no_more_often_than_chance_allows():
    rng, margins, n = np.random.default_rng(7), [], 300
    for _ in range(TRIALS):
        X, y, positive = rng.normal(size=(n, 2)), np.zeros(n, int), np.zeros(n)
        for i in range(n):
            # The label leans to the one before it, and ever less on the row's own columns.
            positive[i] = 0.25 + 0.5 * y[i - 1] + 0.24 * np.sign(X[i, 0]) * (1 - i / n)
            y[i] = rng.random() < positive[i]
        model = vicinal.fit(X, y, split="ordered")
        test = model._fitted.test.lines - 1
        chances = np.where(model.predict(X[test]) == 1, 1 - positive[test], positive[test])
        margins.append(model.guarantee.bound - chances.mean())
    check("a test period", margins, 0.2)


def in_groups(population, rng, n, size):
    """Each drawn point makes a group of near-copies that share its label."""
    X, y = population.sample(rng, n)
    rows = X.repeat(size, axis=0) + rng.normal(0, 1e-6, (n * size, 2))
    return {"a": rows[:, 0], "b": rows[:, 1], "g": np.arange(n * size) // size, "y": y.repeat(size)}


def fit_sample(population, rng, n, size, **options):
    data = in_groups(population, rng, n, size)
    return vicinal.fit(data, **({"group": "g"} if size > 1 else {"drop": "g"}), **options)


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 3], ids=["rows", "groups"])
def test_a_recall_and_its_false_alarms_fail_no_more_often_than_chance_allows(size):
    population, rng, margins, errors = Population(CLOUD), np.random.default_rng(4), [], []
    population.positive = norm.cdf(2 * CLOUD[:, 0])
    for _ in range(TRIALS):
        model = fit_sample(population, rng, 400, size, min_recall={1: 0.9})
        error, (false_alarms, misses) = population.errors(model)
        margins.append(min(0.1 - misses, model.evaluation.recall.false_alarm_bound - false_alarms))
        errors.append(model.guarantee.bound - error)
    check(f"recall, groups of {size}", margins, 0.095)
    check(f"error beside a recall, groups of {size}", errors, 0.3)


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 3], ids=["rows", "groups"])
def test_the_error_of_sure_answers_fails_no_more_often_than_chance_allows(size):
    population, rng, margins = Population(CLOUD), np.random.default_rng(5), []
    population.positive = norm.cdf(1.5 * CLOUD[:, 0])
    for _ in range(TRIALS):
        answers = fit_sample(population, rng, 500, size).predict(CLOUD, max_error=0.15)
        given = np.not_equal(answers, None)
        wrong = np.where(answers == 1, 1 - population.positive, population.positive)[given]
        margins.append(0.15 - wrong.sum() / max(1, len(wrong)))
    check(f"sure answers, groups of {size}", margins, 0.09)


@pytest.mark.parametrize("losses", ["rows", "groups"])
def test_a_true_bound_is_seldom_refuted_however_often_one_looks(losses):
    rng, looks = np.random.default_rng(6), (10, 20, 50, 100, 200, 400, 800, 1600)
    size, margins = 1 if losses == "rows" else 4, []
    for _ in range(TRIALS):
        shares = rng.binomial(size, rng.beta(0.1, 0.9, looks[-1])) / size
        margins.append(0.1 - max(anytime_lower_bound(shares[:n], 0.05) for n in looks))
    check(f"drift, {losses}", margins, 0.03)


@pytest.mark.slow
def test_a_rise_from_10_to_25_percent_is_caught_within_200_rows():
    rng, alarms = np.random.default_rng(7), []
    sources = Population(CLOUD, rates=(0.09, 0.91)), Population(CLOUD, rates=(0.24, 0.76))
    for trial in range(TRIALS):
        if trial % 10 == 0:
            X, y = sources[0].sample(rng, 2500)
            model = vicinal.fit(X + rng.normal(0, 1e-3, X.shape), y, split="random")
        alarms.append([model.evaluate(*each.sample(rng, 200)).broken for each in sources])
    false_alarms, caught = np.mean(alarms, axis=0)
    print(f"\ndrift within 200 rows: {false_alarms:.1%} false alarms, {caught:.1%} caught")
    assert false_alarms <= 0.05 and caught >= 0.85
