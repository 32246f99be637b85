"""Adding the held-out rows to the saved model after its test, where the model needs them.

The distance and k stay as they were. More neighbors seldom make a model worse, but that is not
proved, so the guarantee then says that it covers the model as it was tested.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Mask
from vicinal.base.wording import counted, option
from vicinal.data.dataset import UNKNOWN, Dataset, Examples
from vicinal.learning.predictor import Predictor
from vicinal.learning.training_set import TrainingSet, places_among_equals
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.certify import estimate
from vicinal.model.guarantee.records import ErrorMetric, Score
from vicinal.model.split.duplicates import repeats_source, rows_taken_from
from vicinal.model.split.groups import count_groups, group_sizes, renumbered
from vicinal.model.split.plan import SplitPlan
from vicinal.model.split.time import times_of

_FEW_ROWS_A_CLASS = 5
_MOST_FOLDS, _MOST_ROWS_INDEXED, _MOST_QUERIES = 10, 100_000, 2000


def refit_reason(plan: SplitPlan, asked: bool | None, has_recall: bool) -> str | None:
    """Say why the test rows are added, or give None if they are not."""
    if asked is not None:
        return f"{option('refit', True)} was given" if asked else None
    if plan.split.kind == "file":
        return None
    if plan.split.kind == "time":
        return "a forecast needs the latest rows"
    if has_recall:  # That guarantee was asked for, and it holds only for the tested model.
        return None
    if plan.rests_on_a_guess:
        return "later rows may come from their groups"
    return "some classes have very few rows" if _has_scarce_classes(plan) else None


def _has_scarce_classes(plan: SplitPlan) -> bool:
    """Tell whether a usual class has only a few rows, or the split took all rows of some class."""
    if not plan.data.schema.target.classes:
        return False
    counts = np.bincount(plan.data.examples.targets)
    trained = np.count_nonzero(np.bincount(plan.training.targets))
    usual = np.median(counts[plan.data.examples.targets])
    return bool(trained < np.count_nonzero(counts) or usual <= _FEW_ROWS_A_CLASS)


def refit(fitted: Fitted, plan: SplitPlan, given: Dataset | None, reason: str) -> Fitted:
    """Add the held-out rows, or the `given` ones, to the predictor that is saved."""
    evaluation, more = fitted.evaluation, _held_out_rows(plan, given)
    if evaluation.reused or not (count := len(more.examples)):
        return fitted
    guarantee = evaluation.guarantee
    caveat = (
        f"The saved model also has the {counted(count, f'held-out {guarantee.unit}')}, since "
        f"{reason}. {option('refit', False)} saves the tested model instead."
    )
    if given and fitted.schema.target.classes and UNKNOWN in given.examples.targets:
        caveat += " To add the rows of new classes too, fit on both files together."
    guarantee = replace(guarantee, covers="before_refit", caveats=(*guarantee.caveats, caveat))
    fitted = joined_by(fitted, more, [plan.data] if given is None else [plan.data, given])
    return replace(fitted, evaluation=replace(evaluation, guarantee=guarantee))


def joined_by(fitted: Fitted, more: Dataset, sources: list[Dataset]) -> Fitted:
    """Give the saved predictor more voters, and record their groups and their `sources`' times."""
    origin, refitted = fitted.provenance, _with_voters(fitted.saved, more.examples)
    if search := fitted.saved.search:
        refitted = refitted.with_recall(search.recall.asked, origin.seed)
    if origin.time is not None and origin.last_training_time is not None:
        times = np.concatenate([times_of(each, origin.time) for each in sources])
        latest = np.nanmax(times, initial=origin.last_training_time)
        origin = replace(origin, last_training_time=float(latest))
    known, codes = fitted.trained_groups, more.groups.get(origin.group or "")
    groups = np.arange(len(more.examples)) if codes is None else renumbered(codes)
    return replace(
        fitted,
        refitted=refitted,
        provenance=origin,
        trained_groups=known if codes is None else np.union1d(known, codes),
        joined_groups=np.r_[fitted.joined_groups, len(fitted.joined_groups) + groups],
    )


def rows_held(fitted: Fitted, rows: Examples) -> Iterator[Mask]:
    """Mark the rows that are the fit's own voters again, and then those of each added batch.

    Each part must come back as a whole. Single equal rows may be natural repeats, and to drop
    those would drop just the rows that the model gets right.
    """
    voters, origin = fitted.saved.training, fitted.provenance
    start = len(voters) - origin.added_rows
    yield rows_taken_from(voters.take(np.arange(start)), rows, coarse=origin.coarse)
    for batch in origin.additions:
        own = voters.take(np.arange(start, start + batch.rows))
        own, start = replace(own, lines=own.lines - batch.offset), start + batch.rows
        taken = rows_taken_from(own, rows, coarse=origin.coarse)
        yield taken | (len(own) == len(rows) and repeats_source(rows, own))


def _held_out_rows(plan: SplitPlan, given: Dataset | None) -> Dataset:
    if given is None:
        unused = np.delete(np.arange(len(plan.prints)), np.r_[plan.split.training, plan.split.test])
        return plan.data.take(np.r_[plan.split.test, unused])
    rows, coarse = given.examples, plan.repeats == "chance"
    is_new = ~rows_taken_from(plan.training, rows, coarse=coarse)
    if given.schema.target.classes:  # A test file may hold classes that the model cannot name.
        is_new &= rows.targets != UNKNOWN
    return given.take(np.random.default_rng(plan.seed).permutation(np.flatnonzero(is_new)))


def _with_voters(predictor: Predictor, more: Examples) -> Predictor:
    """Keep the distance and the vote, but let the new rows' levels, words and times count."""
    rows, balanced = predictor.training.followed_by(more), predictor.vote.balanced
    training = TrainingSet.of(rows, predictor.target, np.arange(len(rows)), None, balanced)
    distance = predictor.distance.with_voters(training)
    ensemble = predictor.ensemble and predictor.ensemble.with_times_of(rows.features)
    return replace(predictor, training=rows, distance=distance, ensemble=ensemble, search=None)


def known_score(plan: SplitPlan, predictor: Predictor, metric: ErrorMetric) -> Score | None:
    """Estimate the error on test rows when the other rows of their group, or class, have joined.

    Each fold leaves out one row of each. Equal rows leave together.
    """
    rows, by_group = plan.split.test, plan.rests_on_a_guess
    if plan.split.kind in ("file", "time") or not (by_group or _has_scarce_classes(plan)):
        return None
    test, groups = plan.data.examples.take(rows), plan.structure.groups[rows]
    units = renumbered(plan.structure.certain[rows] if by_group else groups)
    firsts = np.unique(units, return_index=True)[1]
    strata = renumbered((groups if by_group else test.targets)[firsts])
    folds = np.where(by_group & (group_sizes(strata) == 1), -1, places_among_equals(strata))
    folds[_MOST_QUERIES:] = -1
    n_folds = int(np.clip(_MOST_ROWS_INDEXED // len(plan.prints), 1, _MOST_FOLDS))
    asked, answers = [], []
    with progress.task("Testing on known groups"):
        for fold in range(min(n_folds, folds.max() + 1)):
            voters = test.take(np.flatnonzero(folds[units] != fold))
            asked.append(firsts[folds == fold])
            queries = test.features.take(asked[-1])
            answers.append(_with_voters(predictor, voters).answer(queries).values)
    if not asked:
        return None
    tested, n_classes = np.concatenate(asked), len(predictor.target.classes)
    score = estimate(np.concatenate(answers), test.targets[tested], metric, n_classes)
    return replace(score, groups=count_groups(groups[tested]) if by_group else None)
