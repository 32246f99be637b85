import numpy as np
import pytest

import vicinal
from vicinal.base.archive import read_archive, write_archive
from vicinal.kernels.products import product
from vicinal.learning import subspace_tuning
from vicinal.learning.distances.subspace import learn_matrix, scatter_of
from vicinal.learning.pca import routes
from vicinal.model.storage import FORMAT


def lit_patterns(per_class, n_classes=12, seed=0):
    """Faint class patterns under strong lighting that changes from picture to picture."""
    fixed, rng = np.random.default_rng(99), np.random.default_rng(seed)
    patterns, lights = fixed.normal(size=(n_classes, 144)), fixed.normal(size=(8, 144))
    labels = np.tile(np.arange(n_classes), per_class)
    pixels = 2 * patterns[labels] + 9 * rng.normal(size=(len(labels), 8)) @ lights
    pixels += 128 + rng.normal(size=pixels.shape)
    return pixels.clip(0, 255).round().astype(np.uint8).reshape(-1, 12, 12), labels


@pytest.fixture(scope="module")
def model():
    return vicinal.fit(*lit_patterns(12))


def test_the_learned_subspace_sees_through_lighting(model):
    (pixels, labels), (new, truth) = lit_patterns(12), lit_patterns(20, seed=1)
    plain = vicinal.KNeighborsClassifier(1).fit(pixels.reshape(-1, 144), labels)
    assert np.mean(plain.predict(new.reshape(-1, 144)) != truth) > 0.5
    assert np.mean(model.predict(new) != truth) < 0.05


def test_the_test_rows_do_not_shape_the_model():
    pixels, labels = lit_patterns(8)
    first, second = (
        vicinal.fit(pixels, labels, test=test, test_labels=answers)
        for test, answers in (lit_patterns(3, seed=1), lit_patterns(5, seed=2))
    )
    assert np.array_equal(first.predict_proba(pixels // 2), second.predict_proba(pixels // 2))


def test_random_labels_are_not_learned_by_heart():
    rng = np.random.default_rng(0)
    fitted = vicinal.fit(rng.integers(0, 256, (120, 20, 20), np.uint8), np.arange(120) % 10)._fitted
    # A discriminant separates its own training rows perfectly, which would give a loss near 0.
    assert fitted.tuning.losses.min() > 0.8


def test_an_answer_does_not_depend_on_the_batch(model):
    new, _ = lit_patterns(7, seed=3)
    together = model.explain(new)["distance"].to_numpy().reshape(len(new), -1)
    for row in (0, 41, 83):
        assert np.array_equal(model.explain(new[row : row + 1])["distance"], together[row])


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 7, 5), (70, 37, 19), (0, 4, 3)])
def test_a_product_is_summed_in_order(shape):
    rng = np.random.default_rng(0)
    rows, matrix = (rng.normal(size=each).astype(np.float32) for each in (shape[:2], shape[1:]))
    in_order = (rows[:, :, None] * matrix).cumsum(axis=1)[:, -1]
    assert np.array_equal(product(rows, matrix), in_order)


def test_an_unshrunk_discriminant_is_fishers():
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    rng = np.random.default_rng(0)
    labels = np.arange(300) % 3
    codes = (rng.normal(size=(300, 6)) + rng.normal(size=(3, 6))[labels]) @ rng.normal(size=(6, 6))
    mix = learn_matrix(scatter_of(codes, labels), "discriminant", 0.0, 6)
    ratios = mix / LinearDiscriminantAnalysis().fit(codes, labels).scalings_
    np.testing.assert_allclose(np.abs(ratios), np.abs(ratios[0, 0]), rtol=1e-3)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_unit_of_the_pixels_does_not_matter(unit):
    pixels, labels = lit_patterns(10)
    assert vicinal.fit(pixels * unit, labels).evaluation.error < 0.1


def test_missing_pixels_are_filled():
    pixels, labels = lit_patterns(12)
    pixels = pixels.astype(np.float32)
    pixels[::9, 0, 0] = pixels[:, 1, 1] = np.nan
    assert vicinal.fit(pixels, labels).evaluation.error < 0.1


