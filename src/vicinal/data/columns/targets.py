"""What the target column means, and its values as class numbers or floats."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.dtypes import StringDType

from vicinal.base.arrays import Array, Floats, Integers, Mask
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, listing, option
from vicinal.data import limits
from vicinal.data.columns.dates import holds_dates
from vicinal.data.columns.identifiers import are_long_codes, has_leading_zeros
from vicinal.data.columns.numbers import Numbers, are_whole, read_number_column, read_numbers
from vicinal.data.columns.numerals import look_like_numbers, parse_numeral
from vicinal.data.columns.vectors import vector_width
from vicinal.data.dataset import UNKNOWN, Label, Target, Task
from vicinal.data.spelling import TRUTHS, find_levels, is_missing, natural_key, spellings, value_key
from vicinal.data.table import Cells

_MOST_NUMBERED_CLASSES = 20
_FEWEST_OF_A_SPELLING, _RARE_SPELLING = 3, 0.05
_CLASS_HEADINGS = re.compile(r"class|label|category|digit|cluster", re.IGNORECASE)
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def read_training_targets(cells: Cells, task: Task | None, notes: list[str]) -> tuple[Target, Mask]:
    """Decide how the target is read, all but its classes, and mark the rows that have one."""
    if vector_width(cells) and task != "classification":
        raise InputError(
            f"{cells.cite(0)}, a list of numbers, but a target is one class or number. "
            f"Choose another column with {option('target')}."
        )
    numbers, are_folders = read_numbers(cells), cells.origin.files is not None
    codes = numbers.missing_codes()
    target = Target(cells.name, task or _guess_task(numbers, codes, notes))
    if target.task == "regression":
        if are_folders and numbers.strays.any():
            raise InputError(
                f"The label {cells.quoted(numbers.strays.argmax())} in {cells.origin.name} is not "
                f"a number. Name each folder by its quantity, or omit {option('task', task)}."
            )
        if small := [f"{code:g}" for code in codes if 0 < code < 100]:
            raise InputError(
                f"The target {cells.name!r} holds {small[0]}, far above its other values. Give "
                f"{option('missing', small[0])} if that marks a missing value, or "
                f"{option('missing', '')} if it is a real one."
            )
        read = numbers.accepted(notes, _as_classes()).column
        marks = read.decimal, read.thousands
        target = Target(cells.name, "regression", (), read.unit, *marks, read.missing)
    # A class 99 may well mean "other", but -99 does not.
    elif numbers.is_number_column and max(codes, default=0) < 0 and not are_folders:
        target = replace(target, missing=numbers.accepted(notes, None).column.missing)
    return target, labeled_rows(cells, target, notes)


def _guess_task(numbers: Numbers, missing_codes: list[float], notes: list[str]) -> Task:
    """Take text, codes and a few whole numbers for classes, and other numbers for quantities."""
    cells, present = numbers.cells, numbers.present()
    if cells.declared_category or cells.values.dtype.kind == "b":
        return "classification"
    distinct = np.setdiff1d(present, missing_codes)
    are_many = len(distinct) > _MOST_NUMBERED_CLASSES
    # Such a column passes as categories, but as a target it would make each amount a class.
    are_mostly_amounts = are_many and numbers.strays.any() and numbers.share() >= 0.5
    if not (numbers.is_number_column or are_mostly_amounts):
        if len(texts := cells.distinct()[1]) > _MOST_NUMBERED_CLASSES and not numbers.share():
            _check_not_amounts(cells, texts)
        return "classification"
    numbers.check(_as_classes())
    if len(distinct) <= 2 or has_leading_zeros(cells, digits=2):
        return "classification"
    if are_many or not numbers.could_be_labels:
        if numbers.column.unit or not are_whole(distinct) or len(distinct) > len(present) / 2:
            return "regression"
        counts_up = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1
        if (counts_up and _CLASS_HEADINGS.search(cells.name)) or are_long_codes(present):
            return "classification"
    if are_many:
        return "regression"
    override = f"{option('task', 'regression')} averages them."
    notes.append(f"The target's numbers were read as classes. {override}")
    return "classification"


def labeled_rows(cells: Cells, target: Target, notes: list[str]) -> Mask:
    """Mark the rows that have a target, and note the others."""
    if target.task == "regression" or cells.is_numeric:
        numbers = read_numbers(cells, target.column)
        numbers.check(None)
        labeled = ~np.isnan(numbers.values) | numbers.strays
    elif cells.origin.files is not None:
        labeled = cells.values != ""  # Nobody names a folder NA or null to say that it has no name.
    else:
        positions, texts = cells.also_missing(target.missing).distinct()
        na_is_class = "NA" in (target.classes or spellings(positions, texts))
        present = [not is_missing(text) or (na_is_class and text == "NA") for text in texts]
        labeled = np.array(present)[positions]
    if not labeled.any():
        raise InputError(
            f"The target {cells.name!r} is empty in every row of {cells.origin.name}. "
            "Give rows whose answers are known."
        )
    if absent := np.count_nonzero(~labeled):
        where, rows = cells.origin.listed(cells.origin.lines[~labeled]), counted(absent, "row")
        notes.append(f"Left out {rows} with no target in {cells.origin.name}: {where}.")
    return labeled


def with_classes(target: Target, cells: Cells, notes: list[str], is_gallery: bool) -> Target:
    """Add the classes of a target column that has no missing cells.

    If `is_gallery`, the rows are files and none is held out, so one of each class is enough.
    """
    if target.task == "regression":
        if np.ptp(_read_quantities(cells, target)) == 0:
            raise _single_value(cells, "value")
        return target
    if cells.values.dtype.kind in "biuf" and cells.values.ndim == 1:
        classes = np.unique(cells.values).tolist()
        if cells.given_as == "integer":
            classes = [int(label) for label in classes]
    elif cells.given_as == "boolean":
        classes = np.unique(cells.values == "True").tolist()
    else:
        classes = _text_classes(cells, notes)
    most = max(_MOST_NUMBERED_CLASSES, 0.8 * len(cells.values))
    too_many = len(classes) > most and not is_gallery
    if cells.origin.files is not None and len(classes) < 2:
        raise InputError(
            f"{cells.origin.name} has only one class folder, {classes[0]!r}, so there is nothing "
            "to learn. Give a folder that holds one for each class."
        )
    if cells.origin.files is not None and too_many:
        raise InputError(
            f"{cells.origin.name} has {len(cells.values):,} files in {len(classes):,} class "
            "folders, so there is too little to learn each class from and test it on. Put several "
            f"in each, or give others to {option('test')}."
        )
    if len(classes) < 2:
        raise _single_value(cells, "class")
    if too_many:
        raise InputError(
            f"The target {cells.name!r} has {len(classes):,} classes in {len(cells.values):,} "
            "rows, so there is too little to learn each from. Choose another column with "
            f"{option('target')}, or give {option('task', 'regression')} if these are quantities."
        )
    limits.check_count(f"The target {cells.name!r}", len(classes), limits.MOST_CLASSES, "classes")
    return replace(target, classes=tuple(classes))


def read_with_new_classes(cells: Cells, target: Target) -> tuple[Target, Integers]:
    """Read labels, and list the classes that only they have after the known ones, in their type."""
    codes, texts, found = _class_numbers(cells, target)
    classes, is_new = target.classes, found == UNKNOWN
    if not is_new.any():
        return target, found[codes]
    as_text = Cells(cells.name, np.array(texts, StringDType())[codes], cells.origin)
    new = sorted(_class_spellings(as_text.take(is_new[codes]), []), key=_class_order)
    is_gallery = cells.origin.files is not None
    # If all labels are new and as many as the classes, they are probably the classes renamed.
    is_recoded = all(is_new) and len(new) == len(classes) and not is_gallery
    _check_unseen(cells, new, classes, none_known=is_recoded)
    if len(new) > max(_MOST_NUMBERED_CLASSES, len(codes) / 2) and not is_gallery:
        raise InputError(
            f"{cells.origin.name} has {len(new):,} new classes in {len(codes):,} rows, such as "
            f"{listing(new, 2)}, so there is too little to learn each from. Check its labels."
        )
    count = len(classes) + len(new)
    limits.check_count(f"The target {cells.name!r}", count, limits.MOST_CLASSES, "classes")
    found[is_new] = len(classes) + np.array(find_levels([*compress(texts, is_new)], new))
    kind, labels = type(classes[0]), list[Label](new)
    if kind is not str:
        plain = {int: _PLAIN_INTEGER, float: _PLAIN_NUMBER}.get(kind)
        if odd := [text for text in new if not (plain and plain.fullmatch(value_key(text)))]:
            raise InputError(
                f"The model's classes are of the type {kind.__name__} ({listing(classes)}), so "
                f"{odd[0]!r} in {cells.origin.name} cannot join them. Fit again on all the rows."
            )
        labels = [kind(value_key(text)) for text in new]
    return replace(target, classes=(*classes, *labels)), found[codes]


def _class_numbers(cells: Cells, target: Target) -> tuple[Array, list[str], Integers]:
    """Each cell's place among the distinct labels, those labels, and their class numbers."""
    if cells.values.dtype.kind == "f":  # The classes are float64, which prints more digits.
        cells = replace(cells, stored=cells.values.astype(np.float64))
    codes, texts = cells.distinct()
    found = find_levels(texts, [str(label) for label in target.classes])
    return codes, texts, np.array([UNKNOWN if n is None else n for n in found], np.int64)


