"""Rows of numbers with no gaps, and what to call them: the input to principal components."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.errors import InputError
from vicinal.base.files import open_input
from vicinal.base.wording import counted
from vicinal.data.columns.dates import holds_dates
from vicinal.data.columns.infer import (
    CategoryReading,
    Dropped,
    NumberReading,
    Reading,
    TextReading,
    interpret,
    read_as,
)
from vicinal.data.dataset import NumberColumn
from vicinal.data.formats.detect import read_file, separate_labels
from vicinal.data.formats.frames import wrap_array, wrap_labels
from vicinal.data.options import Expected, FileFormat, Kind
from vicinal.data.pictures.decoding import read_pictures
from vicinal.data.pictures.shapes import WantedSize
from vicinal.data.table import Array, Cells, Origin, Source, Table

_MAPPED_BYTES = 50_000_000
_MOST_NAMED = 10


@dataclass(frozen=True)
class Measurements:
    """`values` has a row for each of the input's. Those that are not `usable` hold no number.

    An array or a picture has a `row_shape`, and a table has `names`. `beside` is what goes next
    to the codes: a table's other columns, or the pictures' files and labels.
    """

    values: NDArray[Any]
    origin: Origin
    labels: Cells | None
    row_shape: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    is_table: bool = False
    beside: tuple[Cells, ...] = ()
    left_out: dict[str, str] = field(default_factory=dict)
    usable: NDArray[np.bool_] | None = None
    filled_cells: int = 0
    notes: tuple[str, ...] = ()


def read_measurements(
    path: Path,
    *,
    target: str | None,
    labels: Path | None,
    drop: Sequence[str],
    kinds: Mapping[str, Kind],
    size: WantedSize,
    file_format: FileFormat,
) -> Measurements:
    """Read a table, an array or a folder of pictures. A large .npy file is mapped, not read."""
    if target is not None and labels is not None:
        raise InputError("Both --target and --labels were given. Give only one.")
    about_columns = target is not None or drop or kinds
    if path.is_dir():
        if about_columns or labels:
            raise InputError(
                f"{path} is a folder of pictures, which has no columns, and its subfolders give "
                "the labels. Leave out --target, --labels, --drop and --kind."
            )
        return _from_pictures(path, size)
    if size is not None:
        raise InputError(f"--size is for a folder of pictures, and {path} is not. Leave it out.")
    source = _mapped(path) or read_file(path, file_format, Expected())
    answers = separate_labels(source, labels, file_format.encoding) if target is None else None
    if isinstance(source, Array) and not about_columns:
        shape = source.values.shape[1:]
        return _without_gaps(Measurements(source.flat(), source.origin, answers, shape))
    return _without_gaps(_from_columns(source, answers, target, drop, kinds))


def _mapped(path: Path) -> Source | None:
    with open_input(path) as stream:
        is_npy = stream.read(6) == np.lib.format.MAGIC_PREFIX
    if is_npy and path.stat().st_size >= _MAPPED_BYTES:
        with suppress(ValueError):  # the usual reader says what is wrong with the file
            return wrap_array(np.load(path, mmap_mode="r", allow_pickle=False), str(path))
    return None


def _from_pictures(path: Path, size: WantedSize) -> Measurements:
    pictures = read_pictures(path, size)
    origin = Origin.counted(str(path), len(pictures))
    labels = None if pictures.labels is None else wrap_labels(pictures.labels, str(path))
    beside = (Cells("file", pictures.files, origin), *([labels] if labels else []))
    values, shape = pictures.values.reshape(len(pictures), -1), pictures.values.shape[1:]
    return Measurements(values, origin, labels, shape, beside=beside, notes=pictures.notes)


def _from_columns(
    source: Source,
    labels: Cells | None,
    target: str | None,
    drop: Sequence[str],
    kinds: Mapping[str, Kind],
) -> Measurements:
    is_table = isinstance(source, Table)
    table = source if isinstance(source, Table) else source.as_table()
    notes, separate = list(table.notes), [labels] if labels else []
    unwanted = {cells.name for cells in table.select(drop, "Give one of those to --drop.")}
    named = table.select(kinds, "Give one of those to --kind.")
    kind_of = {cells.name: kind for cells, kind in zip(named, kinds.values(), strict=True)}
    reasons = dict.fromkeys(unwanted, "as asked")
    if target is not None:
        labels = table.select([target], "Give one of those to --target.")[0]
        reasons[labels.name] = "target"
    numbers = {}
    for cells in (cells for cells in table.columns if cells.name not in reasons):
        if kind := kind_of.get(cells.name):
            reading = read_as(cells, kind, notes) if kind == "number" else Dropped(kind)
        elif is_table or not cells.is_numeric:
            reading = _reading(cells, notes, cells is table.columns[0] and not table.has_header)
        else:
            reading = NumberReading(NumberColumn(cells.name), cells.values)
        if isinstance(reading, NumberReading):
            numbers[cells.name] = reading.values
        else:
            reasons[cells.name] = _reason(reading)
    left_out = {name: reasons[name] for name in table.names if name in reasons}
    if len(numbers) < 2:
        shown = [f"{name!r} ({reason})" for name, reason in left_out.items()][:_MOST_NAMED]
        raise InputError(
            f"{table.origin.name} has {counted(len(numbers), 'column')} of numbers, and principal "
            f"components need at least 2. Left out: {', '.join(shown) or 'none'}. "
            "--kind COL=number reads a column as numbers."
        )
    categories = [name for name, reason in left_out.items() if reason == "category"]
    if labels is None and len(categories) == 1:
        labels = table.select(categories)[0]
    others = [each for each in table.columns if each.name in left_out.keys() - unwanted]
    return Measurements(
        np.column_stack(list(numbers.values())),
        table.origin,
        labels,
        names=tuple(numbers),
        is_table=is_table,
        beside=(*others, *separate),
        left_out=left_out,
        notes=tuple(notes),
    )


def _reading(cells: Cells, notes: list[str], leads_unnamed: bool) -> Reading:
    if not cells.is_numeric and holds_dates(cells.texts().tolist()):
        return Dropped("date")  # before its day and month could be a reason to refuse the file
    return interpret(cells, notes, leads_unnamed)


def _reason(reading: Reading) -> str:
    if isinstance(reading, Dropped):
        return reading.reason
    return {CategoryReading: "category", TextReading: "text"}.get(type(reading), "date")


def _without_gaps(data: Measurements) -> Measurements:
    """Give a missing cell its column's mean, where it pulls the row in no direction."""
    if data.values.dtype.kind != "f" or not np.isnan(data.values.min()):
        return data
    missing, notes = np.isnan(data.values), list(data.notes)
    with np.errstate(invalid="ignore"):
        sums = data.values.sum(axis=0, where=~missing, dtype=np.float64)
    means = sums / np.maximum(1, len(missing) - missing.sum(axis=0))
    values = np.where(missing, means.astype(data.values.dtype), data.values)
    usable = ~missing.all(axis=1)
    if not usable.all():
        notes.append(
            f"Left out {counted(np.count_nonzero(~usable), 'row')} with no numbers, whose codes "
            f"are empty. The first is {data.origin.place(int(usable.argmin()))}."
        )
    gaps = missing[usable].sum(axis=0)
    if gaps.any():
        worst = np.argsort(-gaps, kind="stable")[: min(_MOST_NAMED, np.count_nonzero(gaps))]
        places = [f"{gaps[i]:,} in {data.names[i] if data.names else str(i + 1)!r}" for i in worst]
        places += ["and others"] if np.count_nonzero(gaps) > len(worst) else []
        notes.append(
            f"Filled {counted(gaps.sum(), 'missing cell')} with the column's mean: "
            f"{', '.join(places)}."
        )
    return replace(
        data,
        values=values,
        usable=None if usable.all() else usable,
        filled_cells=int(gaps.sum()),
        notes=tuple(notes),
    )
