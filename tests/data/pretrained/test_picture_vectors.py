import numpy as np
import pytest
from onnx import TensorProto, helper
from PIL import ExifTags, Image
from tiny_models import PICTURE_WIDTH, SIDE, picture_model, save_graph, write_json

from vicinal.base.errors import InputError
from vicinal.data.pretrained import open_embedder

PIXELS = np.random.default_rng(0).integers(0, 256, (40, 54, 3), np.uint8)
SQUARE = PIXELS[:SIDE, :SIDE]
LEVELS = SQUARE / 127.5 - 1
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.4]
SCALING = {"image_mean": MEAN, "image_std": STD, "resample": 3}
TIMM = {"input_size": [3, 16, 16], "crop_pct": 0.8, "mean": MEAN, "std": STD}


def unit(vector):
    return vector.ravel() / np.linalg.norm(vector)


def reshaping_model(folder, shape, output="features", takes=(1, 3, SIDE, SIDE)):
    """A model whose output is its input in another shape."""
    nodes = [helper.make_node("Reshape", ["pixels", "shape"], [output])]
    inputs, weights = {"pixels": (TensorProto.FLOAT, takes)}, {"shape": np.array([1, *shape])}
    save_graph(picture_model(folder) / "model.onnx", nodes, inputs, [output], weights)
    return folder


@pytest.mark.parametrize(
    ("settings", "resized", "corner"),
    [
        ({"size": 16}, (16, 16), (0, 0)),
        ({"size": {"shortest_edge": 20}, "crop_size": 16}, (27, 20), (5, 2)),
        ({"size": 16, "crop_size": 16, "image_processor_type": "CLIP"}, (21, 16), (2, 0)),
        ({"size": 16, "crop_pct": 0.8, "feature_extractor_type": "ConvNext"}, (27, 20), (5, 2)),
        ({"size": {"height": 18, "width": 24}, "crop_size": 16}, (24, 18), (4, 1)),
        ({"pretrained_cfg": TIMM}, (27, 20), (6, 2)),
        ({"pretrained_cfg": TIMM | {"crop_mode": "squash"}}, (20, 20), (2, 2)),
    ],
)
def test_pictures_are_resized_cropped_and_scaled_as_stated(tmp_path, settings, resized, corner):
    (reshaping_model(tmp_path, [-1]) / "preprocessor_config.json").unlink()
    file = "preprocessor_config.json" if "size" in settings else "config.json"
    write_json(tmp_path / file, settings | SCALING)
    left, top = corner
    kept = np.asarray(Image.fromarray(PIXELS).resize(resized))[top : top + 16, left : left + 16]
    expected = unit(((kept / 255 - MEAN) / STD).transpose(2, 0, 1))
    np.testing.assert_allclose(open_embedder(tmp_path).pictures([PIXELS])[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "pool"),
    [
        ((3, 16, 16), lambda maps: maps.mean((1, 2))),
        ((768, 1, 1), lambda maps: maps),
        ((4, 192), lambda patches: patches.mean(0)),
        ((2, 384), lambda tokens: tokens[0]),
    ],
)
def test_unpooled_features_are_pooled(tmp_path, shape, pool):
    vectors = open_embedder(reshaping_model(tmp_path, shape)).pictures([SQUARE])
    expected = pool(LEVELS.transpose(2, 0, 1).reshape(shape))
    np.testing.assert_allclose(vectors[0], unit(expected), atol=1e-5)


def test_channels_may_come_last_and_class_scores_get_a_notice(tmp_path, capsys):
    embedder = open_embedder(reshaping_model(tmp_path, [-1], "logits", (1, SIDE, SIDE, 3)))
    np.testing.assert_allclose(embedder.pictures([SQUARE])[0], unit(LEVELS), atol=1e-6)
    assert "only class scores" in capsys.readouterr().err


@pytest.mark.parametrize("batch", ["free", 1, 4])
def test_a_file_an_image_and_an_array_are_one_picture(tmp_path, batch, runs):
    embedder = open_embedder(picture_model(tmp_path / "model", batch))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(SQUARE)).save(tmp_path / "turned.png", exif=exif)
    runs.clear()
    with Image.open(tmp_path / "turned.png") as lazy:
        opaque = Image.fromarray(SQUARE).convert("RGBA")
        vectors = embedder.pictures([SQUARE, tmp_path / "turned.png", lazy, lazy, opaque])
    expected = unit(LEVELS.reshape(4, 4, 4, 4, 3).mean((1, 3)).transpose(2, 0, 1))
    np.testing.assert_allclose(vectors, [expected] * 5, atol=1e-6)
    assert len(runs) == 1


def test_gray_stacks_strips_and_nothing(tmp_path):
    embedder = open_embedder(picture_model(tmp_path))
    gray = np.random.default_rng(0).integers(0, 256, (150, 9, 7), np.uint8)
    assert np.array_equal(embedder.pictures(gray), embedder.pictures(np.stack([gray] * 3, -1)))
    write_json(tmp_path / "preprocessor_config.json", {"size": {"shortest_edge": SIDE}})
    strip = np.zeros((1, 100_000), np.uint8)
    strip[0, 49_990:50_010] = 255
    middle, white = open_embedder(tmp_path).pictures([strip, np.full((2, 2), 255, np.uint8)])
    assert np.array_equal(middle, white)
    assert embedder.pictures([]).shape == (0, PICTURE_WIDTH)


def test_what_is_no_picture_is_named(tmp_path):
    embedder = open_embedder(picture_model(tmp_path))
    (tmp_path / "bad.png").write_text("no")
    with pytest.raises(InputError, match=r"bad\.png is damaged"):
        embedder.pictures([SQUARE, tmp_path / "bad.png"])
    for array in (LEVELS, SQUARE[:0], SQUARE[..., :2], SQUARE[0, 0]):
        with pytest.raises(InputError, match=r"not pixels|holds no picture"):
            embedder.pictures([array])
    with pytest.raises(InputError, match="embeds pictures, not texts"):
        embedder.texts(["a cat"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "does not say how to prepare pictures"),
        ({"size": 10**6}, "over 4,096 pixels"),
        ({"size": 20}, "damaged or unsupported"),
        ({"size": "large"}, "damaged or unsupported"),
        ({"size": 16, "image_mean": [0, 0], "image_std": 1}, "damaged or unsupported"),
        ({"size": 16, "do_pad": True}, "do_pad"),
    ],
)
def test_unusable_settings_are_refused(tmp_path, settings, message):
    write_json(picture_model(tmp_path) / "preprocessor_config.json", settings)
    with pytest.raises(InputError, match=message):
        open_embedder(tmp_path)
