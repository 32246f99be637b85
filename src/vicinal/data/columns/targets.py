"""What the target column means, and its values as class numbers or floats."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.errors import InputError
from vicinal.base.wording import counted, listing, numbered
from vicinal.data import limits
from vicinal.data.columns.infer import is_number_column, read_number_column
from vicinal.data.columns.numbers import check_finite, check_no_strays, parse_numeral, read_numbers
from vicinal.data.columns.spelling import (
    factorize,
    is_missing,
    merge_spellings,
    natural_key,
    value_key,
)
from vicinal.data.dataset import UNKNOWN, Label, NumberColumn, Target, Task
from vicinal.data.table import Cells

_MOST_NUMBERED_CLASSES = 20
_CLASS_HEADINGS = re.compile(r"class|label|category|digit|cluster", re.IGNORECASE)
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def guess_task(cells: Cells, notes: list[str]) -> Task:
    """Take text, codes and a few whole numbers for classes, and other numbers for quantities."""
    if cells.declared_category or cells.values.dtype.kind == "b":
        return "classification"
    numbers = read_numbers(cells)
    present = numbers.values[~np.isnan(numbers.values)]
    distinct = np.unique(present)
    # Such a column passes as categories, but as a target it would make each amount a class.
    mostly_amounts = numbers.share() >= 0.5 and len(distinct) > _MOST_NUMBERED_CLASSES
    if not (mostly_amounts or is_number_column(numbers)):
        return "classification"
    check_finite(cells, numbers)
    check_no_strays(cells, numbers, ", or give --task classification")
    if not cells.is_numeric and any(re.fullmatch(r"0\d+", text) for text in cells.values.tolist()):
        return "classification"
    if len(distinct) <= 2:
        return "classification"
    if numbers.unit or (distinct % 1).any() or len(distinct) > len(present) / 2:
        return "regression"
    counts_up = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1
    if counts_up and _CLASS_HEADINGS.search(cells.name):
        return "classification"
    if len(distinct) <= _MOST_NUMBERED_CLASSES:
        notes.append("The target's numbers were read as classes. --task regression averages them.")
        return "classification"
    return "regression"


def labeled_rows(
    cells: Cells, task: Task, notes: list[str], classes: Sequence[Label] = ()
) -> NDArray[np.bool_]:
    """Mark the rows that have a target, and note the others. `classes` are those known so far."""
    if task == "regression" or cells.is_numeric:
        numbers = read_numbers(cells)
        check_finite(cells, numbers)
        labeled = ~np.isnan(numbers.values) | numbers.strays
    elif cells.origin.files is not None:
        labeled = cells.values != ""  # Nobody names a folder NA or null to say that it has no name.
    else:
        codes, texts = factorize(cells.texts())
        na_is_class = "NA" in classes if classes else _are_capital_codes(texts)
        present = [not is_missing(text) or (na_is_class and text == "NA") for text in texts]
        labeled = np.array(present)[codes]
    if not labeled.any():
        raise InputError(
            f"The target {cells.name!r} is empty in every row of {cells.origin.name}. "
            "Give rows whose answers are known."
        )
    if absent := np.count_nonzero(~labeled):
        where = numbered(cells.origin.unit, cells.origin.lines[~labeled].tolist())
        notes.append(
            f"Left out {counted(absent, 'row')} with no target in {cells.origin.name}: {where}."
        )
    return labeled


def describe_target(cells: Cells, task: Task, notes: list[str], is_gallery: bool) -> Target:
    """Describe a target column that has no missing cells.

    A gallery is pictures or text files that are all trained on, so one of each class will do.
    """
    if task == "regression":
        numbers = read_numbers(cells)
        if cells.origin.files is not None and numbers.strays.any():
            raise InputError(
                f"The label {str(cells.values[numbers.strays.argmax()])!r} in {cells.origin.name} "
                "is not a number. Name each folder by its quantity, or leave out --task regression."
            )
        check_no_strays(cells, numbers, ", or give --task classification")
        if numbers.values.min() == numbers.values.max():
            raise _single_value(cells, "value")
        return Target(cells.name, task, unit=numbers.unit)
    if cells.values.dtype.kind in "biuf":
        classes = np.unique(cells.values).tolist()
        if cells.given_as == "integer":
            classes = [int(label) for label in classes]
    elif cells.given_as == "boolean":
        classes = np.unique(cells.values == "True").tolist()
    else:
        classes = _text_classes(cells, notes)
    too_many = not is_gallery and len(classes) > max(
        _MOST_NUMBERED_CLASSES, 0.8 * len(cells.values)
    )
    if cells.origin.files is not None:
        _check_class_folders(cells, classes, too_many)
    if len(classes) < 2:
        raise _single_value(cells, "class")
    if too_many:
        raise InputError(
            f"The target {cells.name!r} has {len(classes):,} classes in {len(cells.values):,} "
            "rows, so there is too little to learn each from. Choose another column with "
            "--target, or give --task regression if these are quantities."
        )
    limits.check_count(f"The target {cells.name!r}", len(classes), limits.MOST_CLASSES, "classes")
    return Target(cells.name, task, tuple(classes))


def read_targets(cells: Cells, target: Target, notes: list[str]) -> NDArray[Any]:
    """Read a target column that has no missing cells. A class that is not listed is UNKNOWN."""
    if target.task == "regression":
        return _read_quantities(cells, target)
    numbers = {value_key(str(label)): number for number, label in enumerate(target.classes)}
    # Through float64, as the classes went: float32 prints fewer digits.
    values = cells.values.astype(np.float64) if cells.values.dtype.kind == "f" else cells.values
    codes, texts = factorize(values.astype(np.dtypes.StringDType(), copy=False))
    known = np.array([numbers.get(value_key(text), UNKNOWN) for text in texts], np.int64)
    if strangers := [text for text, number in zip(texts, known, strict=True) if number == UNKNOWN]:
        _check_strangers(cells, strangers, target.classes, none_known=len(strangers) == len(texts))
        notes.append(
            f"The model has no class {listing(strangers)}, so "
            f"{counted(np.count_nonzero(known[codes] == UNKNOWN), 'row')} of "
            f"{cells.origin.name} can only be wrong."
        )
    return known[codes]


def _read_quantities(cells: Cells, target: Target) -> NDArray[np.float64]:
    values = read_number_column(cells, NumberColumn(target.name, target.unit))
    if (huge := np.abs(values) > limits.LARGEST_TARGET).any():
        raise InputError(
            f"{cells.cite(int(huge.argmax()))}, which is too large to average. "
            "Use a larger unit, or leave the cell empty if that stands for unknown."
        )
    return values


def _are_capital_codes(texts: list[str]) -> bool:
    """Recognize labels such as EU and APAC, among which NA is North America."""
    others = {text for text in texts if not is_missing(text)}
    if others & {"YES", "TRUE", "MALE"}:
        return False
    return bool(others) and all(re.fullmatch("[A-Z]{2,5}", text) for text in others)


def _text_classes(cells: Cells, notes: list[str]) -> list[Label]:
    groups = merge_spellings(*factorize(cells.values)).values()
    if merged := [group for group in groups if len(group) > 1]:
        notes.append(f"The labels {listing(merged[0])} were read as one class, and any like them.")
    labels = sorted((group[0] for group in groups), key=_class_order)
    if cells.origin.files is not None:
        labels.sort(key=natural_key)
    bare: dict[str, str] = {}
    for label in labels:
        if (other := bare.setdefault(_bare(label), label)) != label and len(_bare(label)) > 2:
            notes.append(f"The labels {other!r} and {label!r} were read as different classes.")
            break
    # A file cannot say that 7 is a number, but Python callers expect one.
    if cells.origin.written and all(map(_PLAIN_INTEGER.fullmatch, labels)):
        return [int(label) for label in labels]
    return list(labels)


def _check_class_folders(cells: Cells, classes: list[Label], too_many: bool) -> None:
    name, n_files = cells.origin.name, len(cells.values)
    if len(classes) < 2:
        raise InputError(
            f"{name} has only one class folder, {classes[0]!r}, so there is nothing to learn. "
            "Give a folder that holds one for each class."
        )
    if too_many:
        raise InputError(
            f"{name} has {n_files:,} files in {len(classes):,} class folders, so there is too "
            "little to learn each class from and test it on. Put several in each, or give "
            "others to --test."
        )


def _class_order(label: str) -> tuple[float, str, str]:
    numeral = parse_numeral(label)
    value = numeral.point if numeral and numeral.point is not None else np.inf
    return value, label.casefold(), label


def _bare(label: str) -> str:
    """Strip a label to what is left when quotes, a full stop or leading zeros are added or lost."""
    return value_key(label.strip("\"'").rstrip(".")).casefold().lstrip("0")


def _check_strangers(
    cells: Cells, strangers: list[str], classes: Sequence[Label], none_known: bool
) -> None:
    alike = {_bare(str(label)): str(label) for label in classes}
    for stranger in strangers:
        if _bare(stranger) in alike:
            raise InputError(
                f"{cells.origin.name} has the label {stranger!r} where the training rows have "
                f"{alike[_bare(stranger)]!r}. Spell the labels the same way in both."
            )
    if none_known:
        raise InputError(
            f"No label in {cells.origin.name} ({listing(strangers)}) is one of the model's "
            f"classes ({listing(classes)}). Spell the labels the same way in both."
        )


def _single_value(cells: Cells, noun: str) -> InputError:
    return InputError(
        f"The target {cells.name!r} has only one {noun}, {str(cells.values[0])!r}, so there is "
        f"nothing to learn. Choose another column with --target, or add rows of another {noun}."
    )
