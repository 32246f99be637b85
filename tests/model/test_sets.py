"""Prediction sets among many classes, and labels of any length."""

import tracemalloc

import numpy as np
import pytest

import vicinal
from vicinal.model import conformal
from vicinal.render.explanation import set_cells
from vicinal.render.export import csv_blocks


def clusters(n_classes, n_rows, seed=0):
    centers = np.random.default_rng(0).normal(size=(n_classes, 4))
    rng = np.random.default_rng(seed + 1)
    labels = rng.integers(n_classes, size=n_rows)
    return centers[labels] + 0.3 * rng.normal(size=(n_rows, 4)), labels


@pytest.fixture(scope="module")
def fitted():
    return vicinal.fit(*clusters(1000, 4000), task="classification", split="random")._fitted


def every_score(predictor, rows):
    answers = predictor.answer(rows, with_shares=True)
    ranked = predictor.training.targets[predictor.neighbors(rows, 100)[1]].tolist()
    scores = np.full(answers.shares.shape, 101.0)
    for row, labels in enumerate(ranked):
        scores[row, labels] = [1 + labels.index(each) for each in labels]
    return answers.values, np.where(answers.shares > 0, 1 - answers.shares, scores)


@pytest.mark.parametrize("thresholds", [[0.9], [1], [7], [0.5, 30], [0, 0.95, 100, 101]])
def test_sets_are_those_that_scoring_every_class_gives(fitted, thresholds):
    predictor, test = fitted.predictor, fitted.test.take(np.arange(100))
    most = np.resize(np.array(thresholds, float), len(fitted.schema.target.classes))
    predicted, scores = every_score(predictor, test.features)
    own = scores[np.arange(100), test.targets]
    assert np.array_equal(conformal.calibration_scores(predictor, test), own)
    sets = conformal.class_sets(predictor, test.features, most)
    for row, first in enumerate(predicted):
        order = np.argsort(scores[row], kind="stable")
        others = order[(scores[row, order] <= most[order]) & (order != first)]
        assert sets.of(row).tolist() == [first, *others]


@pytest.mark.slow
def test_sets_of_all_classes_are_written_without_holding_them(fitted):
    n_classes, n_rows = len(fitted.schema.target.classes), 3000
    sets = conformal.ClassSets([np.array([5])] * n_rows, np.arange(n_classes))
    tracemalloc.start()
    blocks = csv_blocks([], [("set", set_cells(sets, fitted.schema))])
    bars = sum(block.count(b"|") for block in blocks)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert bars == n_rows * (n_classes - 1)
    assert peak < 8 * n_rows * n_classes / 2


def test_one_long_label_widens_no_array_and_no_line():
    rows, numbers = clusters(3, 200)
    labels = np.array(["a", "b", "c" * 100_000], object)[numbers]
    model = vicinal.fit(rows, labels)
    assert model.classes.dtype == model.predict(rows, unknown=0.1).dtype == object
    assert len(str(model)) + len(vicinal.diagnose(model).summary()) < 10_000
