import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from commands import run_vicinal
from pictures import save_sideways, shot, write_classes
from PIL import Image

import vicinal

NAMES = ["s1", "s2", "s10"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    root = tmp_path_factory.mktemp("pictures")
    vicinal.fit(write_classes(root / "faces.v2")).save(root / "m.vicinal")
    write_classes(root / "new", each=4, seed=1, size=(120, 90))
    return root


@pytest.fixture
def model(home):
    return vicinal.load(home / "m.vicinal")


@pytest.fixture
def run(home, monkeypatch, capsys):
    monkeypatch.chdir(home)

    def run_command(command, code=0):
        output = run_vicinal(capsys, command + " --no-report" * command.startswith("fit "), code)
        return output.err if code else output.out

    return run_command


def records(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_fit_speaks_of_pictures_and_has_no_doubts_about_a_clean_folder(run, monkeypatch):
    text = run("fit faces.v2/")
    for expected in ("42 pictures", "48 x 40 pixels, gray", "new pictures", "faces.v2.vicinal"):
        assert expected in text
    assert not any(word in text for word in ("row", "Caveat", "Warning", "Note"))
    monkeypatch.chdir("faces.v2")
    summary = json.loads(run("fit . --size 24 --test ../new --json"))
    Path(summary["path"]).unlink()
    assert summary["path"] == "faces.v2.vicinal"
    assert summary["columns"]["picture"] == {"width": 24, "height": 20, "color": False}
    assert (summary["test"]["rows"], summary["test"]["error"]) == (12, 0)
    assert summary["guarantee"]["caveats"] == []


def test_predict_names_each_file_and_its_neighbors(run):
    rows = records(run("predict m.vicinal new --explain --proba"))
    assert [row["file"] for row in rows] == [f"{s}/{i}.png" for s in NAMES for i in range(1, 5)]
    for row in rows:
        assert row["file"].startswith(f"{row['prediction']}/")
        folders = [file.split("/")[0] for file in row["neighbor_files"].split("|")]
        assert folders == row["neighbor_targets"].split("|")
    assert run("predict m.vicinal new/s2/1.png") == "file,prediction\n1.png,s2\n"
    several = run("predict m.vicinal new/s2/1.png new/s1/1.png --keep file")
    assert several == "file,prediction\nnew/s2/1.png,s2\nnew/s1/1.png,s1\n"


def test_evaluate_takes_a_folder_of_any_of_the_classes(run, tmp_path):
    assert "0.0% wrong on 12 test pictures" in run("evaluate m.vicinal new")
    write_classes(tmp_path, ["s1/monday"], each=3, seed=2)
    assert "0.0% wrong on 3 test pictures" in run(f"evaluate m.vicinal {tmp_path}")


def test_neighbors_of_a_folder_are_those_of_its_pixels(run):
    rows = records(run("neighbors faces.v2 --queries new/s2/1.png -k 3"))
    assert [(row["query_file"], row["neighbor_file"][:3]) for row in rows] == [("1.png", "s2/")] * 3
    pictures = vicinal.read_pictures("new", 12)
    nearest = vicinal.Index(pictures.values.reshape(12, -1)).query(k=1)[1][:, 0]
    rows = records(run("neighbors new -k 1 --size 12"))
    assert [row["neighbor_file"] for row in rows] == pictures.files[nearest].tolist()


def test_show_writes_a_picture_and_replaces_none_unasked(run):
    run("predict m.vicinal new/s1/1.png --show near.png")
    with Image.open("near.png") as drawing:
        assert drawing.format == "PNG"
    assert "near.png exists" in run("predict m.vicinal new --show near.png", 2)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit new/s1/1.png", "one folder of them for each class"),
        ("fit new --target who", "no columns"),
        ("fit new --labels m.vicinal", "names of its class folders"),
        ("fit new --split ordered", "give it to --test"),
        ("fit new --task regression", "Name each folder by its quantity"),
        ("fit table.csv --size 8", "--size is for a folder of pictures"),
        ("evaluate m.vicinal new/s1", "one folder for each class"),
        ("evaluate m.vicinal new/s1/1.png", "one folder for each class"),
        ("predict m.vicinal table.csv", "table.csv is a table"),
        ("predict m.vicinal table.csv table.csv", "Give one DATA"),
        ("predict m.vicinal absent.jpg", "does not exist"),
        ("predict m.vicinal new --show near.jpg", "ending in .png"),
        ("predict m.vicinal new/s1/1.png --show new/s1/1.png --overwrite", "is an input"),
        ("fit new --out new/s1/1.png", "is an input"),
        ("fit faces.v2 --test new --out new/s1/1.png", "is an input"),
        ("add m.vicinal new --out new/s1/1.png", "is an input"),
    ],
)
def test_mistakes_get_one_message(run, command, message):
    Path("table.csv").write_text("a,b\n1,2\n")
    assert message in run(command, 2)


