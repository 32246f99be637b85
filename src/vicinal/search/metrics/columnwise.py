"""Bray-Curtis, Canberra, Hamming on any numbers, and Euclidean distance with missing values."""

from numbers import Real

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.base.errors import InputError
from vicinal.search.backend import Backend
from vicinal.search.metrics import terms
from vicinal.search.metrics.bitsets import (
    BitSearch,
    Sets,
    as_sets,
    count_shared,
    holds_bits,
)
from vicinal.search.metrics.catalog import Parameters
from vicinal.search.metrics.parameters import shares
from vicinal.search.metrics.tiles import Goal, TileScan
from vicinal.search.values import check_finite, has_wide_integers, stored_type

_KINDS = {
    "braycurtis": terms.GAP,
    "canberra": terms.CANBERRA,
    "hamming": terms.MISMATCH,
    "nan_euclidean": terms.SQUARED_GAP,
}
_LARGEST_SUMMAND = 1e290
_SAFE_EXPONENT = 200


def build(name: str, matrix: Array, parameters: Parameters, n_jobs: int | None) -> Backend:
    if name == "nan_euclidean":
        return NanEuclideanSearch(matrix, parameters, n_jobs)
    if name == "hamming" and "w" not in parameters and holds_bits(matrix):
        return BitSearch(matrix, name, n_jobs)
    return ColumnSearch(matrix, name, shares(parameters, matrix.shape[1]), n_jobs)


class ColumnSearch(TileScan):
    def __init__(self, matrix: Array, name: str, weights: Floats, n_jobs: int | None) -> None:
        super().__init__(len(matrix), n_jobs)
        self._name, self._weights = name, weights
        self._kinds, self._sizes = (np.full(len(weights), k) for k in (_KINDS[name], terms.SIZE))
        self._total = weights.cumsum()[-1]
        self._check(matrix, "X", 0)
        # Hashes and identifiers may differ in bits that float64 lacks.
        self._whole = name == "hamming" and has_wide_integers(matrix)
        dtype = matrix.dtype.newbyteorder("=") if self._whole else stored_type(matrix.dtype)
        self._columns = terms.as_columns(matrix, dtype)
        self.pair_seconds = 1e-9 + 3e-10 * matrix.shape[1]

    def rows(self) -> Array:
        return self._columns.T

    def _check(self, values: Array, name: str, first_row: int) -> None:
        check_finite(values, name, first_row)
        may_overflow = self._name != "hamming" and values.dtype.kind == "f"
        if may_overflow and float(max(values.max(), -values.min())) > _LARGEST_SUMMAND:
            raise InputError(f"{name} has values too large for this metric. Rescale them.")

    def prepare(self, queries: Array | None, span: slice) -> Array:
        values = (self.rows() if queries is None else queries)[span]
        self._check(values, "Q", span.start)
        whole = self._whole and values.dtype.newbyteorder("=") == self._columns.dtype
        return np.array(values, self._columns.dtype if whole else np.float64, order="C")

    def measure(self, batch: Array, rows: slice, goal: Goal, keys: Floats) -> None:
        terms.sum_terms(self._kinds, self._weights, self._columns, rows.start, batch, keys)
        if self._name == "hamming":
            keys /= self._total
        elif self._name == "braycurtis":
            sizes = np.empty_like(keys)
            terms.sum_terms(self._sizes, self._weights, self._columns, rows.start, batch, sizes)
            terms.divide(keys, sizes, 0.0)


class NanEuclideanSearch(TileScan):
    """The key is the mean squared gap over the columns that both rows have."""

    def __init__(self, matrix: Array, parameters: Parameters, n_jobs: int | None) -> None:
        super().__init__(len(matrix), n_jobs)
        self._marker = parameters.get("missing_values", np.nan)
        if not isinstance(self._marker, Real):
            raise InputError(f"missing_values must be a number or NaN, not {self._marker!r}.")
        self._squared, self._width = bool(parameters.get("squared")), matrix.shape[1]
        self._kinds, self._ones = np.full(self._width, terms.SQUARED_GAP), np.ones(self._width)
        values = self._marked(matrix, "X", 0)
        self._present = as_sets(~np.isnan(values))
        # Rows that are all huge or all tiny are scaled by a power of two, so that squares survive.
        peak = max(
            np.fmax.reduce(values, None, initial=0), -np.fmin.reduce(values, None, initial=0)
        )
        exponent = int(np.frexp(peak)[1])
        self._exponent = exponent - np.sign(exponent) * min(abs(exponent), _SAFE_EXPONENT)
        self._columns = terms.as_columns(self._scaled(values), values.dtype)
        unchanged = values is matrix and not self._exponent
        self._rows = self._columns.T if unchanged else matrix.copy()
        self.pair_seconds = 2e-9 + 2e-10 * self._width

    def rows(self) -> Array:
        return self._rows

    def _marked(self, values: Array, name: str, first_row: int) -> Array:
        """Floats, with NaN for each missing value."""
        if values.dtype not in (np.float32, np.float64):
            values = values.astype(np.float64)
        if self._marker == self._marker:
            values = np.where(values == self._marker, np.nan, values)
        if np.isinf(values).any():
            check_finite(np.where(np.isnan(values), 0, values), name, first_row)
        return values

    def _scaled(self, values: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.ldexp(values, -self._exponent) if self._exponent else values

    def prepare(self, queries: Array | None, span: slice) -> tuple[Floats, Sets]:
        values = self._marked((self._rows if queries is None else queries)[span], "Q", span.start)
        return self._scaled(np.array(values, np.float64, order="C")), as_sets(~np.isnan(values))

    def measure(self, batch: tuple[Floats, Sets], rows: slice, goal: Goal, keys: Floats) -> None:
        terms.sum_terms(self._kinds, self._ones, self._columns, rows.start, batch[0], keys)
        terms.divide(keys, count_shared(self._present, rows, batch[1]), np.inf)

    def distances(self, batch: object, keys: Floats, owners: Integers) -> Floats:
        with np.errstate(over="ignore"):
            if self._squared:
                return np.ldexp(keys * self._width, 2 * self._exponent)
            return np.ldexp(np.sqrt(keys * self._width), self._exponent)

    def key_limits(self, batch: object, radii: Floats) -> Floats:
        with np.errstate(over="ignore"):
            radii = np.ldexp(radii + 2.0**-1074, -self._exponent * (1 + self._squared))
            return (radii if self._squared else radii**2) / self._width * 1.000001 + 2.0**-1000
