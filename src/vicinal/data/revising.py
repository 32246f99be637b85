"""Reading a column differently once its rows have been looked at, without reading them again."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress

import numpy as np

from vicinal.data.columns.identifiers import value_codes
from vicinal.data.dataset import CategoryColumn, Dataset, NumberColumn, Schema

NO_WEIGHT = "no weight"


def without_columns(data: Dataset, reasons: Mapping[str, str]) -> Dataset:
    """Leave columns out of the features. Their dates and groups still order and link the rows."""
    schema, features = _as_table(data.schema), data.examples.features
    numbers = [name not in reasons for name in schema.number_sources]
    categories = [column.name not in reasons for column in schema.categories]
    texts = [column.name not in reasons for column in schema.texts]
    if schema.embedder and not all(texts):  # The texts that remain have length 1 together again.
        embedded = features.embedded[:, np.repeat(texts, schema.embedder.width)]
        features = replace(features, embedded=embedded * (len(texts) / max(1, sum(texts))) ** 0.5)
        schema = replace(schema, embedder=schema.embedder if any(texts) else None)
    schema = replace(
        schema,
        numbers=tuple(compress(schema.numbers, numbers)),
        categories=tuple(compress(schema.categories, categories)),
        texts=tuple(compress(schema.texts, texts)),
        vectors=tuple(column for column in schema.vectors if column.name not in reasons),
        dates=tuple(replace(c, parts=()) if c.name in reasons else c for c in schema.dates),
        dropped={**schema.dropped, **reasons},
    )
    features = replace(
        features,
        numbers=features.numbers.compress(numbers, axis=1),
        categories=features.categories.compress(categories, axis=1),
        texts=features.texts.compress(texts, axis=1),
    )
    return replace(data, schema=schema, examples=replace(data.examples, features=features))


def as_identifier(data: Dataset, name: str) -> Dataset:
    """Let a column's values group the rows. Numbers become categories, which have no order."""
    if name in data.schema.number_sources:
        data = _as_category(data, name)
    schema = data.schema
    place = [column.name for column in schema.categories].index(name)
    codes = value_codes(
        data.examples.features.categories[:, place], schema.categories[place].levels
    )
    schema = replace(schema, groups=(*schema.groups, name))
    return replace(data, schema=schema, groups={**data.groups, name: codes})


def _as_category(data: Dataset, name: str) -> Dataset:
    column = data.examples.features.numbers[:, data.schema.number_sources.index(name)]
    values, codes = np.unique(column, return_inverse=True)
    levels = tuple("" if np.isnan(value) else f"{value:.0f}" for value in values)
    rest = without_columns(data, {name: ""})
    categories = (*rest.schema.categories, CategoryColumn(name, levels))
    schema = replace(rest.schema, categories=categories, dropped=data.schema.dropped)
    features = rest.examples.features
    features = replace(features, categories=np.c_[features.categories, codes].astype(np.int32))
    return replace(rest, schema=schema, examples=replace(rest.examples, features=features))


def _as_table(schema: Schema) -> Schema:
    """Name an array's columns by their positions, so that they can be told apart."""
    if schema.row_shape is None:
        return schema
    names = tuple(schema.used)
    return replace(schema, names=names, numbers=tuple(map(NumberColumn, names)), row_shape=None)
