"""Labels and targets that their rows' neighbors contradict.

Each label is modeled as drawn from the neighbors' votes, or else as an error that ignores them.
Where classes merely overlap, disagreement dies out as the neighbors become unanimous. Errors do not
die out, which identifies their rate. Both parts are fitted by maximum likelihood, and Bayes' rule
then gives the probability that a label is wrong.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from vicinal.base.arrays import Array, Floats, Integers, Mask, error_unit
from vicinal.data.dataset import Label
from vicinal.findings.label_issues.neighborhoods import NeighborTable, RowReference
from vicinal.learning.training_set import balancing_weights
from vicinal.learning.vote_tuning import Vote
from vicinal.learning.votes import class_slots

_FEWEST_OTHERS = 2
_OUTVOTED = 2
_ERRORS_OF_A_LABEL, _TIMES_THE_OVERALL_RATE = 0.05, 4
# Only about a third of a small class's errors are clear, and so few may be half as many by chance.
_TIMES_THE_RATE_ELSEWHERE = 6
_STANDARD_ERRORS = 3

# For far targets in a regression.
_NEAR, _AROUND = 10, 30
_LEAST_MULTIPLE = 8
_FEW = 0.01

# The votes to blend: how weight falls with distance, and how many neighbors take part.
_VOTES = ((0, 100), (16, 100), (4, 30), (2, 10))
_OFFSET = 0.25
_UNSEEN_WEIGHT = 0.2
_PRIOR_PAIRS = 5
_ENTRIES_FOR_A_FIT = 40_000
# Where classes never meet, no row shows how sharp the blend is. It is then taken to be sharp.
_USUAL_SHARPNESS, _RIDGE = 3, 1.0
# The list's cut-offs were set after a look at pendigits with flipped labels.
_FALSE_SHARE, _FALSE_SLACK, _LEAST_CHANCE = 0.1, 0.25, 0.25
_SHARPEST, _HIGHEST_RATE = 10, 0.2
# One error cannot show its own rate, so a few are presumed.
_PRESUMED_ERRORS, _MOST_PRESUMED_RATE = 3, 0.01
# To believe in more takes these gains in log likelihood: where errors would be most of a few
# disagreements, and elsewhere, since overlap can pass for errors.
_FEW_DISAGREEMENTS = 0.1
_SOME_EVIDENCE, _STRONG_EVIDENCE = 0.5, 5.0


@dataclass(frozen=True)
class LabelIssue:
    """A `row` whose nearest `neighbors` favor another label, or have another median: `suggestion`.

    `score` is an estimate: the probability that a probably wrong label is wrong, that of the
    suggestion for an ambiguous one, or a far target's miss as a multiple of the usual one.
    """

    row: RowReference
    suggestion: Label
    score: float
    neighbors: tuple[RowReference, ...]


class LabelIssues(NamedTuple):
    """The parts of a `Review` that are about classes."""

    probably_wrong: tuple[LabelIssue, ...] = ()
    ambiguous: tuple[LabelIssue, ...] = ()
    unjudged: int = 0
    test_differs: bool = False


def find_label_issues(data: NeighborTable, rng: np.random.Generator) -> LabelIssues:
    fitted, targets = data.fitted, data.rows.targets
    n_classes, rows = len(fitted.schema.target.classes), data.examined
    # The last count, 0, serves the labels that the model does not know.
    sizes = np.bincount(fitted.training.targets, minlength=n_classes + 1)
    rows = rows[sizes[targets[rows]] - ~data.in_test(rows) >= _FEWEST_OTHERS]
    unjudged = len(data.examined) - len(rows)
    if not len(rows):
        return LabelIssues(unjudged=unjudged)
    # Duplicates with one label are one piece of evidence.
    _, firsts, case = np.unique(data.query_of[rows] * n_classes + targets[rows], True, True)
    lines, labels = data.query_of[rows[firsts]], targets[rows[firsts]]
    near_labels, distances = targets[data.indices[lines]], data.distances[lines]
    favored, favored_chance, own, chances = _score_labels(labels, near_labels, distances, rng)
    chances = _capped_by_class(chances * (favored != labels), labels, favored)
    wrong = np.isin(np.arange(len(labels)), _likely_errors(chances))
    in_test = data.in_test(data.queries[lines])
    differs = fitted.provenance.split in ("time", "file") and _more_in_test(wrong, in_test)
    wrong &= ~(in_test & differs)
    outvoted = favored_chance >= _OUTVOTED * own
    if fitted.balanced:
        weights = balancing_weights(fitted.training.targets, n_classes)
        outvoted &= favored_chance * weights[favored] >= own * weights[labels]
    return LabelIssues(
        _listed(data, rows, wrong[case], favored[case], chances[case]),
        _listed(data, rows, (outvoted & ~wrong)[case], favored[case], favored_chance[case]),
        unjudged=unjudged,
        test_differs=differs,
    )


def _capped_by_class(chances: Floats, labels: Integers, favored: Integers) -> Floats:
    """Where many of one label's rows look mislabeled, the columns more likely miss that class.

    Yet a few errors in a large class can fill a small one. Those are believed as far as the clear
    errors with other labels show a similar rate.
    """
    size = max(labels.max(), favored.max()) + 1
    rows, errors, clear = (
        np.bincount(labels, each, size) for each in (None, chances, chances > 0.5)
    )
    # An error or two are believed in a class of any size.
    usual = max(_ERRORS_OF_A_LABEL, _TIMES_THE_OVERALL_RATE * float(chances.mean())) * rows + 2
    # An error can bring a label only to the rows of other classes.
    exposed = (len(labels) - np.bincount(favored, minlength=size)) * (rows > 0)
    elsewhere = (clear.sum() - clear - 1) / (exposed.sum() - exposed).clip(1)
    allowed = np.maximum(usual, _TIMES_THE_RATE_ELSEWHERE * elsewhere * exposed)
    return chances * (allowed / np.maximum(errors, allowed))[labels]


def _more_in_test(wrong: Mask, in_test: Mask) -> bool:
    """Whether test rows are flagged over twice as often as training rows, beyond chance."""
    expected = 2 * (wrong[~in_test].sum() + 1) * in_test.sum() / max(1, (~in_test).sum())
    return bool(wrong[in_test].sum() > 1 + expected + _STANDARD_ERRORS * np.sqrt(expected))


def find_far_targets(data: NeighborTable) -> tuple[LabelIssue, ...]:
    """Find the targets that miss their neighbors' median by more than the other misses explain."""
    rows, unit = data.examined, error_unit(data.rows.targets)
    lines, targets = data.query_of[rows], data.rows.targets / unit
    around = targets[data.indices[:, :_AROUND]]
    centers = np.median(around[:, :_NEAR], axis=1)
    misses = targets[rows] - centers[lines]
    if not (missed := np.abs(misses[misses != 0])).size:
        return ()
    # Where nearly every target is met exactly, any miss is far.
    overall = np.median(missed) * (1 if len(missed) > _FEW * len(rows) else _FEW)
    local = np.quantile(np.abs(around - centers[:, None]), 0.8, axis=1) / 2
    # Less is known about a row whose neighbors are far away.
    radius = data.distances[:, :_NEAR].mean(axis=1)
    usual_radius = np.quantile(radius, 0.9)
    remoteness = np.maximum(1, radius / usual_radius) if usual_radius else 1
    with np.errstate(over="ignore"):
        multiples = np.abs(misses) / (np.maximum(local, overall) * remoteness)[lines]
    # An exponential tail, which is heavier than a Gaussian's, would pass this about once.
    low, high = np.quantile(multiples, [0.75, 0.9])
    fence = max(_LEAST_MULTIPLE, high + (high - low) / np.log(2.5) * np.log(0.1 * len(rows) + 1))
    far = multiples > fence
    # A target is not flagged if three neighbors have a similar one.
    gaps = np.abs(around[lines[far]] - targets[rows[far], None])
    far[far] = np.count_nonzero(gaps < np.abs(misses[far, None]) / 4, axis=1) < 3
    return _listed(data, rows, far, centers[lines] * unit, multiples)


