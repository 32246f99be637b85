"""The stored form of a schema and of labeled rows."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import (
    CategoryColumn,
    Examples,
    Features,
    NumberColumn,
    Schema,
    Target,
    Task,
)

Arrays = Mapping[str, NDArray[Any]]


def example_arrays(part: str, examples: Examples) -> Arrays:
    return {
        f"{part}/numbers": examples.features.numbers,
        f"{part}/categories": examples.features.categories,
        f"{part}/targets": examples.targets,
        f"{part}/lines": examples.lines,
    }


def read_examples(part: str, arrays: Arrays) -> Examples:
    features = Features(arrays[f"{part}/numbers"], arrays[f"{part}/categories"])
    return Examples(features, arrays[f"{part}/targets"], arrays[f"{part}/lines"])


def tupled(record: Mapping[str, Any]) -> dict[str, Any]:
    """Undo JSON's turning of tuples into lists."""
    return {key: tuple(each) if isinstance(each, list) else each for key, each in record.items()}


def read_schema(record: Mapping[str, Any]) -> Schema:
    fields = tupled(record)
    fields["target"] = Target(**tupled(record["target"]))
    fields["numbers"] = tuple(NumberColumn(**each) for each in record["numbers"])
    fields["categories"] = tuple(CategoryColumn(**tupled(each)) for each in record["categories"])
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
    )


def schema_is_sound(schema: Schema) -> bool:
    texts = [*schema.names, *(level for each in schema.categories for level in each.levels)]
    return (
        schema.target.task in get_args(Task)
        and all(isinstance(text, str) for text in texts)
        and len(schema.used) == schema.n_numbers + len(schema.categories)
    )