def read_targets(cells: Cells, target: Target, notes: list[str]) -> Array:
    """Read a target column that has no missing cells. A class that is not listed is UNKNOWN."""
    if target.task == "regression":
        return _read_quantities(cells, target)
    codes, texts, known = _class_numbers(cells, target)
    if unseen := [text for text, number in zip(texts, known, strict=True) if number == UNKNOWN]:
        _check_unseen(cells, unseen, target.classes, none_known=len(unseen) == len(texts))
        rows = counted(np.count_nonzero(known[codes] == UNKNOWN), "row")
        notes.append(
            f"The model has no class {listing(unseen)}, so {rows} of {cells.origin.name} can only "
            "be wrong."
        )
    return known[codes]


def _read_quantities(cells: Cells, target: Target) -> Floats:
    values = read_number_column(cells, target.column)
    if (huge := np.abs(values) > limits.LARGEST_TARGET).any():
        raise InputError(
            f"{cells.cite(int(huge.argmax()))}, which is too large to average. "
            "Use a larger unit, or leave the cell empty if that stands for unknown."
        )
    return values


def _check_not_amounts(cells: Cells, texts: list[str]) -> None:
    has_fractions = any(re.search(r"\d\.\d+\D+\d+\.\d", text) for text in texts[:10])
    if holds_dates(cells) or (has_fractions and look_like_numbers(texts)):
        raise InputError(
            f"{cells.cite((cells.values != '').argmax())}, and a date, time or range cannot be "
            f"averaged. Write the target as a number, or as in 1h 30m or 01:30:00{_as_classes()}."
        )


