"""Reasons, and answering the training rows without themselves."""

import numpy as np
import pandas as pd
import pytest
from customers import customers
from pictures import write_classes

import vicinal

OLD, _ = customers(1500)
NEW, _ = customers(200, seed=1)


@pytest.fixture(scope="module")
def model():
    return vicinal.fit(OLD)


def test_the_reasons_of_a_sum_are_its_terms():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-1, 1, (1600, 2)), columns=["a", "b"])
    frame["kind"] = rng.choice(["up", "down"], 1600, p=[0.4, 0.6])
    terms = pd.DataFrame(
        {"a": 3 * frame["a"], "b": -frame["b"], "kind": 2.0 * (frame["kind"] == "up")}
    )
    frame["y"] = terms.sum(axis=1) + rng.normal(0, 0.3, 1600)
    found = vicinal.fit(frame[100:]).reasons(frame[:100])
    assert list(found) == ["row", "column", "value", "effect"]
    assert found["value"].tolist() == [
        frame.at[row, name] for row, name in found[["row", "column"]].values
    ]
    effects = found.pivot(index="row", columns="column", values="effect")
    assert (effects - (terms - terms.mean())[:100]).abs().mean().max() < 0.12
    assert (found["effect"].abs().groupby(found["row"]).diff().dropna() <= 0).all()


def test_the_commonest_category_can_be_a_reason_and_is_put_in_words(model):
    rows = [
        {"contract": "monthly", "tenure": 12, "charges": 70},
        {"contract": "weekly", "tenure": None, "charges": 70},
    ]
    table = model.predict_table(rows, reasons=True, keep=[])
    assert list(table) == ["prediction", "reason_1", "reason_2", "reason_3"]
    effects = model.reasons(rows[:1]).set_index("column")["effect"]
    assert table["prediction"][0] == "Yes" and min(effects["contract"], effects["tenure"]) > 0.15
    phrases = {table["reason_1"][0], table["reason_2"][0]}
    assert f"contract is monthly (+{round(100 * effects['contract'])} points for Yes)" in phrases
    # An empty cell acts much like a usual one, so it moves only some answers by a whole point.
    table = model.predict_table(NEW.assign(tenure=np.nan), reasons=True, keep=[])
    assert "tenure is empty" in " ".join([*table["reason_2"], *table["reason_3"]])
    assert "an unseen category" in model.reasons(rows[1:])["value"].tolist()


def test_a_rows_reasons_do_not_depend_on_its_batch(model):
    whole = model.reasons(NEW, 2)
    assert model.reasons(NEW[7:8], 2)["effect"].tolist() == whole["effect"][14:16].tolist()


def test_texts_and_dates_are_reasons_as_whole_columns():
    rng = np.random.default_rng(0)
    words = np.array(
        [
            "the",
            "box",
            "came",
            "late",
            "and",
            "was",
            "fine",
            "or",
            "not",
            "very",
            "good",
            "at",
            "all",
            "for",
            "us",
        ]
    )
    angry = rng.random(500) < 0.3
    notes = [" ".join(rng.choice(words, 8)) + " refund please" * int(each) for each in angry]
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(700, size=500), "D")
    frame = pd.DataFrame({"note": notes, "day": days, "y": angry ^ (rng.random(500) < 0.1)})
    found = vicinal.fit(frame[40:]).reasons(frame[:40][angry[:40]], 1)
    assert {*found["column"]} == {"note"} and found["effect"].min() > 0.2


def test_pictures_have_neighbors_in_place_of_reasons(tmp_path):
    folder = write_classes(tmp_path)
    with pytest.raises(vicinal.InputError, match="no single column is a reason"):
        vicinal.fit(folder).reasons(folder)


def test_the_table_lists_only_the_nearest_five_voters(model):
    cells, everyone = model.predict_table(NEW[:1], explain=True), model.explain(NEW[:1])
    assert model.k == len(everyone) > 5
    assert cells["neighbor_lines"][0] == "|".join(map(str, everyone["line"][:5]))


def test_training_rows_are_noticed_in_any_order(model, capsys):
    for rows in (OLD, OLD.sample(40, random_state=0)):
        model.predict(rows)
        assert "`leave_one_out=True` answers each without itself" in capsys.readouterr().err
    model.predict(NEW), model.predict(OLD, leave_one_out=True)
    assert not capsys.readouterr().err


def test_leaving_out_removes_a_row_and_its_copies_and_changes_no_new_row():
    frame = OLD[["tenure", "charges", "churn"]][:500]
    model = vicinal.fit(pd.concat([frame, frame[:30]]))
    usual, without = (model.explain(frame, leave_one_out=each) for each in (False, True))
    is_own = usual["distance"] == 0
    assert is_own.sum() > 350 and without["distance"].min() > 0
    for row in range(60):
        others = usual["line"][(usual["row"] == row) & ~is_own].tolist()
        assert without["line"][without["row"] == row].tolist()[: len(others)] == others
    assert np.array_equal(model.predict_proba(NEW, leave_one_out=True), model.predict_proba(NEW))


def test_a_rows_own_label_reaches_it_by_no_category_and_no_group():
    rng = np.random.default_rng(0)
    zips, n = rng.integers(150, size=1200), 1200
    signal = rng.normal(size=150)[zips] + rng.normal(size=n)
    frame = pd.DataFrame({"zip": [f"z{each}" for each in zips], "x": rng.normal(size=n)})
    frame["y"] = signal + frame["x"] > 0
    model = vicinal.fit(frame[:800], split="random")
    assert model._fitted.saved.distance.has_target_means
    errors = [
        np.mean(model.predict(rows, leave_one_out=True) != rows["y"])
        for rows in (frame[:800], frame[800:])
    ]
    assert np.mean(model.predict(frame[:800]) != frame["y"][:800]) < errors[0] - 0.03
    assert errors[0] > errors[1] - 0.04
    grouped = vicinal.fit(frame, group="zip", refit=True)
    neighbors = grouped.explain(frame, leave_one_out=True)
    assert (zips[neighbors["row"]] != zips[neighbors["line"] - 1]).all()


def test_in_a_coarse_table_only_the_row_itself_is_left_out(capsys):
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(400, 2))
    model = vicinal.fit(X, (X.sum(axis=1) > 3) ^ (rng.random(400) < 0.2))
    model.predict(rng.integers(4, size=(400, 2)))
    assert not capsys.readouterr().err
    model.predict(X)
    assert "leave_one_out" in capsys.readouterr().err
    neighbors = model.explain(X, leave_one_out=True)
    assert (neighbors["line"] != neighbors["row"] + 1).all()
    assert (neighbors["distance"][neighbors["rank"] == 1] == 0).all()


def test_leaving_out_serves_every_column_of_the_table():
    model = vicinal.fit(OLD[:900], min_recall={"Yes": 0.8})
    options = {"proba": True, "coverage": 0.8, "reasons": True, "explain": True}
    table = pd.DataFrame(model.predict_table(OLD[:900], leave_one_out=True, **options))
    assert 0.75 < (table["prediction"][table["churn"] == "Yes"] == "Yes").mean() < 0.99
    assert not table["neighbor_distances"].str.startswith("0|").any()
