"""Telling a wrong label from a surprising one.

A label is taken to follow the neighbors' votes, or else to be a slip that ignores them. Where
classes overlap, surprises die out as the neighbors grow unanimous. Slips do not, and that gives
their rate. Both parts are fitted by maximum likelihood, and Bayes' rule then weighs each label.
"""

from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Floats, Integers, Mask
from vicinal.learning.votes import class_slots
from vicinal.learning.voting import Vote

# The votes to blend: how weight falls with distance, and how many neighbors take part.
_VOTES = ((0, 100), (16, 100), (4, 30), (2, 10))
_OFFSET = 0.25
_UNSEEN_WEIGHT = 0.2
_PRIOR_PAIRS = 5
_ENTRIES_FOR_A_FIT = 40_000
# Where classes never meet, no row shows how sharp the blend is. It is then taken to be sharp.
_USUAL_SHARPNESS, _RIDGE = 3, 1.0
_FALSE_SHARE, _FALSE_SLACK, _LEAST_CHANCE = 0.1, 0.25, 0.25
_SHARPEST, _HIGHEST_RATE = 10, 0.2
# One slip cannot show its own rate, so a few are presumed.
_PRESUMED_SLIPS, _MOST_PRESUMED_RATE = 3, 0.01
# To believe in more takes these gains in log likelihood: where slips would be most of a few
# disagreements, and elsewhere, since overlap can pass for slips.
_FEW_DISAGREEMENTS = 0.1
_SOME_EVIDENCE, _STRONG_EVIDENCE = 0.5, 5.0


class Ballots(NamedTuple):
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

    def take(self, rows: Mask) -> "Ballots":
        kept = rows[self.owners]
        moved = np.cumsum(kept) - 1
        return Ballots(
            moved[self.starts[rows]],
            self.classes[kept],
            self.sizes[kept],
            np.ascontiguousarray(self.votes[:, kept]),
            moved[self.own[rows]],
        )


class Judgment(NamedTuple):
    """For each row: the class that its neighbors favor, the chance that they give that class and
    the row's own, and the chance that its label is a slip."""

    favored: Integers
    favored_chance: Floats
    own_chance: Floats
    slip_chance: Floats


def judge_labels(
    labels: Integers, near_labels: Integers, distances: Floats, rng: np.random.Generator
) -> Judgment:
    """Weigh each label against those of its neighbors, which come nearest first."""
    n_classes = int(np.count_nonzero(np.bincount(np.r_[labels, near_labels.ravel()])))
    ballots = _ballots(labels, near_labels, distances, n_classes)
    even = np.full(len(_VOTES), 1 / len(_VOTES))
    favored, _ = _favorites(ballots, _chances(ballots, even))
    landings = _landings(labels, favored, n_classes)
    chosen, weights = _sample(ballots, favored != labels, rng)
    blend, rates = _fit(ballots.take(chosen), landings[:, chosen], weights[chosen], even)
    chances = _chances(ballots, blend)
    own = chances[ballots.own]
    slips = np.einsum("k,kr->r", rates, landings) * (1 - own)
    favored, favored_chance = _favorites(ballots, chances)
    return Judgment(favored, favored_chance, own, slips / (slips + (1 - rates.sum()) * own))


def likely_slips(chances: Floats) -> Integers:
    """The rows with the best chances, as long as about 90% of them are expected to be wrong."""
    order = np.argsort(-chances, kind="stable")[: np.count_nonzero(chances >= _LEAST_CHANCE)]
    allowed = _FALSE_SHARE * np.arange(1, len(order) + 1) + _FALSE_SLACK
    return order[np.cumsum(1 - chances[order]) <= allowed]


def _ballots(labels: Integers, near: Integers, distances: Floats, n_classes: int) -> Ballots:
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
    return Ballots(starts, classes, sizes, votes, own)


def _chances(ballots: Ballots, blend: Floats) -> Floats:
    """The chance of one class of each entry, if no label were a slip."""
    scores, owners = np.einsum("v,ve->e", blend, ballots.votes), ballots.owners
    odds = np.exp((scores - np.maximum.reduceat(scores, ballots.starts)[owners]).clip(-200))
    return odds / np.add.reduceat(odds * ballots.sizes, ballots.starts)[owners]


