"""Gower's distance, for columns of numbers and of categories, with missing cells."""

from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from vicinal.base.arrays import Array, Floats
from vicinal.base.errors import InputError
from vicinal.kernels import pairwise as kernels
from vicinal.search.metrics.pairwise import PairwiseSearch, Wanted
from vicinal.search.validation import Parameters, column_weights, is_frame, per_column

_NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "decimal")


class GowerSearch(PairwiseSearch):
    """The weighted mean, over the columns that both rows have, of gap / range or of mismatch."""

    checks_values = True

    def __init__(self, matrix: Any, parameters: Parameters, n_jobs: int | None, name: str) -> None:
        super().__init__(matrix, n_jobs)
        if is_frame(matrix):
            parameters.setdefault("columns", [str(heading) for heading in matrix.columns])
        self._names, width = parameters.get("columns"), matrix.shape[1]
        if self._names is not None and np.shape(self._names) != (width,):
            raise InputError(f"columns must be a list of {width} names, one for each column.")
        self._check_names(matrix, name)
        cells = _plain_columns(matrix)
        categorical = _category_mask(matrix, cells, parameters.get("categorical"), self._names)
        parameters["categorical"] = categorical.tolist()
        self._levels = {j: _levels_of(cells[j], name) for j in np.flatnonzero(categorical).tolist()}
        self._columns = self._as_codes(cells, name)
        self._rows = np.column_stack(cells) if self._levels else self._columns.T
        if self._levels and len({column.dtype for column in cells}) > 1:
            self._rows = np.column_stack([column.astype(object) for column in cells])
        parameters.setdefault("ranges", _ranges(self._columns, name) * ~categorical)
        ranges = per_column(parameters, "ranges", width)
        self._weights = column_weights(parameters, width)
        # A number column with no range can only match or differ.
        graded = (ranges > 0) & ~categorical
        self._kinds = np.where(graded, kernels.GAP, kernels.MISMATCH)
        self._presence = np.full(width, kernels.PRESENT)
        self._scales = self._weights / np.where(graded, ranges, 1)
        self.pair_seconds = 1e-9 + 3e-10 * width

    def encoded(self, queries: Any) -> Floats:
        self._check_names(queries, "Q")
        return self._as_codes(_plain_columns(queries), "Q").T

    def _check_names(self, matrix: Any, name: str) -> None:
        if self._names is not None and is_frame(matrix):
            given, known = [str(heading) for heading in matrix.columns], list(self._names)
            if given != known:
                raise InputError(
                    f"{name} has the columns {given}, but the index has {known}. "
                    "Give the same columns in the same order."
                )

    def _as_codes(self, cells: list[Array], name: str) -> Floats:
        """Numbers and category codes by column, with NaN where missing and -1 where unseen."""
        columns = np.empty((len(cells), len(cells[0])))
        for j, column in enumerate(cells):
            heading = j if self._names is None else self._names[j]
            try:
                if j in self._levels:
                    codes = [self._levels[j].get(cell, -1) for cell in column.tolist()]
                    columns[j] = np.where(pd.isna(column), np.nan, codes)
                else:
                    columns[j] = column
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"Column {heading!r} of {name} does not hold what the index expects: {error}. "
                    "Give numbers there, or list it in metric_params['categorical']."
                ) from error
            if np.isinf(columns[j]).any():
                raise InputError(
                    f"Column {heading!r} of {name} contains infinity. Use NaN for a missing value."
                )
        return columns

    def prepare(self, queries: Floats, span: slice) -> Floats:
        return np.array(queries[span], order="C")

    def measure(self, batch: Floats, rows: slice, wanted: Wanted, keys: Floats) -> None:
        shared = np.empty_like(keys)
        kernels.sum_terms(self._kinds, self._scales, self._columns, rows.start, batch, keys)
        kernels.sum_terms(self._presence, self._weights, self._columns, rows.start, batch, shared)
        kernels.divide(keys, shared, np.inf)


def _plain_columns(matrix: Any) -> list[Array]:
    columns = (series for _, series in matrix.items()) if is_frame(matrix) else matrix.T
    return [_plain(column) for column in columns]


def _plain(column: Any) -> Array:
    """Numbers, or objects with None where missing. Times become seconds."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return np.asarray(column)
    if column.dtype.kind not in "mM":
        column = np.asarray(column.astype(object))
        if not pd.api.types.infer_dtype(column).startswith(("date", "timedelta")):
            return np.where(pd.isna(column), np.array(None), column)
    times = pd.Index(column)
    if isinstance(times, pd.DatetimeIndex):
        times = pd.to_datetime(times, utc=True) - pd.Timestamp(0, tz="UTC").as_unit("s")
    if isinstance(times, pd.TimedeltaIndex):
        return np.asarray(times.total_seconds())
    # All at once, pandas 2 would convert to nanoseconds, which reach only from 1677 to 2262.
    return np.array([np.nan if pd.isna(each) else _seconds(each) for each in times])


def _seconds(time: Any) -> float:
    return time.total_seconds() if isinstance(time, timedelta) else pd.Timestamp(time).timestamp()


def _levels_of(column: Array, name: str) -> dict[Any, int]:
    try:
        return {level: code for code, level in enumerate(dict.fromkeys(column.tolist()))}
    except TypeError as error:
        raise InputError(
            f"{name} has a cell that is neither a number nor a category: {error}"
        ) from error


def _category_mask(matrix: Any, cells: list[Array], given: Any, names: Any) -> Array:
    """Columns of text, truth values or pandas categories, and any that the user lists."""
    given = [] if given is None else np.array(given, object).reshape(-1).tolist()
    if len(given) == len(cells) and all(isinstance(each, bool | np.bool_) for each in given):
        return np.array(given, bool)
    mask = np.array([pd.api.types.infer_dtype(each) not in _NUMBER_KINDS for each in cells])
    mask &= [not pd.isna(each).all() for each in cells]
    if is_frame(matrix):
        mask |= [dtype == "category" for dtype in matrix.dtypes]
    for each in given:
        if names is not None and each in list(names):
            mask[list(names).index(each)] = True
        elif isinstance(each, Real) and not isinstance(each, bool) and each in range(len(cells)):
            mask[int(float(each))] = True
        else:
            raise InputError(
                f"categorical lists {each!r}, which is not a column of X. "
                "Give names, positions from 0, or True or False for every column."
            )
    return mask


def _ranges(columns: Floats, name: str) -> Floats:
    with np.errstate(over="ignore"):
        ranges = np.fmax.reduce(columns, axis=1) - np.fmin.reduce(columns, axis=1)
    if (unfit := (ranges == np.inf) | ((ranges > 0) & (ranges < 1e-290))).any():
        raise InputError(
            f"The range of column {unfit.argmax()} of {name} is too large or small. Rescale it."
        )
    return np.nan_to_num(ranges)
