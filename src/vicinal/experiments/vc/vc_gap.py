"""The VC margin beside the gaps that really occur, for classes whose worst gap is computable.

x is uniform on [0, 1], and its label is that of a target in the class, flipped at random. A
hypothesis errs on the positive rows, plus the negative less the positive rows inside it. So its
error, and its gap, is a constant plus F(end) - F(start), for a running sum F over [0, 1].
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal import theory
from vicinal.base import progress
from vicinal.base.arrays import Floats
from vicinal.base.checks import check_probability, check_share, checked_seed, whole
from vicinal.base.errors import InputError
from vicinal.base.wording import exact_percent, quantity
from vicinal.experiments.trials import Measured
from vicinal.experiments.wording import table, text_lines
from vicinal.render.text import Line

LineClass = Literal["positive-rays", "intervals"]

TARGETS = {"positive-rays": (0.5, 1.0), "intervals": (0.25, 0.75)}
FEWEST_ROWS, MOST_ROWS, MOST_REPEATS, MOST_DRAWS = 10, 10**6, 10**5, 10**9
_SIZES_PER_DECADE = 3


@dataclass(frozen=True)
class Gaps(Measured):
    """A gap's `mean` over the trials at each size, its `standard_error`, and the `largest` seen."""

    largest: Floats


@dataclass(frozen=True)
class VCGap:
    """The result of `vc_gap`: at each of `sizes`, the VC `margins` and estimates of four gaps.

    Attributes
    ----------
    worst_to_truth, worst_to_second : Gaps
        The supremum over the whole class of the gap from the sample error to the true error, and
        to the error on a second sample of the same size. It is exact in each trial.
    learned_to_truth, learned_to_second : Gaps
        The same gaps for a hypothesis with the least sample error.
    exceeded : ndarray
        The number of trials in which the worst gap to the true error exceeded the margin.
    """

    hypothesis_class: str
    noise: float
    delta: float
    repeats: int
    seed: int
    sizes: NDArray[np.int64]
    margins: Floats
    worst_to_truth: Gaps
    worst_to_second: Gaps
    learned_to_truth: Gaps
    learned_to_second: Gaps
    exceeded: NDArray[np.int64]


class Sample(NamedTuple):
    """Rising values `x`, and whether each is labeled `positive`."""

    x: Floats
    positive: NDArray[np.bool_]

    def error(self, start: float, end: float) -> float:
        return float(np.mean(((start < self.x) & (self.x <= end)) != self.positive))

    def running(self) -> Floats:
        """The running sum F, before the first row and after each."""
        return np.append(0, np.cumsum(np.where(self.positive, -1, 1))) / len(self.x)


class NoisyInterval(NamedTuple):
    """The true distribution: labels are 1 from `start` to `end`, and flip with a chance `noise`."""

    start: float
    end: float
    noise: float

    def draw(self, n: int, rng: np.random.Generator) -> Sample:
        x = np.sort(rng.random(n))
        return Sample(x, ((self.start < x) & (x <= self.end)) != (rng.random(n) < self.noise))

    def error(self, start: float, end: float) -> float:
        before, after = self.running(np.array([start, end]))
        positive = self.noise + (1 - 2 * self.noise) * (self.end - self.start)
        return float(positive + after - before)

    def running(self, x: Floats) -> Floats:
        return (1 - 2 * self.noise) * (x - 2 * (x.clip(self.start, self.end) - self.start))


def vc_gap(
    hypothesis_class: LineClass = "intervals",
    rows: int = 10_000,
    *,
    noise: float = 0.1,
    repeats: int = 200,
    delta: float = 0.05,
    seed: int = 0,
) -> VCGap:
    """Measure the gap between sample error and true error, and compare it with the VC margin.

    `hypothesis_class` is "intervals" or "positive-rays". The sample sizes run from 10 to `rows`,
    at most 10^6, with `repeats` pairs of samples at each and at most 10^9 rows in all. Each label
    is flipped with probability `noise`, and the margin allows a failure probability of `delta`.

    >>> result = vc_gap("positive-rays", 1000, repeats=20)
    >>> bool((result.worst_to_truth.largest < result.margins).all())
    True
    """
    if hypothesis_class not in tuple(TARGETS):
        raise InputError(
            "The worst gap is computed for two classes. Give the name 'positive-rays' or "
            f"'intervals', not {hypothesis_class!r}."
        )
    rows = whole("The number of rows", rows, FEWEST_ROWS, MOST_ROWS)
    repeats, seed = whole("repeats", repeats, 2, MOST_REPEATS), checked_seed(seed)
    noise, delta = check_share("noise", noise), check_probability("delta", delta)
    steps = int(np.ceil(_SIZES_PER_DECADE * np.log10(rows / FEWEST_ROWS)))
    sizes = np.unique(np.geomspace(FEWEST_ROWS, rows, steps + 1).round().astype(np.int64))
    if (draws := 2 * repeats * int(sizes.sum())) > MOST_DRAWS:
        raise InputError(
            f"{repeats:,} trials of up to {rows:,} rows draw {draws:,} rows, and the limit is "
            f"{MOST_DRAWS:,}. Give fewer rows or repeats."
        )
    rays = hypothesis_class == "positive-rays"
    source, rng = NoisyInterval(*TARGETS[hypothesis_class], noise), np.random.default_rng(seed)
    gaps = np.empty((4, len(sizes), repeats))
    with progress.task("Drawing samples", draws) as advance:
        for i, n in enumerate(sizes.tolist()):
            for trial in range(repeats):
                samples = source.draw(n, rng), source.draw(n, rng)
                gaps[:, i, trial] = measure_gaps(*samples, source, rays)
                advance(2 * n)
    family = theory.PositiveRays() if rays else theory.Intervals()
    margins = np.array([theory.vc_epsilon(n, family, delta) for n in sizes])
    first, second, third, fourth = (
        Gaps(**vars(Measured.over(each.T)), largest=each.max(axis=1)) for each in gaps
    )
    exceeded = np.sum(gaps[0] > margins[:, None], axis=1)
    settings = family.name, noise, delta, repeats, seed
    return VCGap(*settings, sizes, margins, first, second, third, fourth, exceeded)


