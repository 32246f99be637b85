import json
import zipfile
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tables import shop_rows, write

import vicinal
from vicinal.base.archive import read_archive, write_archive

# Saved by the first release, with its answers. Never regenerate them: users hold such files.
FORMAT_1 = Path(__file__).with_name("format-1")
ANSWERS = json.loads((FORMAT_1 / "answers.json").read_text())


@pytest.mark.parametrize("name", ANSWERS)
def test_a_format_1_file_still_opens_and_answers_the_same(name):
    model, then = vicinal.load(FORMAT_1 / f"{name}.vicinal"), ANSWERS[name]
    rows = then["rows"]
    assert model.guarantee.bound == then["bound"]
    assert model.explain(rows).query("rank == 1")["line"].tolist() == then["lines"]
    if model.task == "regression":
        np.testing.assert_allclose(model.predict(rows), then["predictions"], rtol=1e-5)
        np.testing.assert_allclose(model.predict_interval(rows, 0.8), then["at_80_percent"], 1e-5)
    else:
        assert model.predict(rows).tolist() == then["predictions"]
        np.testing.assert_allclose(model.predict_proba(rows), then["shares"], atol=1e-6)
        assert model.predict_set(rows, 0.8) == then["at_80_percent"]


@pytest.mark.parametrize("target", ["outcome", "change"])
def test_a_loaded_model_is_the_saved_one(tmp_path, target):
    table = write(tmp_path / "shop.csv", shop_rows() + shop_rows()[1:20])
    model = vicinal.fit(table, target=target)
    model.save(tmp_path / "first")
    loaded = vicinal.load(tmp_path / "first")
    assert (loaded.to_dict(), loaded.evaluation) == (model.to_dict(), model.evaluation)
    assert np.array_equal(loaded.predict(table), model.predict(table))
    loaded.save(tmp_path / "second")
    assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()


