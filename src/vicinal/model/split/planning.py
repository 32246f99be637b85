"""Choosing the split: as the user asks, and otherwise as the data demands."""

import shlex
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from vicinal.base.errors import InputError
from vicinal.data.dataset import Dataset
from vicinal.data.spelling import counted
from vicinal.model.split.duplicates import Fingerprints
from vicinal.model.split.groups import count_groups, joined_with_twins
from vicinal.model.split.holdout import Split, held_out_count, split_groups
from vicinal.model.split.time import drifting_date, order_caveats
from vicinal.model.split.time_split import split_by_time

Order = Literal["random", "ordered"]

_FEWEST_GUESSED_GROUPS = 10
_LEAST_DATED_SHARE = 0.9


@dataclass(frozen=True)
class Structure:
    """How rows depend on each other: by `group`, and by `times`, which the column `time` holds.

    `times` without `time` is the order of the rows.
    """

    group: str | None = None
    time: str | None = None
    times: NDArray[np.float64] | None = None


@dataclass(frozen=True)
class Remarks:
    """What to tell the user, from the gravest down. A warning can void the guarantee."""

    warnings: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def find_structure(data: Dataset, prints: Fingerprints, order: Order | None) -> Structure:
    """Any option turns off the defaults, and `ignored_structure` reports what they would do."""
    group, time = data.schema.group, data.schema.time
    if time is not None:
        return Structure(group, time, data.dates[time])
    if order == "ordered":
        return Structure(group, None, np.arange(len(prints), dtype=np.float64))
    if order == "random" or group is not None:
        return Structure(group)
    counts = {name: count_groups(codes) for name, codes in data.groups.items()}
    enough = [name for name, count in counts.items() if count >= _FEWEST_GUESSED_GROUPS]
    # Where identifiers nest, as visits do in patients, the coarsest keeps them all whole.
    group = min(enough, key=counts.__getitem__, default=None)
    time = drifting_date(data, prints if group is None else data.groups[group])
    if time is None or not _divides_well(data.dates[time]):
        return Structure(group)
    return Structure(group, time, data.dates[time])


def _divides_well(times: NDArray[np.float64]) -> bool:
    """Tell whether most rows have a time, and the instants are fine enough to cut between."""
    split = split_by_time(times, None, np.random.default_rng(0))
    return bool(
        split is not None
        and np.mean(~np.isnan(times)) >= _LEAST_DATED_SHARE
        and held_out_count(len(times)) / 4 <= len(split.test) <= len(split.training)
    )


def split_by_structure(
    data: Dataset,
    prints: Fingerprints,
    structure: Structure,
    plain: Split,
    rng: np.random.Generator,
) -> Split:
    """Respect the structure, or keep the `plain` split of independent rows if there is none."""
    group, time = structure.group, structure.time
    groups = None if group is None else data.groups[group]
    if groups is not None and count_groups(groups) < 2:
        raise InputError(
            f"Every row has the same {group!r}, so no group is left to test on. "
            "Give --group a column with more values."
        )
    if groups is not None and plain.kind == "group":
        # Almost every row has a copy, and copies in different groups must stay together too.
        groups = joined_with_twins(groups, prints).astype(np.int64)
    if structure.times is not None:
        split = split_by_time(structure.times, groups, rng)
    else:
        split = plain if groups is None else split_groups(groups, rng)
    if split is None or len(split.training) < 2:
        columns = " and ".join(repr(name) for name in (time, group) if name is not None)
        if not columns and structure.times is None:
            raise InputError(
                f"Nearly all rows of {data.name} are copies of one row, which leaves too few to "
                "train on. Give more different rows."
            )
        raise InputError(
            f"A split by {columns} leaves too few rows to train or test on. Give --time or "
            "--group a column with more different values, or use --split random."
        )
    return split._replace(coarse=plain.coarse)


def split_notes(data: Dataset, structure: Structure) -> list[str]:
    """Say why a default chose the split, and where rows with no time went."""
    notes, schema = [], data.schema
    if structure.group != schema.group:
        notes.append(
            f"Column {structure.group!r} is an identifier whose values repeat, so it was taken as "
            "--group. --split random overrides that."
        )
    if structure.time != schema.time:
        notes.append(
            f"The target changes with {structure.time!r}, so a random test would flatter the "
            "model. --split random overrides the split by time."
        )
    if structure.times is not None and (undated := np.count_nonzero(np.isnan(structure.times))):
        notes.append(f"Trained on {counted(undated, 'row')} with no {structure.time!r}.")
    return notes


def ignored_structure(
    data: Dataset, prints: Fingerprints, structure: Structure, split: Split
) -> Remarks:
    """Report each sign of dependence that the split does not allow for."""
    remarks = Remarks()
    for name, codes in data.groups.items():
        if shared := np.count_nonzero(np.isin(codes[split.test], codes[split.training])):
            # Later rows of known groups are often just what a forecast is for.
            (remarks.caveats if split.kind == "time" else remarks.warnings).append(
                f"{shared:,} of the {len(split.test):,} test rows share a value of {name!r} with a "
                f"training row. For rows with a new {name!r} the error may exceed the bound. "
                f"To measure that, fit with --group {shlex.quote(name)}"
            )
    if structure.times is not None:
        return remarks
    if date := drifting_date(data, prints):
        (remarks.warnings if structure.group is None else remarks.caveats).append(
            f"The target changes with {date!r}, so rows close in time are not independent. The "
            "bound describes rows from the same period, and the error on later rows may be higher. "
            f"To measure that, fit with --time {shlex.quote(date)}"
        )
    else:
        groups = None if structure.group is None else data.groups[structure.group]
        remarks.caveats.extend(order_caveats(data, groups))
    return remarks
