"""Adding rows to a model, and noticing that later rows differ."""

import json

import numpy as np
import pandas as pd
import pytest
from commands import run_vicinal
from customers import customers
from pictures import shot, write_classes

import vicinal

OLD, _ = customers(1500)
NEW, _ = customers(600, seed=1)
FLIPPED = NEW.assign(
    churn=np.where(np.arange(600) % 3, NEW["churn"], NEW["churn"].map({"Yes": "No", "No": "Yes"}))
)


@pytest.fixture(scope="module")
def model():
    return vicinal.fit(OLD)


def voters(model):
    return model.to_dict()["model"]["training_rows"]


def test_added_rows_vote_and_the_earlier_model_stays(model, tmp_path):
    before, bigger = model.predict_proba(NEW), model.add(NEW[:300])
    assert voters(bigger) == voters(model) + 300 and bigger.k == model.k
    assert np.array_equal(model.predict_proba(NEW), before)
    assert bigger.addition.evaluation.error == model.evaluate(NEW[:300]).error
    nearest = bigger.explain(NEW[:3]).query("rank == 1")
    assert nearest[["line", "distance"]].values.tolist() == [[1501, 0], [1502, 0], [1503, 0]]
    assert (model.guarantee.covers, bigger.guarantee.covers) == ("saved_model", "before_refit")
    bigger.save(tmp_path / "model")
    loaded = vicinal.load(tmp_path / "model")
    assert np.array_equal(loaded.predict_proba(NEW), bigger.predict_proba(NEW))
    again = loaded.add(NEW)
    assert voters(again) == voters(model) + 600
    assert "Left out 300 rows that the model already holds" in str(again.addition)
    assert again.guarantee.caveats == (
        "Added since the test: 600 rows. The test describes the model without them.",
    )
    with pytest.raises(vicinal.InputError, match="already holds every row"):
        again.add(NEW.sample(frac=1))


def test_overlapping_exports_add_each_row_once_and_a_changed_label_is_named(model):
    bigger = model.add(NEW[:400]).add(NEW[200:500])
    assert bigger.addition.rows == 100
    assert "holds 4 of these rows with another target" in str(bigger.add(FLIPPED[:10]).addition)


def test_added_rows_cannot_test_the_model_again(model):
    result = model.add(NEW[:300]).evaluate(NEW)
    assert result.guarantee.bound == model.add(NEW[:300]).evaluate(NEW[300:]).guarantee.bound


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"costs": {"Yes": 3}},
        pytest.param({"class_weight": "balanced"}, marks=pytest.mark.slow),
        pytest.param({"min_recall": {"Yes": 0.8}}, marks=pytest.mark.slow),
    ],
)
def test_new_classes_and_categories_are_learned(options, tmp_path):
    model = vicinal.fit(OLD[:900], **options)
    paused = NEW.assign(contract="Paused", churn="Dormant")
    model.add(paused[:300]).save(tmp_path / "model")
    bigger = vicinal.load(tmp_path / "model")
    assert bigger.classes.tolist() == ["No", "Yes", "Dormant"]
    assert np.mean(bigger.predict(paused[300:].assign(contract="paused")) == "Dormant") > 0.75
    assert np.mean(bigger.predict(NEW) == model.predict(NEW)) > 0.93
    assert bigger.predict_proba(NEW).shape == (600, 3)
    assert len(bigger.predict_set(NEW, 0.8)) == 600
    assert not bigger.evaluate(NEW).broken


def test_labels_and_levels_in_other_words_keep_their_meaning_beside_new_ones(tmp_path):
    paid = np.where(OLD["tenure"] > 30, "Yes", "No")
    model = vicinal.fit(OLD.drop(columns="tenure").assign(paid=paid), target="churn")
    rows = NEW[:90].assign(paid=["Y", "N", "Partly"] * 30, churn=["Y", "N", "Pending"] * 30)
    model.add(rows).save(tmp_path / "model")
    added = vicinal.load(tmp_path / "model")._fitted
    assert added.schema.target.classes == ("No", "Yes", "Pending")
    assert added.saved.training.targets[-3:].tolist() == [1, 0, 2]
    assert added.saved.training.features.categories[-3:, -1].tolist() == [1, 0, 2]
    with pytest.raises(vicinal.InputError, match="90 new classes in 90 rows"):
        model.add(rows.assign(churn=rows["customer"]))


@pytest.mark.parametrize("levels", [3, 6], ids=["coarse", "many repeats"])
def test_natural_repeats_join_but_a_file_that_has_grown_joins_once(levels):
    rng = np.random.default_rng(0)
    X = rng.integers(levels, size=(3000, 4))
    y = X.sum(axis=1) + 3 * rng.normal(size=3000) > 2 * levels - 2
    model = vicinal.fit(X[:1500], y[:1500])
    apart = model.add(X[2000:], y[2000:])
    assert apart.addition.rows == 1000
    assert apart.addition.evaluation.error == model.evaluate(X[2000:], y[2000:]).error
    with pytest.raises(vicinal.InputError, match="already holds"):
        apart.add(X[2000:], y[2000:])
    grown = apart.add(X[:1700], y[:1700]).add(X[:1800], y[:1800])
    assert (grown.addition.rows, voters(grown)) == (100, 2800)
    assert grown.evaluate(X[:2000], y[:2000]).rows == 200


