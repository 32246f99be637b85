"""The sets of columns in which clusters are looked for, as points of comparable spread."""

import re
from collections.abc import Iterator
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Examples, Features, Schema
from vicinal.model.split.groups import sample_rows
from vicinal.model.split.resemblance import adjacent_pairs, comparable, differences, standard_errors
from vicinal.search.index import Index

Points = NDArray[np.float32]

_ROWS_FOR_SCALES = 20_000
_FEWEST_MEASURED_VALUES = 12
_WIDEST_TABLE, _PROJECTED_WIDTH = 200, 128
_REWEIGHTINGS, _ROWS_FOR_WEIGHTS, _QUERIES = 12, 30_000, (600, 5000)
_STANDARD_ERRORS, _MOST_WEIGHT, _LEAST_WEIGHT = 5, 30, 0.45
_COORDINATE = re.compile(
    r"(?i)(^|[\W_])(lat|latitude|lon|lng|long|longitude|easting|northing)($|[\W_])|coord|utm|^[xyz]$"
)


class View(NamedTuple):
    """The rows in some `columns`, or in all.

    The first place to look needs the least evidence. Clusters on a map are sites, whatever the
    targets.
    """

    points: Points
    columns: tuple[str, ...] = ()
    is_first: bool = True
    is_a_map: bool = False


def views(examples: Examples, schema: Schema) -> Iterator[View]:
    """Columns that vary within a cluster can hide it, so several sets are tried."""
    features = examples.features
    if features.embedded.shape[1]:
        yield View(_projected(features.embedded))
    if features.numbers.shape[1] > _WIDEST_TABLE and (schema.row_shape or len(schema.used) == 1):
        yield View(_projected(features.numbers))
        return
    names = [*schema.number_sources, *(column.name for column in schema.categories)]
    sample = examples.take(sample_rows(len(examples), _ROWS_FOR_SCALES))
    columns = _columns(sample.features)
    values = [np.unique(each[~np.isnan(each)]) for each in columns]
    varying = [j for j, each in enumerate(values) if len(each) > 1]
    numbers = [j for j in varying if j < schema.n_numbers]
    measured = [j for j in numbers if len(values[j]) >= _FEWEST_MEASURED_VALUES]
    whole, rng = _columns(features), np.random.default_rng(0)

    def points(view: list[int]) -> Points:
        return np.stack([_coordinate(whole[j], columns[j], rng) for j in view], axis=1)

    def named(view: list[int]) -> tuple[str, ...]:
        return () if view == measured else tuple(dict.fromkeys(names[j] for j in view))

    if measured:
        yield View(_projected(plain := points(measured)))
        if 2 < len(measured) <= _WIDEST_TABLE and (weights := _weights(plain)) is not None:
            heavy = weights > _LEAST_WEIGHT
            if heavy.sum() > 1:
                yield View((plain * weights)[:, heavy], named([*compress(measured, heavy)]), False)
    # A subject's fixed attributes repeat, while its measurements vary.
    targets, narrow = comparable(sample.targets), measured[:_WIDEST_TABLE]
    repeating = [j for j in narrow if len(values[j]) <= len(sample) / 3]
    telling = [j for j in repeating if _repeats_with_target(columns[j], targets)]
    for view in [repeating] if telling == repeating else [repeating, telling]:
        if 1 < len(view) < len(measured):
            yield View(points(view), named(view), False)
    if len(places := [j for j in measured if _COORDINATE.search(names[j])]) == 2:
        yield View(points(places), named(places), False, is_a_map=True)
    if len(coarse := [j for j in varying if j not in measured]) > 3:
        yield View(
            _projected(points(coarse)), named(coarse) if measured else (), is_first=not measured
        )


def _weights(points: Points) -> Points | None:
    """Weigh the columns in which near rows agree most, or give None if all are alike in that.

    Each round scales the columns by the differences between the nearest rows of the last one.
    """
    points = points[sample_rows(len(points), _ROWS_FOR_WEIGHTS)]
    weights = np.ones(points.shape[1], np.float32)
    queries = points[: int(np.clip(len(points) // 4, *_QUERIES))]
    for done in range(_REWEIGHTINGS):
        nearest = Index(points * weights).query(queries * weights, 3)[1][:, 1:]
        squares = np.square(points[nearest] - queries[:, None]).mean(axis=(0, 1)) + 1e-12
        squares = np.maximum(squares, squares.max() / _MOST_WEIGHT**2)
        change = squares * weights**2
        weights = np.sqrt(squares.min() / squares)
        if change.max() < (1 + _STANDARD_ERRORS / np.sqrt(len(queries))) * change.min():
            if not done:
                return None
            break
    # Squared, since a column that tells nothing should count for less than its spread.
    return np.minimum(weights / np.quantile(weights, 0.75, method="higher"), 1) ** 2


def _columns(features: Features) -> list[NDArray[Any]]:
    return [*features.numbers.T, *features.categories.T]


def _coordinate(column: NDArray[Any], sample: NDArray[Any], rng: np.random.Generator) -> Points:
    """Standardize a column, with its tails compressed and its rounding undone by dither."""
    present = sample[~np.isnan(sample)].astype(np.float64)
    unit = np.abs(present).max()
    center = np.median(present / unit)
    spread = 2 * np.abs(present / unit - center).mean()

    def compressed(values: NDArray[Any]) -> Points:
        with np.errstate(over="ignore"):
            scaled = ((values / unit - center) / spread).clip(-1e30, 1e30)
        return np.arcsinh(np.nan_to_num(scaled.astype(np.float32), copy=False))

    known = compressed(present)
    step = np.median(np.diff(np.unique(known)))
    return (compressed(column) + step * rng.random(len(column), np.float32)) / known.std()


def _projected(points: NDArray[Any]) -> Points:
    """Keep wide rows' distances roughly, in fewer columns."""
    if points.shape[1] <= _WIDEST_TABLE:
        return points
    axes = np.random.default_rng(0).standard_normal((points.shape[1], _PROJECTED_WIDTH), np.float32)
    unit = max(abs(float(np.nanmin(points))), abs(float(np.nanmax(points)))) or 1.0
    blocks = np.array_split(points, 1 + points.size // 2**20)
    return np.concatenate([np.nan_to_num(each / unit).astype(np.float32) @ axes for each in blocks])


def _repeats_with_target(column: NDArray[Any], targets: NDArray[Any]) -> bool:
    """Tell whether equal values predict the target better than values a little apart do."""
    first, second = adjacent_pairs(column)
    lag = len(first) // 20
    gains = differences(targets, first[:-lag], second[lag:])
    gains -= differences(targets, first, second)[:-lag]
    return standard_errors(gains[(column[first] == column[second])[:-lag]]) > 2
