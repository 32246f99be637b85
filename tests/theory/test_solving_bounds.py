"""Each bound's three forms against each other, slow exact sums, and the reference values."""

import json
import math
from decimal import Decimal, localcontext
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom

from vicinal import InputError, theory
from vicinal.theory.bounds import holdout

REFERENCE = Path(__file__).with_name("reference_values.json")
SIZES = [1, 2, 7, 100, 12_345, 10**9]
DELTAS = [0.3, 0.05, 1e-12]


def reference(name):
    return [(case["inputs"], case["value"]) for case in json.loads(REFERENCE.read_text())[name]]


def log_at_most(errors, n, rate):
    """ln P(Binomial(n, rate) <= errors), term by term in 80 digits."""
    with localcontext(prec=80, Emin=-(10**17)):
        p = Decimal(rate)
        total = term = (1 - p) ** n
        for k in range(errors):
            term *= (n - k) * p / ((k + 1) * (1 - p))
            total += term
        return float(total.ln())


def test_hoeffding_agrees_with_the_reference():
    for given, value in reference("hoeffding_probability"):
        assert theory.hoeffding_probability(given["N"], given["eps"]) == pytest.approx(value, 1e-12)
    for given, value in reference("hoeffding_epsilon"):
        found = theory.hoeffding_epsilon(
            given["N"], given["delta"], given["M"], sides=given["sides"]
        )
        assert found == pytest.approx(value, 1e-12)
    for given, value in reference("hoeffding_sample_size"):
        arguments = given["eps"], given["delta"], given["M"]
        assert theory.hoeffding_sample_size(*arguments, sides=given["sides"]) == value


def test_vc_agrees_with_the_reference():
    def source(given):
        if given["growth"] == "halfspaces" and given["d_vc"] == 1:
            return 0, "polynomial"  # With no coordinates there are N^0 + 1 dichotomies.
        if given["growth"] == "halfspaces":
            return theory.HalfSpaces(given["d_vc"] - 1), None
        return given["d_vc"], "sauer" if given["growth"] == "sauer" else "polynomial"

    for given, value in reference("vc_epsilon"):
        family, growth = source(given)
        found = theory.vc_epsilon(given["N"], family, given["delta"], growth=growth)
        assert found == pytest.approx(value, 1e-12)
    for given, value in reference("vc_sample_size"):
        family, growth = source(given)
        assert theory.vc_sample_size(family, given["eps"], given["delta"], growth=growth) == value


def test_clopper_pearson_and_kl_agree_with_the_reference():
    for given, value in reference("clopper_pearson"):
        assert theory.clopper_pearson_lower(**given) == pytest.approx(value["lower"], 1e-10, 0)
        assert theory.clopper_pearson_upper(**given) == pytest.approx(value["upper"], 1e-10, 0)
    for given, value in reference("kl_upper"):
        found = theory.kl_upper(given["errors"] / given["n"], given["n"], given["delta"])
        assert found == pytest.approx(value, 1e-12, 0)


@pytest.mark.parametrize("n", [*SIZES, 10**15])
@pytest.mark.parametrize(("hypotheses", "sides"), [(1, 1), (1, 2), (10**400, 2)], ids=range(3))
def test_hoeffdings_forms_are_inverses(n, hypotheses, sides):
    for delta in DELTAS:
        epsilon = theory.hoeffding_epsilon(n, delta, hypotheses, sides=sides)
        assert 2 * n * epsilon**2 == pytest.approx(math.log(sides * hypotheses) - math.log(delta))
        chance = theory.hoeffding_probability(n, epsilon, hypotheses, sides=sides)
        assert delta * (1 - 1e-9) < chance <= delta
        assert theory.hoeffding_sample_size(epsilon, delta, hypotheses, sides=sides) == n
        narrower = math.nextafter(epsilon, 0)
        assert theory.hoeffding_sample_size(narrower, delta, hypotheses, sides=sides) == n + 1


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize(
    ("family", "growth"),
    [
        (0, None),
        (3, None),
        (3, "polynomial"),
        (10**6, None),
        (theory.Intervals(), None),
        (theory.Rectangles(), None),
        (theory.HalfSpaces(500), None),
    ],
)
def test_the_vc_forms_are_inverses(n, family, growth):
    epsilon = theory.vc_epsilon(n, family, 0.05, growth=growth)
    assert 0.05 * (1 - 1e-7) < theory.vc_probability(n, family, epsilon, growth=growth) <= 0.05
    assert theory.vc_sample_size(family, epsilon, 0.05, growth=growth) == n
    assert theory.vc_sample_size(family, math.nextafter(epsilon, 0), 0.05, growth=growth) == n + 1


