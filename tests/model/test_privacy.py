"""What a model file, its page and its exports hold of the data, and what they must not."""

import json

import numpy as np
import pandas as pd
import pytest
from pictures import write_classes
from tables import shop_rows, write
from tiny_models import text_model

import vicinal
from vicinal.learning.distances import weighted
from vicinal.model import fitting

STREETS = [f"Qx{a}{b}" for a in "abcdefgh" for b in "stuvw"]
TOPICS = {"sea": "wave tide salt fish boat coral", "farm": "barn goat plow milk hen wheat"}


def people(n, seed=0):
    """The outcome follows `dose` and `ward`. All else is noise that tells who a row is."""
    rng = np.random.default_rng(seed)
    dose, ward = rng.normal(size=n), rng.choice(["east", "west", "north"], n)
    level = dose + (ward == "east") + 0.1 * rng.normal(size=n)
    return pd.DataFrame(
        {
            "name": [" ".join(rng.choice(STREETS, 3)) for _ in range(n)],
            "faith": rng.choice(["Qxone", "Qxtwo", "Qxthree"], n),
            "savings": np.where(rng.random(n) < 0.1, np.nan, rng.uniform(7e4, 8e4, n)),
            "dose": dose,
            "address": [f"{rng.integers(999)} {rng.choice(STREETS)} Road" for _ in range(n)],
            "ward": ward,
            "level": level,
        }
    )


def stored(model, tmp_path):
    model.save(tmp_path / "model.vicinal")
    return (tmp_path / "model.vicinal").read_bytes()


def shown(model, tmp_path):
    report = vicinal.diagnose(model)
    report.save_review(tmp_path / "review.csv")
    return report.to_html() + json.dumps(report.to_dict()) + (tmp_path / "review.csv").read_text()


