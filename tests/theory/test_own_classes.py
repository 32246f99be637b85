import math
from itertools import combinations, count, product

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from vicinal import InputError, theory
from vicinal.theory.classes import finite


def test_a_finite_class_against_brute_force():
    rng = np.random.default_rng(0)
    for rows in (1, 2, 5, 9, 20, 40, 90):
        table = rng.random((rows, 7)) < rng.uniform(0.2, 0.8)
        hypotheses = theory.FiniteClass(table)
        growth = [
            max(len(set(map(tuple, table[:, list(c)]))) for c in combinations(range(7), n))
            for n in range(8)
        ]
        assert [hypotheses.growth(n) for n in range(9)] == [*growth, growth[-1]]
        assert hypotheses.vc_dimension == max(n for n in range(8) if growth[n] == 2**n)
        assert theory.find_shattered_set(hypotheses).lower_bound == hypotheses.vc_dimension
        found = hypotheses.dichotomies([5, 0, 5])
        assert {labels for labels, _ in found} == set(map(tuple, table[:, [5, 0, 5]]))
        assert all(tuple(h([5, 0, 5])) == labels for labels, h in found)


def test_a_search_cut_short_claims_only_bounds(monkeypatch):
    table = theory.sauer_dichotomies(9, 4)
    monkeypatch.setattr(finite, "_MOST_STEPS", 100)
    hypotheses = theory.FiniteClass(table)
    assert hypotheses.vc_dimension is None and not hypotheses.growth_is_exact(5)
    assert hypotheses.growth(5) >= theory.sauer_bound(5, 4)
    assert hypotheses.shatters([0, 1, 2]) and not hypotheses.shatters([0, 1, 2, 3])


def test_tables_in_other_spellings():
    frame = pd.DataFrame({"a": [1, -1], "b": [True, True]})
    assert theory.FiniteClass(frame).shattering(["b"]).impossible == (0,)
    assert theory.FiniteClass(["+-", "--"]).table.tolist() == [[1, 0], [0, 0]]
    for bad in ([[0, 2]], [[0, 1], [1]], [], "rules.csv", [[1, 0, -1]], [[math.nan, 1]]):
        with pytest.raises(InputError):
            theory.FiniteClass(bad)


def test_a_custom_class_says_impossible_only_if_it_is_complete():
    def between(x, low, high):
        return low <= x <= high

    for complete in (False, True):
        own = theory.CustomClass(between, lambda xs: product(xs, repeat=2), complete=complete)
        found, answer = own.dichotomies([1, 2, 3]), own.shattering([1, 2, 3])
        assert found.labels.tolist() == theory.Intervals().dichotomies([1, 2, 3]).labels.tolist()
        assert not answer and answer.certain == found.complete == complete
        assert answer.impossible == ((1, 0, 1) if complete else None)
    assert theory.find_shattered_set(own).lower_bound == 2
    assert own.vc_dimension is None and own.growth(9) == 512 and not own.growth_is_exact(9)
    with pytest.raises(InputError, match="settings"):
        theory.CustomClass(between, count())


def test_the_search_tries_no_set_past_a_known_dimension():
    class Watched(theory.Intervals):
        def shatters(self, points):
            assert len(points) <= 2
            return super().shatters(points)

    assert theory.find_shattered_set(Watched()).lower_bound == 2


def test_the_search_finds_each_known_dimension():
    for each in (theory.Rays(), theory.Rectangles(), theory.HalfSpaces(4), theory.ConvexSets()):
        witness = theory.find_shattered_set(each, most=6)
        assert witness.lower_bound == min(6, each.vc_dimension)
        assert witness.reached_limit == (each.vc_dimension >= 6)
    on_a_line = [(i, i) for i in range(9)]
    assert theory.find_shattered_set(theory.HalfSpaces(2), among=on_a_line).lower_bound == 2


@pytest.mark.parametrize(
    ("classifier", "expected"),
    [
        (LogisticRegression(), 3),
        (SVC(kernel="linear"), 3),
        (LinearDiscriminantAnalysis(), 3),
        (KNeighborsClassifier(), 4),
        (DummyClassifier(), 1),
    ],
    ids=str,
)
def test_a_classifiers_witness_holds_a_model_for_every_labeling(classifier, expected):
    witness = theory.find_shattered_set(classifier, most=4, tries=3)
    assert witness.lower_bound == expected
    predicted = {tuple(h.model.predict(witness.points)) for _, h in witness.dichotomies}
    assert predicted == set(product((0, 1), repeat=expected))
    assert not hasattr(classifier, "classes_")


def test_a_failed_fit_proves_nothing():
    answer = theory.ClassifierClass(LogisticRegression(), 1).shattering([1, 2, 3])
    assert not answer and not answer.certain and answer.impossible is None
    repeated = theory.ClassifierClass(LogisticRegression(), 1).shattering([1, 2, 1])
    assert repeated.certain and repeated.impossible == (0, 0, 1)


@pytest.mark.parametrize(
    "bad", [LinearRegression(), LogisticRegression, SVC(C=-1), "tree"], ids=str
)
def test_what_cannot_classify_is_refused(bad):
    with pytest.raises(InputError):
        theory.find_shattered_set(bad)


@pytest.mark.parametrize("kind", [list, np.array])
def test_settings_may_be_the_rows_of_a_table(kind):
    rows = kind([[0, 1], [1, 2], [0, 2]])
    for rule in (lambda x, a, b: a < x < b, lambda x, ends: ends[0] < x < ends[1]):
        found = theory.CustomClass(rule, rows).dichotomies([0.5, 1.5])
        assert found == {(1, 0), (0, 1), (1, 1)} and len(set(found)) == 3
    with pytest.raises(InputError, match=r"2 values, but the rule takes \(x, a, b, c\)"):
        theory.CustomClass(lambda x, a, b, c: True, rows)
