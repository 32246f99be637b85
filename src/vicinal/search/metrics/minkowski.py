"""Metrics that are Minkowski distances, some of them once each row has been mapped.

Weights scale the columns, and correlation is the cosine of rows less their means. Standardized
Euclidean and Mahalanobis distances whiten the rows. The haversine distance is
computed from the Euclidean distance between points on the unit sphere.
"""

from functools import partial, reduce
from typing import Any

import numpy as np

from vicinal.base.arrays import Array, Floats, column_medians
from vicinal.base.errors import InputError
from vicinal.kernels.products import product
from vicinal.search.exact.scaling import (
    Form,
    MinkowskiSpace,
    RowMap,
    RowSource,
    with_one_blas_thread,
)
from vicinal.search.validation import (
    Parameters,
    finite_array,
    has_wide_integers,
    less_offsets,
    offsets_near,
    per_column,
    power_of,
)

_CENTER_SAMPLE = 255
_FORMS: dict[str, Form] = {"cosine": "cosine", "sqeuclidean": "squared"}
_LIMITS = np.array([np.pi / 2, 2 * np.pi]) * (1 + 1e-6)  # a pole in float32 lies just past pi / 2
# An eigenvalue of a correlation matrix below this share of the largest is taken for rounding.
_NO_VARIANCE = 1e-11
_NOT_ROUNDING = 1e-6


def _center(source: RowSource, parameters: Parameters) -> Array:
    """A typical value of each column, to subtract so that scaling does not round an offset."""
    if "center" in parameters:
        given = np.asarray(parameters["center"])
        is_whole = given.dtype.kind in "iu" and given.shape == (source.width,)
        return given if is_whole else finite_array(parameters, "center", (source.width,))
    # A value that occurs, unlike a mean, leaves whole numbers whole.
    center = column_medians(source.sample(_CENTER_SAMPLE))
    return center if has_wide_integers(center) else center.astype(np.float64)


def _centering(center: Array) -> RowMap:
    offsets = offsets_near(center) if has_wide_integers(center) else None
    return partial(_centered, offsets, less_offsets(center, offsets).astype(np.float64))


def _centered(offsets: Array | None, center: Floats, rows: Array) -> Floats:
    gaps = np.subtract(less_offsets(rows, offsets), center, order="C")
    return gaps.astype(np.float64, copy=False)  # from long doubles


def _scaled(centered: RowMap, scales: Floats, rows: Array) -> Floats:
    return centered(rows) * scales


def norm_space(name: str, source: RowSource, parameters: Parameters) -> MinkowskiSpace:
    if name == "correlation":
        return MinkowskiSpace(2, "cosine", _less_own_mean)
    power, form = power_of(name, parameters), _FORMS.get(name, "root")
    if "w" not in parameters:
        return MinkowskiSpace(power, form)
    weights = per_column(parameters, "w", source.width)
    with np.errstate(over="ignore"):
        scales = np.where(weights > 0, weights ** (1 / power), 0)
    center = _center(source, parameters)
    return MinkowskiSpace(power, form, partial(_scaled, _centering(center), scales), center)


def _less_own_mean(rows: Array) -> Floats:
    # Taking the first value away first leaves a constant row at exactly zero.
    shifted = np.subtract(rows, rows[:, :1], dtype=np.float64, order="C")
    return shifted - shifted.mean(axis=1, keepdims=True)


def haversine_space(name: str, source: RowSource, parameters: Parameters) -> MinkowskiSpace:
    if source.width != 2:
        raise InputError(
            f"Haversine distance only valid in 2 dimensions, but X has {source.width} columns. "
            "Give latitude and then longitude, in radians."
        )
    return MinkowskiSpace(2, "angle", _on_sphere)


def _on_sphere(rows: Array) -> Floats:
    angles = np.array(rows.T, np.float64, order="C")
    if (outside := np.abs(angles) > _LIMITS[:, None]).any():
        point = tuple(rows[outside.any(axis=0).argmax()].tolist())
        raise InputError(
            f"The haversine metric takes (latitude, longitude) in radians, and {point} is out of "
            "range. Put latitude first, and convert degrees with numpy.radians."
        )
    sines, cosines = np.sin(angles), np.cos(angles)
    return np.column_stack((cosines[0] * cosines[1], cosines[0] * sines[1], sines[0]))


def whitened_space(name: str, source: RowSource, parameters: Parameters) -> MinkowskiSpace:
    center, width = _center(source, parameters), source.width
    centered = _centering(center)
    if name == "seuclidean":
        if "V" not in parameters:
            parameters["V"] = _spread(source, centered, crossed=False)
        scales = _inverse(np.sqrt(per_column(parameters, "V", width)))
        return MinkowskiSpace(2, "root", partial(_scaled, centered, scales), center)
    if "VI" not in parameters:
        if "V" in parameters:
            covariance = finite_array(parameters, "V", (width, width))
        else:
            covariance = _spread(source, centered, crossed=True)
        parameters["VI"] = with_one_blas_thread(_pseudo_inverse, covariance)
    precision = finite_array(parameters, "VI", (width, width))
    scales, values, vectors = with_one_blas_thread(partial(_spectrum, name="VI"), precision)
    kept = values > values[-1] * width * 2.0**-52
    kept[-1] = True  # the search needs a column, even if it holds only zeros
    root = np.ascontiguousarray(scales[:, None] * vectors[:, kept] * np.sqrt(values[kept]))
    return MinkowskiSpace(2, "root", partial(_whitened, centered, root), center)


def _whitened(centered: RowMap, root: Floats, rows: Array) -> Floats:
    return product(centered(rows), root)


def _inverse(values: Floats) -> Floats:
    """A column with no spread gets no weight."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


def _spread(source: RowSource, centered: RowMap, crossed: bool) -> Floats:
    """Each column's sample variance or, if `crossed`, the covariance matrix."""
    squares, varies = np.zeros((source.width,) * (1 + crossed)), np.zeros(source.width, bool)
    with np.errstate(all="ignore"):
        mean = reduce(np.add, source.over_blocks(partial(_sums, centered))) / source.size
        if not np.isfinite(mean).all():
            source.check_finite()
        for products, nonzero in source.over_blocks(partial(_products, centered, mean, crossed)):
            squares, varies = squares + products, varies | nonzero
        spread = squares / max(1, source.size - 1)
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
