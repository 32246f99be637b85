"""Pipeline steps that take rows in any form that vicinal reads to another library's estimator."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from vicinal.data.columns.infer import read_column
from vicinal.data.dataset import (
    UNKNOWN,
    CategoryColumn,
    Column,
    DateColumn,
    NumberColumn,
    Schema,
    TextColumn,
)
from vicinal.data.match import open_new_rows, read_features
from vicinal.data.table import Cells, Source

_MOST_LEVELS, _MOST_TERMS = 100, 500


def reading_step(schema: Schema, source: Source, names: list[str]) -> Any:
    """Give a frame of these columns, typed as they are in `source`, or an array's rows."""
    if schema.row_shape is not None:
        return FunctionTransformer(_numbers, kw_args={"schema": schema})
    known = {column.name: column for column in schema.columns}
    found = source.as_table().select(names)
    columns = [known.get(cells.name) or _plain_column(cells) for cells in found]
    return FunctionTransformer(_frame, kw_args={"schema": schema, "columns": columns})


def encoding_step(schema: Schema) -> Any:
    """Give a dense matrix of z-scores, flags for missing cells and categories, and TF-IDF."""
    numbers = [*range(schema.n_numbers)]
    categories = [len(numbers) + i for i in range(len(schema.categories))]
    texts = [len(numbers) + len(categories) + i for i in range(len(schema.texts))]
    filled = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    return make_pipeline(
        FunctionTransformer(_features, kw_args={"schema": schema}),
        make_column_transformer(
            (make_pipeline(filled, StandardScaler()), numbers),
            (OneHotEncoder(handle_unknown="ignore", max_categories=_MOST_LEVELS), categories),
            *((TfidfVectorizer(max_features=_MOST_TERMS), each) for each in texts),
            sparse_threshold=0,
        ),
    )


def _plain_column(cells: Cells) -> Column:
    """Read a column that vicinal has no use for, such as an identifier, as pandas would."""
    _, texts = cells.distinct()
    numbers = pd.to_numeric(pd.Series([*filter(None, texts)], dtype=object), errors="coerce")
    return NumberColumn(cells.name) if np.isfinite(numbers).all() else TextColumn(cells.name)


def _numbers(rows: Any, schema: Schema) -> Any:
    return read_features(open_new_rows(rows, schema), schema, []).numbers


def _features(rows: Any, schema: Schema) -> Any:
    features = read_features(open_new_rows(rows, schema), schema, [])
    blocks = features.numbers, features.categories, features.texts
    return pd.concat(map(pd.DataFrame, blocks), axis=1, ignore_index=True)


def _frame(rows: Any, schema: Schema, columns: list[Column]) -> Any:
    table = open_new_rows(rows, schema).as_table()
    found = table.select([column.name for column in columns], "The model needs it.")
    return pd.DataFrame({c.name: _typed(cells, c) for c, cells in zip(columns, found, strict=True)})


def _typed(cells: Cells, column: Column) -> Any:
    values = read_column(cells, column)
    if isinstance(column, DateColumn):
        return pd.to_datetime(values, unit="s")
    if not isinstance(column, CategoryColumn):
        return values if values.ndim == 1 else [*values]
    if [level.lower() for level in column.levels] == ["false", "true"]:
        return np.where(values == UNKNOWN, np.nan, values) if UNKNOWN in values else values == 1
    texts = np.where(
        values == UNKNOWN, cells.texts().astype(object), np.array(column.levels, object)[values]
    )
    return np.where(texts == "", np.nan, texts)
