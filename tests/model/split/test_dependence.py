"""The default bound on sources whose rows depend on each other, and on some that only seem to."""

import numpy as np
import pandas as pd
import pytest
from dependent_sources import (
    SOURCES,
    bound_and_error,
    copies,
    draw,
    oversampled,
    series,
    shuffled,
    subjects,
    table,
)
from scipy.spatial.distance import cdist
from scipy.stats import binom
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine, make_blobs

import vicinal
from vicinal.model.split.clusters import average_linkage
from vicinal.model.split.structure import Linked

# The split and its bound do not depend on the model, and the ensemble takes most of a fit.
pytestmark = pytest.mark.usefixtures("quick_fit")

TRIALS = 12
IN_TIME = ["Unix seconds", "year, month and day", "a year", "drift under a daily cycle"]
OFTEN_MISSED = "sites under other headings"


def slow(*values):
    return [pytest.param(each, marks=pytest.mark.slow) for each in values]


def signs(model):
    return [link["sign"] for link in model.to_dict()["links"]]


def count_false_bounds(name, trials, **options):
    failures = 0
    for seed in range(trials):
        old, new = SOURCES[name](np.random.default_rng(seed), 600)
        bound, error = bound_and_error(vicinal.fit(old, target="y", **options), new[::3])
        failures += error > bound
    return failures


@pytest.mark.parametrize("name", [name for name in SOURCES if name not in (*IN_TIME, OFTEN_MISSED)])
def test_each_kind_of_dependence_is_allowed_for(name):
    found = vicinal.fit(SOURCES[name](np.random.default_rng(0), 600)[0], target="y").to_dict()
    is_plain = found["split"] == "random" and not (found["synthetic_rows"] or found["leaks"])
    assert is_plain == (name == "independent rows")


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in SOURCES if name not in IN_TIME])
def test_the_bound_fails_no_more_often_than_chance_allows(name):
    assert count_false_bounds(name, TRIALS) <= binom.isf(0.005, TRIALS, 0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["jittered copies", "subjects with no id", "an id of codes", "SMOTE"]
)
def test_the_sources_are_traps_for_a_random_split(name):
    assert count_false_bounds(name, 4, split="random") >= 3


@pytest.mark.parametrize("seed", [0, *slow(1, 2, 3)])
@pytest.mark.parametrize("name", IN_TIME)
def test_drift_gets_a_bound_for_the_test_period_only(name, seed):
    model = vicinal.fit(SOURCES[name](np.random.default_rng(seed), 600)[0], target="y")
    assert model.guarantee.scope == "test_period" and model.to_dict()["time"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["subjects with no id", "30 large subjects", "a series with no date"]
)
def test_groups_are_found_among_many_rows(name):
    old, new = SOURCES[name](np.random.default_rng(0), 6000)
    bound, error = bound_and_error(model := vicinal.fit(old, target="y"), new)
    assert (
        model.guarantee.scope == "new_groups" and model.evaluation.known_rows.error < error < bound
    )


def mixed(rng, n):
    """Independent rows with the warts of a real table."""
    X, _ = draw(rng, n, 6)
    X[:, 2], X[:, 3] = np.exp(2 * X[:, 2]), np.where(rng.random(n) < 0.6, 0, np.abs(X[:, 3]))
    X[:, 4], X[:, 5] = (40 + 12 * X[:, 4]).round(), np.where(rng.random(n) < 0.2, np.nan, X[:, 5])
    city, rating = rng.integers(25, size=n), rng.integers(1, 11, n)
    score = X[:, 0] + rng.normal(size=25)[city] + rating / 5 - 1 + rng.normal(size=n)
    more = {
        "city": [f"c{each}" for each in city],
        "rating": rating,
        "year": rng.integers(2010, 2020, n),
    }
    return table(X, score > 0, **more)


def grid(rng, n):
    X = rng.integers(14, size=(n, 3))
    return table(X, np.sin(X[:, 0] / 2) + np.cos(X[:, 1] / 3) > X[:, 2] / 14)


INDEPENDENT = {
    "normal": lambda rng, n: table(*draw(rng, n)),
    "two columns": lambda rng, n: table(*draw(rng, n, 2)),
    "mixed": mixed,
    "a grid": grid,
    "sorted by class": lambda rng, n: table(*draw(rng, n)).sort_values("y"),
    "sorted by a column": lambda rng, n: table(*draw(rng, n)).sort_values("x0"),
    "sorted by class and column": lambda rng, n: mixed(rng, n).sort_values(["y", "x4"]),
    "sorted by everything": lambda rng, n: grid(rng, n).sort_values(["x0", "x1", "x2"]),
    "sorted by a quantity": lambda rng, n: (
        table(*draw(rng, n)).eval("y = x0 + x1 * x2").sort_values("y")
    ),
}