@pytest.mark.parametrize("d", [1, 4, 100, 101, 300])
def test_the_vc_margin_follows_its_formula_for_each_growth_bound(d):
    def margin(count):
        return pytest.approx(math.sqrt(8 / 900 * math.log(40 * count)), 1e-13)

    sauer = sum(math.comb(1800, i) for i in range(d + 1))
    cover = 2 * sum(math.comb(1799, i) for i in range(d + 1))
    assert theory.vc_epsilon(900, d, 0.1) == margin(sauer)
    assert theory.vc_epsilon(900, d, 0.1, choices=7**500) == margin(sauer * 7**500)
    assert theory.vc_epsilon(900, d, 0.1, growth="polynomial") == margin(1800**d + 1)
    assert theory.vc_epsilon(900, theory.HalfSpaces(d), 0.1) == margin(cover)


@pytest.mark.parametrize("family", [math.inf, theory.ConvexSets()])
def test_an_infinite_dimension_is_vacuous_for_any_sample(family):
    assert theory.vc_epsilon(10**15, family, 0.05) == pytest.approx(4 * math.log(2) ** 0.5)
    with pytest.raises(InputError, match="vacuous"):
        theory.vc_sample_size(family, 0.1, 0.05)


@pytest.mark.parametrize("delta", DELTAS)
@pytest.mark.parametrize(
    ("errors", "n"), [(0, 3), (5, 6), (3, 30), (101, 777), (999, 10**9), (123_456_789, 10**9)]
)
def test_the_holdout_forms_are_inverses(errors, n, delta):
    rate = errors / n
    bound = theory.clopper_pearson_upper(errors, n, delta)
    assert 0.99 * delta < theory.clopper_pearson_probability(errors, n, bound) <= delta
    assert theory.clopper_pearson_sample_size(rate, bound, delta) == n
    assert bound <= (looser := theory.kl_upper(rate, n, delta)) * (1 + 1e-15)
    assert 0.9 * delta < theory.kl_probability(rate, n, looser) <= delta
    assert theory.kl_sample_size(rate, looser, delta) == n
    assert theory.kl_sample_size(rate, math.nextafter(looser, 0), delta) == n + 1


@pytest.mark.parametrize("delta", [0.05, 1e-190])
@pytest.mark.parametrize(("errors", "n"), [(1, 900), (5, 10**9), (999, 10**9), (999, 10**11)])
def test_clopper_pearson_is_right_where_scipys_inverse_is_not(errors, n, delta):
    upper = theory.clopper_pearson_upper(errors, n, delta)
    assert log_at_most(errors, n, upper) == pytest.approx(math.log(delta), abs=1e-6)
    lower = theory.clopper_pearson_lower(errors, n, 0.05)
    assert log_at_most(errors - 1, n, lower) == pytest.approx(math.log(0.95), abs=1e-7)


