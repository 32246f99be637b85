"""The stored form of a schema and of labeled rows."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from vicinal.data.columns.dates import PARTS
from vicinal.data.dataset import (
    CategoryColumn,
    DateColumn,
    EmbedderRecord,
    Examples,
    Features,
    NumberColumn,
    Schema,
    Target,
    Task,
    TextColumn,
    VectorColumn,
)
from vicinal.data.options import FileFormat

Arrays = Mapping[str, NDArray[Any]]


def example_arrays(part: str, examples: Examples) -> Arrays:
    files = np.empty(0, object) if examples.files is None else examples.files
    return {
        f"{part}/numbers": examples.features.numbers,
        f"{part}/categories": examples.features.categories,
        **_text_arrays(f"{part}/text", examples.features.texts),
        f"{part}/embedded": examples.features.embedded,
        f"{part}/targets": examples.targets,
        f"{part}/lines": examples.lines,
        **_text_arrays(f"{part}/file", files),
    }


def read_examples(part: str, arrays: Arrays) -> Examples:
    features = Features(
        arrays[f"{part}/numbers"],
        arrays[f"{part}/categories"],
        _texts(f"{part}/text", arrays),
        arrays[f"{part}/embedded"],
    )
    files = _texts(f"{part}/file", arrays)
    targets, lines = arrays[f"{part}/targets"], arrays[f"{part}/lines"]
    return Examples(features, targets, lines, files if files.size else None)


def _text_arrays(name: str, texts: NDArray[np.object_]) -> Arrays:
    encoded = [text.encode(errors="replace") for text in texts.ravel()]
    lengths = np.array([len(text) for text in encoded], np.int64)
    return {
        f"{name}_bytes": np.frombuffer(b"".join(encoded), np.uint8),
        f"{name}_lengths": lengths.reshape(texts.shape),
    }


def _texts(name: str, arrays: Arrays) -> NDArray[np.object_]:
    encoded, lengths = arrays[f"{name}_bytes"], arrays[f"{name}_lengths"]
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
    fields["numbers"] = tuple(NumberColumn(**tupled(each)) for each in record["numbers"])
    fields["categories"] = tuple(CategoryColumn(**tupled(each)) for each in record["categories"])
    fields["dates"] = tuple(DateColumn(**tupled(each)) for each in record["dates"])
    fields["texts"] = tuple(TextColumn(**each) for each in record["texts"])
    fields["vectors"] = tuple(VectorColumn(**each) for each in record["vectors"])
    fields["file_format"] = FileFormat(**record["file_format"])
    fields["embedder"] = record["embedder"] and EmbedderRecord(**record["embedder"])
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
        and features.embedded.shape == (n, schema.n_embedded)
        and features.embedded.dtype == np.float32
        and np.isfinite(features.embedded).all()
        and (examples.files is None or examples.files.shape == (n,))
    )


def _date_is_sound(column: DateColumn) -> bool:
    starts_with_instant = column.parts[:1] in ((), PARTS[:1])
    return (
        starts_with_instant and {*column.parts} <= {*PARTS} and column.order in ("", "dmy", "mdy")
    )


def schema_is_sound(schema: Schema) -> bool:
    texts = [*schema.names, *(level for each in schema.categories for level in each.levels)]
    texts += [*schema.groups, *(each.name for each in schema.dates), schema.time or ""]
    texts += [schema.file_format.encoding or "", schema.embedder.prompt if schema.embedder else ""]
    read_as_numbers: list[Target | NumberColumn] = [schema.target, *schema.numbers]
    for column in read_as_numbers:
        texts += [column.unit, column.decimal, column.thousands, *column.missing]
    return (
        schema.target.task in get_args(Task)
        and all(isinstance(text, str) for text in texts)
        and all(map(_date_is_sound, schema.dates))
        and all(isinstance(each.width, int) and each.width > 0 for each in schema.vectors)
        and all(isinstance(each.last_year, int) for each in schema.dates)
        and (schema.white is None or 0 < abs(schema.white) < np.inf)
        and len(schema.used) == len(schema.columns)
    )