@pytest.mark.parametrize("seed", [0, 3, *slow(1, 2, 4, 5)])
@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_rows_keep_the_plain_bound(name, seed):
    n = [100, 300, 300, 600, 600, 2000][seed]
    model = vicinal.fit(INDEPENDENT[name](np.random.default_rng(seed), n), target="y")
    assert (model.to_dict()["split"], model.guarantee.covers) == ("random", "saved_model")


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer, load_digits])
def test_classes_are_not_taken_for_groups(load):
    X, y = load(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    assert signs(vicinal.fit(X[order], y[order])) == []


def test_a_cluster_for_each_of_many_classes_is_no_group():
    X, y = make_blobs(600, 8, centers=30, random_state=0)
    model = vicinal.fit(X, y, task="classification")
    assert signs(model) == [] and model.evaluation.error < 0.02


def test_the_summary_says_what_was_found_and_how_to_override_it():
    old = subjects(np.random.default_rng(0), 600, spread=0.1)[0]
    model = vicinal.fit(old)
    assert model.to_dict()["links"] == [
        {"sign": "clusters", "rows": 600, "groups": 60, "columns": []}
    ]
    lines = model.summary(1000).splitlines()
    at = next(i for i, line in enumerate(lines) if line.startswith("Guarantee"))
    assert "the tested model is wrong" in lines[at] and "in a new group" in lines[at]
    assert "groups that the model knows: 0.0% wrong, an estimate on 180 test rows" in lines[at + 1]
    assert (
        "600 rows lie in 60 tight clusters" in lines[at + 2] and "`split='random'`" in lines[at + 2]
    )
    overridden = vicinal.fit(old, split="random")
    assert overridden.guarantee.bound < 0.05
    assert "only for rows that are related to these" in str(overridden.guarantee)


def test_an_identifier_among_the_numbers_becomes_a_category_and_groups_new_rows_too():
    old, new = SOURCES["an id of numbers"](np.random.default_rng(0), 600)
    model = vicinal.fit(old, target="y")
    assert (model.guarantee.group, model.to_dict()["columns"]["categories"]) == ("mrn", ["mrn"])
    result = model.evaluate(pd.concat([new[:200], old[:50].assign(x0=0.5)]))
    assert result.rows == 200 and "Left out 50 rows whose 'mrn'" in str(result)


def test_a_random_split_still_names_an_identifier_that_it_left_out_as_a_leak():
    old, _ = SOURCES["an id of numbers"](np.random.default_rng(12), 600)
    model = vicinal.fit(old, target="y", split="random")
    assert model.to_dict()["columns"]["dropped"] == {"mrn": "leak"}
    assert "only for rows that are related to these" in str(model.guarantee)


def test_a_file_that_is_sorted_by_subject_is_no_series():
    frame = subjects(np.random.default_rng(0), 600, spread=0.1, heading="who")[0]
    assert signs(vicinal.fit(frame.sort_values("who").drop(columns="who"))) == ["clusters"]


@pytest.mark.parametrize(("lengths", "expected"), [("even", []), ("by chance", ["series"])])
def test_folds_that_are_each_sorted_by_class_are_no_series(lengths, expected):
    rng = np.random.default_rng(0)
    runs = np.tile([130, 20], 20) if lengths == "even" else rng.geometric([1 / 130, 1 / 20] * 20)
    y = np.repeat([0, 1] * 20, runs)
    assert signs(vicinal.fit(rng.normal(size=(len(y), 3)) + y[:, None], y)) == expected


def test_some_near_copies_are_found_in_two_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 2))
    y = X[:, 0] + rng.normal(size=1300) > 0
    test = np.r_[X[1000:], X[:150] + rng.normal(0, 1e-4, (150, 2))]
    model = vicinal.fit(X[:1000], y[:1000], test=test, test_labels=np.r_[y[1000:], y[:150]])
    assert 280 <= model.evaluation.fresh_rows.rows <= 300


def test_a_short_series_of_values_is_tested_on_its_last_rows():
    frame = series(np.random.default_rng(0), 600)[0].drop(columns="y")
    model = vicinal.fit(frame, target="x0")
    assert (signs(model), model.guarantee.scope) == (["series"], "test_period")
    assert model.guarantee.bound is not None


@pytest.mark.parametrize("as_test_file", [False, True])
def test_new_rows_that_are_rounded_training_rows_do_not_lower_the_bound(as_test_file):
    rng = np.random.default_rng(0)
    old, new = table(*draw(rng, 600)), table(*draw(rng, 200))
    mixture = shuffled(rng, pd.concat([new, old[:300].round(2)]))

    def tested(rows):
        return (
            vicinal.fit(old, test=rows).evaluation
            if as_test_file
            else vicinal.fit(old, refit=True).evaluate(rows)
        )

    result = tested(mixture)
    assert result.guarantee.bound == pytest.approx(tested(new).guarantee.bound, abs=0.01)
    assert result.known_rows.rows == pytest.approx(300, abs=3)
    assert tested(old[:300].round(2)).guarantee.bound is None


