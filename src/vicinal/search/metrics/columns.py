"""Metrics that sum a term for each column, and metrics on sets, which have 64 columns to a word.

The first are Bray-Curtis, Canberra, Hamming and the Euclidean distance with missing values.
"""

from numbers import Real

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.base.errors import InputError
from vicinal.base.threads import spans
from vicinal.kernels import pairwise as kernels
from vicinal.kernels.pairwise import Sets, as_sets, count_shared
from vicinal.search.metrics.pairwise import PairwiseSearch, Wanted
from vicinal.search.validation import (
    Parameters,
    check_finite,
    column_weights,
    has_wide_integers,
    stored_type,
)

_KINDS = {"braycurtis": kernels.GAP, "canberra": kernels.CANBERRA, "hamming": kernels.MISMATCH}
_LARGEST_SUMMAND = 1e290
_SAFE_EXPONENT = 200
_PACKED_VALUES = 1 << 20


class ColumnSearch(PairwiseSearch):
    def __init__(
        self, matrix: Array, metric: str, parameters: Parameters, n_jobs: int | None, name: str
    ) -> None:
        width = matrix.shape[1]
        self._metric, self._weights = metric, column_weights(parameters, width)
        super().__init__(matrix, n_jobs, name)
        self._kinds, self._sizes = np.full(width, _KINDS[metric]), np.full(width, kernels.SIZE)
        self._total = self._weights.cumsum()[-1]
        self._check_size(matrix, name)
        # Hashes and identifiers may differ in bits that float64 lacks.
        self.is_indivisible = self._whole = metric == "hamming" and has_wide_integers(matrix)
        dtype = matrix.dtype.newbyteorder("=") if self._whole else stored_type(matrix.dtype)
        dtype = np.dtype(np.float32) if dtype in (np.int8, np.float16) else dtype  # for the kernel
        self._columns = kernels.as_columns(matrix, dtype)
        self._rows, self.pair_seconds = self._columns.T, 1e-9 + 3e-10 * width

    def _check_size(self, values: Array, name: str) -> None:
        may_overflow = self._metric != "hamming" and values.dtype.kind == "f"
        if may_overflow and float(max(values.max(), -values.min())) > _LARGEST_SUMMAND:
            raise InputError(f"{name} has values too large for this metric. Rescale them.")

    def prepare(self, queries: Array, span: slice) -> Array:
        values = queries[span]
        self._check_size(values, "Q")
        whole = self._whole and values.dtype.newbyteorder("=") == self._columns.dtype
        return np.array(values, self._columns.dtype if whole else np.float64, order="C")

    def measure(self, batch: Array, rows: slice, wanted: Wanted, keys: Floats) -> None:
        kernels.sum_terms(self._kinds, self._weights, self._columns, rows.start, batch, keys)
        if self._metric == "hamming":
            keys /= self._total
        elif self._metric == "braycurtis":
            sizes = np.empty_like(keys)
            kernels.sum_terms(self._sizes, self._weights, self._columns, rows.start, batch, sizes)
            kernels.divide(keys, sizes, 0.0)


class NanEuclideanSearch(PairwiseSearch):
    """The key is the mean squared gap over the columns that both rows have."""

    checks_values = True

    def __init__(
        self, matrix: Array, parameters: Parameters, n_jobs: int | None, name: str = "X"
    ) -> None:
        super().__init__(matrix, n_jobs)
        self._marker = parameters.get("missing_values", np.nan)
        if not isinstance(self._marker, Real):
            raise InputError(f"missing_values must be a number or NaN, not {self._marker!r}.")
        self._squared, self._width = bool(parameters.get("squared")), matrix.shape[1]
        self._kinds, self._ones = np.full(self._width, kernels.SQUARED_GAP), np.ones(self._width)
        values = self._marked(matrix, name, 0)
        self._present = as_sets(~np.isnan(values))
        # Rows that are all huge or all tiny are scaled by a power of two, so that squares survive.
        low, high = (each.reduce(values, None, initial=0) for each in (np.fmin, np.fmax))
        exponent = int(np.frexp(max(high, -low))[1])
        self._exponent = exponent - np.sign(exponent) * min(abs(exponent), _SAFE_EXPONENT)
        self._columns = kernels.as_columns(self._scaled(values), values.dtype)
        self.is_indivisible = bool(self._exponent)
        unchanged = values is matrix and not self._exponent
        self._rows = self._columns.T if unchanged else matrix.copy()
        self.pair_seconds = 2e-9 + 2e-10 * self._width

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

    def prepare(self, queries: Array, span: slice) -> tuple[Floats, Sets]:
        values = self._marked(queries[span], "Q", span.start)
        return self._scaled(np.array(values, np.float64, order="C")), as_sets(~np.isnan(values))

    def measure(
        self, batch: tuple[Floats, Sets], rows: slice, wanted: Wanted, keys: Floats
    ) -> None:
        kernels.sum_terms(self._kinds, self._ones, self._columns, rows.start, batch[0], keys)
        kernels.divide(keys, count_shared(self._present, rows, batch[1]), np.inf)

    def distances(self, batch: object, keys: Floats, owners: Integers) -> Floats:
        with np.errstate(over="ignore"):
            if self._squared:
                return np.ldexp(keys * self._width, 2 * self._exponent)
            return np.ldexp(np.sqrt(keys * self._width), self._exponent)

    def key_limits(self, batch: object, radii: Floats) -> Floats:
        with np.errstate(over="ignore"):
            radii = np.ldexp(radii + 2.0**-1074, -self._exponent * (1 + self._squared))
            return (radii if self._squared else radii**2) / self._width * 1.000001 + 2.0**-1000


def holds_bits(matrix: Array) -> bool:
    pieces = (matrix[span] for span in spans(len(matrix), _PACKED_VALUES // matrix.shape[1]))
    return matrix.dtype == bool or all(((rows == 0) | (rows == 1)).all() for rows in pieces)


class BitSearch(PairwiseSearch):
    """Any value but 0 is in the set. For Hamming, the rows must hold 0 and 1 only."""

    def __init__(self, matrix: Array, metric: str, n_jobs: int | None, name: str) -> None:
        super().__init__(matrix, n_jobs, name)
        self._rows, self._width = matrix.copy(), matrix.shape[1]
        pieces = (matrix[span] for span in spans(len(matrix), _PACKED_VALUES // self._width))
        self._sets = kernels.joined_sets([as_sets(np.asarray(each, bool)) for each in pieces])
        self._formula = kernels.SET_FORMULAS[metric]
        self.pair_seconds = 1e-9 + 4e-12 * self._width

    def prepare(self, queries: Array, span: slice) -> tuple[Sets, Sets]:
        """The queries' sets, and the columns where they hold a value that no row can match."""
        values = queries[span]
        sets = as_sets(values.astype(bool, copy=False))
        if self._formula != kernels.HAMMING or holds_bits(values):
            return sets, Sets(sets.words[:0], sets.sizes)
        return sets._replace(words=as_sets(values == 1).words), as_sets(values * (values != 1) != 0)

    def measure(self, batch: tuple[Sets, Sets], rows: slice, wanted: Wanted, keys: Floats) -> None:
        queries, unmatched = batch
        counts, sets = np.empty(kernels.SET_CHUNK, np.int64), self._sets
        kernels.measure_sets(self._formula, self._width, sets, rows.start, queries, counts, keys)
        if len(unmatched.words):
            # Where a row has a 1 there, the column was counted for the row and for the query.
            twice = count_shared(self._sets, rows, unmatched)
            keys[:] = (np.rint(keys * self._width) - twice) / self._width