def _class_spellings(cells: Cells, notes: list[str]) -> list[str]:
    """Merge a label's rare spellings. Common ones that differ in case may well be classes."""
    positions, texts = cells.distinct()
    groups = spellings(positions, texts)
    # These are labels that only look missing, such as a folder named null.
    labels = [*{*texts}.difference(*groups.values())]
    merged, apart = [], []
    for key, group in groups.items():
        (first, most), *others = group.most_common()
        least = max(_FEWEST_OF_A_SPELLING, _RARE_SPELLING * most)
        common = [t for t, count in others if count >= least and t.split() != first.split()]
        if key not in TRUTHS.values() and first.casefold() in map(str.casefold, common):
            apart.append([*group])
            labels += group
        else:
            merged += [[*group]] if others else []
            labels.append(first)
    sizes = np.bincount(positions)
    if cells.origin.written and sizes[positions[0]] == 1 == np.count_nonzero(sizes < 10):
        place = cells.origin.place(0)
        notes.append(f"The label in {place} occurs only once. If that is a header, remove it.")
    if merged:
        notes.append(f"Spellings of a label, such as {listing(merged[0])}, were read as one class.")
    if apart:
        notes.append(
            f"The labels {listing(apart[0])} differ only in case and are common, so they are "
            "different classes. If they mean the same, spell them one way."
        )
    return labels


def _text_classes(cells: Cells, notes: list[str]) -> list[Label]:
    labels = sorted(map(str, _class_spellings(cells, notes)), key=_class_order)
    if cells.origin.files is not None:
        labels.sort(key=natural_key)
    bare: dict[str, str] = {}
    for label in labels:
        other = bare.setdefault(_bare(label), label)
        if other.casefold() != label.casefold() and len(_bare(label)) > 2:
            notes.append(f"The labels {other!r} and {label!r} were read as different classes.")
            break
    # A file cannot say that 7 is a number, but Python callers expect one.
    is_integer = cells.origin.written or cells.given_as == "integer"
    if is_integer and all(map(_PLAIN_INTEGER.fullmatch, labels)):
        return [int(label) for label in labels]
    return list(labels)


def _class_order(label: str) -> tuple[float, str, str]:
    numeral = parse_numeral(label)
    value = numeral.point if numeral and numeral.point is not None else np.inf
    return value, label.casefold(), label


def _bare(label: str) -> str:
    """Strip a label to what is left when quotes, a full stop or leading zeros are added or lost."""
    return value_key(label.strip("\"'").rstrip(".")).casefold().lstrip("0")


def _check_unseen(
    cells: Cells, unseen: list[str], classes: Sequence[Label], none_known: bool
) -> None:
    alike = {_bare(str(label)): str(label) for label in classes}
    for label in unseen:
        if _bare(label) in alike:
            raise InputError(
                f"{cells.origin.name} has the label {label!r} where the training rows have "
                f"{alike[_bare(label)]!r}. Spell the labels the same way in both."
            )
    if none_known:
        raise InputError(
            f"No label in {cells.origin.name} ({listing(unseen)}) is one of the model's "
            f"classes ({listing(classes)}). Spell the labels the same way in both."
        )


def _single_value(cells: Cells, noun: str) -> InputError:
    return InputError(
        f"The target {cells.name!r} has only one {noun}, {str(cells.values[0])!r}, so there is "
        f"nothing to learn. Choose another column with {option('target')}, "
        f"or add rows of another {noun}."
    )


def _as_classes() -> str:
    return f", or give {option('task', 'classification')}"
