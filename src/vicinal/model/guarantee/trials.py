"""Which test rows count, and as how many independent ones.

They are held out by a split, or come from another source and may be related to the training rows.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.base.wording import counted, option
from vicinal.data.assembly import NO_WEIGHT
from vicinal.data.dataset import Dataset, Examples
from vicinal.model.guarantee.certify import Trial, counts_by_group
from vicinal.model.split.duplicates import (
    fingerprints,
    fresh_rows,
    is_among,
    repeats_source,
    rows_taken_from,
)
from vicinal.model.split.groups import Codes, Rows, count_groups, one_row_each, renumbered
from vicinal.model.split.plan import Provenance, SplitPlan, split_notes
from vicinal.model.split.structure import Linked, link_by_order, link_by_values
from vicinal.model.split.synthetic import interpolated_rows
from vicinal.model.split.time import drifting_dates, timelines

_NEARLY_ALL = 0.9
_CANNOT_SEE_REUSE = (
    "Rows of this table repeat by chance, so vicinal cannot tell whether some test rows were "
    "trained on. The bound holds only if none were."
)


class Known(NamedTuple):
    """A model's training `rows`, their values of its group column, and its own `test` rows."""

    rows: Examples
    groups: Codes
    origin: Provenance
    test: Examples | None = None


def held_out_trial(plan: SplitPlan) -> Trial:
    """Test on the rows that the plan held out."""
    data, structure, (kind, training, test) = plan.data, plan.structure, plan.split
    groups, keys = plan.whole_groups, plan.prints
    if (
        groups is not None
        and structure.group is None
        and not counts_by_group(groups, structure.certain)
    ):
        keys, groups = groups.astype(np.uint64), None
    return Trial(
        data.examples.take(test),
        fresh_rows(keys[test], keys[training]),
        "natural" if plan.repeats == "chance" else "bound twice",
        caveats=plan.caveats,
        notes=split_notes(plan),
        group=structure.group,
        groups=None if groups is None else groups[test],
        ordered=kind == "time",
        unit="picture" if data.schema.pictures else "row",
    )


def new_trial(data: Dataset, known: Known) -> Trial:
    """Test on `data` without the rows and groups that were trained on, and link the rest."""
    origin, prints = known.origin, fingerprints(data.examples.features)
    trial = Trial(
        data.examples,
        np.arange(0),
        "natural" if origin.coarse else "bound twice",
        notes=data.notes,
        unit="picture" if data.schema.pictures else "row",
    )
    trained_on = rows_taken_from(known.rows, data.examples, prints, coarse=origin.coarse)
    if trained_on.all() or (origin.coarse and not trained_on.any() and _is_the_source(data, known)):
        return replace(trial, rule="reused")
    rows, trial = _leaving_out(trained_on, "that the model was trained on", trial)
    if origin.group in data.groups:
        in_known_group = is_among(data.groups[origin.group][rows], known.groups)
        is_a_guess = data.schema.dropped.get(origin.group, NO_WEIGHT) == NO_WEIGHT
        if is_a_guess and in_known_group.mean() > _NEARLY_ALL:
            # The column was only guessed to be an identifier, and these rows say otherwise.
            caveat = (
                f"These rows have values of {origin.group!r} that the model knows, so the bound is "
                "only for such rows."
            )
            known = known._replace(origin=replace(origin, group=None, order="random"))
            trial, data = replace(trial, caveats=(caveat,)), replace(data, groups={})
        elif in_known_group.all():
            refusal = (
                f"Every row shares its {origin.group!r} with a training row, so the estimate says "
                f"nothing about a new {origin.group!r}. Test on groups that the model has not "
                f"seen, or fit with {option('split', 'random')} if later rows will come from "
                "these groups too."
            )
            trial = replace(trial, refusal=refusal)
        else:
            kept, trial = _leaving_out(
                in_known_group, f"whose {origin.group!r} was trained on", trial
            )
            rows = rows[kept]
    if origin.order != "random":
        synthetic = interpolated_rows(known.rows.followed_by(trial.examples), data.schema)
        if not (synthetic := synthetic[len(known.rows) :]).all():
            why = "that lie between two others of their class, as those made by SMOTE do"
            kept, trial = _leaving_out(synthetic, why, trial)
            rows = rows[kept]
    with progress.task("Looking for related rows"):
        trial = _with_structure(trial, data.take(rows), known)
    if known.test is not None:
        used = rows_taken_from(known.test, data.examples, prints, coarse=origin.coarse)[rows].sum()
        note = (
            f"The model's first test already used {used:,} of these {trial.unit}s. "
            "They cannot certify a model that was chosen by that test's result."
        )
        trial = replace(trial, notes=trial.notes + (note,) * bool(used))
    return trial


def _is_the_source(data: Dataset, known: Known) -> bool:
    """Tell whether these are all the rows that the model was fitted on, in another order."""
    source = (
        known.rows.followed_by(known.test)
        if known.test and known.origin.split != "file"
        else known.rows
    )
    rows = data.examples
    return repeats_source(rows, fingerprints(rows.features), source, fingerprints(source.features))