def measure_gaps(
    sample: Sample, second: Sample, source: NoisyInterval, rays: bool
) -> tuple[float, float, float, float]:
    """Give the four gaps of a `VCGap` for one pair of samples."""
    ours, theirs, base = sample.running(), second.running(), sample.error(0, 0)
    # The difference is straight between rows and the target's ends, and jumps at the rows.
    corners = np.sort(np.append(sample.x, [0, source.start, source.end, 1]))
    sides = [ours[np.searchsorted(sample.x, corners, side)] for side in ("left", "right")]
    to_truth = (np.column_stack(sides) - source.running(corners)[:, None]).ravel()
    both = np.sort(np.concatenate([[-1], sample.x, second.x]), kind="stable")
    to_second = (
        ours[np.searchsorted(sample.x, both, "right")]
        - theirs[np.searchsorted(second.x, both, "right")]
    )
    learned = minimize_sample_error(sample, rays)
    return (
        _supremum(base - source.error(0, 0), to_truth, rays),
        _supremum(base - second.error(0, 0), to_second, rays),
        abs(sample.error(*learned) - source.error(*learned)),
        abs(sample.error(*learned) - second.error(*learned)),
    )


def minimize_sample_error(sample: Sample, rays: bool) -> tuple[float, float]:
    """Find the ends of a hypothesis with the fewest errors, midway between rows."""
    running = sample.running()
    end = len(sample.x) if rays else int(np.argmin(running - np.maximum.accumulate(running)))
    cuts = np.concatenate([[0], (sample.x[1:] + sample.x[:-1]) / 2, [1]])
    return cuts[np.argmax(running[: end + 1])], cuts[end]


def _supremum(base: float, running: Floats, rays: bool) -> float:
    """The largest |base + running[end] - running[start]| with start <= end. Rays end last."""
    ends = slice(-1, None) if rays else slice(None)
    rise = (running - np.minimum.accumulate(running))[ends].max()
    fall = (running - np.maximum.accumulate(running))[ends].min()
    return float(max(base + rise, -base - fall))


@text_lines.register
def _lines(record: VCGap) -> list[Line]:
    def cells(gaps: Gaps) -> list[str]:
        return list(map("{:.4f} \N{PLUS-MINUS SIGN} {:.4f}".format, gaps.mean, gaps.standard_error))

    margins = ["vacuous" if each >= 1 else quantity(each, upward=True) for each in record.margins]
    columns = {
        "VC margin": margins,
        "Worst, true": cells(record.worst_to_truth),
        "Worst, second": cells(record.worst_to_second),
        "Learned, true": cells(record.learned_to_truth),
        "Learned, second": cells(record.learned_to_second),
    }
    ratio = record.margins[-1] / record.worst_to_truth.mean[-1]
    return [
        (
            "Class",
            f"{record.hypothesis_class}, on uniform x with {exact_percent(record.noise)} of the "
            f"labels flipped. {record.repeats:,} trials at each N.",
        ),
        (
            "Guarantee",
            f"Except with probability {record.delta}, no hypothesis's sample error differs from "
            "its true error by more than the VC margin.",
        ),
        (
            "Estimates",
            "Mean gaps with standard errors, from the sample error to the true error, and to the "
            "error on a second sample. Worst is the exact supremum over the class. Learned is for "
            "a hypothesis with the least sample error.",
        ),
        *table("N", record.sizes, columns),
        (
            "Observed",
            f"The worst gap exceeded the margin in {record.exceeded.sum():,} of "
            f"{record.repeats * len(record.sizes):,} trials. At N = {record.sizes[-1]:,} the "
            f"margin is about {ratio:.0f} times its mean.",
        ),
    ]
