"""Minkowski distances, plain or weighted, and the angles between rows."""

import numpy as np

from vicinal.base.arrays import Array, Floats
from vicinal.search.engine import Form
from vicinal.search.metrics.catalog import Parameters
from vicinal.search.metrics.mapped import Space, centering, scaling
from vicinal.search.metrics.parameters import per_column, power_of
from vicinal.search.survey import Survey

FORMS: dict[str, Form] = {"cosine": "cosine", "sqeuclidean": "squared"}


def space(name: str, survey: Survey, parameters: Parameters) -> Space:
    if name == "correlation":
        return Space(2, "cosine", _less_own_mean)
    power, form = power_of(name, parameters), FORMS.get(name, "root")
    if "w" not in parameters:
        return Space(power, form)
    weights = per_column(parameters, "w", survey.width)
    with np.errstate(over="ignore"):
        scales = np.where(weights > 0, weights ** (1 / power), 0)
    return Space(power, form, scaling(centering(survey), scales))


def _less_own_mean(rows: Array) -> Floats:
    # Taking the first value away first leaves a constant row at exactly zero.
    shifted = np.subtract(rows, rows[:, :1], dtype=np.float64, order="C")
    return shifted - shifted.mean(axis=1, keepdims=True)
