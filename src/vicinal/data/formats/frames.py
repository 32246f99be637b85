"""Data frames, arrays and lists that are already in memory."""

import math
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
from numpy.dtypes import StringDType

from vicinal.base.arrays import Array, Mask, is_sparse
from vicinal.base.errors import InputError
from vicinal.data import limits
from vicinal.data.spelling import factorize
from vicinal.data.table import Cells, Origin, RawArray, Source, StoredNumber, Table, distinct_names


def wrap(data: Any, name: str) -> Source:
    """Wrap a frame, a dict of columns, one or more records, or anything array-like."""
    records = isinstance(data, list | tuple) and bool(data) and isinstance(data[0], Mapping)
    if isinstance(data, Mapping) or records:
        return wrap_frame(_as_frame(data, name), name)
    if _is_from("pandas", data, "DataFrame", "Series"):
        return wrap_frame(data if data.ndim == 2 else data.to_frame(), name)
    if _is_from("polars", data, "DataFrame", "LazyFrame"):
        return _wrap_polars(data.lazy().collect(), name)
    if _is_from("polars", data, "Series"):
        return _wrap_polars(data.to_frame(data.name or "label"), name)
    if _is_from("pyarrow", data, "Table", "RecordBatch"):
        return wrap_arrow(data, name)
    if is_sparse(data):
        return wrap_sparse(data, name)
    return wrap_array(_as_array(data, name), name)


def wrap_array(values: Array, name: str) -> Source:
    """Wrap numbers as a `RawArray`, and text or mixed values as a `Table` with no header."""
    check_has_rows(values, name)
    origin = Origin.counted(name, len(values))
    if values.dtype.kind in "biuf":
        return RawArray(values, origin)
    if values.ndim > 2 or values.dtype.kind not in "OSUT":
        raise InputError(f"{name} holds values of type {values.dtype}. Give real numbers or text.")
    columns = values.reshape(len(values), -1).T
    cells = (_object_cells(str(i), each, origin) for i, each in enumerate(columns, 1))
    return Table(tuple(cells), origin, has_header=False)


def wrap_sparse(matrix: Any, name: str) -> RawArray:
    if matrix.ndim != 2 or 0 in matrix.shape or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"{name} is sparse, but is not a matrix of real numbers. "
            "Give one with at least one row and one column."
        )
    limits.check_count(name, matrix.shape[0], limits.MOST_LINES, "rows")
    return RawArray(matrix.tocsr(), Origin.counted(name, matrix.shape[0]))


def check_has_rows(values: Array, name: str) -> None:
    if values.ndim == 0 or values.size == 0:
        raise InputError(f"{name} holds no rows. Give a path, a data frame or an array of rows.")


def wrap_labels(labels: Any, name: str) -> Cells:
    """Wrap one label a row."""
    return only_column(wrap(labels, name))


def only_column(source: Source) -> Cells:
    """Take the single column of a source of labels."""
    width = source.flat().shape[1] if isinstance(source, RawArray) else len(source.columns)
    if width != 1:
        raise InputError(
            f"{source.origin.name} has {width:,} columns, but labels are one column: "
            "one class or number for each row."
        )
    table = source.as_table()
    return table.columns[0] if table.has_header else replace(table.columns[0], name="label")


def check_same_order(data: Any, labels: Any) -> None:
    """Refuse labels whose index shows that pairing them by position would mix them up."""
    if not all(_is_from("pandas", each, "DataFrame", "Series") for each in (data, labels)):
        return
    rows, theirs = data.index, labels.index
    if len(rows) == len(theirs) and not rows.equals(theirs) and rows.isin(theirs).all():
        raise InputError(
            "The labels have the same index as the rows, in another order. Give "
            "y.loc[rows.index] to pair them by index, or y.to_numpy() to pair them by position."
        )


def has_dated_index(data: Any) -> bool:
    return _is_from("pandas", data, "DataFrame") and data.index.dtype.kind == "M"


def row_as_record(data: Any, names: list[str]) -> Any:
    """Turn one row of a frame, which pandas gives as a series, into a dict of cells."""
    is_row = _is_from("pandas", data, "Series") and data.index.isin(names).any()
    return data.to_dict() if is_row else data


def _is_from(library: str, data: Any, *kinds: str) -> bool:
    # Nobody can hold a frame without having imported its library, and the import is slow.
    return any(isinstance(data, getattr(sys.modules.get(library), kind, ())) for kind in kinds)


def _as_array(data: Any, name: str) -> Array:
    if np.ma.isMaskedArray(data):
        if not np.ma.is_masked(data):
            return np.asarray(data)
        is_float = data.dtype.kind == "f" or (data.ndim > 1 and data.dtype.kind in "biu")
        values = data.data if is_float else data.data.astype(object)
        return np.where(np.ma.getmaskarray(data), np.nan, values)
    # As fixed-width text, every cell would be as long as the longest.
    rows = data if isinstance(data, list | tuple) else ()
    top = chain(*(row if isinstance(row, list | tuple) else [row] for row in rows[:100]))
    try:
        if any(isinstance(cell, str) for cell in top):
            if len({len(row) if isinstance(row, list | tuple) else -1 for row in rows}) > 1:
                raise ValueError
            return np.array(data, object)
        return np.asarray(data)
    except ValueError:
        raise InputError(f"The rows of {name} differ in length. Give them equal lengths.") from None