def test_copies_within_new_rows_count_once():
    rng = np.random.default_rng(0)
    model = vicinal.fit(table(*draw(rng, 600)))
    repeated = copies(rng, 600, lambda X, rng: rng.normal(X, 0.01), each=10)[0]
    assert model.evaluate(repeated).all_rows.groups == 60


def test_interpolated_rows_are_left_out_of_the_model_and_of_a_test_file():
    frame = oversampled(np.random.default_rng(0), 1000)[0]
    model, made = vicinal.fit(frame), len(frame) - round(1000 / 1.8)
    assert model.to_dict()["synthetic_rows"] == pytest.approx(made, abs=3)
    assert (model.to_dict()["rows"], model.guarantee.kind) == (len(frame), "balanced_error_rate")
    tested = vicinal.fit(frame[:800], test=frame[800:]).evaluation
    assert tested.classes[1].rows < 0.3 * tested.classes[0].rows


def test_links_that_would_chain_most_rows_are_not_applied():
    pairs = Linked(np.arange(20) // 2)
    assert pairs.with_links("clusters", np.arange(20) // 4).groups.max() == 4
    chained = pairs.with_links("clusters", (np.arange(20) + 1) // 2)
    assert (chained.groups.max(), chained.links, len(chained.chaining)) == (9, (), 1)


@pytest.mark.parametrize("seed", [0, *slow(1, 2)])
def test_average_linkage_matches_the_slow_one(seed):
    points = np.random.default_rng(seed).normal(size=(80, 3)).astype(np.float32)
    squares, clusters = cdist(points, points, "sqeuclidean"), [[i] for i in range(80)]
    while True:
        pairs = [(squares[np.ix_(a, b)].mean(), a, b) for a in clusters for b in clusters if a < b]
        least, a, b = min(pairs)
        if least > 1.2**2:
            break
        a += clusters.pop(clusters.index(b))
    *_, found = average_linkage(points, [0.5, 1.2])
    assert {frozenset(np.flatnonzero(found == g)) for g in found} == {*map(frozenset, clusters)}


def test_clusters_that_cut_across_an_identifier_are_respected_or_named():
    rng = np.random.default_rng(0)
    frame = subjects(rng, 600, spread=0.1)[0].assign(batch_id=rng.integers(150, size=600))
    assert signs(vicinal.fit(frame, target="y")) == ["clusters"]
    named = vicinal.fit(frame, target="y", group="batch_id")
    assert "only for rows that are related to these" in str(named.guarantee)


def test_one_large_cluster_does_not_hide_the_others():
    rng = np.random.default_rng(0)
    parts = [subjects(rng, n, count=count, spread=0.1)[0] for n, count in ((600, 60), (400, 1))]
    assert signs(vicinal.fit(shuffled(rng, pd.concat(parts)))) == ["clusters"]


def test_subjects_may_show_in_their_categories_alone():
    rng, who = np.random.default_rng(0), np.arange(600) % 60
    answers = {f"q{j}": rng.choice(list("abcd"), 60)[who] for j in range(6)}
    frame = table(rng.normal(size=(600, 3)), (rng.random(60) < 0.5)[who], **answers)
    assert signs(vicinal.fit(shuffled(rng, frame))) == ["clusters"]


def test_a_category_with_a_strong_effect_or_an_age_is_no_identifier():
    rng = np.random.default_rng(0)
    state, age, x = rng.integers(30, size=1000), rng.integers(2, 18, 1000), rng.normal(size=1000)
    states = {
        "state": [f"s{each}" for each in state],
        "x": x,
        "y": rng.normal(size=30)[state] + x / 2,
    }
    sizes = rng.normal(age, 1.5, (3, 1000))
    children = {"age": age, "height": sizes[0], "weight": sizes[1], "y": sizes[2]}
    for columns in (states, children):
        assert signs(vicinal.fit(columns, target="y")) == []


def test_a_test_file_of_known_values_overrules_a_guessed_identifier():
    frame = SOURCES["an id of codes"](np.random.default_rng(0), 900)[0]
    guarantee = vicinal.fit(frame[:700], test=frame[700:], target="y").guarantee
    assert guarantee.scope == "new_rows" and "only for such rows" in str(guarantee)


def test_a_series_of_few_different_rows_is_bounded_by_its_blocks():
    old, new = (frame[["x0", "x1", "x2", "y"]] for frame in series(np.random.default_rng(0), 2000))
    old, new = (each.apply(lambda c: c if c.name == "y" else np.sign(c)) for each in (old, new))
    model = vicinal.fit(old)
    assert model._fitted.provenance.coarse
    assert model.guarantee.scope == model.evaluate(new).guarantee.scope == "new_groups"


def test_small_classes_in_order_are_neither_a_series_nor_clusters():
    rng, classes = np.random.default_rng(0), np.arange(40).repeat(8)
    steps = rng.normal(size=(40, 8, 20)).cumsum(axis=1).reshape(320, 20)
    model = vicinal.fit(4 * rng.normal(size=(40, 20))[classes] + steps / 2, classes)
    assert signs(model) == [] and model.evaluation.error < 0.1