def test_a_quantity_is_predicted_from_pictures():
    rng = np.random.default_rng(0)
    brightness = rng.uniform(size=300)
    pixels = brightness[:, None, None] + rng.normal(size=(300, 10, 10))
    assert vicinal.fit(pixels, brightness).evaluation.error < 0.15


@pytest.mark.parametrize("n_classes", [2, 10])
@pytest.mark.parametrize("varied", [0, 5, 10])
def test_ten_nearly_blank_pictures_give_a_model(n_classes, varied):
    pixels = np.zeros((10, 8, 8), np.uint8)
    pixels[:varied, 0, 0] = np.arange(varied) + 1
    labels = np.arange(10) % n_classes
    model = vicinal.fit(pixels, labels, task="classification")
    assert np.isfinite(model.predict_proba(pixels + 3)).all()


def test_a_loaded_model_is_the_saved_one(model, tmp_path):
    model.save(tmp_path / "model")
    loaded, (new, _) = vicinal.load(tmp_path / "model"), lit_patterns(3, seed=4)
    assert loaded.to_dict() == model.to_dict()
    assert np.array_equal(loaded.predict_proba(new), model.predict_proba(new))


def test_unchanged_pixels_are_filled_the_same_after_saving(monkeypatch, tmp_path):
    unchanged = subspace_tuning._UNCHANGED, 5
    monkeypatch.setattr(subspace_tuning, "_best_variant", lambda *_: unchanged)
    (pixels, labels), new = lit_patterns(4), lit_patterns(1, seed=1)[0].astype(float)
    new[:, 0, 0] = np.nan
    model = vicinal.fit(pixels.astype(float), labels)
    model.save(tmp_path / "model")
    distances = vicinal.load(tmp_path / "model").explain(new)["distance"]
    assert np.isfinite(distances).all() and distances.equals(model.explain(new)["distance"])
    archive = read_archive(tmp_path / "model", "model", FORMAT)
    archive.arrays["distance/fill"] = np.zeros(1)
    write_archive(tmp_path / "edited", archive)
    with pytest.raises(vicinal.InputError, match="damaged"):
        vicinal.load(tmp_path / "edited")


EDITS = {
    "an unknown method": lambda content, _: content["distance"].update(method="magic"),
    "a zero scale": lambda content, _: content["distance"].update(scale=0),
    "no subspace": lambda content, _: content["distance"].update(name="shared"),
    "a missing axis": lambda _, arrays: arrays["distance/axes"].fill(np.nan),
    "another metric": lambda content, _: content["distance"].update(metric="manhattan"),
    "a short mean": lambda _, arrays: arrays.update({"distance/mean": np.zeros(3)}),
    "another map": lambda _, arrays: arrays.update(
        {"distance/matrix": np.eye(3, dtype=np.float32)}
    ),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_subspace_whose_parts_do_not_fit_is_damaged(model, tmp_path, edit):
    model.save(tmp_path / "model")
    archive = read_archive(tmp_path / "model", "model", FORMAT)
    EDITS[edit](archive.content, archive.arrays)
    write_archive(tmp_path / "edited", archive)
    with pytest.raises(vicinal.InputError, match="damaged"):
        vicinal.load(tmp_path / "edited")


def test_rows_that_are_many_and_wide_get_rough_axes_that_serve_as_well(monkeypatch):
    monkeypatch.setattr(subspace_tuning, "COUNTS", (5, 14))
    training, (new, truth) = lit_patterns(30), lit_patterns(20, seed=1)
    exact = np.mean(vicinal.fit(*training).predict(new) != truth)
    monkeypatch.setattr(subspace_tuning, "_LONGEST_EXACT_SIDE", 100)
    for route in ("by_gram", "by_covariance", "by_svd"):
        monkeypatch.delattr(routes, route)
    assert np.mean(vicinal.fit(*training).predict(new) != truth) < exact + 0.03 < 0.2
