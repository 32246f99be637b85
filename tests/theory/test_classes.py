import json
import math
from decimal import Decimal
from fractions import Fraction
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

from vicinal import InputError, describe, plot
from vicinal.theory import (
    ConvexSets,
    FiniteClass,
    HalfSpaces,
    Intervals,
    PositiveRays,
    Rays,
    Rectangles,
)
from vicinal.theory.classes import half_spaces

REFERENCE = Path(__file__).with_name("reference_values.json")
CLASSES = [PositiveRays(), Rays(), Intervals(), Rectangles(), ConvexSets(), HalfSpaces(2)]


def is_possible(hypotheses, points, labels):
    """From the definitions. Floats are safe on the small integers that it is given."""
    chosen = np.array(labels, bool)
    ones, zeros = points[chosen], points[~chosen]
    if not (len(ones) and len(zeros)):
        return True
    if isinstance(hypotheses, PositiveRays | Rays):
        leftward = isinstance(hypotheses, Rays) and ones.max() < zeros.min()
        return leftward or zeros.max() < ones.min()
    if isinstance(hypotheses, Intervals | Rectangles):
        return not ((ones.min(0) <= zeros) & (zeros <= ones.max(0))).all(1).any()
    if isinstance(hypotheses, ConvexSets):
        # A point is outside a hull just where some direction of small integers shows it.
        directions = np.array(list(product(range(-8, 9), repeat=2))).T
        return (zeros @ directions > (ones @ directions).max(0)).any(1).all()
    signed = np.c_[points, np.ones(len(points))] * np.where(chosen, -1, 1)[:, None]
    return linprog(0 * signed[0], signed, -np.ones(len(points)), bounds=(None, None)).success


def checked(hypotheses, points):
    found = hypotheses.dichotomies(points)
    labelings = {labels for labels, _ in found}
    assert len(labelings) == len(found)
    assert all(tuple(h(found.points)) == labels for labels, h in found)
    answer = hypotheses.shattering(points)
    assert hypotheses.shatters(points) is bool(answer)
    assert bool(answer) == (len(found) == 2 ** len(points)) == (answer.impossible is None)
    assert answer.impossible not in labelings
    return labelings


@pytest.mark.parametrize("hypotheses", [*CLASSES, HalfSpaces(1), HalfSpaces(3)], ids=str)
def test_degenerate_points_against_the_definition(hypotheses):
    rng = np.random.default_rng(0)
    for n in (1, 2, 3, 4, 5, 6) if isinstance(hypotheses, HalfSpaces) else [*range(1, 9)] * 2:
        points = rng.integers(3 + n % 2, size=(n, hypotheses.dimension))
        every = list(product((0, 1), repeat=n))
        possible = {labels for labels in every if is_possible(hypotheses, points, labels)}
        assert checked(hypotheses, points) == possible
        assert {y for y in every if hypotheses.realize(points, y)} == possible


@pytest.mark.parametrize("dimension", [2, 3, 4, 5])
def test_half_spaces_agree_with_the_exact_simplex_method(dimension, monkeypatch):
    monkeypatch.setattr(half_spaces, "_rounded_wide_margin", lambda *_: [])
    rng = np.random.default_rng(dimension)
    for nudge in (0, Fraction(1, 10**40)):
        points = rng.integers(2, size=(8, dimension)).astype(object)
        points[:3] += nudge * rng.integers(-1, 2, size=(3, dimension))
        spaces = HalfSpaces(dimension)
        possible = {y for y in product((0, 1), repeat=8) if spaces.realize(points, y)}
        assert checked(spaces, points) == possible


@pytest.mark.parametrize(("n", "dimension"), [(25, 2), (10, 3), (9, 6), (5, 40)])
def test_general_position_attains_covers_count(n, dimension):
    points = np.random.default_rng(0).normal(size=(n, dimension))
    assert len(checked(HalfSpaces(dimension), points)) == HalfSpaces(dimension).growth(n)


def test_known_counts_at_size():
    rng = np.random.default_rng(0)
    line = [(i, 2 * i) for i in range(300)]
    assert len(HalfSpaces(2).dichotomies(rng.random((100, 2)))) == 9902
    assert len(HalfSpaces(2).dichotomies([*line, (0, 1)])) == 4 * 300
    assert len(HalfSpaces(4).dichotomies(list(product((0, 1), repeat=4)))) == 1882
    assert len(ConvexSets().dichotomies(line[:30])) == 466
    assert len(ConvexSets().dichotomies([(i, i * i) for i in range(12)])) == 4096
    assert len(Rectangles().dichotomies(list(product(range(10), repeat=2)))) == 55**2 + 1


@pytest.mark.parametrize("kind", [float, np.float32, str, Decimal, Fraction])
def test_a_typed_decimal_means_that_decimal(kind):
    for text in ("0.1,0.1 0.2,0.2 0.3,0.3", "0.1,0.3 0.2,0.6 0.3,0.9"):
        points = [[kind(x) for x in point.split(",")] for point in text.split()]
        for given in (points, np.array(points), pd.DataFrame(np.array(points))):
            assert len(checked(HalfSpaces(2), given)) == 6
            assert ConvexSets().shattering(given).impossible == (1, 0, 1)


@pytest.mark.parametrize(
    "points",
    [
        [(0.1, 0.1), (0.2, 0.2), (0.3, 0.1 + 0.2)],
        [(0, 0), (10**30, 10**30 + 1), (2 * 10**30, 2 * 10**30 + 1)],
        [(1e-300, 0), (1e300, 5e-324), (0, 0)],
    ],
)
def test_nearly_collinear_points_are_shattered(points):
    assert len(checked(HalfSpaces(2), points)) == len(checked(ConvexSets(), points)) == 8


