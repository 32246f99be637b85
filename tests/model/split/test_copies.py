import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from pictures import as_picture, resaved, save_sideways, shot, smooth, write_classes
from PIL import Image
from scipy.stats import binom

import vicinal

TRIALS = int(os.environ.get("VICINAL_TRIALS", "20"))


def test_copies_stay_on_one_side_and_do_not_predict_each_other(tmp_path):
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
    assert "360 pictures are copies, edits or frames of only 120" in model.guarantee.caveats[0]


def test_a_folder_of_little_but_copies_is_refused(tmp_path):
    with pytest.raises(vicinal.InputError, match="only 3 different pictures"):
        vicinal.fit(write_classes(tmp_path, spread=0))


@pytest.mark.usefixtures("quick_fit")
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
    assert "Left out 42 pictures" in str(evaluation) and "already used 42" in str(evaluation)
    assert evaluation.known_rows.rows == diluted.evaluation.known_rows.rows == 42
    for reused in (model.evaluate(again), vicinal.fit(training, test=again).evaluation):
        assert (
            "linked to a training" in reused.guarantee.warnings[0]
            and reused.guarantee.bound is None
        )


@pytest.mark.slow
@pytest.mark.usefixtures("quick_fit")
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
        margins.append(margin(vicinal.fit(pictures, labels, refit=False)))
        if trial < 5:
            flattered.append(margin(vicinal.fit(pictures, labels, split="random")) < 0)
    failures = np.count_nonzero(np.array(margins) < 0)
    print(f"\nnear copies: {failures} of {TRIALS} failed, median margin {np.median(margins):.3f}")
    assert failures <= binom.isf(0.001, TRIALS, 0.05)
    assert np.median(margins) < 0.25, "a bound must also say something"
    assert sum(flattered) >= 4, "these copies must be a trap for a random split"
