"""The learned distance, as `vicinal.fit` uses it."""

import numpy as np
import pandas as pd
import pytest

import vicinal
from vicinal.base.archive import read_archive, write_archive
from vicinal.model.storage import FORMAT


def noise(n, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(n, columns))


def described(model):
    return model.to_dict()["model"]


def mixed(n, seed=0):
    """Numbers with gaps, a category and a text, each of which moves the value."""
    rng = np.random.default_rng(seed)
    x, shop, happy = rng.normal(size=(n, 3)), rng.integers(30, size=n), rng.random(n) < 0.5
    filler = rng.choice([f"w{a}{b}" for a in "abcdefgh" for b in "abcdefgh"], (n, 6))
    frame = pd.DataFrame(x, columns=["a", "b", "c"])
    frame["shop"] = [f"shop {i}" for i in shop]
    frame["review"] = [
        " ".join([*words, "truly lovely treat" if good else "simply awful mess"])
        for words, good in zip(filler, happy, strict=True)
    ]
    frame["value"] = x[:, 0] - x[:, 1] + np.sin(shop) + 3 * happy + 0.1 * rng.normal(size=n)
    frame.loc[rng.random(n) < 0.05, "b"] = np.nan
    return frame


@pytest.fixture(scope="module")
def whole():
    return vicinal.fit(mixed(1500))


def test_useless_columns_lose_their_weight():
    X = noise(1500, 20)
    model = vicinal.fit(X, X[:, 3] * X[:, 7] > 0)
    assert set(list(described(model)["column_weights"])[:2]) == {"4", "8"}
    assert model.evaluation.error < 0.08


def test_a_linear_map_finds_an_oblique_direction():
    X = noise(3000, 8)
    model = vicinal.fit(X, np.floor(X.sum(axis=1) / 3) % 2)
    assert described(model)["scaling"] == "mapped"
    assert model.evaluation.error < 0.1


def test_an_outlier_does_not_flatten_its_column():
    X = noise(800, 3)
    y = X[:, 0] > 0
    X[::100, 0] = 1e12
    assert vicinal.fit(X, y).evaluation.error < 0.06


def test_a_missing_cell_can_be_the_signal():
    X = noise(800, 3)
    y = X[:, 1] > 0
    X[y, 0], X[:, 1] = np.nan, noise(800, 1, seed=1)[:, 0]
    X[~y, 0] = np.round(X[~y, 0])
    assert vicinal.fit(X, y, trust=1).evaluation.error < 0.03


@pytest.mark.parametrize(
    "classes",
    [pytest.param(2, marks=pytest.mark.slow), 5, pytest.param(20, marks=pytest.mark.slow)],
)
@pytest.mark.usefixtures("quick_fit")
def test_hundreds_of_levels_count_by_their_targets(classes):
    rng = np.random.default_rng(0)
    level = rng.integers(200, size=3000)
    frame = pd.DataFrame({"kind": [f"k{i}" for i in level], "x": rng.normal(size=3000)})
    frame["y"] = [f"class {i}" for i in rng.integers(classes, size=200)[level]]
    model = vicinal.fit(frame, target="y", split="random", trust="kind")
    assert model.evaluation.error < 0.03
    assert model._fitted.predictor.distance.width < 25


def test_a_level_mean_does_not_leak_its_own_rows_labels():
    # Each level has three rows, so its mean would seem to predict them.
    X = noise(1800, 2)
    frame = pd.DataFrame({"kind": [f"k{i // 3}" for i in range(1800)], "x": X[:, 0]})
    frame["y"] = X[:, 0] + 0.7 * X[:, 1] > 0
    model = vicinal.fit(frame, target="y", split="random")
    assert "kind" in model.to_dict()["columns"]["used"]
    assert model.evaluation.error < 0.25  # the best possible is 0.194


def test_a_local_fit_follows_a_trend_between_sparse_rows():
    X = noise(600, 6)
    model = vicinal.fit(X, X.sum(axis=1))
    assert described(model)["plane"]
    assert model.evaluation.error < 0.25
    assert model.predict(np.full((1, 6), 1e300)) <= X.sum(axis=1).max()


@pytest.mark.slow
def test_small_tables_do_as_well_as_with_plain_scaling(monkeypatch):
    def mean_error():
        errors = []
        for seed in range(20):
            # All columns matter equally, so there is nothing to gain.
            X = noise(1150, 6, seed) + np.arange(1150)[:, None] % 2
            y = np.arange(1150) % 2
            errors.append(vicinal.fit(X[:150], y[:150], test=X[150:], test_labels=y[150:]))
        return np.mean([model.evaluation.error for model in errors])

    learned = mean_error()
    monkeypatch.setattr("vicinal.learning.distances.weighted._FEWEST_TO_WEIGH", 10**9)
    assert learned < mean_error() + 0.005