@pytest.mark.parametrize("hypotheses", [*CLASSES[:4], HalfSpaces(2), HalfSpaces(3)], ids=str)
def test_the_printed_rule_is_the_hypothesis(hypotheses):
    points = np.random.default_rng(1).integers(-999, 999, size=(7, hypotheses.dimension)) / 100
    for labels, hypothesis in hypotheses.dichotomies(points):
        words = str(hypothesis).split()
        rule = " ".join(
            f"{a} *" if a[-1].isdigit() and b in ("x", "y", "z") else a
            for a, b in zip(words, [*words[1:], ""], strict=True)
        )
        assert tuple(eval(rule, dict(zip("xyz", p, strict=False))) for p in points) == labels
        assert hypothesis(points[0] if hypotheses.dimension > 1 else points[0, 0]) == labels[0]


def test_shattering_is_settled_without_listing():
    points = np.random.default_rng(0).normal(size=(70, 60))
    spaces = HalfSpaces(60)
    assert spaces.shatters(points[:61]) and not spaces.shatters(points)
    assert not is_possible(spaces, points, spaces.shattering(points).impossible)
    assert ConvexSets().shatters([(i, i * i) for i in range(500)])
    assert not Rectangles().shatters(points[:, :2])


@pytest.mark.parametrize("hypotheses", [*CLASSES, HalfSpaces(5)], ids=str)
def test_growth_its_logarithm_and_the_break_point_agree(hypotheses):
    for n in range(30):
        assert hypotheses.log_growth(n) == pytest.approx(math.log(hypotheses.growth(n)))
        assert (hypotheses.growth(n) == 2**n) == (n <= hypotheses.vc_dimension)
        assert hypotheses.growth_is_exact(n) == (n < 10 or not isinstance(hypotheses, Rectangles))
    assert 0 < hypotheses.log_growth(10**12) <= 10**12 * math.log(2)


def test_rectangle_growth_is_the_most_over_all_orders():
    def count(order):
        return len(Rectangles().dichotomies(list(enumerate(order))))

    for n in range(1, 7):
        assert max(map(count, permutations(range(n)))) == Rectangles().growth(n)
    for n in (7, 8, 9):
        two_diagonals = [*range(n // 2)[::-1], *range(n // 2, n)[::-1]]
        assert count(two_diagonals) == Rectangles().growth(n)


def test_reference_values():
    cases = json.loads(REFERENCE.read_text())
    names = ["positive_rays", "two_sided_rays", "intervals", "axis_rectangles_2d", "convex_sets"]
    named = dict(zip([*names, "halfplanes"], CLASSES, strict=True))
    for name in names:
        for case in cases[f"growth_{name}"]:
            assert named[name].growth(case["inputs"]["N"]) == case["value"]
    for case in cases["growth_affine_halfspaces"]:
        assert HalfSpaces(case["inputs"]["d"]).growth(case["inputs"]["N"]) == case["value"]
    for case in cases["dichotomies_affine_halfspaces"]:
        points = case["inputs"]["points"]
        assert len(checked(HalfSpaces(len(points[0])), points)) == case["value"]
    for case in cases["vc_dimension"]:
        hypotheses = named[case["inputs"]["hypothesis_class"]]
        assert hypotheses.break_point == case["value"]["break_point"]
        assert hypotheses.vc_dimension == (case["value"]["d_vc"] or math.inf)


@pytest.mark.parametrize(
    ("hypotheses", "n"),
    [
        (Intervals(), 3000),
        (HalfSpaces(2), 2000),
        (HalfSpaces(30), 60),
        (HalfSpaces(8), 60),
        (Rectangles(), 300),
        (ConvexSets(), 200),
    ],
    ids=str,
)
def test_too_many_dichotomies_are_refused_with_their_size(hypotheses, n):
    points = np.random.default_rng(0).random((n, hypotheses.dimension))
    with pytest.raises(InputError, match=r"[\d,]{7,} dichotomies .* limit"):
        hypotheses.dichotomies(points)


@pytest.mark.parametrize(
    "points",
    [None, "0,0", [1, 2], [(0, 0), (1,)], [(0, math.nan)], [(0, math.inf)], [(0, "1e9999999")]],
)
def test_bad_points(points):
    with pytest.raises(InputError):
        HalfSpaces(2).dichotomies(points)


def test_dichotomies_compare_by_their_labels():
    found = PositiveRays().dichotomies([1, 2])
    assert all(each in found for each in [(0, 1), [-1, 1], np.array([False, True]), "01", found[1]])
    assert not any(each in found for each in [(1, 0), (0, 1, 0), (0,), (0, 2), None])
    assert found == PositiveRays().dichotomies([5, 7]) == {(1, 1), (0, 1), (0, 0)}
    assert found == list(found) and len(set(found)) == 3
    assert found != PositiveRays().dichotomies([2, 1]) and found != [(0, 0), (0, 1), (0, 1)]
    assert np.array(found).tolist() == [[0, 0], [0, 1], [1, 1]]


@pytest.mark.parametrize("hypotheses", [*CLASSES, FiniteClass([[0, 1]])], ids=str)
def test_no_points_are_shattered_by_their_one_labeling(hypotheses):
    for points in ([], np.empty((0, hypotheses.dimension))):
        assert checked(hypotheses, points) == {()} and hypotheses.realize(points, [])
    found = hypotheses.dichotomies([])
    assert found.labels.shape == (hypotheses.growth(0), 0) and "1 of the 1" in describe(found)
    with pytest.raises(InputError, match="no points"):
        plot(found)
