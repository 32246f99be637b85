"""Everything before learning: the rows that count, their split, and what to say about it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Floats, Integers
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, listing, option
from vicinal.data.dataset import Dataset, Examples, Schema
from vicinal.data.read import FEWEST_ROWS
from vicinal.model.split import holdout
from vicinal.model.split.duplicates import (
    Fingerprints,
    Repeats,
    fingerprints,
    is_among,
    judge_repeats,
)
from vicinal.model.split.groups import Separation, count_groups, group_sizes, renumbered
from vicinal.model.split.holdout import Split, SplitKind
from vicinal.model.split.leaks import Leak, find_leaks
from vicinal.model.split.structure import (
    ONLY_RELATED,
    Link,
    Order,
    Structure,
    described,
    find_structure,
)
from vicinal.model.split.synthetic import INTERPOLATED, interpolated_rows

_LEAST_GUESSED_SHARE = 0.05
_LEAST_SHARE_OF_VERSIONS = 0.25  # A few versions of a picture are usual, and hardly a guess.
_TAKEN_FOR_CHANCE = (
    "Most rows equal another row, which was taken for chance since the columns have few values. "
    "If rows were copied, the bound may be too low: remove the copies."
)


@dataclass(frozen=True)
class Batch:
    """The number of `rows` that were added together. Their line numbers were raised by `offset`."""

    rows: int
    offset: int


@dataclass(frozen=True)
class Provenance:
    """Where a model's rows came from, and how they were split.

    `order` is what the user asked for. `group` and `time` are the columns that the split respects,
    named or found. `unused_rows` fell in the gap before the test, or were parted from their group.
    `links` are the signs of dependence that the rows' values showed, and `synthetic_rows` were left
    out as interpolated. `ignored_dependence` says that the split does not allow for some sign.
    `additions` are the saved model's last rows, which came after the fit.
    """

    source: str
    test_source: str
    split: SplitKind
    coarse: bool
    seed: int
    order: Order | None = None
    group: str | None = None
    time: str | None = None
    last_training_time: float | None = None
    unused_rows: int = 0
    links: tuple[Link, ...] = ()
    synthetic_rows: int = 0
    ignored_dependence: bool = False
    additions: tuple[Batch, ...] = ()

    @property
    def added_rows(self) -> int:
        return sum(each.rows for each in self.additions)


@dataclass(frozen=True)
class SplitPlan:
    """The `data` without its `synthetic` rows, and how it is split."""

    data: Dataset
    prints: Fingerprints
    repeats: Repeats
    structure: Structure
    split: Split
    synthetic: int
    order: Order | None
    seed: int

    @cached_property
    def training(self) -> Examples:
        """The rows to learn from, in random order."""
        return self.data.examples.take(self.split.training)

    @cached_property
    def rests_on_a_guess(self) -> bool:
        """Whether a dependence that may be none holds enough rows to change what is learned."""
        return self.structure.time_is_a_guess or any(
            link.rows / len(self.prints)
            >= (_LEAST_SHARE_OF_VERSIONS if link.sign == "pictures" else _LEAST_GUESSED_SHARE)
            for link in self.structure.links
        )

    @cached_property
    def separation(self) -> Separation:
        structure, rows, times = self.structure, self.split.training, self._training_times
        # Only their order matters, and the column may be one whose cells are not to be stored.
        times = None if times is None else renumbered(times).astype(np.float64)
        certain = structure.certain[rows] if self.rests_on_a_guess else None
        return Separation(structure.groups[rows].astype(np.uint64), times, certain)

    @cached_property
    def _training_times(self) -> Floats | None:
        """Rows with no time count as the earliest."""
        if (timeline := self.structure.timeline) is None:
            return None
        times = timeline.times[self.split.training]
        return None if np.isnan(times).all() else np.nan_to_num(times, nan=np.nanmin(times))

    def leaks(self, trusted: Collection[str]) -> tuple[Leak, ...]:
        """Look in the training rows alone, so that the test rows choose no column."""
        rows, groups = self.split.training, self.separation.groups
        distinct = rows if self.repeats == "chance" else self.prints[rows]
        # The split already allows for what its time and its groups tell.
        trusted = {*trusted, self.structure.time or "", self.structure.group or ""}
        signs = [each.sign for each in self.structure.links]
        ordered = self.structure.timeline is not None or "series" in signs
        return find_leaks(self.training, groups, distinct, self.data.schema, trusted, ordered)

    @property
    def whole_groups(self) -> Integers | None:
        """The groups that no split may cut. A few duplicates are bounded twice instead."""
        structure = self.structure
        named = None if structure.group is None else self.data.groups[structure.group]
        if structure.timeline is not None and named is None:
            return None
        return structure.groups if structure.links or self.repeats == "copies" else named

    @property
    def caveats(self) -> tuple[str, ...]:
        """What the split allows for and what it does not, in sentences."""
        return (*_split_caveats(self), *_shared_groups(self), *self.structure.ignored)

    def training_groups(self) -> Integers:
        """The distinct codes of the group column among the training rows."""
        name, rows = self.structure.group, self.split.training
        return np.empty(0, np.int64) if name is None else np.unique(self.data.groups[name][rows])

    def provenance(self, given: Dataset | None) -> Provenance:
        structure, split, times = self.structure, self.split, self._training_times
        return Provenance(
            self.data.name,
            (given or self.data).name,
            split.kind,
            self.repeats == "chance",
            self.seed,
            self.order,
            structure.group,
            structure.time,
            None if times is None or structure.time is None else float(times.max()),
            len(self.prints) - len(split.training) - len(split.test),
            structure.links,
            self.synthetic,
            bool(structure.ignored or _shared_groups(self)),
        )


def unit_of(schema: Schema) -> Literal["row", "picture"]:
    """What messages call a row."""
    return "picture" if schema.pictures else "row"


def plan_split(
    data: Dataset, seed: int, order: Order | None, *, hold_out: bool = True
) -> SplitPlan:
    """Split `data`, or without `hold_out` only order it for training."""
    rng = np.random.default_rng(seed)
    with progress.task("Looking for related rows"):
        synthetic = interpolated_rows(data.examples, data.schema)
        n_synthetic = int(synthetic.sum())
        if n_synthetic and order != "random":
            data = data.take(np.flatnonzero(~synthetic))
        prints = fingerprints(data.examples.features)
        split = holdout.split_rows(len(prints), rng)
        repeats = judge_repeats(data.examples, prints, split, rng)
        if data.schema.pictures and count_groups(prints) < len(prints):
            repeats = "copies"  # Unlike a table's rows, pictures do not repeat by chance.
        data, structure = find_structure(data, prints, repeats, order)
    if n_synthetic and order == "random":
        structure.ignored.append(
            f"{n_synthetic:,} rows {INTERPOLATED}, but {option('split', 'random')} keeps them. "
            + ONLY_RELATED
        )
    if data.schema.pictures and (distinct := count_groups(structure.groups)) < FEWEST_ROWS:
        raise InputError(
            f"{data.name} has only {counted(distinct, 'different picture')}, and the rest are "
            f"copies. Give at least {FEWEST_ROWS}, and about 100 for a useful guarantee."
        )
    left_out = 0 if order == "random" else n_synthetic
    plan = SplitPlan(data, prints, repeats, structure, split, left_out, order, seed)
    if hold_out:
        return replace(plan, split=_split_by_structure(plan, rng))
    return replace(plan, split=Split("file", rng.permutation(len(prints)), np.arange(0)))


def _split_by_structure(plan: SplitPlan, rng: np.random.Generator) -> Split:
    """Split by time or by group. Independent rows keep the plan's random split."""
    data, structure = plan.data, plan.structure
    group, groups = structure.group, plan.whole_groups
    if group is not None and count_groups(data.groups[group]) < 2:
        raise InputError(
            f"Every row has the same {group!r}, so no group is left to test on. "
            f"Give {option('group')} a column with more values."
        )
    if structure.timeline is not None:
        split = holdout.split_by_time(structure.timeline.times, groups, rng)
    elif groups is not None:
        split = holdout.split_groups(groups, rng)
    else:
        return plan.split
    if split is not None and len(split.training) > 1:
        return split
    columns = " and ".join(repr(name) for name in (structure.time, group) if name is not None)
    if not columns and structure.timeline is None:
        raise InputError(
            f"Nearly all rows of {data.name} are copies of one row, which leaves too few to "
            "train on. Give more different rows."
        )
    raise InputError(
        f"A split by {columns} leaves too few rows to train or test on. Give {option('time')} or "
        f"{option('group')} a column with more different values, "
        f"or use {option('split', 'random')}."
    )