def _leaving_out(marked: NDArray[np.bool_], why: str, trial: Trial) -> tuple[Rows, Trial]:
    kept = np.flatnonzero(~marked)
    if not marked.any():
        return kept, trial
    note = f"Left out {counted(np.count_nonzero(marked), trial.unit)} {why}."
    return kept, replace(trial, examples=trial.examples.take(kept), notes=(*trial.notes, note))


def _with_structure(trial: Trial, data: Dataset, known: Known) -> Trial:
    """Allow for time, groups and links among the rows of `data`, which the trial holds."""
    origin, start = known.origin, len(known.rows)
    both = known.rows.followed_by(data.examples)
    equal, groups = renumbered(fingerprints(both.features)), data.groups.get(origin.group or "")
    ordered, caveats = _time_order(data, equal[start:] if groups is None else groups, origin)
    caveats += [_CANNOT_SEE_REUSE] * origin.coarse + _group_caveats(data, origin)
    trial = replace(trial, ordered=ordered, group=None if groups is None else origin.group)
    linked, guesses = Linked(equal), not ordered and origin.order != "random"
    column_suffices = groups is not None and all(each.sign == "identifier" for each in origin.links)
    if guesses and not origin.coarse and not column_suffices:
        linked = link_by_values(both, data.schema, equal, equal, start)
    related = is_among(linked.groups[start:], linked.groups[:start])
    certain = np.arange(len(related)) if origin.coarse else equal[start:]
    own = linked._replace(groups=linked.groups[start:] if linked.links else certain)
    if guesses and groups is None and not data.schema.pictures:
        own = link_by_order(data.examples, certain, own)
    if groups is None and own.links and counts_by_group(own.groups, certain):
        groups = own.groups
    unrelated = np.flatnonzero(~related)
    keys = own.groups if own.links and groups is None else equal[start:]
    fresh = unrelated[one_row_each(keys[unrelated])]
    if own.links:
        caveats.insert(0, _link_caveat(own, related, trial.unit))
    if not len(fresh) and not is_among(equal[start:], equal[:start]).all():
        refusal = (
            f"Every test {trial.unit} is linked to a training {trial.unit}, so the estimate says "
            "nothing about unrelated ones. Test on others, or fit with "
            f"{option('split', 'random')} if later ones will be related too."
        )
        trial = replace(trial, refusal=trial.refusal or refusal)
    if linked.links or data.schema.pictures:
        trial = replace(trial, related=np.flatnonzero(related))
    return replace(trial, fresh=fresh, caveats=(*trial.caveats, *caveats), groups=groups)


def without_related(trial: Trial) -> Trial:
    """Leave out the rows that are linked to training rows, if any others remain."""
    if not (len(trial.related) and len(trial.fresh)):
        return trial
    marked = np.isin(np.arange(len(trial.examples)), trial.related)
    kept, trial = _leaving_out(marked, f"equal or linked to a training {trial.unit}", trial)
    groups = None if trial.groups is None else trial.groups[kept]
    return replace(trial, fresh=np.searchsorted(kept, trial.fresh), groups=groups, related=kept[:0])


def _link_caveat(linked: Linked, related: NDArray[np.bool_], unit: str) -> str:
    found = ". ".join(
        str(link) + ", counting the model's own" * (link.sign != "series") for link in linked.links
    )
    if not related.any():
        return f"{found}. Each group counts once in the bound."
    return (
        f"{found}. So {np.count_nonzero(related):,} of the {len(related):,} test {unit}s are "
        f"linked to a training {unit}." + " The bound holds without them." * (not related.all())
    )


def _group_caveats(data: Dataset, origin: Provenance) -> list[str]:
    if origin.group is None:
        return [
            f"Some test rows share a value of {name!r}, so they may not be independent, and the "
            "bound may be too low."
            for name, codes in data.groups.items()
            if count_groups(codes) < len(codes)
        ]
    missing = (
        f"{data.name} has no column {origin.group!r}, so only the values of its rows can show "
        "their groups. If some are missed, the bound may be too low. Add that column."
    )
    return [] if origin.group in data.groups else [missing]


def _time_order(data: Dataset, related: Codes, origin: Provenance) -> tuple[bool, list[str]]:
    """Tell whether the rows are a period of time, with any caveat about their times."""
    dates = timelines(data)
    if origin.time in dates and origin.last_training_time is not None:
        early = np.count_nonzero(dates[origin.time].times <= origin.last_training_time)
        caveat = (
            f"{early:,} of the {len(related):,} test rows are no later than the last training "
            f"row, by {origin.time!r}. The model may do better on them than on later rows."
        )
        return True, [caveat] * bool(early)
    if origin.time is not None or origin.order == "ordered" or origin.split == "time":
        return True, []
    drifting = drifting_dates(data.examples, dates, one_row_each(related))
    if origin.order != "random":
        return bool(drifting), []
    return False, [
        f"In {data.name}, the target changes with {date!r}. The bound is only for rows from the "
        "same period."
        for date in drifting[:1]
    ]
