"""Which test rows count, and as how many independent ones.

They are held out by a split, or come from another source and may be related to the training rows.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Mask
from vicinal.base.wording import counted, option
from vicinal.data.assembly import NO_WEIGHT
from vicinal.data.dataset import Dataset, Examples
from vicinal.model.guarantee.records import Unit
from vicinal.model.split.duplicates import (
    fingerprints,
    fresh_rows,
    is_among,
    repeats_source,
    rows_taken_from,
)
from vicinal.model.split.groups import Codes, RowNumbers, count_groups, one_row_each, renumbered
from vicinal.model.split.holdout import Split
from vicinal.model.split.plan import Provenance, SplitPlan, split_notes, unit_of
from vicinal.model.split.structure import Linked, link_by_order, link_by_values
from vicinal.model.split.synthetic import interpolated_rows
from vicinal.model.split.time import drifting_dates, timelines

_NEARLY_ALL = 0.9
_MOST_GROUPS_PER_ROW = 0.3
_CANNOT_SEE_REUSE = (
    "Rows of this table repeat by chance, so vicinal cannot tell whether some test rows were "
    "trained on. The bound holds only if none were."
)


@dataclass(frozen=True)
class Trial:
    """Test rows. The `fresh` ones are distinct, and neither equal nor linked to a training row.

    `rows` are the examples' positions in their source. In a `coarse` table, rows repeat by chance.
    `groups` are independent where rows are not, and may come from the column `group`. `ordered`
    rows may depend on earlier ones. `related` marks the rows that are linked to training rows, if
    some are and others are not. A `refusal` says why the rows can give an estimate but no bound.
    """

    examples: Examples
    rows: RowNumbers
    unit: Unit
    notes: tuple[str, ...]
    coarse: bool
    fresh: RowNumbers = field(default_factory=lambda: np.arange(0))
    caveats: tuple[str, ...] = ()
    group: str | None = None
    groups: Codes | None = None
    ordered: bool = False
    refusal: str | None = None
    related: Mask | None = None

    @property
    def reused(self) -> bool:
        """Whether the model was trained on all of these rows, so that they test nothing."""
        return not (self.coarse or len(self.fresh) or self.refusal)

    @property
    def is_bounded_twice(self) -> bool:
        """Whether some rows repeat and may be copies, so that the fresh ones need a bound too."""
        return not (self.coarse or self.refusal) and 0 < len(self.fresh) < len(self.examples)

    @property
    def samples(self) -> tuple[RowNumbers, ...]:
        """Samples of the rows, of which at least one is as good as independent."""
        if self.reused or self.refusal:
            return ()
        samples = [np.arange(len(self.examples))] + [self.fresh] * self.is_bounded_twice
        groups = self.groups
        return tuple(
            each if groups is None else each[one_row_each(groups[each])] for each in samples
        )

    def without(self, marked: Mask, why: str) -> "Trial":
        """Leave out some rows that are not fresh, with a note."""
        if not marked.any():
            return self
        kept = np.flatnonzero(~marked)
        return replace(
            self,
            examples=self.examples.take(kept),
            rows=self.rows[kept],
            notes=(*self.notes, f"Left out {counted(marked.sum(), self.unit)} {why}."),
            fresh=np.searchsorted(kept, self.fresh),
            groups=None if self.groups is None else self.groups[kept],
            related=None,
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
    is_inferred = structure.group is None
    if groups is not None and is_inferred and not _counts_by_group(groups, structure.certain):
        keys, groups = groups.astype(np.uint64), None
    return Trial(
        data.examples.take(test),
        test,
        unit_of(data.schema),
        split_notes(plan),
        coarse=plan.repeats == "chance",
        fresh=fresh_rows(keys[test], keys[training]),
        caveats=plan.caveats,
        group=structure.group,
        groups=None if groups is None else groups[test],
        ordered=kind == "time",
    )


def whole_trial(plan: SplitPlan) -> Trial:
    """Test on all rows of a plan that holds none out, since the model was trained elsewhere."""
    structure, rows = plan.structure, np.arange(len(plan.prints))
    ordered = structure.timeline is not None
    trial = held_out_trial(
        replace(plan, split=Split("time" if ordered else "file", rows[:0], rows))
    )
    caveats = [*structure.ignored]
    if structure.group is None:
        caveats += _group_caveats(plan.data, plan.provenance(None))
    if not structure.links:
        return replace(trial, caveats=tuple(dict.fromkeys([*trial.caveats, *caveats])))
    counting = "" if ordered else " Each group counts once in the bound."
    return replace(trial, caveats=(f"{'. '.join(map(str, structure.links))}.{counting}", *caveats))


def new_trial(data: Dataset, known: Known, trained_on: Mask | None = None) -> Trial:
    """Test on `data` without the rows and groups that were `trained_on`, and link the rest."""
    origin, examples = known.origin, data.examples
    coarse = origin.coarse
    trial = Trial(examples, np.arange(len(examples)), unit_of(data.schema), data.notes, coarse)
    if trained_on is None:
        trained_on = rows_taken_from(known.rows, examples, coarse=coarse)
    if trained_on.all() or (coarse and not trained_on.any() and _is_the_source(examples, known)):
        return replace(trial, coarse=False)  # No row is fresh, and that is not by chance.
    trial = trial.without(trained_on, "that the model was trained on")
    if origin.group in data.groups:
        in_known_group = is_among(data.groups[origin.group][trial.rows], known.groups)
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
            trial = trial.without(in_known_group, f"whose {origin.group!r} was trained on")
    if origin.order != "random":
        synthetic = interpolated_rows(known.rows.followed_by(trial.examples), data.schema)
        if not (synthetic := synthetic[len(known.rows) :]).all():
            why = "that lie between two others of their class, as those made by SMOTE do"
            trial = trial.without(synthetic, why)
    with progress.task("Looking for related rows"):
        trial = _with_structure(trial, data.take(trial.rows), known)
    if known.test is not None:
        used = rows_taken_from(known.test, examples, coarse=coarse)[trial.rows].sum()
        note = (
            f"The model's first test already used {used:,} of these {trial.unit}s. "
            "They cannot certify a model that was chosen by that test's result."
        )
        trial = replace(trial, notes=trial.notes + (note,) * bool(used))
    return trial


def _is_the_source(rows: Examples, known: Known) -> bool:
    """Tell whether these are all the rows that the model was fitted on, in another order."""
    if known.test and known.origin.split != "file":
        return repeats_source(rows, known.rows.followed_by(known.test))
    return repeats_source(rows, known.rows)


def _counts_by_group(groups: Codes, duplicates: Codes) -> bool:
    """Tell whether to bound the groups' mean errors. Where groups have few different rows, one
    row of each loses little and gives the tighter binomial bound."""
    return count_groups(groups) <= _MOST_GROUPS_PER_ROW * count_groups(duplicates)


def _with_structure(trial: Trial, data: Dataset, known: Known) -> Trial:
    """Allow for time, groups and links among the rows of `data`, which the trial holds."""
    origin, start = known.origin, len(known.rows)
    both = known.rows.followed_by(data.examples)
    equal, groups = renumbered(fingerprints(both.features)), data.groups.get(origin.group or "")
    ordered, caveats = _time_order(data, equal[start:] if groups is None else groups, origin)
    caveats += [_CANNOT_SEE_REUSE] * bool(origin.coarse and data.schema.used)
    caveats += _group_caveats(data, origin)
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
    if groups is None and own.links and _counts_by_group(own.groups, certain):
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
    if (linked.links or data.schema.pictures) and related.any() and len(fresh):
        trial = replace(trial, related=related)
    return replace(trial, fresh=fresh, caveats=(*trial.caveats, *caveats), groups=groups)


def _link_caveat(linked: Linked, related: Mask, unit: str) -> str:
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