def _listed(
    data: NeighborTable, rows: Integers, chosen: Mask, suggestions: Array, scores: Floats
) -> tuple[LabelIssue, ...]:
    order = np.flatnonzero(chosen)[np.argsort(-scores[chosen], kind="stable")]
    return tuple(
        LabelIssue(data.row(int(rows[i])), data.written(suggestions[i]), float(scores[i]), near)
        for i, near in zip(order, data.neighbors(rows[order]), strict=True)
    )


class _Tally(NamedTuple):
    """An entry for each class among a row's neighbors, and a last one for all other classes.

    Row i's entries begin at `starts[i]`. `votes` has a line of logarithms for each way to vote,
    `sizes` says how many classes an entry stands for, and `own` finds each row's label.
    """

    starts: Integers
    classes: Integers
    sizes: Floats
    votes: Floats
    own: Integers

    @property
    def owners(self) -> Integers:
        return np.repeat(np.arange(len(self.starts)), np.diff(self.starts, append=len(self.sizes)))

    def take(self, rows: Mask) -> "_Tally":
        kept = rows[self.owners]
        moved = np.cumsum(kept) - 1
        return _Tally(
            moved[self.starts[rows]],
            self.classes[kept],
            self.sizes[kept],
            np.ascontiguousarray(self.votes[:, kept]),
            moved[self.own[rows]],
        )


