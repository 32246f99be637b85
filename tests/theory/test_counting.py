import json
import math
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest
from scipy.special import gammaln, logsumexp

from vicinal import InputError, theory
from vicinal.theory.classes import counting

REFERENCE = Path(__file__).with_name("reference_values.json")


def shatters_some(rows, k):
    return any(
        len({tuple(row[i] for i in columns) for row in rows}) == 2**k
        for columns in combinations(range(len(rows[0])), k)
    )


def test_reference_values():
    for case in json.loads(REFERENCE.read_text())["sauer_B"]:
        n, k = case["inputs"]["N"], case["inputs"]["k"]
        assert theory.sauer_bound(n, k) == theory.sauer_recursion(n, k) == case["value"]


def test_sum_recursion_logarithm_and_polynomials_agree():
    for n, k in product(range(1, 25), range(1, 28)):
        count = sum(math.comb(n, i) for i in range(k))
        assert theory.sauer_bound(n, k) == theory.sauer_recursion(n, k) == count
        assert theory.log_sauer_bound(n, k) == pytest.approx(math.log(count), rel=1e-14, abs=1e-15)
        power, scaled = theory.log_polynomial_bounds(n, k - 1)
        assert power == pytest.approx(math.log(n ** (k - 1) + 1))
        assert (scaled is None) == (not 1 < k <= n + 1)
        assert min(power, scaled or power) >= math.log(count) - 1e-12


@pytest.mark.parametrize("n", [130, 131, 1001, 6000, 10**12, 10**30])
def test_the_logarithm_matches_the_exact_sum(n):
    near_half = [n // 2 - 40, n // 2, n // 2 + 1, n // 2 + 2, n - 70, n] if n < 10**6 else [900]
    for k in [64, 65, 66, *near_half]:
        exact = math.log(theory.sauer_bound(n, k))
        assert theory.log_sauer_bound(n, k) == pytest.approx(exact, rel=2e-15)


def test_the_logarithm_at_sizes_with_no_exact_sum():
    n, i = 10**12, np.arange(10**6 - 1)
    terms = np.log(n - i).sum() - gammaln(10**6) + logsumexp([0, -math.log(1e6), -math.log(1e12)])
    assert theory.log_sauer_bound(1e12, 1e6) == pytest.approx(terms, rel=1e-14)
    for odd in (10**10 + 1, 10**12 + 1, 10**40 + 1):
        half = (odd - 1) * math.log(2)
        assert theory.log_sauer_bound(odd, odd // 2 + 1) == pytest.approx(half, rel=1e-15)
    one_sigma_up = n * math.log(2) + math.log(0.8413447)
    assert theory.log_sauer_bound(n, n // 2 + 500_000) == pytest.approx(one_sigma_up, abs=1e-3)


def test_the_normal_curve_meets_the_series(monkeypatch):
    n = 10**10
    ks = [n // 2 - gap for gap in (0, 10**4, 10**5, 10**6)]
    quick = [theory.log_sauer_bound(n, k) for k in ks]
    monkeypatch.setattr(counting, "_MANY_TERMS", 10**6)
    assert quick == pytest.approx([theory.log_sauer_bound(n, k) for k in ks], rel=1e-15)


def test_no_five_dichotomies_of_three_points_avoid_every_pair():
    assert all(shatters_some(rows, 2) for rows in combinations(product((0, 1), repeat=3), 5))


@pytest.mark.parametrize(("n", "k"), [(2, 1), (3, 2), (4, 3), (6, 4), (3, 5)])
def test_the_table_attains_the_bound_and_splits_as_the_recursion(n, k):
    rows = theory.sauer_dichotomies(n, k).tolist()
    assert len(set(map(tuple, rows))) == theory.sauer_bound(n, k)
    assert not shatters_some(rows, k)
    split = theory.split_by_last_point(rows)
    assert split.alpha + split.beta == theory.sauer_bound(n - 1, k)
    assert split.beta == (theory.sauer_bound(n - 1, k - 1) if k > 1 else 0)


def test_any_table_splits_into_its_own_rows():
    rng = np.random.default_rng(0)
    for columns in (1, 2, 5, 9):
        table = rng.integers(2, size=(40, columns))
        once, twice = (part.tolist() for part in theory.split_by_last_point(table))
        rebuilt = once + [[*pattern, last] for pattern in twice for last in (0, 1)]
        assert sorted(rebuilt) == np.unique(table, axis=0).tolist()
        assert len({tuple(row[:-1]) for row in once}) == len(once)


@pytest.mark.parametrize("bad", [-1, 2.5, math.nan, math.inf, True, "3", None, 10**400])
def test_bad_counts(bad):
    for function in (theory.sauer_bound, theory.log_sauer_bound, theory.sauer_recursion):
        with pytest.raises(InputError, match="whole number"):
            function(bad, 2)


def test_numpy_integers_do_not_overflow_and_huge_work_is_refused():
    assert theory.sauer_bound(np.int8(127), np.int8(127)) == 2**127 - 1
    for function in (theory.sauer_bound, theory.sauer_recursion, theory.sauer_dichotomies):
        with pytest.raises(InputError, match=r"digits|limit"):
            function(10**9, 10**6)