@pytest.mark.parametrize("classes", [2, pytest.param(8, marks=pytest.mark.slow)])
def test_one_more_class_leaves_the_target_means_as_they_were(classes):
    rng = np.random.default_rng(0)
    shop = rng.integers(60, size=1500)
    y = np.where(rng.random(1500) < 0.6, shop % classes, rng.integers(classes, size=1500))
    frame = pd.DataFrame(
        {"shop": [f"s{each}" for each in shop], "x": rng.normal(size=1500), "y": y}
    )
    model = vicinal.fit(frame, split="random")
    before, after = (
        each._fitted.saved.distance for each in (model, model.add(frame[:1].assign(y=classes)))
    )
    assert before.has_target_means
    np.testing.assert_allclose(after.means, before.means, atol=0.1)


def test_new_labels_take_the_type_of_the_classes():
    X = np.random.default_rng(0).normal(size=(300, 2))
    model = vicinal.fit(X, (X[:, 0] > 0).astype(int))
    assert model.add(X[:20] + 9, [7.0] * 20).classes.tolist() == [0, 1, 7]
    with pytest.raises(vicinal.InputError, match="'other' in y cannot join"):
        model.add(X[:20] + 9, ["other"] * 20)


@pytest.mark.parametrize("names", [{"Yes": "Left", "No": "Stayed"}, {"Yes": "Yes."}])
def test_the_same_classes_in_other_words_are_refused(model, names):
    with pytest.raises(vicinal.InputError, match="Spell the labels the same way"):
        model.add(NEW.replace({"churn": names}))


def test_values_and_new_words_can_be_added():
    X = np.random.default_rng(0).uniform(size=(400, 2))
    model = vicinal.fit(X[:300], X[:300, 0] + X[:300, 1] ** 2)
    assert model.add(X[300:] + 3, X[300:, 0] + 50).predict([[3.5, 3.5]]) == pytest.approx(
        50.5, abs=1
    )
    assert (
        "the tested model's new"
        in model.add(X[300:], X[300:, 0] + X[300:, 1] ** 2).guarantee.sentence
    )
    rng = np.random.default_rng(0)

    def tickets(topic, n):
        words = [f"{topic}{each}" for each in "abcdefgh"] + [
            "my",
            "the",
            "is",
            "not",
            "a",
            "for",
            "it",
            "we",
        ]
        return pd.DataFrame(
            {"text": [" ".join(rng.choice(words, 9)) for _ in range(n)], "y": topic}
        )

    model = vicinal.fit(pd.concat([tickets("bill", 100), tickets("ship", 100)]), split="random")
    assert np.mean(model.add(tickets("login", 30)).predict(tickets("login", 40)) == "login") > 0.9


def test_a_new_person_is_recognized_from_five_pictures(tmp_path, capsys):
    names = [f"s{each}" for each in range(8)]
    vicinal.fit(write_classes(tmp_path / "faces", names, 8)).save(path := tmp_path / "m.vicinal")
    (folder := tmp_path / "more" / "ada").mkdir(parents=True)
    rng = np.random.default_rng(1)
    for number in range(5):
        shot(8, rng).save(folder / f"{number}.png")
    assert (
        "5 pictures, with the new class 'ada'"
        in run_vicinal(capsys, ["add", path, folder.parent]).out
    )
    model, later = vicinal.load(path), [shot(kind, rng) for kind in range(9)]
    assert model.predict(later).tolist() == [*names, "ada"]
    assert model.explain(later[-1])["neighbor_file"][0].startswith("ada/")
    assert model.add([shot(9, rng) for _ in range(5)], ["bo"] * 5).predict(shot(9, rng)) == "bo"


def test_worse_rows_refute_the_bound(model):
    assert not model.evaluation.broken and not model.evaluate(OLD).broken
    held, broken = model.evaluate(NEW), model.evaluate(FLIPPED)
    assert not held.broken and "do not refute" in str(held)
    assert broken.broken and str(broken).startswith("Broken: These rows refute")
    assert (
        model.guarantee.bound == broken.checks[0].promised < broken.checks[0].least < broken.error
    )
    refuted = model.add(FLIPPED)
    assert refuted.guarantee.sentence == "No bound can be given."
    assert "refuted the model" in refuted.add(NEW.assign(charges=50.5)).guarantee.warnings[0]


