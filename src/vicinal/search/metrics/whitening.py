"""Standardized Euclidean and Mahalanobis distances, as Euclidean ones between mapped rows."""

import numpy as np

from vicinal.base.errors import InputError
from vicinal.search.arrays import Array, Floats
from vicinal.search.backend import Backend
from vicinal.search.compiler import kernel
from vicinal.search.metrics.catalog import Parameters
from vicinal.search.metrics.mapped import MappedSearch, RowMap, centering
from vicinal.search.metrics.parameters import finite_array, per_column
from vicinal.search.values import check_finite

# An eigenvalue of a correlation matrix below this share of the largest is taken for rounding.
_NO_VARIANCE = 1e-11
_NOT_ROUNDING = 1e-6


def build(name: str, matrix: Array, parameters: Parameters, n_jobs: int | None) -> Backend:
    check_finite(matrix, "X")
    centered, width = centering(matrix), matrix.shape[1]
    if name == "seuclidean":
        if "V" not in parameters:
            parameters["V"] = _deviations(matrix, centered)[1]
        scales = _inverse(np.sqrt(per_column(parameters, "V", width)))
        return MappedSearch(matrix, lambda rows: centered(rows) * scales, 2, n_jobs)
    if "VI" not in parameters:
        parameters["VI"] = _pseudo_inverse(_covariance(matrix, centered, parameters))
    scales, values, vectors = _spectrum(finite_array(parameters, "VI", (width, width)), "VI")
    kept = values > values[-1] * width * 2.0**-52
    kept[-1] = True  # the search needs a column, even if it holds only zeros
    root = np.ascontiguousarray(scales[:, None] * vectors[:, kept] * np.sqrt(values[kept]))

    def whitened(rows: Array) -> Floats:
        product = np.zeros((len(rows), root.shape[1]))
        _multiply(centered(rows), root, product)
        return product

    return MappedSearch(matrix, whitened, 2, n_jobs)


def _inverse(values: Floats) -> Floats:
    """A column with no spread gets no weight."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


def _deviations(matrix: Array, centered: RowMap) -> tuple[Floats, Floats]:
    """The rows less their mean, and each column's variance."""
    with np.errstate(all="ignore"):
        rows = centered(matrix)
        rows -= rows.mean(axis=0)
        variances = np.einsum("ij,ij->j", rows, rows) / max(1, len(rows) - 1)
    for column in np.flatnonzero(~((variances > 1e-290) & (variances < 1e290))):
        if rows[:, column].any():
            raise InputError(
                f"The variance of column {column} of X is beyond the range of float64. "
                "Rescale that column."
            )
    return rows, variances


def _covariance(matrix: Array, centered: RowMap, parameters: Parameters) -> Floats:
    if "V" in parameters:
        return finite_array(parameters, "V", (matrix.shape[1],) * 2)
    rows = _deviations(matrix, centered)[0]
    return rows.T @ rows / max(1, len(rows) - 1)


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