def _score_labels(
    labels: Integers, near_labels: Integers, distances: Floats, rng: np.random.Generator
) -> tuple[Integers, Floats, Floats, Floats]:
    """Weigh each label against those of its neighbors, which come nearest first.

    Gives the class that they favor, the chance that they give to it and to the row's own label,
    and the chance that this label is an error.
    """
    n_classes = int(np.count_nonzero(np.bincount(np.r_[labels, near_labels.ravel()])))
    tally = _tally(labels, near_labels, distances, n_classes)
    even = np.full(len(_VOTES), 1 / len(_VOTES))
    favored, _ = _favorites(tally, _chances(tally, even))
    flips = _flip_chances(labels, favored, n_classes)
    chosen, weights = _sample(tally, favored != labels, rng)
    blend, rates = _fit(tally.take(chosen), flips[:, chosen], weights[chosen], even)
    chances = _chances(tally, blend)
    own = chances[tally.own]
    errors = np.einsum("k,kr->r", rates, flips) * (1 - own)
    favored, favored_chance = _favorites(tally, chances)
    return favored, favored_chance, own, errors / (errors + (1 - rates.sum()) * own)


def _likely_errors(chances: Floats) -> Integers:
    """The rows with the best chances, as long as about 90% of them are expected to be wrong."""
    order = np.argsort(-chances, kind="stable")[: np.count_nonzero(chances >= _LEAST_CHANCE)]
    allowed = _FALSE_SHARE * np.arange(1, len(order) + 1) + _FALSE_SLACK
    return order[np.cumsum(1 - chances[order]) <= allowed]


def _tally(labels: Integers, near: Integers, distances: Floats, n_classes: int) -> _Tally:
    count, depth = near.shape
    slots = class_slots(near.astype(np.min_scalar_type(near.max())))
    first = slots == np.arange(depth)
    seen = first.sum(axis=1)
    others = np.cumsum(seen + 1) - 1
    starts = others - seen
    entries = starts[:, None] + np.take_along_axis(first.cumsum(axis=1) - 1, slots, axis=1)
    classes, sizes = np.full(others[-1] + 1, -1), np.ones(others[-1] + 1)
    classes[entries], sizes[others] = near, n_classes - seen
    apart = distances[:, :10][distances[:, :10] > 0]
    offset = _OFFSET * float(np.median(apart)) if len(apart) else 1.0
    votes = np.empty((len(_VOTES), len(sizes)))
    for line, (power, k) in zip(votes, _VOTES, strict=True):
        weights = Vote(k, power, offset, "first").weigh(distances[:, :k])
        # A class that is not among the neighbors may lie just beyond the last of them.
        unseen = np.repeat(_UNSEEN_WEIGHT * weights[:, -1] + 1e-12, seen + 1)
        line[:] = np.log(np.bincount(entries[:, :k].ravel(), weights.ravel(), len(sizes)) + unseen)
    matches = near == labels[:, None]
    own = np.where(matches.any(axis=1), entries[np.arange(count), matches.argmax(axis=1)], others)
    return _Tally(starts, classes, sizes, votes, own)


def _chances(tally: _Tally, blend: Floats) -> Floats:
    """The chance of one class of each entry, if no label were an error."""
    scores, owners = np.einsum("v,ve->e", blend, tally.votes), tally.owners
    odds = np.exp((scores - np.maximum.reduceat(scores, tally.starts)[owners]).clip(-200))
    return odds / np.add.reduceat(odds * tally.sizes, tally.starts)[owners]