def test_a_link_leads_no_output_into_an_input_folder_or_out_of_it(run, tmp_path):
    folder = write_classes(tmp_path / "faces", each=2)
    (tmp_path / "pca").mkdir()
    (tmp_path / "pca" / "map.png").symlink_to(folder / "s1" / "1.png")
    assert "is an input" in run(f"pca {folder} --out {tmp_path}/pca --overwrite", 2)
    (folder / "s1" / "2.png").rename(tmp_path / "elsewhere.png")
    (folder / "s1" / "2.png").symlink_to(tmp_path / "elsewhere.png")
    assert "is an input" in run(
        f"predict m.vicinal {folder} --show {folder}/s1/2.png --overwrite", 2
    )


def test_a_model_within_its_input_folder_can_be_replaced(run, tmp_path):
    folder = write_classes(tmp_path, each=4)
    for replaces in (False, True):
        assert ("replaces" in run(f"fit {folder} --out {folder}/model")) == replaces


def test_new_pictures_may_come_in_any_form(model, tmp_path):
    rng = np.random.default_rng(3)
    large = [shot(kind, rng, (100, 70)).convert("RGB") for kind in range(3)]
    small = np.array([shot(kind, rng) for kind in range(3)])
    paths = [tmp_path / f"{kind}.jpg" for kind in range(3)]
    for picture, path in zip(large, paths, strict=True):
        save_sideways(picture, path)
    np.save(tmp_path / "all.npy", large)
    forms = [
        *(large, np.array(large), np.array(large) / 255, [np.array(large[0]), *small[1:]]),
        *(small, small / 255, small.astype(int).tolist(), small.reshape(3, -1), small[..., None]),
        *(paths, map(str, paths), np.array(paths, str), map(Image.open, paths), tmp_path),
        *(tmp_path / "all.npy", vicinal.read_pictures(tmp_path, 20)),
    ]
    for form in forms:
        assert model.predict(form).tolist() == NAMES
    for one in (large[1], np.array(large[1]), small[1], small[1].ravel(), str(paths[1])):
        assert model.predict(one).tolist() == ["s2"]
    for wrong in (np.zeros((3, 1000)), small * 100.0, small - 200.0, [], [paths[0], 3], None):
        with pytest.raises(vicinal.InputError):
            model.predict(wrong)


def test_a_list_of_paths_fits_with_its_own_labels(home):
    pictures = vicinal.read_pictures(home / "faces.v2")
    model = vicinal.fit([str(path) for path in pictures.paths], pictures.labels == "s2")
    assert model.predict(home / "new").tolist() == [False] * 4 + [True] * 4 + [False] * 4
    assert vicinal.fit(pictures).classes.tolist() == NAMES
    with pytest.raises(vicinal.InputError, match="no labels"):
        vicinal.fit(pictures.paths)


def test_explain_names_the_training_picture_itself_as_nearest(model, home):
    file = model._fitted.training.files[0]
    nearest = model.explain(home / "faces.v2" / file).iloc[0]
    assert (nearest["file"], nearest["neighbor_file"]) == (Path(file).name, file)
    assert nearest["distance"] < 1e-5


