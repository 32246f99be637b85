"""`Model.predict_table` agrees with the other methods, and with the command."""

import numpy as np
import pandas as pd
import pytest
from commands import run_vicinal
from tables import shop_rows, write

import vicinal
from vicinal.learning.predictor import Predictor


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return write(tmp_path_factory.mktemp("table") / "shop.csv", shop_rows())


@pytest.fixture(scope="module")
def model(shop):
    return vicinal.fit(shop)


def test_the_columns_are_what_the_other_methods_give(shop, model):
    frame = pd.read_csv(shop)
    table = model.predict_table(frame, proba=True, coverage=0.8, unknown=0.2)
    chances = [f"probability_{label}" for label in model.classes]
    assert list(pd.DataFrame(table)) == [*frame, "prediction", *chances, "prediction_set"]
    assert np.array_equal(table["amount"], frame["amount"])
    assert np.array_equal(table["prediction"], model.predict(frame, unknown=0.2))
    assert np.array_equal(pd.DataFrame(table)[chances], model.predict_proba(frame))
    sets = model.predict_set(frame, 0.8)
    assert [list(each) for each in table["prediction_set"]] == sets
    assert [(len(s), str(s)) for s in table["prediction_set"]] == [
        (len(s), "|".join(s)) for s in sets
    ]
    assert table.drawing is None


def test_a_regression_gets_its_interval_and_neighbors_from_one_search(shop, monkeypatch):
    model = vicinal.fit(shop, target="change")
    ends = model.predict_interval(shop, 0.8)  # This also calibrates.
    searches, answer = [], Predictor.answer
    monkeypatch.setattr(Predictor, "answer", lambda *a, **k: searches.append(1) or answer(*a, **k))
    table = model.predict_table(shop, coverage=0.8, explain=True)
    assert np.array_equal(np.column_stack([table["lower"], table["upper"]]), ends)
    assert len(searches) == 1


@pytest.mark.parametrize(
    ("keep", "names"), [((), []), ("city", ["city"]), (["City", "amount"], ["city", "amount"])]
)
def test_keep_names_the_columns_to_copy(shop, model, keep, names):
    assert list(model.predict_table(shop, keep=keep)) == [*names, "prediction"]


def test_a_copied_column_gives_way_to_an_added_one(shop, model):
    table = model.predict_table(pd.read_csv(shop).assign(prediction=7), keep="prediction")
    assert list(table) == ["prediction (2)", "prediction"]
    assert (table["prediction (2)"] == 7).all()


def test_the_command_writes_the_table_and_spells_its_flags(shop, model, tmp_path, capsys):
    model.save(tmp_path / "m")
    command = ["predict", tmp_path / "m", shop]
    header = run_vicinal(capsys, [*command, "--explain"]).out.partition("\n")[0]
    assert header.split(",") == list(model.predict_table(shop, explain=True))
    assert "those to --keep." in run_vicinal(capsys, [*command, "--keep", "size"], 2).err
    with pytest.raises(vicinal.InputError, match="those to `keep`"):
        model.predict_table(shop, keep="size")
    with pytest.raises(vicinal.InputError, match="not pictures"):
        model.predict_table(shop, show=True)
