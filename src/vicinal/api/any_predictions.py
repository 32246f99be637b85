"""Testing the answers of a model that was trained elsewhere."""

from dataclasses import replace
from typing import Any

import numpy as np

from vicinal.base.arrays import Array, Integers
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, listing, option
from vicinal.data.assembly import without_columns
from vicinal.data.columns.identifiers import group_codes
from vicinal.data.columns.numbers import are_whole, read_numbers
from vicinal.data.columns.targets import read_targets
from vicinal.data.dataset import Dataset, Examples, Target
from vicinal.data.formats.frames import check_same_order, wrap_labels
from vicinal.data.spelling import find_levels, is_missing
from vicinal.data.table import Cells, RawArray, Source
from vicinal.model.fitting import Choices, Setup
from vicinal.model.guarantee.certify import Tested, certify
from vicinal.model.guarantee.records import Evaluation
from vicinal.model.split.duplicates import fingerprints, is_among
from vicinal.model.split.leaks import Leak, leaking_columns
from vicinal.model.split.plan import plan_split

ABSENT = "not beside the predictions"


def take_predictions(data: Any, source: Source, predictions: Any) -> tuple[Source, Cells]:
    """Give the rows without the predictions, which are no feature, and then those."""
    if not isinstance(predictions, str | int):
        check_same_order(data, predictions)
        cells, n_rows = wrap_labels(predictions, "predictions"), len(source.origin.lines)
        if len(cells.stored) != n_rows:
            raise InputError(
                f"{source.origin.name} has {n_rows:,} rows, but there are {len(cells.stored):,} "
                "predictions. Give one for each row, in the same order."
            )
        return source, replace(cells, name="predictions", origin=source.origin)
    table = source.as_table()
    (cells,) = table.select([str(predictions)], f"Give one of those to {option('predictions')}.")
    return without_column(table, cells.name), cells


def positions_in(source: Source, examples: Examples) -> Integers:
    return np.searchsorted(source.origin.lines, examples.lines)


def read_answers(cells: Cells, target: Target, notes: list[str]) -> tuple[Target, Array]:
    """Read predictions as the target is read. It gains any classes that only they have."""
    if cells.values.dtype.kind == "f":  # As the classes went: float32 prints fewer digits.
        cells = replace(cells, stored=cells.values.astype(np.float64))
    if not target.classes:
        numbers = read_numbers(cells, target.column)
        _check_no_blanks(cells, np.isnan(numbers.values) & ~numbers.strays)
        return target, read_targets(cells, target, notes)
    (codes, texts), labels = cells.distinct(), [*map(str, target.classes)]
    found = find_levels(texts, labels)
    folded = find_levels([*map(str.casefold, texts)], [*map(str.casefold, labels)])
    found = [other if own is None else own for own, other in zip(found, folded, strict=True)]
    is_new = np.array([number is None for number in found])
    _check_no_blanks(cells, (is_new & [*map(is_missing, texts)])[codes])
    if new := [*dict.fromkeys(np.array(texts, object)[is_new])]:
        _check_classes(cells.take(is_new[codes]), target, none_known=bool(is_new.all()))
        notes.append(
            f"The target has no class {listing(new)}, so that answer counts as wrong "
            f"({counted(np.count_nonzero(is_new[codes]), 'row')})."
        )
    added = {text: number for number, text in enumerate(new, len(labels))}
    known = [added[text] if each is None else each for text, each in zip(texts, found, strict=True)]
    return replace(target, classes=(*target.classes, *new)), np.array(known, np.int64)[codes]


def _check_no_blanks(cells: Cells, blank: Array) -> None:
    if blank.any():
        raise InputError(
            f"There is no prediction for {counted(blank.sum(), 'row')}, first at "
            f"{cells.origin.place(int(blank.argmax()))}. Fill those in. Or remove such rows, for "
            "a bound that holds only where the model answers."
        )


def _check_classes(new: Cells, target: Target, none_known: bool) -> None:
    values, classes = read_numbers(new).present(), listing(target.classes)
    if len(values) and not are_whole(values):
        are_shares = values.min() >= 0 and values.max() <= 1
        raise InputError(
            f"{new.cite(0)}, but {target.name!r} has the classes {classes}. "
            + "If these are probabilities, turn them into classes by your threshold. "
            * bool(are_shares)
            + f"If the target is a quantity, give {option('task', 'regression')}."
        )
    if none_known:
        raise InputError(
            f"No prediction ({listing(new.distinct()[1])}) is one of the classes of "
            f"{target.name!r} ({classes}). Spell the labels the same way in both."
        )


