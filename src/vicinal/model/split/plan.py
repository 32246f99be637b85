"""Everything before learning: the split, the test, and what could void it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Dataset, Examples
from vicinal.model.fitted import Provenance
from vicinal.model.guarantee.certify import Trial
from vicinal.model.leaks import Leak, find_leaks
from vicinal.model.split.duplicates import Fingerprints, fingerprints, fresh_rows
from vicinal.model.split.groups import Codes, joined_with_twins, one_row_each
from vicinal.model.split.holdout import Split, split_rows
from vicinal.model.split.new_rows import given_trial
from vicinal.model.split.picture_trials import (
    copy_caveats,
    given_picture_trial,
    split_pictures,
    untrained_notes,
)
from vicinal.model.split.pictures import Copies, find_copies
from vicinal.model.split.planning import (
    Order,
    Structure,
    find_structure,
    ignored_structure,
    split_by_structure,
    split_notes,
)
from vicinal.model.split.separation import Separation

_COPIES_KEPT_TOGETHER = (
    "Almost every row has a copy, so each row's copies were kept on one side of the split. "
    "The bound is for new rows that are not copies of these."
)
_TAKEN_FOR_CHANCE = (
    "Most rows equal another row. These columns allow few different rows, so vicinal took "
    "that for chance. If rows were copied, the bound may be too low: remove the copies."
)


class Prepared(NamedTuple):
    """Rows to learn from, in random order, and the trial that will test what is learned."""

    training: Examples
    separation: Separation
    trial: Trial
    provenance: Provenance
    trained_groups: Codes
    leaks: tuple[Leak, ...]
    prints: Fingerprints
    structure: Structure
    split: Split


def prepare(data: Dataset, given: Dataset | None, seed: int, order: Order | None) -> Prepared:
    """Plan to test on the `given` rows, or else on a held-out part of `data`."""
    rng = np.random.default_rng(seed)
    copies = find_copies([data.examples], data.schema) if data.schema.pictures else None
    prints = copies.keys if copies else fingerprints(data.examples.features)
    structure = find_structure(data, prints, order)
    split = split_pictures(data, copies, rng) if copies else split_rows(data.examples, prints, rng)
    if given is None:
        split = split_by_structure(data, prints, structure, split, rng)
    else:
        split = Split("file", split.coarse, rng.permutation(len(prints)), np.arange(0))
    rows = split.training
    groups = None if structure.group is None else data.groups[structure.group][rows]
    trained_groups = np.empty(0, np.int64) if groups is None else np.unique(groups)
    provenance = _provenance(data, given, structure, split, order, seed)
    if given is None:
        trial = _held_out_trial(data, prints, structure, split, copies)
    elif copies:
        trial = given_picture_trial(given, data, order == "ordered")
    else:
        trial = given_trial(given, data, prints, provenance, trained_groups)
    training = data.examples.take(rows)
    # Copies would vouch for any column that tells the rows apart.
    distinct = np.arange(len(rows)) if split.coarse else one_row_each(prints[rows])
    leaks = find_leaks(training, distinct, groups, data.schema)
    trial.remarks.warnings[:0] = [leak.warning for leak in leaks]
    separation = Separation(_kept_apart(prints[rows], groups, split), _times(structure, rows))
    return Prepared(
        training, separation, trial, provenance, trained_groups, leaks, prints, structure, split
    )


def _provenance(
    data: Dataset,
    given: Dataset | None,
    structure: Structure,
    split: Split,
    order: Order | None,
    seed: int,
) -> Provenance:
    times = None if structure.time is None else _times(structure, split.training)
    return Provenance(
        data.name,
        (given or data).name,
        split.kind,
        split.coarse,
        seed,
        order,
        structure.group,
        structure.time,
        None if times is None else float(times.max()),
        len(data.examples) - len(split.training) - len(split.test),
    )


def _held_out_trial(
    data: Dataset, prints: Fingerprints, structure: Structure, split: Split, copies: Copies | None
) -> Trial:
    remarks = ignored_structure(data, prints, structure, split)
    notes = [*data.notes, *split_notes(data, structure)]
    if copies:
        remarks.caveats[:0] = copy_caveats(data.examples, copies, split)
        notes += untrained_notes(data, split)
    elif split.kind == "group" and structure.group is None:
        remarks.caveats.insert(0, _COPIES_KEPT_TOGETHER)
    if split.coarse:
        remarks.caveats.insert(0, _TAKEN_FOR_CHANCE)
    return Trial(
        data.examples.take(split.test),
        fresh_rows(prints[split.test], prints[split.training]),
        "natural" if split.coarse else "bound twice",
        replace(remarks, notes=notes),
        structure.group,
        None if structure.group is None else data.groups[structure.group][split.test],
        ordered=split.kind == "time",
        unit="picture" if copies else "row",
    )


def _kept_apart(prints: Fingerprints, groups: Codes | None, split: Split) -> Fingerprints:
    # Twins would make k = 1 look perfect, except in a coarse table, where new rows have them too.
    twins = np.arange(len(prints), dtype=np.uint64) if split.coarse else prints
    return twins if groups is None else joined_with_twins(groups, twins)


def _times(structure: Structure, rows: NDArray[np.intp]) -> NDArray[np.float64] | None:
    """Give the training rows' times, with rows that have none counted as the earliest."""
    if structure.times is None or np.isnan(times := structure.times[rows]).all():
        return None
    return np.where(np.isnan(times), np.nanmin(times), times)
