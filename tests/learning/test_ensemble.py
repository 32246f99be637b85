"""The neural distances and the trend: what they gain, and that they remain a vote of real rows."""

import subprocess
import sys
from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest

import vicinal
from vicinal.base.archive import read_archive, write_archive
from vicinal.data.dataset import Features
from vicinal.findings.choice_of_k.measure import error_against_k
from vicinal.findings.context import ReportContext
from vicinal.learning.distances.nca import SoftVote
from vicinal.learning.ensemble import network, tuning
from vicinal.learning.ensemble.members import Mix, neural_weights
from vicinal.learning.ensemble.trend import learn_trend
from vicinal.learning.predictor import Predictor
from vicinal.learning.training_set import TrainingSet
from vicinal.learning.vote_tuning import LocalFit


def rules(n, task, seed=0):
    """A few thresholds decide, among columns that matter little."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 8)), columns=[*"abcdefgh"])
    table["shop"] = rng.choice([f"shop {i}" for i in range(12)], n)
    steps = (table[[*"abcdef"]] > [0, 0.5, -0.5, 0.2, -0.2, 0.8]).to_numpy() @ [2, 1, 1, -1, -1, 2]
    score = steps + table["shop"].str.endswith(("1", "2")) + 0.3 * rng.normal(size=n)
    table.loc[rng.random(n) < 0.05, "b"] = np.nan
    names = np.array(["low", "middle", "high"])
    by_task = {"values": score, "two": names[1 * (score > 1.5)]}
    return table.assign(y=by_task.get(task, names[np.digitize(score, [0.5, 2.5])]))


@pytest.fixture(scope="module", params=["values", "two", "three"])
def case(request):
    model = vicinal.fit(rules(1200, request.param), target="y")
    assert model._fitted.predictor.trend_share > 0 < model._fitted.predictor.neural_share
    return model, rules(1500, request.param, seed=1)


def error(answers, truth):
    return np.mean((answers - truth) ** 2 if truth.dtype.kind == "f" else answers != truth)


def plain_error(model):
    predictor, test = model._fitted.predictor, model._fitted.test
    mean = error(replace(predictor, ensemble=None).answer(test.features).values, test.targets)
    return mean if predictor.target.classes else mean**0.5


def test_it_beats_the_plain_vote_on_new_rows(case):
    model, rows = case
    found = model._predict(model._open(rows, {}))
    classes = np.array(found.schema.target.classes)
    losses = []
    for predictor in (found.predictor, replace(found.predictor, ensemble=None)):
        answers = predictor.answer(found.rows, with_shares=True)
        truth = rows["y"].to_numpy()
        misses = (
            answers.shares - (truth[:, None] == classes) if len(classes) else answers[0] - truth
        )
        losses.append(np.square(misses).mean())
    assert losses[0] < 0.95 * losses[1]


def test_the_report_s_curve_of_k_counts_the_first_voters(case):
    fitted = case[0]._fitted
    curve, test, predictor = error_against_k(ReportContext(fitted)), fitted.test, fitted.predictor
    assert curve.test.errors[curve.ks.index(case[0].k)] == pytest.approx(fitted.evaluation.error)
    if not predictor.target.classes:
        nearest = predictor.training.targets[predictor.neighbors(test.features, 1)[1][:, 0]]
        assert curve.test.errors[0] < error(nearest, test.targets) ** 0.5  # It has been moved.


def test_the_voters_and_their_adjustments_sum_to_the_answer(case):
    model, rows = case
    voters, predictor = model.explain(rows[:300]), model._fitted.predictor
    has_classes = bool(predictor.target.classes)
    votes = voters["y"] == voters["prediction"] if has_classes else voters["y"]
    sums = (voters["weight"] * (votes + voters["adjustment"])).groupby(voters["row"]).sum()
    assert len(voters) == 300 * model.k and voters["adjustment"].abs().mean() > 0.01
    if has_classes:  # A probability also holds a little of the prior.
        assert np.allclose(sums, model.predict_proba(rows[:300]).max(1), atol=predictor.smoothing)
    else:
        assert np.allclose(sums, model.predict(rows[:300]), atol=1e-12)


def test_an_explanation_searches_once(case, monkeypatch):
    (model, rows), searches, search = case, [], Predictor.neighbors
    found = model._predict(model._open(rows[:20], {}))
    answers = found.predictor.answer(found.rows)
    monkeypatch.setattr(Predictor, "neighbors", lambda *a: searches.append(1) or search(*a))
    assert found.predictor.adjustments(found.rows, answers).any()
    assert len(searches) == (found.predictor.depth > model.k)


@pytest.mark.parametrize("case", ["values"], indirect=True)
def test_a_local_fit_that_has_no_share_is_not_computed(case, monkeypatch):
    predictor, test = case[0]._fitted.predictor, case[0]._fitted.test
    ensemble = replace(predictor.ensemble, mix=replace(predictor.ensemble.mix, blend=0.0))
    monkeypatch.delattr(LocalFit, "shifts")
    answers = [
        replace(predictor, ensemble=ensemble, vote=replace(predictor.vote, local_fit=fit))
        .answer(test.features)
        .values
        for fit in (LocalFit(), LocalFit(5, 0.3, 0.5))
    ]
    assert np.array_equal(*answers)


def test_a_row_has_the_same_answer_in_any_batch_and_after_saving(case, tmp_path):
    model, rows = case
    model.save(tmp_path / "model")
    loaded = vicinal.load(tmp_path / "model")
    method = "predict_proba" if model._fitted.schema.target.classes else "predict"
    together = getattr(model, method)(rows)
    for part in (slice(7, 8), slice(1400, 1433), slice(None)):
        assert np.array_equal(getattr(loaded, method)(rows[part]), together[part])


def test_the_summary_says_how_much_the_trend_counts(case):
    model, _ = case
    share = model.to_dict()["model"]["trend_share"]
    assert f"gradient boosting (weight {share:.0%})" in " ".join(str(model).split())


def test_training_rows_that_are_left_out_do_no_better_than_new_ones():
    """Noise that the trees have learned by heart would show as a lower error."""
    table = rules(1200, "values")
    table["y"] += np.random.default_rng(2).normal(size=len(table))
    model = vicinal.fit(table, target="y", refit=True)
    own = model._fitted.training.lines - 1
    assert model._fitted.predictor.trend_share
    answers = model.predict(table, leave_one_out=True)[own]
    assert np.mean((answers - table["y"].to_numpy()[own]) ** 2) > 1.09  # the noise alone
    curve = error_against_k(ReportContext(model._fitted))
    assert curve.training.errors[curve.ks.index(model.k)] ** 2 > 1.09


def test_sets_and_intervals_keep_their_coverage(case):
    model, rows = case
    if model._fitted.schema.target.classes:
        covered = [y in own for y, own in zip(rows["y"], model.predict_set(rows, 0.9), strict=True)]
    else:
        low, high = model.predict_interval(rows, 0.9).T
        covered = (low <= rows["y"]) & (rows["y"] <= high)
    assert 0.86 < np.mean(covered) < 0.98


def test_reasons_name_the_columns_that_decide(case):
    model, rows = case
    assert model.reasons(rows[:100], 1)["column"].isin([*"abcdef", "shop"]).mean() > 0.9


def test_a_class_that_is_added_later_is_not_overruled():
    model, new = vicinal.fit(rules(1200, "two"), target="y"), rules(120, "two", seed=3)
    new = new.assign(a=new["a"] / 5 + 9, f=new["f"] / 5 + 9, y="other")
    bigger, rows = model.add(new[:100]), rules(300, "two", seed=4)
    plain = replace(bigger._fitted.saved, ensemble=None)
    voted = plain.answer(bigger._predict(bigger._open(new[100:], {})).rows, with_shares=True)
    assert np.allclose(bigger.predict_proba(new[100:]), plain.probabilities(voted))
    assert np.mean(bigger.predict(new[100:]) == "other") > 0.7
    assert np.mean(bigger.predict(rows) == model.predict(rows)) > 0.95


def test_a_category_that_is_added_later_is_not_overruled():
    model = vicinal.fit(rules(1200, "values"), target="y")
    new = rules(200, "values", seed=3).assign(shop="airport", y=lambda rows: rows["y"] + 10)
    bigger, rows = model.add(new[:100]), rules(300, "values", seed=4)
    assert error(bigger.predict(new[100:]), new["y"][100:]) < 4
    assert error(bigger.predict(rows), rows["y"]) < 1.2 * error(model.predict(rows), rows["y"])


def test_rows_that_join_after_a_split_by_time_keep_their_times(tmp_path):
    table = rules(900, "values").assign(day=pd.date_range("2020-01-01", periods=900))
    table["y"] += np.arange(900) / 100
    (fitted := vicinal.fit(table, target="y", time="day")).save(tmp_path / "model")
    for model in (fitted, vicinal.load(tmp_path / "model")):
        saved = model._fitted.saved
        assert saved.ensemble.encoder.limits.max() == table["day"].max().timestamp()


def test_a_few_years_of_many_rows_are_learned():
    table = rules(2100, "two").assign(year=2020 + np.arange(2100) // 525)
    assert vicinal.fit(table, target="y", time="year").evaluation.error < 0.15


def test_a_row_outside_the_sample_is_answered_by_the_member_that_lacks_its_group(monkeypatch):
    monkeypatch.setattr(tuning, "MOST_ROWS", 400)
    table = rules(1200, "values").assign(visit=np.arange(1200) // 4)
    fitted = vicinal.fit(table, target="y", group="visit")._fitted
    members = pd.Series(fitted.predictor.ensemble.left_out).groupby(fitted.separation.groups)
    assert members.nunique().max() == 1 and {0, 1, 2, 3} <= {*members.first()}


def test_a_pickle_in_read_only_memory_predicts(case, tmp_path):
    model, rows = case
    model.save(tmp_path / "model")
    loaded = vicinal.load(tmp_path / "model")
    loaded.predict(rows[:1])
    joblib.dump(loaded, tmp_path / "pickle")
    mapped = joblib.load(tmp_path / "pickle", mmap_mode="r")
    assert np.array_equal(mapped.predict(rows), model.predict(rows))


def test_a_saved_model_predicts_without_the_libraries_for_learning(case, tmp_path):
    model, rows = case
    model.save(tmp_path / "model")
    rows[:3].to_csv(tmp_path / "rows.csv", index=False)
    program = (
        "import sys, vicinal; vicinal.load('model').predict('rows.csv');"
        "assert not {'sklearn', 'torch', 'numba'} & {*sys.modules}"
    )
    assert not subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("trends/0/columns", lambda each: each + 500),
        ("trends/1/leaves", lambda each: each[:, :32]),
        ("trends/2/thresholds", lambda each: each[1:]),
        ("trends/0/start", lambda each: np.r_[each, each]),
        ("networks/0/second", lambda each: each[:, :8]),
        ("networks/3/first", lambda each: each * np.nan),
        ("inputs/columns", lambda each: each - 1),
        ("left_out", lambda each: each + 4),
    ],
)
def test_an_edited_ensemble_is_refused(case, tmp_path, name, edit):
    """The kernels check no index, so a file must not be able to send them outside an array."""
    case[0].save(path := tmp_path / "model")
    archive, name = read_archive(path, "model", 3), f"ensemble/{name}"
    write_archive(
        path, archive._replace(arrays={**archive.arrays, name: edit(archive.arrays[name])})
    )
    with pytest.raises(vicinal.InputError, match="damaged"):
        vicinal.load(path)


@pytest.mark.parametrize("kind", ["group", "time"])
def test_groups_and_time_order_bind_every_member(monkeypatch, kind):
    table, splits = rules(900, "values").assign(visit=np.arange(900) // 6), []
    for name in ("learn_network", "learn_trend"):
        learn, at = getattr(tuning, name), 4 if name == "learn_network" else 2

        def watched(*given, learn=learn, at=at):
            splits.append((given[0], *given[at : at + 2]))
            return learn(*given)

        monkeypatch.setattr(tuning, name, watched)
    vicinal.fit(table, target="y", **{kind: "visit"})
    assert len(splits) == 8
    for training, known, held_out in splits:
        assert not np.isin(training.groups[held_out], training.groups[known]).any()
        if kind == "time":
            assert training.times[known].max() < training.times[held_out].min()
        else:
            assert np.bincount(training.groups).min() == 6


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(x, marks=pytest.mark.slow) for x in range(1, 5))]
)
def test_a_quiet_weekend_at_the_end_does_not_decide_monday(seed):
    """A room is in use when it is bright. All rows for days before the test find it empty."""
    rng, hours = np.random.default_rng(seed), np.arange(1500) / 10
    in_use = (np.abs(hours % 24 - 13) < 5) & ((hours < 72) | (hours > 120))
    drifts = rng.normal(size=(1500, 4)).cumsum(axis=0)
    table = pd.DataFrame(drifts, columns=[*"abcd"]).assign(
        light=in_use + 0.22 * rng.normal(size=1500),
        when=pd.Timestamp("2024-01-03") + pd.to_timedelta(hours, "h"),
        y=in_use,
    )
    assert vicinal.fit(table, target="y", time="when", trust=["light"]).evaluation.error < 0.06


def test_an_ensemble_that_loses_on_held_out_rows_is_dropped():
    X = np.random.default_rng(0).normal(size=(400, 2))
    X[:200] += 50
    assert vicinal.fit(X, X[:, 0] > 25, split="random")._fitted.predictor.ensemble is None


def test_the_number_of_threads_changes_nothing(monkeypatch):
    table, answers = rules(400, "values"), []
    for threads in (1, 3):
        monkeypatch.setattr(tuning, "thread_count", lambda _, threads=threads: threads)
        answers.append(vicinal.fit(table, target="y").predict(table))
    assert np.array_equal(*answers)


def test_a_skewed_target_is_learned_by_its_logarithm(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (3000, 5))
    y = np.exp(1.2 * X.sum(axis=1) + 0.05 * rng.normal(size=len(X)))

    def squared_error():
        return error(vicinal.fit(X[:1000], y[:1000]).predict(X[1000:]), y[1000:])

    with_logarithm = squared_error()
    monkeypatch.setattr(TrainingSet, "log_offset", 0.0)
    assert with_logarithm < 0.8 * squared_error()


def test_neural_distances_learn_which_words_matter():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice([*"abcdefghijklmnop"], 4)) for _ in range(206)]
    labels = rng.integers(2, size=700)
    texts = [" ".join([*rng.choice(words[6:], 12), words[rng.integers(3) + 3 * y]]) for y in labels]
    model = vicinal.fit(pd.DataFrame({"text": texts, "y": labels}), target="y")
    assert model.evaluation.error < 0.03 < plain_error(model)


def test_neural_distances_serve_pictures():
    """The class is whether two spots agree, which no linear map of the pixels shows."""
    rng = np.random.default_rng(0)
    pictures, spots = rng.integers(120, size=(1500, 8, 8)), rng.integers(2, size=(2, 1500))
    pictures[:, 0, :3] += 70 * spots[0, :, None]
    pictures[:, 7, :3] += 70 * spots[1, :, None]
    model = vicinal.fit(pictures.astype(np.uint8), spots[0] == spots[1])
    assert model._fitted.predictor.neural_share and model.evaluation.error <= plain_error(model)


# The parts, against slow and plain versions


def training_set(targets, n_classes):
    rows = Features(np.zeros((len(targets), 1)), np.empty((len(targets), 0), np.int32))
    return TrainingSet(rows, targets, n_classes, np.arange(len(targets)))


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_a_trend_is_the_sum_of_its_leaves_and_finds_a_rule(n_classes):
    rng = np.random.default_rng(n_classes)
    X = rng.integers(20, size=(1500, 7)).astype(np.float32)
    y = (X[:, 0] > 6) * (1 + (X[:, 5] // 5).astype(int)) % (n_classes or 5)
    training = training_set(y if n_classes else y - 9.0, n_classes)
    trend = learn_trend(training, X, np.arange(1000), np.arange(1000, 1300), rng)
    scores = np.tile(trend.start, (200, 1))
    for columns, thresholds, leaves in zip(
        trend.columns, trend.thresholds, trend.leaves, strict=True
    ):
        nodes = np.ones(200, int)
        while nodes[0] < len(leaves):
            nodes = 2 * nodes + (X[1300 + np.arange(200), columns[nodes]] > thresholds[nodes])
        scores += leaves[nodes - len(leaves)]
    found = trend.at(X[1300:], 1.0)
    if n_classes:
        powers = np.exp(np.c_[np.zeros(200), scores] if n_classes == 2 else scores)
        assert np.allclose(found, powers / powers.sum(axis=1, keepdims=True))
        assert np.array_equal(found.argmax(axis=1), y[1300:])
    else:
        assert np.allclose(found, trend.offset + trend.spread * scores)
        assert np.abs(found[:, 0] - (y[1300:] - 9)).mean() < 0.02


def test_neural_weights_are_the_mean_of_each_distance_s_own():
    rng = np.random.default_rng(0)
    queries, voters = (rng.normal(size=(n, 3, 32)).astype(np.float32) for n in (9, 50))
    indices, factors = rng.integers(50, size=(9, 20)), rng.uniform(1, 3, (9, 20))
    distances = np.linalg.norm(voters[indices] - queries[:, None], axis=-1)
    each = (distances + 2.5) ** -8.0 * factors[..., None]
    expected = (each / each[:, :15].sum(axis=1, keepdims=True)).mean(axis=-1)
    found = neural_weights(queries, voters, indices, factors, Mix(15, 1.0, 8, 2.5))
    assert np.allclose(found, expected, rtol=1e-4)


def test_backpropagation_gives_the_slope_of_the_soft_vote_s_loss():
    rng, size = np.random.default_rng(0), network.Size(16, 8, 1)
    inputs, labels = rng.normal(size=(60, 5)).astype(np.float32), rng.integers(2, size=60)
    weights, slopes = network._Weights(5, size), network._Weights(5, size)
    weights.all[:] = 0.2 * rng.normal(size=len(weights.all))
    vote, rows, kept = (
        SoftVote(training_set(labels, 2), "euclidean", 16),
        np.arange(60),
        np.ones(8, "f4"),
    )
    weights.backpropagate(inputs, kept, vote, rows, 20, slopes)

    shaped = weights.first, weights.bias, weights.second, weights.gates, weights.scale

    def loss(step):
        moved, parts = weights.all + step, [each.size for each in shaped]
        first, bias, second, gates, scale = map(
            np.reshape, np.split(moved, np.cumsum(parts)[:-1]), [each.shape for each in shaped]
        )
        both = inputs @ (first * np.exp(gates))
        vectors = (both[:, :16] + np.maximum(both[:, 16:] + bias, 0) @ second) * np.exp(scale)
        near = np.exp(-np.linalg.norm(vectors[:20, None] - vectors, axis=-1)) * (1 - np.eye(20, 60))
        shares = (near * (labels[:20, None] == labels)).sum(axis=1) / near.sum(axis=1)
        return -np.log(shares + 0.01).mean()

    for step in 1e-7 * rng.normal(size=(5, len(weights.all))):
        assert (loss(step) - loss(-step)) / 2 == pytest.approx(slopes.all @ step, rel=0.01)
