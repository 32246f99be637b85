import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from pictures import as_picture, resaved, save_sideways, shot, smooth, write_classes
from PIL import Image, ImageDraw
from scipy.stats import binom

import vicinal
from vicinal.data.training import read_training_data
from vicinal.model.split.pictures import find_copies

TRIALS = int(os.environ.get("VICINAL_TRIALS", "20"))
ORL = Path(__file__).parents[3] / "shared" / "data" / "orl_faces"
EDITS = [
    lambda picture: picture.copy(),
    resaved,
    lambda picture: picture.resize((picture.width * 2 // 3, picture.height * 2 // 3)),
    lambda picture: resaved(picture.resize((200, 90)), 60),
    lambda picture: picture.convert("L"),
]


def copies_among(pictures, labels=None):
    labels = np.arange(len(pictures)) % 2 if labels is None else labels
    data = read_training_data(pictures, labels)
    return find_copies([data.examples], data.schema)


def count_distinct(pictures, labels=None):
    return len(np.unique(copies_among(pictures, labels).keys))


@pytest.mark.parametrize("channels", [(), (3,)])
def test_every_version_of_a_picture_is_its_copy_and_no_other_picture_is(channels):
    rng = np.random.default_rng(0)
    originals = [shot(i % 3, rng, (64, 64), channels) for i in range(30)]
    keys = copies_among(originals + [edit(each) for edit in EDITS for each in originals]).keys
    assert len(np.unique(keys)) == 30
    assert (keys.reshape(-1, 30) == keys[:30]).all()


def test_almost_blank_drawings_differ_by_their_few_strokes():
    drawings = [Image.new("L", (96, 96), 255) for _ in range(64)]
    for i, drawing in enumerate(drawings):
        x, y = 8 + 10 * (i % 8), 8 + 10 * (i // 8)
        ImageDraw.Draw(drawing).line([x, y, x + 4, y + 3], 0)
    assert count_distinct(drawings) == 64


def test_colors_of_one_brightness_are_not_copies():
    rng = np.random.default_rng(0)
    grays = [np.asarray(shot(0, rng), float)[..., None] for _ in range(10)]
    tints = np.array([[30, -15, 0], [-30, 15, 0]])
    tinted = [(gray * 0.6 + 50 + tint).astype(np.uint8) for gray in grays for tint in tints]
    assert count_distinct([Image.fromarray(each) for each in tinted]) == 20


@pytest.mark.parametrize("each", [6, 40])
def test_shots_from_a_fixed_camera_are_not_copies_but_their_copies_are(each):
    rng, labels = np.random.default_rng(0), np.arange(3).repeat(each)
    scenes = [smooth(rng, (96, 96)) for _ in range(3)]
    shots = [as_picture(scenes[kind] + 0.15 * rng.normal(size=(96, 96))) for kind in labels]
    copies = copies_among([*shots, resaved(shots[0], 90)], [*labels, 0])
    assert len(np.unique(copies.keys)) == len(shots) and copies.keys[0] == copies.keys[-1]
    assert copies.alike.all()


def test_a_slow_film_is_not_chained_into_one_group():
    rng = np.random.default_rng(0)
    first, last = smooth(rng), smooth(rng)
    frames = [as_picture(np.cos(t) * first + np.sin(t) * last) for t in np.linspace(0, 3, 200)]
    assert np.unique(copies_among(frames).keys, return_counts=True)[1].max() <= 20
    assert "frames of a film" in str(vicinal.fit(frames, np.arange(200) // 100).guarantee)


@pytest.mark.skipif(not ORL.is_dir(), reason="the ORL faces are absent")
def test_no_two_orl_faces_are_copies():
    data = read_training_data(ORL)
    copies = find_copies([data.examples], data.schema)
    assert len(np.unique(copies.keys)) == 400 and not copies.alike.any()


def test_copies_stay_on_one_side_and_do_not_vouch_for_each_other(tmp_path):
    rng = np.random.default_rng(0)
    for i in range(120):  # The labels mean nothing, so only a copy can tell them.
        folder, picture = tmp_path / "ab"[i % 2], as_picture(smooth(rng))
        folder.mkdir(exist_ok=True)
        picture.save(folder / f"{i}.png")
        save_sideways(picture, folder / f"{i}.jpg")
        picture.resize((90, 75)).save(folder / f"{i}.bmp")
    model = vicinal.fit(tmp_path)
    fitted = model._fitted
    trained, tested = (
        {Path(f).stem for f in part.files} for part in (fitted.training, fitted.test)
    )
    assert not trained & tested
    assert fitted.tuning.losses.min() > 0.15
    assert model.guarantee.bound > 0.5
    assert "240 of the 360 pictures are each a copy" in model.guarantee.caveats[0]


def test_a_folder_of_little_but_copies_is_refused(tmp_path):
    with pytest.raises(vicinal.InputError, match="only 3 different pictures"):
        vicinal.fit(write_classes(tmp_path, spread=0))


def test_copies_of_training_pictures_are_no_fresh_test(tmp_path):
    training, new = write_classes(tmp_path / "old"), write_classes(tmp_path / "new", seed=1)
    again = shutil.copytree(training, tmp_path / "again", ignore=shutil.ignore_patterns("*.png"))
    for path in training.glob("*/*.png"):
        with Image.open(path) as picture:
            picture.resize((70, 60)).save(again / path.parent.name / f"{path.stem}.jpg")
    mixed = shutil.copytree(again, shutil.copytree(new, tmp_path / "mixed"), dirs_exist_ok=True)
    model, diluted = vicinal.fit(training, test=new), vicinal.fit(training, test=mixed)
    assert (diluted.evaluation.rows, diluted.evaluation.fresh_rows.rows) == (84, 42)
    assert diluted.guarantee.bound == model.guarantee.bound
    evaluation = model.evaluate(mixed)
    assert (evaluation.rows, evaluation.guarantee.bound) == (42, model.guarantee.bound)
    assert (
        "Left out 42 pictures" in evaluation.notes[0] and "already used 42" in evaluation.notes[1]
    )
    for reused in (model.evaluate(again), vicinal.fit(training, test=again).evaluation):
        assert reused.reused and reused.guarantee.bound is None


def test_the_bound_holds_although_every_picture_has_near_copies():
    """The population is finite, so a model's error on it is a sum and not an estimate."""
    rng, size = np.random.default_rng(1), (16, 16)
    kinds = np.arange(1000) % 2
    population = [shot(kind, rng, size, spread=0.8) for kind in kinds]
    pixels = np.array(population)
    positive = np.where(kinds, 0.7, 0.3)

    def margin(model):
        return model.guarantee.bound - np.abs(model.predict(pixels) - positive).mean()

    margins, flattered = [], []
    for trial in range(TRIALS):
        rows = rng.integers(len(population), size=100)
        labels = (rng.random(100) < positive[rows]).astype(int).repeat(3)
        edits = (Image.Image.copy, lambda each: resaved(each, 85), lambda each: resaved(each, 95))
        pictures = [edit(population[row]) for row in rows for edit in edits]
        margins.append(margin(vicinal.fit(pictures, labels)))
        if trial < 5:  # The rows of an array are twins only if they are equal.
            flattered.append(margin(vicinal.fit(np.array(pictures), labels)) < 0)
    failures = np.count_nonzero(np.array(margins) < 0)
    print(f"\nnear copies: {failures} of {TRIALS} failed, median margin {np.median(margins):.3f}")
    assert failures <= binom.isf(0.001, TRIALS, 0.05)
    assert np.median(margins) < 0.25, "a bound must also say something"
    assert sum(flattered) >= 4, "these copies must be a trap for a random split"
