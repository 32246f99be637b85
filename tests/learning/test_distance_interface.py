"""What the rest of the library may assume of a distance, and what a new one must supply."""

from dataclasses import dataclass

import numpy as np
import pytest

import vicinal
from vicinal.data.dataset import Features
from vicinal.learning import distance_tuning
from vicinal.learning.distances import weighted
from vicinal.learning.distances.base import Candidate, Context
from vicinal.learning.training_set import TrainingSet


@dataclass(frozen=True, kw_only=True)
class LeastSquares(Candidate):
    """One coordinate: the prediction of a linear model."""

    name = "least squares"
    uses_labels = True
    width = 1

    slopes: np.ndarray

    @classmethod
    def fit(cls, training, context):
        return cls(slopes=np.linalg.lstsq(training.features.numbers, training.standard_targets)[0])

    def coordinates(self, rows):
        return (rows.numbers * self.slopes).sum(axis=1, keepdims=True)

    def _column_spreads(self, rows, schema):
        return dict(zip(schema.used, (rows.numbers * self.slopes).std(axis=0), strict=True))

    def describe_coordinates(self, schema, shares):
        yield "Rows are compared along one line."


def test_a_new_distance_needs_only_its_class_and_the_list(monkeypatch, tmp_path):
    monkeypatch.setattr(distance_tuning, "CANDIDATES", (*distance_tuning.CANDIDATES, LeastSquares))
    X = np.random.default_rng(0).normal(size=(300, 30))
    model = vicinal.fit(X, X.sum(axis=1), refit=True)
    assert model.to_dict()["model"]["scaling"] == "least squares"
    model.save(tmp_path / "model")
    loaded = vicinal.load(tmp_path / "model")
    assert np.array_equal(loaded.predict(X / 2), model.predict(X / 2))
    assert "along one line" in str(loaded)
    assert len(vicinal.diagnose(loaded).findings.column_weights.columns) == 30


@pytest.mark.parametrize(("columns", "metric"), [(5, "manhattan"), (130, "euclidean")])
def test_a_refit_learns_the_weights_under_the_metric_that_a_fit_does(monkeypatch, columns, metric):
    rng, metrics, learn = np.random.default_rng(0), [], weighted._learn_weights
    monkeypatch.setattr(weighted, "_learn_weights", lambda *a: metrics.append(a[1]) or learn(*a))
    rows = Features(rng.normal(size=(100, columns)), np.empty((100, 0), np.int32))
    training = TrainingSet(rows, rows.numbers[:, :2].sum(axis=1), 0, np.arange(100))
    mapped = weighted.Mapped.like(weighted.Weighted.fit(training, Context(rng, 100)))
    mapped.refit(training, Context(rng, 100))
    assert metrics == [metric, metric]
