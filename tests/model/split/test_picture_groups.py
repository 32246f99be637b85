from dataclasses import replace

import numpy as np
import pytest
from pictures import as_picture, resaved, shot, smooth
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from sklearn.datasets import load_digits

from vicinal.data.read import read_training_data
from vicinal.model.split.pictures import picture_groups


def noisy(picture, rng):
    return Image.fromarray(rng.normal(np.asarray(picture), 5).clip(0, 255).astype(np.uint8))


def cropped(picture, box):
    return picture.resize(picture.size, box=tuple(np.tile(picture.size, 2) * box))


def augmented(picture, rng):
    picture = ImageEnhance.Brightness(picture).enhance(rng.uniform(0.8, 1.2))
    picture = picture.rotate(rng.uniform(-4, 4), Image.Resampling.BILINEAR)
    picture = cropped(picture, rng.uniform(0, 0.05, 4) + np.array([0, 0, 0.95, 0.95]))
    return noisy(ImageOps.mirror(picture) if rng.random() < 0.5 else picture, rng)


EDITS = {
    "equal": lambda picture: picture.copy(),
    "resaved": resaved,
    "shrunk": lambda picture: picture.resize((picture.width * 2 // 3, picture.height * 2 // 3)),
    "stretched": lambda picture: resaved(picture.resize((200, 90)), 60),
    "gray": lambda picture: picture.convert("L"),
    "brightened": lambda picture: ImageEnhance.Brightness(picture).enhance(1.3),
    "faded": lambda picture: ImageEnhance.Contrast(picture).enhance(0.5),
    "cropped": lambda picture: cropped(picture, [0.07, 0.03, 0.97, 0.93]),
    "shifted": lambda picture: picture.rotate(0, translate=(2, -2)),
    "turned": lambda picture: picture.rotate(6, Image.Resampling.BILINEAR),
    "mirrored": ImageOps.mirror,
    "noisy": lambda picture: noisy(picture, np.random.default_rng(0)),
}


def groups_of(pictures, labels=None):
    data = read_training_data(pictures, np.arange(len(pictures)) % 2 if labels is None else labels)
    return picture_groups([data.examples], data.schema)


def count_groups(pictures, labels=None):
    return len(np.unique(groups_of(pictures, labels)))


def assert_runs_are_groups(groups, each):
    runs = groups.reshape(-1, each)
    assert (runs == runs[:, :1]).all() and len(np.unique(groups)) == len(runs)


@pytest.mark.parametrize("channels", [pytest.param((), marks=pytest.mark.slow), (3,)])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_picture_joins_its_original(edit, channels):
    rng = np.random.default_rng(0)
    originals = [shot(i % 3, rng, (64, 56), channels) for i in range(30)]
    pairs = [each for picture in originals for each in (picture, EDITS[edit](picture))]
    groups = groups_of(pairs)
    assert (groups[::2] == groups[1::2]).all() and len(np.unique(groups)) >= 29


@pytest.mark.parametrize("size", [(16, 16), (48, 40)])
def test_dozens_of_versions_form_one_group(size):
    rng = np.random.default_rng(0)
    originals = [as_picture(smooth(rng, size)) for _ in range(10)]
    versions = [augmented(picture, rng) for picture in originals for _ in range(48)]
    assert_runs_are_groups(groups_of(versions), 48)


@pytest.mark.parametrize("channels", [(), (3,)])
@pytest.mark.parametrize(
    ("scale", "kind"), [(100, "i2"), (1e-3, "f4"), (1e-60, "f8"), (1e60, "f8")]
)
def test_arrays_of_any_type_and_scale_are_pictures_too(scale, kind, channels):
    rng = np.random.default_rng(0)
    originals = [as_picture(smooth(rng, channels=channels)) for _ in range(20)]
    versions = np.array([augmented(each, rng) for each in originals for _ in range(3)], float)
    data = read_training_data(versions, np.arange(60) % 2)
    numbers = (scale * (versions - 100)).astype(kind).reshape(60, -1)
    if kind != "i2":
        numbers[rng.random(numbers.shape) < 0.05] = np.nan
    examples = replace(data.examples, features=replace(data.examples.features, numbers=numbers))
    assert_runs_are_groups(picture_groups([examples], data.schema), 3)


def test_the_codes_run_through_the_parts_in_turn():
    rng = np.random.default_rng(0)
    originals = [shot(i % 2, rng) for i in range(30)]
    data = read_training_data([*originals, resaved(originals[7])], np.arange(31) % 2)
    parts = [data.examples.take(rows) for rows in np.split(np.arange(31), [30, 30])]
    groups = picture_groups(parts, data.schema)
    assert groups[30] == groups[7] and len(np.unique(groups)) == 30


@pytest.mark.parametrize("size", [(16, 16), (48, 40)])
def test_different_shots_of_a_class_are_not_linked(size):
    rng, labels = np.random.default_rng(0), np.arange(600) % 3
    assert count_groups([shot(kind, rng, size) for kind in labels], labels) >= 594


def test_tiny_digits_are_not_linked():
    digits = load_digits()
    assert count_groups(digits.images, digits.target) == len(digits.target)


def test_arrays_that_are_no_pictures_are_not_linked():
    rng = np.random.default_rng(0)
    measurements = rng.normal(size=(500, 20, 20))
    measurements[:, [5, 9, 14], [6, 12, 8]] *= 1000
    assert count_groups(measurements) == 500
    assert count_groups(rng.normal(size=(500, 40, 16)).cumsum(axis=1)) == 500


def test_blank_pictures_are_linked_only_if_equal():
    rng = np.random.default_rng(0)
    blanks = [Image.new("L", (48, 40), level) for level in (0, 0, 90, 255)]
    assert count_groups(blanks + [shot(0, rng) for _ in range(20)]) == 23


def test_almost_blank_drawings_differ_by_their_few_strokes():
    rng, drawings = np.random.default_rng(0), [Image.new("L", (96, 96), 255) for _ in range(64)]
    for drawing in drawings:
        for x, y in rng.integers(12, 80, (3, 2)).tolist():
            ImageDraw.Draw(drawing).line([x, y, x + 4, y + 3], 0)
    assert count_groups(drawings) == 64


def test_colors_of_one_brightness_are_not_versions():
    rng = np.random.default_rng(0)
    grays = [np.asarray(shot(0, rng), float)[..., None] for _ in range(10)]
    tints = np.array([[30, -15, 0], [-30, 15, 0]])
    tinted = [(gray * 0.6 + 50 + tint).astype(np.uint8) for gray in grays for tint in tints]
    assert count_groups([Image.fromarray(each) for each in tinted]) == 20


@pytest.mark.parametrize("each", [6, 40, 100])
def test_shots_from_a_fixed_camera_are_not_linked_but_their_copies_are(each):
    rng, labels = np.random.default_rng(0), np.arange(3).repeat(each)
    scenes = [smooth(rng, (96, 96)) for _ in range(3)]
    shots = [as_picture(scenes[kind] + 0.15 * rng.normal(size=(96, 96))) for kind in labels]
    groups = groups_of([*shots, resaved(shots[0], 90)], [*labels, 0])
    assert len(np.unique(groups)) == len(shots) and groups[0] == groups[-1]


@pytest.mark.parametrize(("count", "noise"), [(200, 0), (1000, 0), (1000, 0.15)])
def test_a_slow_film_is_cut_into_contiguous_pieces(count, noise):
    rng = np.random.default_rng(0)
    first, last = smooth(rng), smooth(rng)
    scenes = (np.cos(t) * first + np.sin(t) * last for t in np.linspace(0, 3, count))
    groups = groups_of([as_picture(rng.normal(scene, noise)) for scene in scenes])
    sizes = np.bincount(groups)
    assert sizes.max() <= count / 10 and len(sizes) <= 25
    changes = np.count_nonzero(np.diff(groups))
    assert changes <= (count / 10 if noise else len(sizes) - 1)
