import json
import pickle
import shutil

import numpy as np
import pytest
from commands import run_vicinal
from pictures import shot, write_classes
from PIL import Image
from tables import write
from tiny_models import picture_model, text_model

import vicinal

TOPICS = {"sea": "wave tide salt fish boat coral", "farm": "barn goat plow milk hen wheat"}


def notes(count, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.choice(list(TOPICS), count)
    texts = [" ".join(rng.choice(TOPICS[each].split(), 9)) for each in labels]
    return texts, labels


@pytest.fixture
def words(tmp_path):
    return text_model(tmp_path / "words")


@pytest.fixture
def table(tmp_path):
    return write(tmp_path / "notes.csv", [("note", "topic"), *zip(*notes(100), strict=True)])


def test_texts_are_compared_by_their_embeddings(table, words):
    model, (texts, labels) = vicinal.fit(table, embed=words), notes(20, seed=1)
    assert model.predict({"note": texts}).tolist() == labels.tolist()
    assert model.evaluate({"note": texts}, labels).error == 0
    assert "embeddings from" in str(model)
    assert pickle.loads(pickle.dumps(model)).predict({"note": texts}).tolist() == labels.tolist()


def test_embedded_texts_count_beside_other_columns(words, tmp_path):
    (first, topics), (second, _) = notes(500), notes(500, seed=1)
    size = np.random.default_rng(2).choice([-1, 1], 500) * np.linspace(1, 2, 500) ** 0.5
    columns = {"first": first, "second": second, "size": size}
    model = vicinal.fit(columns, (topics == "sea") & (size > 0), embed=words)
    assert model.evaluation.error < 0.05
    model.save(tmp_path / "model")
    loaded = vicinal.load(tmp_path / "model")
    assert np.array_equal(loaded.predict_proba(columns), model.predict_proba(columns))


def test_pictures_are_embedded_before_they_are_shrunk(tmp_path):
    folder, test = write_classes(tmp_path / "train"), write_classes(tmp_path / "test", seed=1)
    embedder = picture_model(tmp_path / "eye")
    small, large = (vicinal.fit(folder, test=test, embed=embedder, size=n) for n in (8, 48))
    assert small.evaluation.error == 0
    assert np.array_equal(small.predict_proba(test), large.predict_proba(test))
    assert small.show(test / "s1" / "1.png").mode == "RGB"


def test_an_array_of_pictures_is_embedded(tmp_path):
    rng, kinds = np.random.default_rng(0), np.arange(40) % 2
    pictures, embedder = np.array([shot(k, rng) for k in kinds]), picture_model(tmp_path / "eye")
    model = vicinal.fit(pictures, kinds, embed=embedder)
    assert model.predict(pictures[:4].astype(float)).tolist() == [0, 1, 0, 1]
    with pytest.raises(vicinal.InputError, match="whole numbers from 0 to 255"):
        model.predict(pictures / 255)


def test_data_of_the_wrong_kind_is_named(table, words, tmp_path):
    with pytest.raises(vicinal.InputError, match="Choose a model for texts"):
        vicinal.fit(table, embed=picture_model(tmp_path / "eye"))
    with pytest.raises(vicinal.InputError, match=r"`kinds=\{'COL': 'text'\}` for one of 'color'"):
        vicinal.fit({"color": ["red", "blue"] * 10}, [0, 1] * 10, embed=words)


def test_the_commands_follow_a_moved_embedder(table, words, tmp_path, capsys):
    model, moved = tmp_path / "model", tmp_path / "moved"
    out, _ = run_vicinal(capsys, ["fit", table, "--embed", words, "--out", model, "--json"])
    assert json.loads(out)["model"]["embedder"]["name"].endswith("/words")
    shutil.move(words, moved)
    assert "--embed FOLDER" in run_vicinal(capsys, ["predict", model, table], 2).err
    assert run_vicinal(capsys, ["predict", model, table, "--embed", moved]).out.count("\n") == 101
    assert "Estimate" in run_vicinal(capsys, ["evaluate", model, table, "--embed", moved]).out
    other = text_model(tmp_path / "other", seed=1)
    assert (
        "the files differ"
        in run_vicinal(capsys, ["predict", model, table, "--embed", other], 2).err
    )


def test_a_prompt_is_stored_and_goes_before_old_and_new_texts(table, words, tmp_path, capsys):
    run_vicinal(
        capsys, ["fit", table, "--embed", words, "--prompt", "query: ", "--out", tmp_path / "m"]
    )
    (texts, labels), (new, _) = notes(100), notes(5, seed=1)
    by_hand = vicinal.fit({"note": [f"query: {each}" for each in texts]}, labels, embed=words)
    expected = by_hand.explain({"note": [f"query: {each}" for each in new]})["distance"]
    assert np.array_equal(vicinal.load(tmp_path / "m").explain({"note": new})["distance"], expected)


def test_a_prompt_needs_an_embedder_of_texts(table, words, tmp_path):
    for embed, prompt, message in (
        (None, "query: ", "Name one with `embed`"),
        (picture_model(tmp_path / "eye"), "query: ", "take no prompt"),
        (words, 1, "must be a text"),
    ):
        with pytest.raises(vicinal.InputError, match=message):
            vicinal.fit(table, embed=embed, prompt=prompt)


@pytest.mark.parametrize("form", ["images", "array"])
def test_deep_pictures_are_embedded_with_the_white_of_their_set(tmp_path, form):
    rng, kinds = np.random.default_rng(0), np.arange(40) % 2
    bytes_ = np.array([shot(0, rng) for _ in kinds]) >> np.uint8(4 * kinds)[:, None, None]
    embedder, distances = picture_model(tmp_path / "eye"), []
    for values in (bytes_, bytes_.astype(np.uint16) * 257):
        pictures = values if form == "array" else list(map(Image.fromarray, values))
        model = vicinal.fit(
            pictures[2:], kinds[2:], test=pictures, test_labels=kinds, embed=embedder
        )
        distances.append(model.explain(pictures[1:2])["distance"])
    assert np.array_equal(*distances)


def test_a_model_finds_its_embedder_without_a_full_path(table, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, (texts, labels) = vicinal.fit(table, embed=words), notes(5, seed=1)
    model.save("model")
    assert model.to_dict()["model"]["embedder"]["name"] == "words"
    loaded_here = vicinal.load("model")
    monkeypatch.chdir(words / "onnx")
    for each in (model, loaded_here, vicinal.load(tmp_path / "model")):
        assert each.predict({"note": texts}).tolist() == labels.tolist()
