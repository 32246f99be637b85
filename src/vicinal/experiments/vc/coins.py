"""Coins as hypotheses: Hoeffding's margin holds for one of them, and not for the best of many."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr

from vicinal import theory
from vicinal.base import progress
from vicinal.base.arrays import Floats
from vicinal.base.checks import check_probability, checked_seed, whole
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, exact_percent, percent, quantity
from vicinal.experiments.wording import text_lines
from vicinal.render.text import Line

MOST_FLIPS, MOST_COINS, MOST_REPEATS, MOST_DRAWS = 10**6, 10**7, 10**6, 10**9
_DRAWS_PER_BLOCK = 1 << 20
_SMALLEST_CURVE_CHANCE = 1e-4


@dataclass(frozen=True)
class Misses:
    """How often a coin's share of heads differed from 1/2 by more than `margin`.

    `share` is an estimate from the trials, with its `standard_error`, and `chance` is exact.
    """

    margin: float
    share: float
    standard_error: float
    chance: float


@dataclass(frozen=True)
class CoinFlips:
    """The result of `coin_flips`. Heads counts as an error.

    Attributes
    ----------
    first, best, best_with_union : Misses
        The first coin and the one with the fewest heads, against the margin for one hypothesis,
        and the latter against the margin for all the coins.
    first_shares, best_shares : ndarray
        For each of `margins`, the share of trials in which that coin's gap exceeded it.
    single_bounds, union_bounds : ndarray
        Hoeffding's bound on that probability, for one coin and for all.
    """

    coins: int
    flips: int
    repeats: int
    seed: int
    delta: float
    first: Misses
    best: Misses
    best_with_union: Misses
    margins: Floats
    first_shares: Floats
    best_shares: Floats
    single_bounds: Floats
    union_bounds: Floats


def coin_flips(
    coins: int = 1000, flips: int = 100, *, repeats: int = 2000, delta: float = 0.05, seed: int = 0
) -> CoinFlips:
    """Test Hoeffding's inequality on a coin chosen before the flips, and on one chosen after.

    Each of the fair `coins` is a hypothesis with a true error of 1/2, and its `flips` are the rows.
    The margins allow a failure probability of `delta`. The limits are 10^6 flips, and 10^9 coins
    over all `repeats`.

    >>> result = coin_flips(repeats=200)
    >>> result.first.chance < 0.05 < result.best.chance
    True
    >>> result.best_with_union.chance < 0.05
    True
    """
    coins, flips = whole("coins", coins, 1, MOST_COINS), whole("flips", flips, 1, MOST_FLIPS)
    repeats, seed = whole("repeats", repeats, 2, MOST_REPEATS), checked_seed(seed)
    delta = check_probability("delta", delta)
    if coins * repeats > MOST_DRAWS:
        raise InputError(
            f"{coins:,} coins in {repeats:,} trials are {coins * repeats:,} draws, and the "
            f"limit is {MOST_DRAWS:,}. Give fewer coins or repeats."
        )
    first, best = (_gaps(heads, flips) for heads in _heads(coins, flips, repeats, seed))
    single, union = (theory.hoeffding_epsilon(flips, delta, each) for each in (1, coins))
    margins = np.unique(_gaps(np.arange(flips + 1), flips))
    reach = theory.hoeffding_epsilon(flips, min(delta, _SMALLEST_CURVE_CHANCE), coins)
    margins = margins[(margins > 0) & (margins <= reach)]
    return CoinFlips(
        coins=coins,
        flips=flips,
        repeats=repeats,
        seed=seed,
        delta=delta,
        first=_misses(first, single, 1, flips),
        best=_misses(best, single, coins, flips),
        best_with_union=_misses(best, union, coins, flips),
        margins=margins,
        first_shares=_shares_above(first, margins),
        best_shares=_shares_above(best, margins),
        single_bounds=np.array([theory.hoeffding_probability(flips, each) for each in margins]),
        union_bounds=np.array(
            [theory.hoeffding_probability(flips, each, coins) for each in margins]
        ),
    )


def _heads(coins: int, flips: int, repeats: int, seed: int) -> NDArray[np.int64]:
    """For each trial, count the heads of the first coin and the fewest of any."""
    rng, step = np.random.default_rng(seed), max(1, _DRAWS_PER_BLOCK // coins)
    counts = np.empty((2, repeats), np.int64)
    with progress.task("Flipping coins", repeats) as advance:
        for start in range(0, repeats, step):
            heads = rng.binomial(flips, 0.5, (min(step, repeats - start), coins))
            counts[:, start : start + step] = heads[:, 0], heads.min(axis=1)
            advance(len(heads))
    return counts


def _gaps(heads: NDArray[np.int64], flips: int) -> Floats:
    return np.abs(2 * heads - flips) / (2 * flips)


def _shares_above(gaps: Floats, margins: Floats) -> Floats:
    return (len(gaps) - np.searchsorted(np.sort(gaps), margins, "right")) / len(gaps)


def _misses(gaps: Floats, margin: float, coins: int, flips: int) -> Misses:
    share = float(np.mean(gaps > margin))
    too_few = np.count_nonzero(_gaps(np.arange(flips // 2 + 1), flips) > margin)
    tail = bdtr(too_few - 1, flips, 0.5) if too_few else 0.0
    # The fewest heads miss if any coin has too few, or if all have too many.
    chance = float(tail**coins - np.expm1(coins * np.log1p(-tail)))
    return Misses(margin, share, (share * (1 - share) / len(gaps)) ** 0.5, chance)


@text_lines.register
def _lines(record: CoinFlips) -> Iterator[Line]:
    def outcome(misses: Misses) -> str:
        verdict = "holds" if misses.chance <= record.delta else "fails"
        return (
            f"exceeded it in {percent(misses.share)} of the trials (an estimate, standard error "
            f"{percent(misses.standard_error)}; the exact probability is "
            f"{percent(misses.chance)}). The margin {verdict}."
        )

    def margin(misses: Misses) -> str:
        vacuous = " (vacuous, since no gap is above 0.5)" if misses.margin >= 0.5 else ""
        return quantity(misses.margin, upward=True) + vacuous

    coins, risk = counted(record.coins, "fair coin"), exact_percent(record.delta)
    single, union = margin(record.first), margin(record.best_with_union)
    yield (
        "Coins",
        f"{coins}, {counted(record.flips, 'flip')} each, in {record.repeats:,} trials. A coin is a "
        "hypothesis whose true error is 0.5, and heads is an error.",
    )
    yield (
        "Guarantee",
        f"A coin chosen beforehand exceeds Hoeffding's margin of {single} with a probability of at "
        f"most {risk}.",
    )
    yield "First", f"The first coin {outcome(record.first)}"
    yield "Best", f"The coin with the fewest heads, chosen afterward, {outcome(record.best)}"
    yield "Guarantee", f"A union bound over all coins widens it to {union}, at the same {risk}."
    yield "Best", f"The coin with the fewest heads {outcome(record.best_with_union)}"