def _favorites(tally: _Tally, chances: Floats) -> tuple[Integers, Floats]:
    best = np.maximum.reduceat(chances, tally.starts)
    leading = np.flatnonzero(chances == best[tally.owners])
    return tally.classes[leading[np.searchsorted(leading, tally.starts)]], best


def _flip_chances(labels: Integers, favored: Integers, n_classes: int) -> Floats:
    """The chance that an error lands on each row's label, if errors go to any class alike, and if
    they go where the other disagreements with the same favored class went."""
    differs = favored != labels
    pairs = np.unique(favored * (labels.max() + 1) + labels, return_inverse=True)[1]
    alike, all_others = (np.bincount(each, differs)[each] - differs for each in (pairs, favored))
    anywhere = np.full(len(labels), 1 / max(1, n_classes - 1))
    return np.array([anywhere, (alike + _PRIOR_PAIRS * anywhere) / (all_others + _PRIOR_PAIRS)])


def _sample(tally: _Tally, differs: Mask, rng: np.random.Generator) -> tuple[Mask, Floats]:
    """Thin out the rows that agree with their neighbors and those that do not, each apart."""
    entries = np.bincount(differs[tally.owners], minlength=2)
    weights = np.maximum(1, 2 * entries / _ENTRIES_FOR_A_FIT)[differs.astype(np.intp)]
    return rng.random(len(differs)) * weights < 1, weights


def _penalty(blend: Floats) -> float:
    return _RIDGE * float(np.square(blend - _USUAL_SHARPNESS / len(blend)).sum())


def _fit(tally: _Tally, flips: Floats, weights: Floats, even: Floats) -> tuple[Floats, Floats]:
    """Find the blend of votes and the two rates of errors."""
    differs = _favorites(tally, _chances(tally, even))[0] != tally.classes[tally.own]
    ways, own_votes = len(even), tally.votes[:, tally.own]
    # The optimizer's first step is as long as the slope, so the loss has to be near 1.
    unit = 10 + 2 * weights[differs].sum()

    def loss(values: Floats) -> tuple[float, Floats]:
        blend, rates = values[:ways], np.exp(values[ways:])
        chances = _chances(tally, blend)
        own = chances[tally.own]
        error, kept = np.einsum("k,kr->r", rates, flips), 1 - rates.sum()
        likelihoods = kept * own + error * (1 - own)
        pulls = weights / likelihoods
        expected = np.add.reduceat(tally.votes * (chances * tally.sizes), tally.starts, 1)
        by_blend = np.einsum("vr,r->v", own_votes - expected, pulls * (kept - error) * own)
        by_rates = rates * np.einsum("kr,r->k", flips * (1 - own) - own, pulls)
        slopes = np.r_[2 * _RIDGE * (blend - _USUAL_SHARPNESS * even) - by_blend, -by_rates]
        return (_penalty(blend) - (weights * np.log(likelihoods)).sum()) / unit, slopes / unit

    def best(blend: Floats, rate: float, highest: float) -> tuple[float, Floats]:
        bounds = [(0, _SHARPEST)] * ways + [(lowest, highest)] * 2
        found = minimize(loss, np.r_[blend, rate, rate], jac=True, bounds=bounds, tol=1e-7)
        return found.fun * unit, found.x

    lowest = np.log(min(_PRESUMED_ERRORS / weights.sum(), _MOST_PRESUMED_RATE) / 2)
    presumed = best(even, lowest, lowest)
    tries = (best(sharpness * even, np.log(0.02), np.log(_HIGHEST_RATE)) for sharpness in (1, 3))
    free = min(tries, key=lambda each: each[0])
    disagreement = np.average(differs, weights=weights)
    mostly_errors = disagreement <= min(2 * np.exp(free[1][ways:]).sum(), _FEW_DISAGREEMENTS)
    gain = presumed[0] - free[0]
    # Strong evidence has to come from the rows alone.
    by_rows = gain - _penalty(presumed[1][:ways]) + _penalty(free[1][:ways])
    enough = gain >= _SOME_EVIDENCE if mostly_errors else by_rows >= _STRONG_EVIDENCE
    _, values = free if enough else presumed
    return values[:ways], np.exp(values[ways:])
