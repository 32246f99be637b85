import csv
import json

import numpy as np
import pytest
from commands import run_vicinal

import vicinal

pytestmark = pytest.mark.usefixtures("approximate_when_small")


def vectors(count, seed=0):
    rng = np.random.default_rng(seed)
    causes = rng.normal(size=(count, 20))
    values = causes @ np.random.default_rng(99).normal(size=(20, 64))
    return values.astype(np.float32), causes.sum(axis=1) + rng.normal(size=count) > 0


@pytest.mark.parametrize(
    "kind",
    [
        vicinal.KNeighborsClassifier,
        vicinal.KNeighborsRegressor,
        vicinal.KNeighborsClassifierCV,
        vicinal.KNeighborsRegressorCV,
        vicinal.KNeighborsTransformer,
        vicinal.NearestNeighbors,
    ],
)
def test_an_estimator_freezes_its_search_at_fit(kind):
    (X, y), (new, _) = vectors(4000), vectors(300, seed=1)
    estimator = kind(search_recall=0.8).fit(X, y)
    found = estimator.kneighbors(new)[1]
    true = vicinal.Index(X).query(new, found.shape[1])[1]
    assert 0.8 <= (found[:, :, None] == true[:, None]).any(axis=2).mean() < 1
    assert np.array_equal(estimator.kneighbors(new[7:30])[1], found[7:30])
    bound = estimator.recall_bound_
    assert (bound.basis, bound.k) == ("training rows", found.shape[1])


@pytest.mark.parametrize("ensemble", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_certified_search_is_the_saved_one(tmp_path, capsys, request, ensemble):
    if not ensemble:
        request.getfixturevalue("plain_vote")
    (X, y), (test, truth) = vectors(4000), vectors(600, seed=1)
    np.savez(tmp_path / "train.npz", X=X, y=y)
    np.savez(tmp_path / "test.npz", X=test, y=truth)
    common = "fit", tmp_path / "train.npz", "--test", tmp_path / "test.npz", "--no-report", "--json"
    out, _ = run_vicinal(capsys, [*common, "--search-recall", "0.5", "--out", tmp_path / "rough"])
    run_vicinal(capsys, [*common, "--out", tmp_path / "exact"])
    result, rough, exact = (
        json.loads(out),
        *(vicinal.load(tmp_path / n) for n in ("rough", "exact")),
    )
    answers = np.concatenate([rough.predict(part) for part in np.split(test, 60)])
    assert np.mean(answers != truth) == result["test"]["error"]
    assert (answers != exact.predict(test)).any()
    assert result["model"]["search"]["bound"] >= 0.5 and "The test used this same" in str(rough)


def test_neighbors_states_its_recall(tmp_path, capsys):
    np.save(path := tmp_path / "rows.npy", vectors(3000)[0])
    out, notices = run_vicinal(capsys, ["neighbors", path, "--recall", "0.8", "-k", "3"])
    assert len(list(csv.DictReader(out.splitlines()))) == 9000
    assert "With 95% confidence, the search finds at least" in notices
    assert (
        "always exact"
        in run_vicinal(capsys, ["neighbors", path, "--recall", "0.8", "--radius", "1"], 2).err
    )
    assert "For 95%" in run_vicinal(capsys, ["neighbors", path, "--recall", "95"], 2).err