def test_show_draws_the_query_and_then_its_neighbors():
    colors = np.array([[200, 30, 30], [30, 30, 200]])
    noise = np.random.default_rng(0).integers(0, 3, (40, 8, 8, 3))
    arrays = (colors[np.arange(40) % 2, None, None] + noise).astype(np.uint8)
    model = vicinal.fit(arrays, np.array(["$red$", "青"] * 20))
    query = Image.new("RGB", (30, 30), (170, 60, 60))
    drawing = np.array(model.show(query, neighbors=3), int)
    asked, red, blue = ((np.abs(drawing - c) < 4).all(axis=2) for c in ((170, 60, 60), *colors))
    assert red.sum() == pytest.approx(3 * asked.sum(), rel=0.05) and not blue.any()
    assert asked.nonzero()[1].max() < red.nonzero()[1].min()
    assert model.predict_table(query, show=True).drawing == model.show(query)
    with pytest.raises(vicinal.InputError, match="neighbors must be a whole number from 1 to 20"):
        model.show(query, neighbors=21)
    with pytest.raises(vicinal.InputError, match="not pictures"):
        vicinal.fit(arrays[:, 0, 0], np.arange(40) % 2).show(arrays[:1, 0, 0])


def test_a_folder_of_texts_fits_as_one_text_column(run, tmp_path):
    rng = np.random.default_rng(0)
    words = {"bad": ["dull", "slow", "naïve", "weak"], "good": ["fine", "warm", "witty", "rich"]}
    for label, choices in words.items():
        (tmp_path / "reviews" / label).mkdir(parents=True)
        for i in range(21):
            text = "A film, {} and {}.\r\nSo {}, {}.".format(*rng.choice(choices, 4))
            encoding = ("utf-8", "utf-16", "cp1252")[i % 3]
            (tmp_path / "reviews" / label / f"{i}.txt").write_bytes(text.encode(encoding))
    (tmp_path / "one.txt").write_text("Warm, and\nwitty.\n")
    assert "0.0% wrong on 12 test rows" in run(f"fit {tmp_path}/reviews")
    assert run(f"predict reviews.vicinal {tmp_path}/one.txt") == "file,prediction\none.txt,good\n"
    rows = records(run(f"predict reviews.vicinal {tmp_path}/reviews/bad --explain"))
    assert len(rows) == 21 and all(row["neighbor_files"].startswith("bad/") for row in rows)
    assert "Left out 30 rows" in run(f"evaluate reviews.vicinal {tmp_path}/reviews")
    model = vicinal.load("reviews.vicinal")
    assert model.predict(["naïve", "rich"]).tolist() == ["bad", "good"]
    assert model.predict([tmp_path / "one.txt"]).tolist() == ["good"]
    assert all(text.count("\n") == 1 for text in model._fitted.training.features.texts[:, 0])


def test_an_array_is_scaled_as_its_file_is_whatever_comes_with_it(model, tmp_path):
    pixels = np.asarray(shot(1, np.random.default_rng(5)))
    deep = pixels.astype(np.uint16) * 16
    Image.fromarray(deep).save(tmp_path / "deep.png")
    for alone, other, same in (
        (deep, deep * 16, tmp_path / "deep.png"),
        (pixels / 255, pixels, pixels),
    ):
        expected = model.explain(same)["distance"][0]
        assert model.explain(alone)["distance"][0] == expected
        assert model.explain(np.stack([alone, other]))["distance"][0] == expected


def test_text_files_may_be_named_by_strings(tmp_path):
    labels = ["rain", "sun"] * 10
    paths = [str(tmp_path / f"{number}.txt") for number in range(20)]
    for path, label in zip(paths, labels, strict=True):
        Path(path).write_text(f"There is {label} on day {Path(path).stem}")
    model = vicinal.fit(paths, labels)
    assert model.predict(paths).tolist() == labels
    assert model.predict(["more sun", "rain, says log.txt"]).tolist() == ["sun", "rain"]


def test_one_picture_of_each_class_will_do_where_others_test(tmp_path):
    names = [f"s{number}" for number in range(25)]
    gallery = write_classes(tmp_path / "gallery", names, each=1)
    model = vicinal.fit(gallery, test=write_classes(tmp_path / "probes", names, each=1, seed=1))
    assert (model.k, model.evaluation.rows, model.evaluation.error) == (1, 25, 0)
    with pytest.raises(vicinal.InputError, match="or give others to `test`"):
        vicinal.fit(gallery)


def test_classes_with_two_pictures_are_all_kept(tmp_path):
    model = vicinal.fit(write_classes(tmp_path, [f"s{number}" for number in range(20)], each=2))
    assert {*model.predict(tmp_path)} == {*model.classes}
    assert model.guarantee.covers == "before_refit"
    assert model.evaluation.known_rows.error < model.evaluation.error
    assert "a leave-one-out estimate on 12 test pictures" in model.summary(1000)