def _as_frame(data: Any, name: str) -> Any:
    import pandas as pd

    if isinstance(data, Mapping):
        is_long = [pd.api.types.is_list_like(column) for column in data.values()]
        # A matrix is a column of vectors.
        columns = {key: [*v] if getattr(v, "ndim", 1) > 1 else v for key, v in data.items()}
        data = columns if any(is_long) else [data]
    try:
        return pd.DataFrame(data)
    except (ValueError, TypeError, AttributeError) as error:
        hint = "Give a dict of equally long lists, or a list of dicts."
        raise InputError(f"{name} is not a table ({error}). {hint}") from None


def wrap_frame(frame: Any, name: str) -> Table:
    if frame.empty:
        raise InputError(f"{name} has no rows or no columns. Give a frame with some of each.")
    limits.check_count(name, len(frame.columns), limits.MOST_COLUMNS, "columns")
    origin = Origin.counted(name, len(frame))
    names = distinct_names([str(heading).strip() for heading in frame.columns])
    series = (each for _, each in frame.items())
    columns = (_series_cells(*named, origin) for named in zip(names, series, strict=True))
    return Table(tuple(columns), origin, has_header=True)


def wrap_arrow(table: Any, name: str) -> Table:
    try:
        return wrap_frame(table.to_pandas(integer_object_nulls=True, split_blocks=True), name)
    except (OverflowError, NotImplementedError, sys.modules["pyarrow"].ArrowException) as error:
        raise InputError(
            f"{name} holds a value that cannot be read ({error}). Save it as CSV."
        ) from None


def _wrap_polars(frame: Any, name: str) -> Table:
    """Go column by column, because polars needs pyarrow to make a pandas frame."""
    import pandas as pd

    def as_pandas(series: Any) -> Any:
        kind = series.dtype.base_type().__name__
        if kind.startswith("Float") or kind in ("Date", "Datetime", "Duration"):
            return series.to_numpy()
        if series.dtype.is_integer() and not kind.endswith("128"):
            return pd.array(series.to_list()) if series.has_nulls() else series.to_numpy()
        declared = kind in ("Categorical", "Enum")
        return pd.Series(series.to_list(), dtype="category" if declared else object)

    return wrap_frame(pd.DataFrame({each.name: as_pandas(each) for each in frame}), name)


def _series_cells(name: str, series: Any, origin: Origin) -> Cells:
    if series.dtype.kind == "m":
        series = series.dt.total_seconds()
    if series.dtype.kind == "M":
        if str(series.dtype).startswith(("date32", "date64")):  # Arrow's, which NumPy cannot take
            series = series.astype("timestamp[us][pyarrow]")
        written = np.datetime_as_string(series.to_numpy("datetime64[us]"), unit="auto")  # in UTC
        return Cells(name, np.where(written == "NaT", "", written).astype(StringDType()), origin)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
        return Cells(name, series.to_numpy(), origin)
    return _object_cells(name, series.to_numpy(dtype=object), origin, series.dtype == "category")


def _object_cells(name: str, values: Array, origin: Origin, is_category: bool = False) -> Cells:
    if values.dtype.kind == "S":
        values = np.strings.decode(values, "utf-8", "replace")
    if values.dtype.kind != "O":
        return Cells(name, np.strings.strip(values.astype(StringDType())), origin)
    import pandas as pd

    missing = pd.isna(values)
    present = values[~missing]
    given_as = pd.api.types.infer_dtype(present)
    if given_as == "string":  # Each distinct text is cleaned once, which may make some equal.
        positions, texts = factorize(np.where(missing, "", values))
        merged, levels = factorize(np.array([*map(_text, texts)], object))
        return Cells(name, merged[positions], origin, is_category, given_as, levels)
    return Cells(name, _plain_values(values, present, missing), origin, is_category, given_as)


def _plain_values(values: Array, present: Array, missing: Mask) -> Array:
    """Turn objects into numbers or vectors where they all are such, and otherwise into text."""
    import pandas as pd

    if (matrix := _stacked(present)) is not None:
        kind = np.result_type(matrix, np.float32)
        vectors = np.full((len(values), matrix.shape[1]), np.nan, kind)
        vectors[~missing] = matrix
        return vectors
    inferred = pd.Series(present, dtype=object, copy=False).infer_objects().to_numpy()
    if inferred.dtype.kind in "biuf" and not missing.any():
        return inferred
    # A float, which can be missing, would lose digits of a long integer.
    if inferred.dtype.kind == "f" or (inferred.dtype.kind in "iu" and abs(inferred).max() < 2**53):
        return np.where(missing, np.nan, values).astype(np.float64)
    return np.array([_text(cell) for cell in np.where(missing, "", values)], object)


def _stacked(cells: Array) -> Array | None:
    if not len(cells) or isinstance(cells[0], str) or not hasattr(cells[0], "__len__"):
        return None
    with suppress(ValueError, TypeError):
        rows = [each.toarray() if is_sparse(each) else each for each in cells]
        if (matrix := np.array(rows)).dtype.kind in "biuf" and matrix.size:
            return matrix.reshape(len(cells), -1)
    return None


def _text(cell: Any) -> str:
    if isinstance(cell, float | Decimal) and math.isfinite(cell):
        return StoredNumber(cell)
    if isinstance(cell, np.ndarray):  # NumPy would print only the ends of a long one.
        return f"[{', '.join(map(_text, cell.ravel()))}]"
    # Half a surrogate pair is no character.
    return str(cell).encode(errors="replace").decode().strip()