@pytest.mark.parametrize("rate", ["0", "0.01", "0.1", "0.3", "0.37", "1/3", "0.61", "5/6", "0.87"])
@pytest.mark.parametrize(("margin", "delta"), [(0.04, 0.05), (0.1, 0.01), (0.03, 0.4), (0.02, 0.8)])
def test_the_clopper_pearson_sample_size_is_the_first_that_works(rate, margin, delta):
    rate = Fraction(rate)
    n = theory.clopper_pearson_sample_size(float(rate), rate + margin, delta)
    sizes = np.arange(1, n + 1)
    errors = -(-sizes * rate.numerator // rate.denominator)
    assert sizes[binom.cdf(errors, sizes, rate + margin) <= delta].tolist() == [n]


@pytest.mark.parametrize("rate", [0.003, 0.1, 0.5, 0.93])
def test_the_ends_cover_every_true_rate(rate):
    chances = binom.pmf(range(61), 60, rate)
    lower = np.array([theory.clopper_pearson_lower(k, 60, 0.05) for k in range(61)])
    upper = np.array([theory.clopper_pearson_upper(k, 60, 0.05) for k in range(61)])
    assert max(chances[lower > rate].sum(), chances[upper < rate].sum()) <= 0.05
    assert lower == pytest.approx(1 - upper[::-1])


@pytest.mark.parametrize(("errors", "n"), [(0, 10**4), (1, 10**9), (700, 2000), (5000, 20_000)])
def test_a_binomial_tail_keeps_its_logarithm_past_underflow(errors, n):
    for bound in (0.4, 0.9):
        found = theory.clopper_pearson_probability(errors, n, bound, log=True)
        assert found == pytest.approx(log_at_most(errors, n, bound), 1e-13)


def test_a_probability_stays_a_true_bound_at_either_end():
    assert theory.hoeffding_probability(10**9, 0.1) > 0
    assert theory.vc_probability(10**9, 3, 0.1) > 0
    assert theory.kl_probability(0.1, 10**9, 0.2) > 0
    assert theory.vc_probability(10**7, 10**6, 0.1) == theory.kl_probability(0.5, 9, 0.2) == 1
    assert theory.vc_probability(10**7, 10**6, 0.1, log=True) > 10**6


def test_counts_may_be_numpy_integers_or_whole_floats():
    expected = theory.vc_epsilon(2 * 10**9, 127, 0.05)
    assert theory.vc_epsilon(np.int32(2 * 10**9), np.int8(127), 0.05) == expected
    with localcontext(prec=3):
        assert theory.vc_epsilon(2e9, 127.0, np.float64(0.05)) == expected


@pytest.mark.parametrize("bad", [math.nan, -1, True, "5", None, 10**5000], ids=range(6))
@pytest.mark.parametrize(
    ("function", "good"),
    [
        (theory.hoeffding_epsilon, (10, 0.1)),
        (theory.hoeffding_probability, (10, 0.1)),
        (theory.hoeffding_sample_size, (0.1, 0.1)),
        (theory.vc_epsilon, (10, 3, 0.1)),
        (theory.vc_probability, (10, 3, 0.1)),
        (theory.vc_sample_size, (3, 0.1, 0.1)),
        (theory.clopper_pearson_lower, (1, 10, 0.1)),
        (theory.clopper_pearson_probability, (1, 10, 0.2)),
        (theory.clopper_pearson_sample_size, (0.1, 0.2, 0.1)),
        (theory.kl_probability, (0.1, 10, 0.2)),
        (theory.kl_sample_size, (0.1, 0.2, 0.1)),
    ],
)
def test_each_bad_argument_is_refused(function, good, bad):
    for i in range(len(good)):
        with pytest.raises(InputError):
            function(*good[:i], bad, *good[i + 1 :])


def test_what_has_no_answer_is_refused():
    for call in (
        lambda: theory.hoeffding_epsilon(2.5, 0.1),
        lambda: theory.hoeffding_epsilon(9, 0.1, sides=3),
        lambda: theory.hoeffding_sample_size(1e-300, 0.1),
        lambda: theory.vc_sample_size(3, 1e-12, 0.1),
        lambda: theory.vc_epsilon(9, 3, 0.1, growth="cover"),
        lambda: theory.kl_sample_size(0.2, 0.2, 0.1),
        lambda: theory.clopper_pearson_sample_size(0.2, 0.2 + 1e-9, 0.1),
    ):
        with pytest.raises(InputError):
            call()


def test_classes_with_the_same_counts_share_one_search(monkeypatch):
    def bounds():
        return theory.clopper_pearson_upper(1, 3, 0.05), theory.kl_upper(1 / 3, 3, 0.05)

    first = bounds()
    monkeypatch.delattr(holdout, "betaincc")
    monkeypatch.delattr(holdout, "rel_entr")
    assert bounds() == first