@pytest.fixture(scope="module", autouse=True)
def _prune_readily():
    """A few noise columns would otherwise keep a trace of weight."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(weighted, "_NEGLIGIBLE", 0.9)
        yield


@pytest.fixture(scope="module")
def model():
    return vicinal.fit(people(1500), refit=True)


def test_no_cell_of_an_unweighted_column_is_stored_or_shown(model, tmp_path):
    columns = model.to_dict()["columns"]
    assert columns["unweighted"] == ["name", "faith", "savings", "address"]
    assert (columns["texts"], columns["dropped"]) == (["name", "address"], {})
    content, page = stored(model, tmp_path), shown(model, tmp_path)
    assert not any(f'"{word.lower()}"'.encode() in content for word in STREETS)
    assert not any(word.encode() in content for word in [*STREETS, "Qxone", "Qxtwo"])
    assert not any(each.tobytes() in content for each in people(1500).savings.dropna().to_numpy())
    assert not any(word in page for word in [*STREETS, "Qxone", "Qxtwo"])
    assert "No weight at all" in page
    assert "No weight  name, faith, savings, address" in str(model)
    assert vicinal.load(tmp_path / "model.vicinal").to_dict() == model.to_dict()


def test_removing_them_changes_no_answer(model, monkeypatch):
    monkeypatch.setattr(fitting, "without_unweighted", lambda fitted: fitted)
    whole, new = vicinal.fit(people(1500), refit=True), people(200, seed=1)
    assert "faith" in whole.explain(new)
    assert whole.evaluation == model.evaluation
    for rows in (new, new[["ward", "dose"]], new.to_numpy()[:, :-1]):
        assert np.array_equal(model.predict(rows), whole.predict(new))
        assert np.array_equal(model.predict_interval(rows), whole.predict_interval(new))


def test_copies_of_training_rows_are_still_recognized(model):
    copies = people(1500).sample(300, random_state=0)
    assert model.evaluate(copies).guarantee.bound is None
    mixed = model.evaluate(pd.concat([copies, people(200, seed=1)]))
    assert mixed.fresh_rows.rows == 200


@pytest.mark.usefixtures("quick_fit")
def test_new_rows_are_no_copies_where_the_remaining_columns_allow_few_rows():
    def rows(seed):
        table = people(1000, seed)[["name", "address", "ward"]]
        flipped = np.random.default_rng(seed + 9).random(1000) < 0.1
        return table.assign(sick=(table.ward == "east") ^ flipped)

    model = vicinal.fit(rows(0))
    evaluation = model.evaluate(rows(1))
    assert evaluation.rows == 1000
    assert 0.1 < evaluation.guarantee.bound < 0.14
    assert any("cannot tell whether" in each for each in evaluation.guarantee.caveats)
    assert model.evaluate(rows(0).sample(frac=1, random_state=0)).reused


def test_an_array_keeps_its_shape_and_loses_its_unweighted_cells(tmp_path):
    table = people(1500).dropna()
    rows = table[["savings", "dose"]].to_numpy()
    model = vicinal.fit(rows, rows[:, 1] + np.sin(4 * rows[:, 1]))
    assert model.to_dict()["columns"]["unweighted"] == ["1"]
    content = stored(model, tmp_path)
    assert not any(each.tobytes() in content for each in rows[:, 0])
    loaded = vicinal.load(tmp_path / "model.vicinal")
    assert np.array_equal(loaded.predict(rows), model.predict(rows * [0, 1]))
    assert loaded.evaluate(rows, rows[:, 1] + np.sin(4 * rows[:, 1])).rows == model.evaluation.rows


@pytest.mark.parametrize("seed", range(6))
def test_a_small_table_gives_names_no_weight_by_chance(seed):
    table = people(90, seed)[["name", "address", "dose", "level"]]
    table["level"] = table.level > 0 if seed % 2 else table.level
    assert vicinal.fit(table).to_dict()["columns"]["unweighted"] == ["name", "address"]


@pytest.mark.usefixtures("quick_fit")
def test_a_column_that_nearly_decides_may_be_all_that_remains():
    table = people(300)[["name", "dose"]]
    model = vicinal.fit(table, table.dose + np.random.default_rng(1).normal(0, 0.1, 300))
    assert (model.to_dict()["leaks"], model.to_dict()["columns"]["unweighted"]) == (
        [["dose"]],
        ["name"],
    )


@pytest.mark.parametrize("embedded", [False, True])
def test_names_do_not_share_the_weight_of_a_telling_text(tmp_path, embedded):
    rng = np.random.default_rng(0)
    table = people(200)[["name", "address"]].assign(topic=rng.choice(list(TOPICS), 200))
    table["note"] = [" ".join(rng.choice(TOPICS[each].split(), 6)) for each in table.topic]
    options = {"target": "topic", "embed": text_model(tmp_path / "words") if embedded else None}
    model = vicinal.fit(table, **options)
    assert model.to_dict()["columns"]["unweighted"] == ["name", "address"]
    assert not any(word.encode() in stored(model, tmp_path) for word in STREETS)
    answers = vicinal.load(tmp_path / "model.vicinal").predict(table[["note"]])
    assert np.mean(answers == table.topic) > 0.95
    trusting = vicinal.fit(table, trust="name", **options)
    assert trusting.to_dict()["columns"]["unweighted"] == ["address"]


def test_a_dropped_time_column_leaves_only_its_order_and_its_last_value(tmp_path):
    table = people(300)[["dose", "level"]].assign(visit=np.arange(300) * 7.31 + 5000.123)
    content = stored(vicinal.fit(table, target="level", time="visit", drop="visit"), tmp_path)
    assert not any(each.tobytes() in content for each in table.visit.to_numpy())


@pytest.mark.usefixtures("quick_fit")
def test_a_model_names_its_files_without_their_folders(tmp_path):
    (folder := tmp_path / "Dr Qxlee" / "Qx client").mkdir(parents=True)
    rows = shop_rows()
    training = write(folder / "shop.csv", [*rows[:9], [""] * 5, *rows[9:]])
    test = write(folder.parent / "later.csv", [*shop_rows(seed=1)[:60], [""] * 5, rows[1]])
    model = vicinal.fit(training, test=test)
    assert "from shop.csv" in str(model)
    assert any("in later.csv" in note for note in model.evaluation.notes)
    assert b"Qxlee" not in stored(model, tmp_path)
    assert "Qxlee" not in shown(model, tmp_path)


@pytest.mark.parametrize("as_list", [False, True])
def test_pictures_keep_only_their_class_folder_and_name(tmp_path, as_list):
    folder = write_classes(tmp_path / "Qxlee" / "faces")
    (folder / "readme.md").write_text("Passed over, with a note.")
    paths = sorted(folder.glob("*/*.png"))
    labels = [path.parent.name for path in paths]
    model = vicinal.fit(paths, labels) if as_list else vicinal.fit(folder)
    assert b"Qxlee" not in stored(model, tmp_path)
    names = {path.relative_to(folder).as_posix() for path in paths}
    assert {*model.explain(paths[:3]).neighbor_file} <= names


def test_names_that_recur_get_no_weight_either(tmp_path):
    table = people(400)[["dose", "level"]]
    table.insert(
        0, "seller", [f"Ann Qx{i}" for i in np.random.default_rng(3).integers(150, size=400)]
    )
    model = vicinal.fit(table)
    assert model.to_dict()["columns"]["unweighted"] == ["seller"]
    assert b"Ann Qx" not in stored(model, tmp_path)