def test_copies_of_a_few_mistakes_refute_nothing(model):
    mistakes = NEW[model.predict(NEW) != NEW["churn"]][:2]
    result = model.evaluate(pd.concat([NEW[:100], *[mistakes] * 40]))
    assert result.error > 0.4 and not result.broken


def test_each_kind_of_promise_can_break():
    missed = NEW.assign(churn=NEW["churn"].mask((NEW["tenure"] > 60) & (NEW.index % 2 == 0), "Yes"))
    for options, subject in (
        ({"min_recall": {"Yes": 0.9}}, "share of 'Yes' that is missed"),
        ({"class_weight": "balanced"}, "balanced error"),
    ):
        model = vicinal.fit(OLD, **options)
        later = missed if "min_recall" in options else FLIPPED
        assert not model.evaluate(NEW).broken
        assert [each.subject for each in model.evaluate(later).checks if each.broken] == [subject]
    X = np.random.default_rng(0).normal(size=(800, 3))
    model = vicinal.fit(X[:500, :2], X[:500].sum(axis=1))
    assert not model.evaluate(X[500:, :2], X[500:].sum(axis=1)).broken
    assert model.evaluate(X[500:, :2], X[500:].sum(axis=1) + 1.5).broken


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"charges": NEW["charges"] * 100}, "Column 'charges' mostly runs from 3,"),
        ({"tenure": NEW["tenure"] / 12}, "Column 'tenure' mostly runs from 0."),
        ({"tenure": NEW["tenure"].where(NEW.index % 2 == 0)}, "'tenure' is empty in 50.0% of them"),
        ({"contract": "biennial"}, "Column 'contract' is 'biennial' in 100.0% of them"),
    ],
)
def test_a_batch_that_differs_is_noticed_with_its_column(model, capsys, change, said):
    model.predict(NEW.assign(**change))
    notices = capsys.readouterr().err
    assert "unlike the training rows" in notices and said in notices
    assert notices.count("Column") == 1


@pytest.mark.usefixtures("quick_fit")
def test_many_shifted_columns_take_two_lines(capsys):
    X = np.random.default_rng(0).normal(size=(300, 6))
    vicinal.fit(X, X.sum(axis=1)).predict(X[:100] + 1000)
    notice = capsys.readouterr().err.strip()
    assert notice.endswith("and 3 more.") and len(notice) < 200


@pytest.mark.usefixtures("quick_fit")
def test_an_addition_speaks_of_guarantees_only_if_there_were_some(model):
    X = np.random.default_rng(0).normal(size=(40, 2))
    unbounded = vicinal.fit(X[:12], X[:12, 0] > 0).add(X[12:], X[12:, 0] > 0)
    assert "without the added rows" in str(model.add(NEW).addition)
    assert "No bound can be given. For a new bound" in str(unbounded.addition)


def test_a_few_rows_in_cents_are_noticed_and_usual_batches_are_not(model, capsys):
    later, _ = customers(6000, seed=2)
    for size in (3, 10, 100, 2000):
        for start in range(0, min(len(later), 60 * size), size):
            model.predict(later[start : start + size])
    assert not capsys.readouterr().err
    model.predict(NEW[:5].assign(charges=NEW["charges"] * 100))
    assert "Column 'charges'" in capsys.readouterr().err


def test_new_rare_levels_are_no_shift_but_other_pictures_are(tmp_path, capsys):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": rng.zipf(1.05, 1200) % 5000, "x": rng.normal(size=1200)})
    frame["y"] = frame["x"] + (frame["shop"] == 1) > rng.normal(size=1200)
    vicinal.fit(frame[:600], kinds={"shop": "category"}, trust="shop").predict(frame[600:])
    assert "unlike" not in capsys.readouterr().err
    vicinal.fit(write_classes(tmp_path, each=30)).predict(
        [shot(kind, rng) for kind in range(5, 25)]
    )
    assert "lie far from every training picture" in capsys.readouterr().err


def test_the_commands_add_and_report_drift(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model.save("m.vicinal"), FLIPPED.to_csv("later.csv", index=False)
    assert json.loads(run_vicinal(capsys, "evaluate m.vicinal later.csv --json").out)["broken"]
    out = run_vicinal(capsys, "add m.vicinal later.csv --out bigger.vicinal").out
    assert [line.split()[0] for line in out.splitlines()] == [
        "Estimate",
        "Broken",
        "Added",
        "Guarantee",
        "Saved",
    ]
    assert voters(vicinal.load("bigger.vicinal")) == voters(vicinal.load("m.vicinal")) + 600
    NEW.assign(charges=NEW["charges"] * 100).to_csv("cents.csv", index=False)
    assert "Column 'charges'" in run_vicinal(capsys, "add m.vicinal cents.csv").out
    assert (
        voters(vicinal.load("m-1200-rows.vicinal"))
        == 1200
        == voters(vicinal.load("m.vicinal")) - 600
    )
    assert "is an input" in run_vicinal(capsys, "add m.vicinal later.csv --out later.csv", 2).err
