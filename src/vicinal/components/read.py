"""Reading the `pca` command's input into a matrix of numbers with no missing values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from vicinal.base.arrays import Array, Mask
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, option
from vicinal.data.assembly import choose_columns, reasons, side_by_side
from vicinal.data.columns.infer import Dropped, Reading
from vicinal.data.dataset import CategoryColumn, NumberColumn, VectorColumn
from vicinal.data.formats.detect import map_file, read_file, separate_labels
from vicinal.data.formats.frames import wrap_labels
from vicinal.data.options import Expected, FileFormat, Kind
from vicinal.data.pictures.decoding import read_pictures
from vicinal.data.pictures.file_rows import is_folder
from vicinal.data.pictures.files import WantedSize
from vicinal.data.points import measured_columns
from vicinal.data.table import Cells, Origin, RawArray, Source, Table

_MAPPED_BYTES = 50_000_000
_MOST_NAMED = 10


@dataclass(frozen=True)
class Measurements:
    """`values` has a row for each of the input's. Those that are not `usable` hold no number.

    An array or a picture has a `row_shape`, and a table has `names`. One column of vectors has
    one unit, as an array does, so `is_table` is false for it. `beside` is what goes next to the
    codes: a table's other columns, or the pictures' files and labels.
    """

    values: Array
    origin: Origin
    labels: Cells | None
    row_shape: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    is_table: bool = False
    beside: tuple[Cells, ...] = ()
    left_out: dict[str, str] = field(default_factory=dict)
    usable: Mask | None = None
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
        raise InputError(f"Both {option('target')} and {option('y')} were given. Give only one.")
    about_columns = target is not None or drop or kinds
    if is_folder(path):
        if about_columns or labels:
            raise InputError(
                f"{path} is a folder of pictures, which has no columns, and its subfolders give "
                f"the labels. Leave out {option('target')}, {option('y')}, {option('drop')} and "
                f"{option('kinds')}."
            )
        return _from_pictures(path, size)
    if size is not None:
        raise InputError(
            f"{option('size')} is for a folder of pictures, and {path} is not. Leave it out."
        )
    source = _mapped(path, file_format) or read_file(path, file_format, Expected(verbatim=True))
    answers = separate_labels(source, labels, file_format) if target is None else None
    if isinstance(source, RawArray) and not about_columns:
        shape = source.values.shape[1:]
        return _impute_missing(Measurements(source.flat(), source.origin, answers, shape))
    return _impute_missing(_from_columns(source, answers, target, drop, kinds))


def _mapped(path: Path, file_format: FileFormat) -> RawArray | None:
    is_large = path.is_file() and path.stat().st_size >= _MAPPED_BYTES
    array = map_file(path) if is_large and not file_format.missing else None
    return array and replace(array, origin=Origin.counted(str(path), len(array.values)))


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
    table = source.as_table()
    notes, separate = list(table.notes), [labels] if labels else []
    if target is not None:
        labels = table.select([target], f"Give one of those to {option('target')}.")[0]
    choices = choose_columns(table, labels.name if labels and target else None, drop, kinds)
    readings, names, numbers, left_out = measured_columns(source, choices, notes), [], [], {}
    for name in table.names:
        match readings.get(name, Dropped("target")):
            case Reading(NumberColumn(), values):
                names.append(name)
                numbers.append(values)
            case Reading(VectorColumn(width=width), values):
                names += [f"{name} {position}" for position in range(1, width + 1)]
                numbers.append(values)
            case Reading(column, _):
                left_out[name] = "category" if isinstance(column, CategoryColumn) else "text"
            case Dropped(reason):
                left_out[name] = reason
    if len(names) < 2:
        raise InputError(
            f"{table.origin.name} has {counted(len(names), 'column')} of numbers, and principal "
            f"components need at least 2. Left out: {reasons(left_out) or 'none'}. "
            f"{option('kinds', {'COL': 'number'})} reads a column as numbers."
        )
    categories = [name for name, reason in left_out.items() if reason == "category"]
    if labels is None and len(categories) == 1:
        labels = table.select(categories)[0]
    others = [each for each in table.columns if each.name in left_out.keys() - choices.drop]
    return Measurements(
        side_by_side(numbers, len(table.origin.lines), np.float64),
        table.origin,
        labels,
        names=tuple(names),
        is_table=isinstance(source, Table) and len(numbers) > 1,
        beside=(*others, *separate),
        left_out=left_out,
        notes=tuple(notes),
    )


def _impute_missing(data: Measurements) -> Measurements:
    """Give a missing cell its column's mean, where it pulls the row in no direction."""
    if data.values.dtype.kind != "f" or not np.isnan(data.values.min()):
        return data
    missing, notes = np.isnan(data.values), list(data.notes)
    with np.errstate(invalid="ignore"):
        sums = data.values.sum(axis=0, where=~missing, dtype=np.float64)
    means = sums / np.maximum(1, len(missing) - missing.sum(axis=0))
    values = np.where(missing, means.astype(data.values.dtype), data.values)
    usable = np.asarray(~missing.all(axis=1))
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
