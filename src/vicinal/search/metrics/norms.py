"""Minkowski distances, plain or weighted, and the angles between rows."""

import numpy as np

from vicinal.search.arrays import Array, Floats
from vicinal.search.backend import Backend
from vicinal.search.engine import Form
from vicinal.search.metrics.catalog import Parameters
from vicinal.search.metrics.mapped import MappedSearch, centering
from vicinal.search.metrics.parameters import per_column, power_of
from vicinal.search.minkowski import MinkowskiSearch

FORMS: dict[str, Form] = {"cosine": "cosine", "sqeuclidean": "squared"}


def build(name: str, matrix: Array, parameters: Parameters, n_jobs: int | None) -> Backend:
    if name == "correlation":
        return MappedSearch(matrix, _less_own_mean, 2, n_jobs, "cosine")
    power, form = power_of(name, parameters), FORMS.get(name, "root")
    if "w" not in parameters:
        return MinkowskiSearch(matrix, power, n_jobs, form)
    weights = per_column(parameters, "w", matrix.shape[1])
    with np.errstate(over="ignore"):
        scales = np.where(weights > 0, weights ** (1 / power), 0)
    centered = centering(matrix)
    return MappedSearch(matrix, lambda rows: centered(rows) * scales, power, n_jobs, form)


def _less_own_mean(rows: Array) -> Floats:
    # Taking the first value away first leaves a constant row at exactly zero.
    shifted = np.subtract(rows, rows[:, :1], dtype=np.float64, order="C")
    return shifted - shifted.mean(axis=1, keepdims=True)