def fitted_as(kind):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(300, 3)), rng.normal(size=300) / 2
    table = pd.DataFrame(X, columns=[*"abc"]).assign(level=rng.choice([*"uvwxyz"], 300))
    values = 2 * X[:, 0] + X[:, 1] * (table["level"] < "x").to_numpy() + noise
    labels, days = np.where(values > 0, "yes", "no"), pd.date_range("2020", periods=300)
    texts = [" ".join(rng.choice([label, *"defghijk"], 8)) for label in labels]
    pictures = rng.random((6, 12, 12))[np.arange(150) % 6] + rng.random((150, 12, 12))
    data, y, options = {
        "skewed values": (table, np.exp(values / 2), {}),
        "a forecast": (table.assign(day=days), values, {"time": "day"}),
        "groups": (table.assign(g=np.arange(300) // 4), labels, {"group": "g"}),
        "balanced texts": (table.assign(text=texts), labels, {"class_weight": "balanced"}),
        "a leak": (table.assign(leak=labels), labels, {}),
        "a recall": (table, labels, {"min_recall": {"yes": 0.8}}),
        "costs and a new class": (table, labels, {"costs": {"yes": 3}, "refit": True}),
        "a coarse table": (rng.integers(3, size=(300, 2)), labels, {}),
        "pictures": (pictures, np.arange(150) % 6, {"search_recall": 0.9}),
    }[kind]
    model = vicinal.fit(data, y, **options)
    if "costs" in options:
        model = model.add(table[:20].assign(a=9.0, level="new"), ["maybe"] * 20)
    return model, data[:30]


def assert_same(saved, loaded, path):
    if is_dataclass(saved):
        assert type(saved) is type(loaded), path
        for name in {each.name for each in fields(saved)} - {"as_read"}:
            assert_same(getattr(saved, name), getattr(loaded, name), f"{path}.{name}")
    elif isinstance(saved, tuple):
        assert isinstance(loaded, tuple), path
        for pair in zip(saved, loaded, strict=True):
            assert_same(*pair, path)
    else:
        np.testing.assert_array_equal(saved, loaded, path, strict=isinstance(saved, np.ndarray))


@pytest.mark.parametrize(
    "kind",
    [
        *("skewed values", "a forecast", "groups", "balanced texts", "a leak", "a recall"),
        *("costs and a new class", "a coarse table", "pictures"),
    ],
)
def test_every_kind_of_model_is_loaded_whole(tmp_path, kind):
    model, rows = fitted_as(kind)
    model.save(tmp_path / "model")
    loaded = vicinal.load(tmp_path / "model")
    assert_same(model._fitted, loaded._fitted, "fitted")
    assert (str(loaded), loaded.to_dict()) == (str(model), model.to_dict())
    assert loaded.explain(rows).equals(model.explain(rows))


def test_damage_to_the_zips_directory_hides_no_array(tmp_path):
    """The last arrays are optional, so a model without them would load."""
    path, X = tmp_path / "model", np.random.default_rng(0).normal(size=(20, 2))
    vicinal.fit(X, X[:, 0] > 0).save(path)
    with zipfile.ZipFile(path) as members:
        before_last, last = (each.encode() for each in members.namelist()[-2:])
    whole = path.read_bytes()
    comment_length, suffix = whole.rindex(before_last) - 13, whole.rindex(last) + len(last) - 1
    for place in (comment_length, suffix):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with pytest.raises(vicinal.InputError, match="damaged"):
            vicinal.load(path)


EDITS = {
    "k above the row count": lambda content, _: content["vote"].update(k=10**6),
    "an unknown weighting": lambda content, _: content["vote"].update(weights="magic"),
    "an unknown metric": lambda content, _: content.update(metric="magic"),
    "an unknown distance": lambda content, _: content["encoding"].update(scaling="magic"),
    "no schema": lambda content, _: content.pop("schema"),
    "a lost class": lambda content, _: content["schema"]["target"]["classes"].pop(),
    "a lost array": lambda _, arrays: arrays.pop("training/targets"),
    "a lost array with a default": lambda _, arrays: arrays.pop("encoding/matrix"),
    "a seed in words": lambda content, _: content["provenance"].update(seed="one"),
    "an unknown split": lambda content, _: content["provenance"].update(split="magic"),
    "an unknown tie break": lambda content, _: content["vote"].update(tie_break="magic"),
    "a fraction of a neighbor": lambda content, _: content["vote"].update(k=1.5),
    "a note that is no text": lambda content, _: content["evaluation"].update(notes=[None]),
    "too few rows": lambda _, arrays: arrays.update({"training/numbers": np.zeros((3, 2))}),
    "a zero scale": lambda _, arrays: arrays.update({"encoding/scale": np.zeros(2)}),
    "a stray indicator": lambda _, arrays: arrays["encoding/indicators"].fill(7),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_file_whose_parts_do_not_fit_is_damaged(tmp_path, edit):
    archive = read_archive(FORMAT_1 / "shop.vicinal", "model", 1)
    EDITS[edit](archive.content, archive.arrays)
    write_archive(tmp_path / "edited", archive)
    with pytest.raises(vicinal.InputError, match="damaged"):
        vicinal.load(tmp_path / "edited")


FORMAT_2 = FORMAT_1.with_name("format-2")
ANSWERS_2 = json.loads((FORMAT_2 / "answers.json").read_text())


@pytest.mark.parametrize("name", ANSWERS_2)
def test_a_format_2_file_still_opens_and_answers_the_same(name):
    model, then = vicinal.load(FORMAT_2 / f"{name}.vicinal"), ANSWERS_2[name]
    rows = np.array(then["rows"], np.uint8)
    assert model.guarantee.bound == then["bound"]
    assert model.predict(rows).tolist() == then["predictions"]
    assert model.predict(rows, unknown=0.1).tolist() == then["or_unknown"]
    assert model.predict_set(rows, 0.8) == then["at_80_percent"]
    np.testing.assert_allclose(model.predict_proba(rows), then["shares"], atol=1e-6)
    nearest = model.explain(rows).query("rank == 1")
    np.testing.assert_allclose(nearest["distance"], then["distances"], rtol=1e-6)


@pytest.mark.parametrize("name", ANSWERS_2)
def test_a_format_2_file_answers_the_same_after_saving_it_again(tmp_path, name):
    model, rows = vicinal.load(FORMAT_2 / f"{name}.vicinal"), np.uint8(ANSWERS_2[name]["rows"])
    model.save(tmp_path / "again")
    assert vicinal.load(tmp_path / "again").explain(rows).equals(model.explain(rows))


def test_a_format_1_file_is_whole_after_saving_it_again(tmp_path):
    model = vicinal.load(FORMAT_1 / "weighted-text-groups.vicinal")
    model.save(tmp_path / "again")
    before = read_archive(FORMAT_1 / "weighted-text-groups.vicinal", "model", 1).arrays
    after = read_archive(tmp_path / "again", "model", 3).arrays
    before = {
        name.replace("rarity", "vocabulary/idf").replace("encoding/", "distance/"): each
        for name, each in before.items()
    }
    assert all(np.array_equal(after[name], each, equal_nan=True) for name, each in before.items())
    assert vicinal.load(tmp_path / "again").to_dict() == model.to_dict()
    assert vicinal.load(tmp_path / "again")._fitted.groups_unknown