def tested_rows(setup: Setup, source: Source, cells: Cells) -> tuple[Setup, Tested]:
    """Read the answers to the trial's rows, and say which columns may have given them away."""
    plan, trial, notes = setup.plan, setup.trial, list[str]()
    target = (setup.given or plan.data).schema.target
    target, answers = read_answers(cells.take(positions_in(source, trial.examples)), target, notes)
    caveats, refusal = [], trial.refusal
    if np.array_equal(answers, trial.examples.targets):
        caveats.append("Every prediction equals the target. Check that they are no copy of it.")
    # Only the training rows show which columns the model had.
    sure = leaking_columns(setup.leaks, dropped=True) if setup.given else []
    if sure and not refusal:
        refusal = (
            f"In the training rows, {listing(sure)} can give the target away, so the error here "
            f"may say nothing about new rows. Give {option('drop', sure)} if the model did not "
            f"use that, or {option('trust', sure)} if it is known at prediction time."
        )
    caveats += [
        f"The target {leak.how}. If the model used that, the bound is only for rows where it is "
        "known at prediction time."
        for leak in setup.leaks
        if not (sure and leak.dropped)
    ]
    caveats += trial.caveats
    trial = replace(trial, notes=(*trial.notes, *notes), caveats=(*caveats,), refusal=refusal)
    return setup._replace(trial=trial), Tested(target, plan.data.examples.targets, answers)


def without_overlap(setup: Setup, tested: Tested, confidence: float) -> tuple[Setup, Tested]:
    """Leave out the rows that are equal or linked to a training row.

    Equal rows may be natural repeats, so they stay if they raise the error, or that of any class.
    """
    trial, overlap = setup.trial, setup.trial.related
    if overlap is None:
        parts = trial.examples, setup.plan.data.examples
        overlap = is_among(*(fingerprints(each.features) for each in parts))
        if trial.coarse or overlap.all() or not overlap.any():
            return setup, tested
    fewer = trial.without(overlap, "equal or linked to a training row")
    if trial.related is None:
        options = (tested, trial), (tested.take(~overlap), fewer)
        results = (certify(*each, confidence, False) for each in options)
        whole, part = ([each.error, *(c.error or 0 for c in each.classes)] for each in results)
        if np.greater(whole, part).any():
            return setup, tested
    return setup._replace(trial=fewer), tested.take(~overlap)


def with_condition(evaluation: Evaluation, has_training_rows: bool) -> Evaluation:
    """State what a split would have ensured, and these rows cannot show."""
    guarantee, unseen = evaluation.guarantee, "the model has not seen these rows"
    caveat = (
        "The bound holds only if these rows had no part in training or choosing the model. "
        f"Give its training rows to {option('train')} to check for overlap."
    )
    if has_training_rows:
        unseen = "these rows had no part in choosing the model"
        caveat = f"The bound holds only if {unseen}."
    # The sentence on a test period gives no conditions.
    is_needed = guarantee.scope == "test_period" or not has_training_rows
    caveats = guarantee.caveats + (caveat,) * (is_needed and guarantee.bound is not None)
    assumes = f"{unseen} and {guarantee.assumes}"
    return replace(evaluation, guarantee=replace(guarantee, assumes=assumes, caveats=caveats))


def without_known_ids(rows: Dataset, source: Source, train: Source) -> Dataset:
    """Leave out the rows whose identifier the training rows have too. It is no feature."""
    if isinstance(source, RawArray) or isinstance(train, RawArray):
        return rows
    schema = rows.schema
    for name, reason in schema.dropped.items():
        own, known = source.find(name), train.find(name)
        if reason != "identifier" or name in schema.groups or not (own and known):
            continue
        codes = group_codes(known)
        ids = group_codes(own, {*codes.tolist()})[positions_in(source, rows.examples)]
        if (seen := is_among(ids, codes)).all():
            raise InputError(
                f"Every {name!r} of {rows.name} is in the training rows, so nothing is left to "
                f"test on. Give other rows, or {option('drop', name)} if it tells no rows apart."
            )
        if seen.any():
            note = f"Left out {counted(seen.sum(), 'row')} whose {name!r} was trained on."
            rows = replace(rows.take(np.flatnonzero(~seen)), notes=(*rows.notes, note))
    return rows


def comparable_rows(
    train: Dataset, source: Source, choices: Choices
) -> tuple[Dataset, tuple[Leak, ...]]:
    """Keep the training columns that the tested rows have too. Give the others' leaks."""
    schema = train.schema
    if isinstance(source, RawArray) or not (source.has_header and schema.has_header):
        return train, ()
    absent = [name for name in schema.used if not source.find(name)]
    telling = [*schema.used, *schema.groups, schema.time]
    if not any(name and source.find(name) for name in telling):
        raise InputError(
            "The training rows and the predictions share no column that could show an overlap. "
            "Put the model's columns beside the predictions, or name an identifier that both have "
            f"with {option('group')}, or leave out {option('train')}."
        )
    if not absent:
        return train, ()
    leaks = plan_split(train, choices.seed, choices.order, hold_out=False).leaks(choices.trust)
    note = f"Rows were compared without {listing(absent)}, which only the training rows have."
    fewer = without_columns(
        replace(train, notes=(*train.notes, note)), dict.fromkeys(absent, ABSENT)
    )
    return fewer, tuple(leak for leak in leaks if {*leak.columns} & {*absent})


def without_column(source: Source, name: object) -> Source:
    if isinstance(source, RawArray) or not isinstance(name, str | int):
        return source
    found = source.find(str(name))
    return replace(source, columns=tuple(each for each in source.columns if each is not found))
