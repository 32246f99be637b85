"""The stored form of a schema and of labeled rows."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import (
    CategoryColumn,
    DateColumn,
    Examples,
    Features,
    NumberColumn,
    Schema,
    Target,
    Task,
    TextColumn,
)
from vicinal.data.date_columns import PARTS
from vicinal.data.options import FileFormat

Arrays = Mapping[str, NDArray[Any]]


def example_arrays(part: str, examples: Examples) -> Arrays:
    texts = [text.encode(errors="replace") for text in examples.features.texts.ravel()]
    lengths = np.array([len(text) for text in texts], np.int64)
    return {
        f"{part}/numbers": examples.features.numbers,
        f"{part}/categories": examples.features.categories,
        f"{part}/text_bytes": np.frombuffer(b"".join(texts), np.uint8),
        f"{part}/text_lengths": lengths.reshape(examples.features.texts.shape),
        f"{part}/targets": examples.targets,
        f"{part}/lines": examples.lines,
    }


def read_examples(part: str, arrays: Arrays) -> Examples:
    texts = _texts(arrays[f"{part}/text_bytes"], arrays[f"{part}/text_lengths"])
    features = Features(arrays[f"{part}/numbers"], arrays[f"{part}/categories"], texts)
    return Examples(features, arrays[f"{part}/targets"], arrays[f"{part}/lines"])


def _texts(encoded: NDArray[np.uint8], lengths: NDArray[np.int64]) -> NDArray[np.object_]:
    content, ends = encoded.tobytes(), [0, *np.cumsum(lengths).tolist()]
    if (lengths < 0).any() or ends[-1] != len(content):
        raise ValueError("the texts' lengths do not add up")
    texts = [content[start:end].decode() for start, end in pairwise(ends)]
    return np.array(texts, object).reshape(lengths.shape)


def tupled(record: Mapping[str, Any]) -> dict[str, Any]:
    """Undo JSON's turning of tuples into lists."""
    return {key: tuple(each) if isinstance(each, list) else each for key, each in record.items()}


def read_schema(record: Mapping[str, Any]) -> Schema:
    fields = tupled(record)
    fields["target"] = Target(**tupled(record["target"]))
    fields["numbers"] = tuple(NumberColumn(**each) for each in record["numbers"])
    fields["categories"] = tuple(CategoryColumn(**tupled(each)) for each in record["categories"])
    fields["dates"] = tuple(DateColumn(**tupled(each)) for each in record["dates"])
    fields["texts"] = tuple(TextColumn(**each) for each in record["texts"])
    fields["file_format"] = FileFormat(**record["file_format"])
    return Schema(**fields)


def examples_fit(examples: Examples, schema: Schema, lowest_class: int) -> bool:
    features, targets, n = examples.features, examples.targets, len(examples)
    if schema.target.task == "regression":
        targets_fit = targets.dtype == np.float64 and np.isfinite(targets).all()
    else:
        in_range = targets.min() >= lowest_class and targets.max() < len(schema.target.classes)
        targets_fit = targets.dtype == np.int64 and in_range
    return bool(
        targets_fit
        and targets.shape == examples.lines.shape == (n,)
        and features.numbers.shape == (n, schema.n_numbers)
        and features.numbers.dtype in (np.uint8, np.float32, np.float64)
        and features.categories.shape == (n, len(schema.categories))
        and features.categories.dtype == np.int32
        and features.texts.shape == (n, len(schema.texts))
    )


def _date_is_sound(column: DateColumn) -> bool:
    starts_with_instant = column.parts[:1] in ((), PARTS[:1])
    return (
        starts_with_instant and {*column.parts} <= {*PARTS} and column.order in ("", "dmy", "mdy")
    )


def schema_is_sound(schema: Schema) -> bool:
    texts = [*schema.names, *(level for each in schema.categories for level in each.levels)]
    texts += [*schema.groups, *(each.name for each in schema.dates), schema.time or ""]
    texts.append(schema.file_format.encoding or "")
    return (
        schema.target.task in get_args(Task)
        and all(isinstance(text, str) for text in texts)
        and all(map(_date_is_sound, schema.dates))
        and len(schema.used)
        == len({*schema.number_sources}) + len(schema.categories + schema.texts)
    )