@pytest.mark.usefixtures("quick_fit")
def test_balanced_classes_weigh_the_vote():
    X = noise(3000, 2)
    y = X[:, 0] + 0.7 * X[:, 1] > 2
    plain, balanced = (vicinal.fit(X[:, :1], y, class_weight=w) for w in (None, "balanced"))
    Q = noise(4000, 2, seed=1)
    rare = Q[Q[:, 0] + 0.7 * Q[:, 1] > 2, :1]
    assert balanced.predict(rare).mean() > 0.75 > plain.predict(rare).mean()
    lines = balanced.explain(rare[:1])
    share = lines["weight"][lines.iloc[:, 6].astype(bool)].sum()
    chance, prior = balanced.predict_proba(rare[:1])[0, 1], balanced._fitted.training.targets.mean()
    assert share == pytest.approx(1 / (1 + (1 - chance) / chance * prior / (1 - prior)), abs=0.005)


def test_text_alone_is_compared_by_cosine():
    frame = mixed(400)
    frame = pd.DataFrame({"review": frame["review"], "good": frame["review"].str.contains("treat")})
    model = vicinal.fit(frame, target="good")
    assert described(model)["metric"] == "cosine"
    answers = model.predict({"review": ["A LOVELY treat!", "awful", "", "unheard"]})
    assert answers[:2].tolist() == [True, False]


@pytest.mark.slow
@pytest.mark.parametrize("drop", ["review", ["a", "b"]])
def test_text_counts_beside_numbers_and_categories(whole, drop):
    assert whole.evaluation.error < 0.7 * vicinal.fit(mixed(1500), drop=drop).evaluation.error


def test_useless_text_does_no_harm():
    frame = mixed(1000)
    frame["value"] = frame["a"] > 0
    assert vicinal.fit(frame, trust="a").evaluation.error < 0.04


@pytest.mark.parametrize("drop", [[], ["review"], ["a", "b", "c", "shop"]])
def test_an_answer_depends_on_neither_its_batch_nor_saving(whole, tmp_path, monkeypatch, drop):
    model = vicinal.fit(mixed(600), drop=drop) if drop else whole
    rows = mixed(60, seed=1)
    rows.loc[0, "shop"] = "unseen"
    together = model.predict(rows)
    assert together.tolist() == [model.predict(rows[i : i + 1])[0] for i in range(60)]
    model.save(tmp_path / "model")
    monkeypatch.setattr("vicinal.learning.predictor._ROWS_PER_BLOCK", 7)
    monkeypatch.setattr("vicinal.learning.predictor._BALLOTS_IN_CACHE", 3 * model.k)
    monkeypatch.setattr("vicinal.learning.predictor._SECONDS_PER_BALLOT", 1)
    assert np.array_equal(vicinal.load(tmp_path / "model").predict(rows), together)


@pytest.mark.parametrize(("others", "scaling"), [(1000, "z-score"), (0.001, "shared")])
def test_the_plain_scaling_that_predicts_better_is_chosen(monkeypatch, others, scaling):
    monkeypatch.setattr("vicinal.learning.distances.weighted._FEWEST_TO_WEIGH", 10**9)
    X = noise(400, 6)
    assert described(vicinal.fit(X * [1, *[others] * 5], X[:, 0] > 0))["scaling"] == scaling


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.slow
def test_chance_seldom_unseats_z_scores(task):
    # The target is pure noise, so no distance is better.
    models = [
        vicinal.fit(X[:, :3] * [1, 30, 1000], np.sign(X[:, 3]), task=task)
        for X in (noise(200, 4, seed) for seed in range(30))
    ]
    assert sum(described(model)["scaling"] != "z-score" for model in models) <= 9


def test_large_data_is_tuned_on_a_sample(monkeypatch):
    monkeypatch.setattr("vicinal.learning.tuning.MOST_QUERIES", 40)
    X = noise(300, 3)
    assert vicinal.fit(X, X[:, 0] > 0)._fitted.tuning.queries == 40


EDITS = {
    "an unknown power": lambda content, _: content["vote"].update(power=3),
    "too large a fit": lambda content, _: content["vote"]["local_fit"].update(neighbors=10**6),
    "a lost term": lambda content, _: content["distance"]["vocabulary"]["terms"][0].pop(),
    "a lost array": lambda _, arrays: arrays.pop("distance/matrix"),
    "a stray mean": lambda _, arrays: arrays["distance/mean_columns"].fill(7),
    "a stray flag": lambda _, arrays: arrays["distance/flagged"].fill(7),
    "a negative weight": lambda _, arrays: arrays["distance/weights"].fill(-1),
    "a missing height": lambda _, arrays: arrays["distance/heights"].fill(np.nan),
    "a map of another size": lambda _, arrays: arrays.update({"distance/matrix": np.eye(99)}),
}


@pytest.fixture(scope="module")
def saved(whole, tmp_path_factory):
    path = tmp_path_factory.mktemp("distance") / "model"
    whole.save(path)
    return path


@pytest.mark.parametrize("edit", EDITS)
def test_a_distance_whose_parts_do_not_fit_is_damaged(saved, tmp_path, edit):
    archive = read_archive(saved, "model", FORMAT)
    EDITS[edit](archive.content, archive.arrays)
    write_archive(tmp_path / "edited", archive)
    with pytest.raises(vicinal.InputError, match="damaged"):
        vicinal.load(tmp_path / "edited")
