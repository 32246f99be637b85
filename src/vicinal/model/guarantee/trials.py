"""Which test rows count, and as how many independent ones.

A split's held-out rows need no further look. Rows from another source are searched for links to
the training rows and to each other. The training rows themselves, rows of a known group and
oversampled rows are left out. If only linked rows remain, they give an estimate and no bound.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Integers, Mask
from vicinal.base.wording import counted, listing, option
from vicinal.data.assembly import NO_WEIGHT
from vicinal.data.dataset import Dataset, Examples
from vicinal.model.guarantee.records import Unit
from vicinal.model.split import duplicates
from vicinal.model.split.duplicates import fingerprints, is_among, rows_taken_from
from vicinal.model.split.groups import count_groups, one_row_each, renumbered
from vicinal.model.split.holdout import Split
from vicinal.model.split.plan import Provenance, SplitPlan, split_notes, unit_of
from vicinal.model.split.structure import Linked, described, link_by_order, link_by_values
from vicinal.model.split.synthetic import INTERPOLATED, interpolated_rows
from vicinal.model.split.time import drifting_dates, timelines

_NEARLY_ALL = 0.9
_MOST_GROUPS_PER_ROW = 0.3
_COUNTED_BY_GROUP = " Each group counts once in the bound."
_CANNOT_SEE_REUSE = (
    "Rows of this table repeat by chance, so vicinal cannot tell whether some test rows were "
    "trained on. The bound holds only if none were."
)


@dataclass(frozen=True)
class Trial:
    """Test rows. The `fresh` ones are distinct, and neither equal nor linked to a training row.

    In a `coarse` table, rows repeat by chance. `groups` are independent where rows are not, and may
    come from the column `group`. `ordered` rows may depend on earlier ones. `related` marks the
    rows that are linked to training rows, if only some are. A `refusal` says why there is no bound.
    """

    examples: Examples
    unit: Unit
    notes: tuple[str, ...]
    coarse: bool
    fresh: Integers = field(default_factory=lambda: np.arange(0))
    caveats: tuple[str, ...] = ()
    group: str | None = None
    groups: Integers | None = None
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

    def with_and_without_duplicates(self, rows: Integers | None = None) -> list[Integers]:
        """Give these rows, or all, and then the fresh ones among them if those need a bound too."""
        rows = np.arange(len(self.examples)) if rows is None else rows
        return [rows, rows[np.isin(rows, self.fresh)]] if self.is_bounded_twice else [rows]

    @property
    def samples(self) -> tuple[Integers, ...]:
        """Samples of the rows, of which at least one is as good as independent."""
        samples = [] if self.reused or self.refusal else self.with_and_without_duplicates()
        if self.groups is None:
            return tuple(samples)
        return tuple(each[one_row_each(self.groups[each])] for each in samples)

    def without(self, marked: Mask, why: str) -> "Trial":
        """Leave out some rows that are not fresh, with a note."""
        kept = np.flatnonzero(~marked)
        return replace(
            self,
            examples=self.examples.take(kept),
            notes=self.notes + _left_out(marked, self.unit, why),
            fresh=np.searchsorted(kept, self.fresh),
            groups=None if self.groups is None else self.groups[kept],
            related=None,
        )


class Known(NamedTuple):
    """A model's training `rows`, their values of its group column, and its own `test` rows."""

    rows: Examples
    groups: Integers
    origin: Provenance
    test: Examples | None = None


def held_out_trial(plan: SplitPlan) -> Trial:
    structure, (kind, training, test) = plan.structure, plan.split
    groups, keys = plan.whole_groups, plan.prints
    is_inferred = structure.group is None
    if groups is not None and is_inferred and not _counts_by_group(groups, structure.certain):
        keys, groups = groups.astype(np.uint64), None
    return Trial(
        plan.data.examples.take(test),
        unit_of(plan.data.schema),
        split_notes(plan),
        coarse=plan.repeats == "chance",
        fresh=duplicates.fresh_rows(keys[test], keys[training]),
        caveats=plan.caveats,
        group=structure.group,
        groups=None if groups is None else groups[test],
        ordered=kind == "time",
    )


def whole_trial(plan: SplitPlan) -> Trial:
    """Test on all rows of a plan that holds none out, since the model was trained elsewhere."""
    structure, rows = plan.structure, np.arange(len(plan.prints))
    split = Split("time" if structure.timeline else "file", rows[:0], rows)
    trial = held_out_trial(replace(plan, split=split))
    caveats = trial.caveats
    if structure.links:
        counting = "" if trial.ordered else _COUNTED_BY_GROUP
        caveats = (f"{described(structure.links)}.{counting}", *structure.ignored)
    shared = _group_caveats(plan.data, None) if structure.group is None else []
    return replace(trial, caveats=(*caveats, *shared))


