"""Checks of the arguments that say how to read, split and bound, made before any data is read."""

from collections.abc import Collection, Mapping, Sequence, Set
from numbers import Real
from typing import Any, TypedDict, get_args

import numpy as np

from vicinal.base.checks import check_probability
from vicinal.base.errors import InputError
from vicinal.base.wording import listing, option
from vicinal.data.dataset import Target, Task
from vicinal.data.options import Kind, checked_kinds
from vicinal.data.pictures.file_rows import is_folder
from vicinal.data.spelling import find_levels, name_key
from vicinal.data.table import as_path
from vicinal.model.split.structure import Order


class ColumnChoices(TypedDict):
    target: str | None
    drop: list[str]
    kinds: dict[str, Kind]
    group: str | None
    time: str | None


def checked_columns(
    target: object, drop: object, kinds: Mapping[Any, Kind] | None, group: object, time: object
) -> ColumnChoices:
    """Give the names as `read_training_data` takes them."""
    return {
        "target": _column_name(target, "target"),
        "drop": _names(drop),
        "kinds": checked_kinds(kinds),
        "group": _column_name(group, "group"),
        "time": _column_name(time, "time"),
    }


def checked_trust(trust: object, columns: Sequence[str]) -> list[str]:
    """Give the names as the model's `columns` are spelled."""
    spellings = {name_key(name): name for name in columns}
    for name in _names(trust):
        if name_key(name) not in spellings:
            raise InputError(
                f"{option('trust')} names {name!r}, which is not among the columns that the model "
                f"reads: {listing(columns, 25)}."
            )
    return [name if name in columns else spellings[name_key(name)] for name in _names(trust)]


def check_decision(costs: object, min_recall: object, class_weight: object) -> None:
    balanced = isinstance(class_weight, str) and class_weight == "balanced"
    if not (balanced or class_weight is None):
        raise InputError(
            f"The class weight must be 'balanced' or None, not {class_weight!r}. "
            f"Give weights of your own to {option('costs')}."
        )
    examples = {"costs": (costs, {"Yes": 5}), "min_recall": (min_recall, {"Yes": 0.9})}
    for name, (given, example) in examples.items():
        if not (given is None or (isinstance(given, Mapping) and given)):
            raise InputError(
                f"{option(name)} takes a class and a number, as in {option(name, example)}."
            )
    if (costs is not None) + (min_recall is not None) + balanced > 1:
        raise InputError(
            f"{option('costs')}, {option('min_recall')} and {option('class_weight')} each say "
            "which mistakes matter most. Give only one."
        )
    for label, cost in costs.items() if isinstance(costs, Mapping) else ():
        if isinstance(cost, bool) or not (isinstance(cost, Real) and 0 < float(cost) < 1e100):
            raise InputError(f"The cost of {label!r} must be a number above 0, not {cost!r}.")
    if isinstance(min_recall, Mapping):
        if len(min_recall) > 1:
            raise InputError(f"{option('min_recall')} takes one class, the one to be found.")
        check_probability("The recall", *min_recall.values())


def by_class_number(given: Mapping[Any, float], target: Target, name: str) -> dict[int, float]:
    """Find the classes that the option `name` was given for, however they are spelled."""
    if given and not target.classes:
        raise InputError(
            f"{target.name!r} was read as a quantity, so it has no classes. Leave out "
            f"{option(name)}, or add {option('task', 'classification')}."
        )
    asked, labels = [*map(str, given)], [*map(str, target.classes)]
    if None in (numbers := find_levels(asked, labels)):  # A shell removes quotation marks.
        numbers = find_levels(*([each.strip("\"'") for each in side] for side in (asked, labels)))
    found: dict[int, float] = {}
    for (label, value), number in zip(given.items(), numbers, strict=True):
        if number is None or number in found:
            problem = "is not among" if number is None else "repeats one of"
            raise InputError(
                f"{option(name)} names {label!r}, which {problem} the classes of {target.name!r}: "
                f"{listing(target.classes, 25)}."
            )
        found[number] = float(value)
    return found


def _names(names: object) -> list[str]:
    if names is None:
        return []
    return [*map(str, names if isinstance(names, Set) else np.atleast_1d(np.array(names, object)))]


def check_confidence(confidence: object) -> None:
    if not isinstance(confidence, Real) or not 0.5 <= float(confidence) < 1:
        raise InputError(
            f"The confidence must be at least 0.5 and below 1, not {confidence!r}. "
            "For 95%, give 0.95."
        )


def check_protocol(
    data: object,
    y: object,
    confidence: object,
    split: object,
    time: object,
    task: object = None,
    test: object = None,
    test_labels: object = None,
) -> None:
    """Check the arguments that `fit` shares with the other functions that split and bound."""
    check_confidence(confidence)
    for name, value, choices in ("task", task, get_args(Task)), ("split", split, get_args(Order)):
        if not (value is None or (isinstance(value, str) and value in choices)):
            raise InputError(f"The {name} must be {' or '.join(choices)}, not {value!r:.60}.")
    if split == "random" and time is not None:
        raise InputError(
            f"{option('time')} tests on the latest rows, and {option('split', 'random')} on "
            "random ones. Give only one."
        )
    if split == "ordered" and is_folder(data):
        raise InputError(
            "A folder's last files are those of its last classes, so "
            f"{option('split', 'ordered')} cannot test on them. Put the later files in a folder "
            f"of their own, and give it to {option('test')}."
        )
    if isinstance(test, Real):
        raise InputError(
            f"{option('test')} takes the rows to test on, not {test!r}. Leave it out, and a "
            "suitable share of the data is set aside."
        )
    if isinstance(test, tuple) and [getattr(each, "ndim", 0) for each in test] == [2, 1]:
        raise InputError(
            f"{option('test')} takes only the rows. Give their labels to {option('test_labels')}."
        )
    if test is None and test_labels is not None:
        raise InputError(
            f"Test labels were given without test rows. Give those with {option('test')}."
        )
    if isinstance(y, str) and (path := as_path(y)) and not path.exists():
        raise InputError(
            f"The labels file {y} does not exist. To name a column, use {option('target', y)}."
        )


def _column_name(name: object, argument: str) -> str | None:
    # A tuple names a column of a frame with several levels of headings.
    if isinstance(name, Collection) and not isinstance(name, str | tuple):
        is_target = argument == "target"
        cure = f"Give them as {option('y')}" if is_target else "Add them to the data as a column"
        raise InputError(
            f"{option(argument)} takes the name of one column, not a {type(name).__name__}. "
            f"Are these the rows' values? {cure}."
        )
    return None if name is None else str(name)
