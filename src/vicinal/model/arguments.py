"""Checks of the arguments that say how to read, split and bound, made before any data is read."""

from collections.abc import Collection, Mapping, Set
from numbers import Real
from pathlib import Path
from typing import Any, TypedDict, get_args

import numpy as np

from vicinal.base.errors import InputError
from vicinal.base.wording import listing, option
from vicinal.data.dataset import Schema
from vicinal.data.options import Kind, checked_kinds
from vicinal.data.pictures.file_rows import is_folder
from vicinal.data.spelling import name_key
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


def checked_trust(trust: object, schema: Schema) -> list[str]:
    """Give the names as the schema spells them."""
    spellings = {name_key(name): name for name in schema.used}
    for name in _names(trust):
        if name not in schema.used and name_key(name) not in spellings:
            raise InputError(
                f"{option('trust')} names {name!r}, which is not among the columns that the model "
                f"reads: {listing(schema.used, 25)}."
            )
    return [name if name in schema.used else spellings[name_key(name)] for name in _names(trust)]


def _names(names: object) -> list[str]:
    return [
        str(n)
        for n in (names if isinstance(names, Set) else np.atleast_1d(np.array(names, object)))
    ]


def check_confidence(confidence: object) -> None:
    if not isinstance(confidence, Real) or not 0.5 <= float(confidence) < 1:
        raise InputError(
            f"The confidence must be at least 0.5 and below 1, not {confidence!r}. "
            "For 95%, give 0.95."
        )


def check_split(split: object, time: object, data: object) -> None:
    if split not in (None, *get_args(Order)):
        raise InputError(f"The split must be random or ordered, not {split!r}.")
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


def check_labels(y: object) -> None:
    if isinstance(y, str) and not Path(y).expanduser().exists():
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