def _split_caveats(plan: SplitPlan) -> list[str]:
    structure, unit = plan.structure, unit_of(plan.data.schema)
    found = described(structure.links)
    if found and plan.split.kind == "time":
        return [f"{found}, so the last ones were tested. {_override()}"]
    if found:
        return [
            f"{found}. The split kept {count_groups(structure.groups):,} groups whole, so the "
            f"bound is for {unit}s that are unrelated to these. {_override()}"
        ]
    if plan.repeats == "copies" and plan.split.kind == "group" and structure.group is None:
        return [
            f"{np.count_nonzero(group_sizes(plan.prints) > 1):,} {unit}s have a copy. The split "
            f"kept copies together, so the bound is for new {unit}s that are not copies of these."
        ]
    return [_TAKEN_FOR_CHANCE] if plan.repeats == "chance" and plan.data.schema.used else []


def split_notes(plan: SplitPlan) -> tuple[str, ...]:
    """Say what was assumed in reading, why a default chose the split, and which rows are out."""
    structure, schema, notes = plan.structure, plan.data.schema, list(plan.data.notes)
    if plan.synthetic:
        notes.append(f"Left out {plan.synthetic:,} rows that {INTERPOLATED}. {_override()}")
    if plan.split.kind == "file":
        return tuple(notes)
    group, time = structure.group, structure.time
    if group != schema.group and group not in schema.used:
        notes.append(f"The identifier {group!r} repeats, so it groups the rows. {_override()}")
    if time != schema.time:
        notes.append(f"The target changes with {time!r}, so the split is by time. {_override()}")
    if structure.timeline and (undated := np.count_nonzero(np.isnan(structure.timeline.times))):
        notes.append(f"Trained on {counted(undated, 'row')} with no {time!r}.")
    return tuple(notes)


def _shared_groups(plan: SplitPlan) -> list[str]:
    """Report, in one caveat, the identifiers whose groups the split cuts."""
    _, training, test = plan.split
    known = {name: is_among(each[test], each[training]) for name, each in plan.data.groups.items()}
    if not (names := [name for name in known if known[name].any()]):
        return []
    return [
        f"{np.any([*known.values()], axis=0).sum():,} of the {len(test):,} test rows share a value "
        f"of {listing(names)} with a training row, so the bound is for such rows. To test on new "
        f"values, give {option('group', names[0])}"
    ]


def _override() -> str:
    return f"{option('split', 'random')} overrides that."