def _favorites(ballots: Ballots, chances: Floats) -> tuple[Integers, Floats]:
    best = np.maximum.reduceat(chances, ballots.starts)
    leading = np.flatnonzero(chances == best[ballots.owners])
    return ballots.classes[leading[np.searchsorted(leading, ballots.starts)]], best


def _landings(labels: Integers, favored: Integers, n_classes: int) -> Floats:
    """The chance that a slip lands on each row's label, if slips go to any class alike, and if
    they go where the other disagreements with the same favored class went."""
    differs = favored != labels
    pairs = np.unique(favored * (labels.max() + 1) + labels, return_inverse=True)[1]
    alike, all_others = (np.bincount(each, differs)[each] - differs for each in (pairs, favored))
    anywhere = np.full(len(labels), 1 / max(1, n_classes - 1))
    return np.array([anywhere, (alike + _PRIOR_PAIRS * anywhere) / (all_others + _PRIOR_PAIRS)])


def _sample(ballots: Ballots, differs: Mask, rng: np.random.Generator) -> tuple[Mask, Floats]:
    """Thin out the rows that agree with their neighbors and those that do not, each apart."""
    entries = np.bincount(differs[ballots.owners], minlength=2)
    weights = np.maximum(1, 2 * entries / _ENTRIES_FOR_A_FIT)[differs.astype(np.intp)]
    return rng.random(len(differs)) * weights < 1, weights


def _penalty(blend: Floats) -> float:
    return _RIDGE * float(np.square(blend - _USUAL_SHARPNESS / len(blend)).sum())


def _fit(
    ballots: Ballots, landings: Floats, weights: Floats, even: Floats
) -> tuple[Floats, Floats]:
    """Find the blend of votes and the two rates of slips."""
    from scipy.optimize import minimize

    differs = _favorites(ballots, _chances(ballots, even))[0] != ballots.classes[ballots.own]
    ways, own_votes = len(even), ballots.votes[:, ballots.own]
    # The optimizer's first step is as long as the slope, so the loss has to be near 1.
    unit = 10 + 2 * weights[differs].sum()

    def loss(values: Floats) -> tuple[float, Floats]:
        blend, rates = values[:ways], np.exp(values[ways:])
        chances = _chances(ballots, blend)
        own = chances[ballots.own]
        slip, kept = np.einsum("k,kr->r", rates, landings), 1 - rates.sum()
        likelihoods = kept * own + slip * (1 - own)
        pulls = weights / likelihoods
        expected = np.add.reduceat(ballots.votes * (chances * ballots.sizes), ballots.starts, 1)
        by_blend = np.einsum("vr,r->v", own_votes - expected, pulls * (kept - slip) * own)
        by_rates = rates * np.einsum("kr,r->k", landings * (1 - own) - own, pulls)
        slopes = np.r_[2 * _RIDGE * (blend - _USUAL_SHARPNESS * even) - by_blend, -by_rates]
        return (_penalty(blend) - (weights * np.log(likelihoods)).sum()) / unit, slopes / unit

    def best(blend: Floats, rate: float, highest: float) -> tuple[float, Floats]:
        bounds = [(0, _SHARPEST)] * ways + [(lowest, highest)] * 2
        found = minimize(loss, np.r_[blend, rate, rate], jac=True, bounds=bounds, tol=1e-7)
        return found.fun * unit, found.x

    lowest = np.log(min(_PRESUMED_SLIPS / weights.sum(), _MOST_PRESUMED_RATE) / 2)
    presumed = best(even, lowest, lowest)
    tries = (best(sharpness * even, np.log(0.02), np.log(_HIGHEST_RATE)) for sharpness in (1, 3))
    free = min(tries, key=lambda each: each[0])
    disagreement = np.average(differs, weights=weights)
    mostly_slips = disagreement <= min(2 * np.exp(free[1][ways:]).sum(), _FEW_DISAGREEMENTS)
    gain = presumed[0] - free[0]
    # Strong evidence has to come from the rows alone.
    by_rows = gain - _penalty(presumed[1][:ways]) + _penalty(free[1][:ways])
    enough = gain >= _SOME_EVIDENCE if mostly_slips else by_rows >= _STRONG_EVIDENCE
    _, values = free if enough else presumed
    return values[:ways], np.exp(values[ways:])