def new_trial(data: Dataset, known: Known, trained_on: Mask | None = None) -> Trial:
    """Test on `data` without the rows and groups that were `trained_on`, and link the rest."""
    origin, given, unit = known.origin, data.examples, unit_of(data.schema)
    coarse, group, caveats, refusal = origin.coarse, origin.group, [], None
    if trained_on is None:
        trained_on = rows_taken_from(known.rows, given, coarse=coarse)
    if trained_on.all() or (coarse and not trained_on.any() and _is_the_source(given, known)):
        return Trial(given, unit, data.notes, coarse=False)  # No row is fresh, and not by chance.
    rows = np.flatnonzero(~trained_on)
    notes = data.notes + _left_out(trained_on, unit, "that the model was trained on")
    if group in data.groups:
        in_known_group = is_among(data.groups[group][rows], known.groups)
        is_a_guess = data.schema.dropped.get(group, NO_WEIGHT) == NO_WEIGHT
        if is_a_guess and in_known_group.mean() > _NEARLY_ALL:
            # The column was only guessed to be an identifier, and these rows say otherwise.
            caveats.append(
                f"These rows have known values of {group!r}, so the bound is only for such rows."
            )
            origin, data = replace(origin, group=None, order="random"), replace(data, groups={})
        elif in_known_group.all():
            refusal = _only_related(f"Every row shares its {group!r} with a training row")
        else:
            rows = rows[~in_known_group]
            notes += _left_out(in_known_group, unit, f"whose {group!r} was trained on")
    if origin.order != "random":
        synthetic = interpolated_rows(known.rows.followed_by(given.take(rows)), data.schema)
        if not (synthetic := synthetic[len(known.rows) :]).all():
            rows = rows[~synthetic]
            notes += _left_out(synthetic, unit, f"that {INTERPOLATED}")
    if known.test and (used := rows_taken_from(known.test, given, coarse=coarse)[rows].sum()):
        notes += (
            f"The model's first test already used {used:,} of these {unit}s. "
            "They cannot certify a model that was chosen by that test's result.",
        )
    data = data.take(rows)
    trial = Trial(data.examples, unit, notes, coarse, caveats=tuple(caveats), refusal=refusal)
    with progress.task("Looking for related rows"):
        return _with_structure(trial, data, known.rows, origin)


def _left_out(marked: Mask, unit: Unit, why: str) -> tuple[str, ...]:
    return (f"Left out {counted(marked.sum(), unit)} {why}.",) if marked.any() else ()


def _only_related(finding: str) -> str:
    return (
        f"{finding}, so the estimate says nothing about unrelated ones. Test on others, or fit "
        f"with {option('split', 'random')} if later ones will be related too."
    )


def _is_the_source(rows: Examples, known: Known) -> bool:
    """Tell whether these are all the rows that the model was fitted on, in another order."""
    test = None if known.origin.split == "file" else known.test
    return duplicates.repeats_source(rows, known.rows.followed_by(test) if test else known.rows)


def _counts_by_group(groups: Integers, equal: Integers) -> bool:
    """Tell whether to bound the groups' mean errors. Where groups have few different rows, one
    row of each loses little and gives the tighter binomial bound."""
    return count_groups(groups) <= _MOST_GROUPS_PER_ROW * count_groups(equal)


def _with_structure(trial: Trial, data: Dataset, training: Examples, origin: Provenance) -> Trial:
    """Allow for time, groups and links among the rows of `data`, which the trial holds."""
    both, start, unit = training.followed_by(data.examples), len(training), trial.unit
    equal, groups = renumbered(fingerprints(both.features)), data.groups.get(origin.group or "")
    ordered, caveats = _time_order(data, equal[start:] if groups is None else groups, origin)
    caveats += [_CANNOT_SEE_REUSE] * bool(origin.coarse and data.schema.used)
    caveats += _group_caveats(data, origin.group)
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
        caveats.insert(0, _link_caveat(own, related, unit))
    if not (len(fresh) or trial.refusal or is_among(equal[start:], equal[:start]).all()):
        refusal = _only_related(f"Every test {unit} is linked to a training {unit}")
        trial = replace(trial, refusal=refusal)
    if (linked.links or data.schema.pictures) and related.any() and len(fresh):
        trial = replace(trial, related=related)
    return replace(trial, fresh=fresh, caveats=(*trial.caveats, *caveats), groups=groups)


def _link_caveat(linked: Linked, related: Mask, unit: str) -> str:
    found = f"{described(linked.links)}."
    if linked.links[0].sign != "series":
        found = f"Counting the training {unit}s, {found}"
    if not related.any():
        return found + _COUNTED_BY_GROUP
    return (
        f"{found} So {np.count_nonzero(related):,} of the {len(related):,} test {unit}s are "
        f"linked to a training {unit}." + " The bound allows for that." * (not related.all())
    )


def _group_caveats(data: Dataset, group: str | None) -> list[str]:
    if group is not None:
        missing = (
            f"{data.name} has no column {group!r}, so groups were inferred from the rows' values. "
            "If some were missed, the bound may be too low. Add that column."
        )
        return [] if group in data.groups else [missing]
    names = [name for name, codes in data.groups.items() if count_groups(codes) < len(codes)]
    shared = f"Some test rows share a value of {listing(names)}, so the bound may be too low."
    return [shared] if names else []


def _time_order(data: Dataset, groups: Integers, origin: Provenance) -> tuple[bool, list[str]]:
    """Tell whether the rows are a period of time, with any caveat about their times."""
    dates = timelines(data)
    if origin.time in dates and origin.last_training_time is not None:
        early = np.count_nonzero(dates[origin.time].times <= origin.last_training_time)
        caveat = (
            f"{early:,} of the {len(groups):,} test rows are no later than the last training "
            f"row, by {origin.time!r}. The model may do better on them than on later rows."
        )
        return True, [caveat] * bool(early)
    if origin.time is not None or origin.order == "ordered" or origin.split == "time":
        return True, []
    drifting = drifting_dates(data.examples, dates, one_row_each(groups))
    if origin.order != "random" or not drifting:
        return bool(drifting), []
    finding = f"In {data.name}, the target changes with {drifting[0]!r}"
    return False, [f"{finding}. The bound is only for rows from the same period."]
