"""Standardized Euclidean and Mahalanobis distances, as Euclidean ones between mapped rows."""

from functools import partial, reduce
from typing import Any

import numpy as np

from vicinal.base.arrays import Array, Floats
from vicinal.base.errors import InputError
from vicinal.kernels.compiler import kernel
from vicinal.search.metrics.catalog import Parameters
from vicinal.search.metrics.mapped import Space, centering, scaling
from vicinal.search.metrics.parameters import finite_array, per_column
from vicinal.search.scale import RowMap
from vicinal.search.survey import Survey

# An eigenvalue of a correlation matrix below this share of the largest is taken for rounding.
_NO_VARIANCE = 1e-11
_NOT_ROUNDING = 1e-6


def space(name: str, survey: Survey, parameters: Parameters) -> Space:
    centered, width = centering(survey), survey.width
    if name == "seuclidean":
        if "V" not in parameters:
            parameters["V"] = _spread(survey, centered, crossed=False)
        scales = _inverse(np.sqrt(per_column(parameters, "V", width)))
        return Space(2, "root", scaling(centered, scales))
    if "VI" not in parameters:
        parameters["VI"] = _pseudo_inverse(
            finite_array(parameters, "V", (width, width))
            if "V" in parameters
            else _spread(survey, centered, crossed=True)
        )
    scales, values, vectors = _spectrum(finite_array(parameters, "VI", (width, width)), "VI")
    kept = values > values[-1] * width * 2.0**-52
    kept[-1] = True  # the search needs a column, even if it holds only zeros
    root = np.ascontiguousarray(scales[:, None] * vectors[:, kept] * np.sqrt(values[kept]))
    return Space(2, "root", partial(_whitened, centered, root))


def _whitened(centered: RowMap, root: Floats, rows: Array) -> Floats:
    product = np.zeros((len(rows), root.shape[1]))
    _multiply(centered(rows), np.require(root, requirements="W"), product)
    return product


def _inverse(values: Floats) -> Floats:
    """A column with no spread gets no weight."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


def _spread(survey: Survey, centered: RowMap, crossed: bool) -> Floats:
    """Each column's sample variance or, if `crossed`, the covariance matrix."""
    survey.check_finite()
    squares, varies = np.zeros((survey.width,) * (1 + crossed)), np.zeros(survey.width, bool)
    with np.errstate(all="ignore"):
        mean = reduce(np.add, survey.over_blocks(partial(_sums, centered))) / survey.size
        for products, nonzero in survey.over_blocks(partial(_products, centered, mean, crossed)):
            squares, varies = squares + products, varies | nonzero
        spread = squares / max(1, survey.size - 1)
    variances = spread.diagonal() if crossed else spread
    for column in np.flatnonzero(varies & ~((variances > 1e-290) & (variances < 1e290))):
        raise InputError(
            f"The variance of column {column} of X is beyond the range of float64. "
            "Rescale that column."
        )
    return spread


@np.errstate(all="ignore")
def _sums(centered: RowMap, rows: Array) -> Floats:
    return centered(rows).sum(axis=0)


@np.errstate(all="ignore")
def _products(centered: RowMap, mean: Floats, crossed: bool, rows: Array) -> tuple[Floats, Any]:
    gaps = centered(rows) - mean
    return gaps.T @ gaps if crossed else np.einsum("ij,ij->j", gaps, gaps), gaps.any(axis=0)


def _spectrum(square: Floats, name: str) -> tuple[Floats, Floats, Floats]:
    """Scales that give a unit diagonal, whatever the columns' units, and then the eigenpairs."""
    scales = np.sqrt(np.abs(square.diagonal()))
    shrink = np.where(scales > 0, _inverse(scales), 1)
    unit = square * shrink * shrink[:, None]
    values, vectors = np.linalg.eigh((unit + unit.T) / 2)
    if values[0] < -_NOT_ROUNDING * values[-1]:
        raise InputError(
            f"{name} is not positive semidefinite, so it gives no distance. "
            "Leave it out to have it estimated from X."
        )
    return scales, np.maximum(values, 0), vectors


def _pseudo_inverse(covariance: Floats) -> Floats:
    scales, values, vectors = _spectrum(covariance, "V")
    kept = values > _NO_VARIANCE * values[-1]
    half = _inverse(scales)[:, None] * vectors[:, kept] / np.sqrt(values[kept])
    return half @ half.T


@kernel
def _multiply(rows: Floats, root: Floats, product: Floats) -> None:
    """Add the product in one order. BLAS would round a row by its place in the batch."""
    for j in range(len(root)):
        factors = root[j]
        for i in range(len(rows)):
            value, sums = rows[i, j], product[i]
            for column in range(len(sums)):
                sums[column] += value * factors[column]
