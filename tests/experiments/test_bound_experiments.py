import itertools
import math

import numpy as np
import pytest
from scipy.stats import binom

from vicinal import InputError, experiments
from vicinal.experiments.vc.vc_gap import (
    TARGETS,
    NoisyInterval,
    measure_gaps,
    minimize_sample_error,
)


@pytest.mark.parametrize(
    ("solve", "settings"),
    [
        (experiments.solve_hoeffding, {"hypotheses": 50, "sides": 1}),
        (experiments.solve_vc, {"vc_dimension": 2, "growth": "polynomial"}),
        (experiments.solve_holdout, {"error_rate": 0.03}),
        (experiments.solve_holdout, {"error_rate": 0.001, "method": "kl"}),
    ],
)
@pytest.mark.parametrize("n", [700, 1100, 12_300])
def test_any_two_quantities_give_back_the_third(solve, settings, n):
    epsilon = solve(n=n, delta=0.01, **settings).epsilon
    assert solve(epsilon=epsilon, delta=0.01, **settings).n == n
    found = solve(n=n, epsilon=epsilon, **settings)
    assert (found.delta, found.log10_delta) == pytest.approx((0.01, -2))
    assert not found.vacuous


def test_hoeffding_holds_for_one_coin_and_for_the_best_only_with_a_union_bound():
    result = experiments.coin_flips(300, repeats=1000)
    assert max(result.first.share, result.best_with_union.share) < 0.05 < 0.5 < result.best.share
    for misses in (result.first, result.best, result.best_with_union):
        low, high = binom.interval(0.999, 1000, misses.chance)
        assert low <= round(1000 * misses.share) <= high
    assert (result.first_shares <= result.single_bounds).all()
    assert (result.best_shares <= result.union_bounds).all()
    assert (result.best_shares > result.single_bounds).any()


@pytest.mark.parametrize("flips", [5, 6])
def test_the_coins_exact_chance_agrees_with_enumeration(flips):
    best = experiments.coin_flips(3, flips, repeats=2, delta=0.9).best
    missed = [
        binom.pmf(heads, flips, 0.5).prod()
        for heads in itertools.product(range(flips + 1), repeat=3)
        if abs(min(heads) / flips - 0.5) > best.margin
    ]
    assert best.chance == pytest.approx(sum(missed)) and best.chance > 0


@pytest.mark.parametrize("delta", [0.05, 0.5, 1e-30])
def test_each_polynomial_stays_small_from_its_crossing_on(delta):
    result = experiments.polynomial_decay([1, 2, 5, 30], delta=delta)
    for d, n, peak, curve in zip(
        result.degrees, result.crossings, result.log10_peaks, result.log10_values, strict=True
    ):
        values = {size: size**d * math.exp(-size) for size in range(1, 500)}
        assert n == 1 + max((size for size in values if values[size] > delta), default=0)
        assert 10**peak == pytest.approx(max(values.values()))
        assert 10**curve == pytest.approx([values[size] for size in result.sizes], 1e-9, 0)


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize("noise", [0, 0.2, 0.9])
def test_the_worst_gaps_agree_with_trying_every_hypothesis(name, noise):
    rng, source = np.random.default_rng(1), NoisyInterval(*TARGETS[name], noise)
    rays = name == "positive-rays"

    def true_error(start, end):
        shared = max(0, min(end, source.end) - max(start, source.start))
        differ = (end - start) + (source.end - source.start) - 2 * shared
        return differ * (1 - noise) + (1 - differ) * noise

    for n in (1, 2, 3, 5, 8, 12):
        first, second = source.draw(n, rng), source.draw(n, rng)
        cuts = sorted([0, 0.25, 0.5, 0.75, 1, *first.x, *(first.x - 1e-12), *second.x])
        ends = [(a, 1) for a in cuts] if rays else itertools.combinations_with_replacement(cuts, 2)
        errors = np.array([(first.error(*h), true_error(*h), second.error(*h)) for h in ends])
        learned = minimize_sample_error(first, rays)
        assert first.error(*learned) == errors[:, 0].min()
        assert measure_gaps(first, second, source, rays) == pytest.approx(
            [
                *np.abs(errors[:, 1:] - errors[:, :1]).max(axis=0),
                abs(first.error(*learned) - true_error(*learned)),
                abs(first.error(*learned) - second.error(*learned)),
            ],
            abs=1e-10,
        )


def test_the_vc_margin_covers_the_worst_gap_which_falls_as_the_root_of_n():
    result = experiments.vc_gap("intervals", 1000, repeats=60)
    assert not result.exceeded.any()
    assert (result.learned_to_truth.mean < result.worst_to_truth.mean).all()
    assert (result.worst_to_truth.mean < result.worst_to_second.mean).all()
    assert result.worst_to_truth.mean * result.sizes**0.5 == pytest.approx(1.25, abs=0.2)


def test_too_much_work_is_refused_with_its_size():
    with pytest.raises(InputError, match="10,000,000,000 draws"):
        experiments.coin_flips(10**6, repeats=10**4)
    with pytest.raises(InputError, match=r"draw [\d,]+ rows"):
        experiments.vc_gap(rows=10**6, repeats=10**4)
