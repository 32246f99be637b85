"""Coins as hypotheses: Hoeffding's margin holds for one of them, and not for the best of many."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr

from vicinal import theory
from vicinal.base import progress
from vicinal.base.arrays import Floats
from vicinal.base.checks import check_probability, checked_seed, whole
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, exact_percent, percent, quantity
from vicinal.experiments.display import plot, text_lines
from vicinal.render.text import Line

if TYPE_CHECKING:
    from vicinal.render.charts import Chart


MOST_FLIPS, MOST_COINS, MOST_REPEATS, MOST_DRAWS = 10**6, 10**7, 10**6, 10**9
_DRAWS_PER_BLOCK = 1 << 20
_SMALLEST_CURVE_CHANCE = 1e-4


@dataclass(frozen=True)
class Misses:
    """How often a coin's share of heads missed 1/2 by more than `margin`.

    `share` is an estimate from the trials, with its `standard_error`. `chance` is the exact value.
    """

    margin: float
    share: float
    standard_error: float
    chance: float


@dataclass(frozen=True)
class CoinFlips:
    """Trials in which each of some fair `coins` is flipped `flips` times. Heads is an error.

    Attributes
    ----------
    coins, flips, repeats, seed : int
    delta : float
    first, best : Misses
        The first coin, and the one with the fewest heads, against the margin for one hypothesis.
    best_with_union : Misses
        The one with the fewest heads, against the margin for all the coins.
    margins : ndarray
        The gaps that a coin can have, as far as they are likely.
    first_shares, best_shares : ndarray
        The share of trials in which the gap exceeded each margin. Estimates.
    single_bounds, union_bounds : ndarray
        Hoeffding's bound on that chance, for one coin and for all. Guarantees.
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

    Parameters
    ----------
    coins : int, default=1000
        The number of hypotheses. Each has a true error of 1/2.
    flips : int, default=100
        The number of rows.
    repeats : int, default=2000
    delta : float, default=0.05
        The chance of a miss that the margins allow.
    seed : int, default=0

    Returns
    -------
    CoinFlips

    Examples
    --------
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
        coins,
        flips,
        repeats,
        seed,
        delta,
        _misses(first, single, 1, flips),
        _misses(best, single, coins, flips),
        _misses(best, union, coins, flips),
        margins,
        _shares_above(first, margins),
        _shares_above(best, margins),
        np.array([theory.hoeffding_probability(flips, each) for each in margins]),
        np.array([theory.hoeffding_probability(flips, each, coins) for each in margins]),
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
def _lines(record: CoinFlips) -> list[Line]:
    def outcome(misses: Misses) -> str:
        verdict = "holds" if misses.chance <= record.delta else "fails"
        return (
            f"missed it in {percent(misses.share)} of the trials (an estimate, standard error "
            f"{percent(misses.standard_error)}; the exact chance is {percent(misses.chance)}). "
            f"The margin {verdict}."
        )

    def margin(misses: Misses) -> str:
        vacuous = " (vacuous, since no gap is above 0.5)" if misses.margin >= 0.5 else ""
        return quantity(misses.margin, upward=True) + vacuous

    coins, risk = counted(record.coins, "fair coin"), exact_percent(record.delta)
    return [
        (
            "Coins",
            f"{coins}, {counted(record.flips, 'flip')} each, in {record.repeats:,} trials. A coin "
            "is a hypothesis whose true error is 0.5, and heads is an error.",
        ),
        (
            "Guarantee",
            f"For one coin chosen beforehand, Hoeffding's margin of {margin(record.first)} is "
            f"missed with a chance of at most {risk}.",
        ),
        ("First", f"The first coin {outcome(record.first)}"),
        ("Best", f"The coin with the fewest heads, chosen afterward, {outcome(record.best)}"),
        (
            "Guarantee",
            f"A union bound over all the coins widens the margin to "
            f"{margin(record.best_with_union)}, at the same {risk}.",
        ),
        ("Best", f"The coin with the fewest heads {outcome(record.best_with_union)}"),
    ]


@plot.register(CoinFlips)
def _plot(record: CoinFlips) -> "Chart":
    from vicinal.render.charts import MUTED, PALETTE, chart, log_scale

    coins, margins = f"{record.coins:,}", record.margins
    curves = (
        (record.first_shares, "First coin", record.single_bounds, "Hoeffding, one coin"),
        (
            record.best_shares,
            f"Best of {coins}",
            record.union_bounds,
            f"Union bound, {coins} coins",
        ),
    )
    with chart() as figure:
        axes = figure.subplots()
        for (shares, seen, bounds, promised), color in zip(curves, PALETTE[::2], strict=False):
            some = shares > 0
            axes.plot(
                margins[some], shares[some], "o", color=color, ms=4, label=f"{seen}, observed"
            )
            axes.plot(margins, bounds, color=color, label=promised)
        axes.axhline(record.delta, color=MUTED, ls=":", label=f"δ = {record.delta}")
        axes.set_ylim(min(0.5 / record.repeats, record.delta / 2), 1.5)
        log_scale(axes, "y")
        axes.set(
            title=f"Hoeffding, one coin, and the best of {coins} (N = {record.flips:,} flips)",
            xlabel="Margin ε between the share of heads and 1/2",
            ylabel="Chance of a gap above ε",
            xlim=(0, None),
        )
        figure.legend(loc="outside lower center", ncols=3)
    return figure
