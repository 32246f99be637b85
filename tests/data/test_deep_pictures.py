"""Pictures of more than 8 bits share one white, which a model stores."""

import numpy as np
import pytest
from pictures import shot
from PIL import Image

import vicinal
from vicinal.data.match import open_new_rows
from vicinal.data.pictures import decoding
from vicinal.data.read import read_training_data

RAMP = np.linspace(0, 1, 64).reshape(8, 8)


def write(folder, arrays, suffix="tif"):
    for number, values in enumerate(arrays):
        (folder / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(values).save(folder / "ab"[number % 2] / f"{number}.{suffix}")
    return folder


def schema_of(folder, arrays):
    return read_training_data(write(folder, arrays * 6)).schema


def peaks(source):
    return source.values.max(axis=(1, 2)).tolist()


@pytest.mark.parametrize(
    ("dtype", "tops", "white", "expected"),
    [
        (np.uint16, [100, 250], 255, [100, 250]),
        (np.uint16, [250, 4095], 4095, [16, 255]),
        (np.uint16, [4000, 4200], 65535, [16, 16]),
        (">u2", [4000, 65535], 65535, [16, 255]),
        (np.int32, [200, 10**6], 10**6, [0, 255]),
        (np.float32, [0.2, 0.8], 1, [51, 204]),
        (np.float32, [0.5, 2.5], 2.5, [51, 255]),
        (np.float32, [2**-12, 2**-10], 2**-10, [64, 255]),
        (np.float32, [1, 200], 255, [1, 200]),
        (np.uint8, [20, 200], None, [20, 200]),
    ],
)
def test_a_set_has_one_white(tmp_path, dtype, tops, white, expected):
    pictures = vicinal.read_pictures(write(tmp_path, [(RAMP * top).astype(dtype) for top in tops]))
    assert (pictures.white, peaks(pictures)) == (white, expected)


def test_signed_values_share_their_black_too(tmp_path):
    arrays = [(RAMP * (1000 - low) + low).astype(np.int32) for low in (-1000, 0)]
    pictures = vicinal.read_pictures(write(tmp_path, arrays))
    assert peaks(pictures) == [159, 159]
    assert pictures.values[:, 0, 0].tolist() == [96, 128]


@pytest.mark.parametrize("bright", [0, 150, 299])
def test_any_picture_can_decide_and_each_is_decoded_once(tmp_path, monkeypatch, bright):
    arrays = [(RAMP * (60_000 if i == bright else 4000)).astype(np.uint16) for i in range(300)]
    opened, real = [], decoding.open_picture
    monkeypatch.setattr(decoding, "open_picture", lambda *a: (opened.append(a[0]), real(*a))[1])
    assert sorted(peaks(vicinal.read_pictures(write(tmp_path, arrays, "png")))) == [16] * 299 + [
        233
    ]
    assert len(opened) == 300


def test_every_form_of_training_data_stores_the_white(tmp_path):
    arrays = [(RAMP * top).astype(np.uint16) for top in (200, 4000)] * 6
    for data in (
        vicinal.read_pictures(write(tmp_path, arrays)),
        list(map(Image.fromarray, arrays)),
    ):
        labels = [0, 1] * 6 if isinstance(data, list) else None
        assert read_training_data(data, labels).schema.white == 4095


@pytest.mark.parametrize("side", [8, 16])
def test_new_pictures_take_the_stored_white_in_any_form_and_company(tmp_path, side):
    schema = schema_of(tmp_path / "old", [(RAMP * top).astype(np.uint16) for top in (200, 4000)])
    dim = np.random.default_rng(0).integers(250, size=(side, side), dtype=np.uint16)
    folder = write(tmp_path / "new", [dim, dim * 200])
    expected = open_new_rows(folder / "a/0.tif", schema).values[0]
    assert 10 < expected.max() <= 16
    forms = [folder, vicinal.read_pictures(folder), Image.fromarray(dim), dim, [dim, dim * 200]]
    for form in [*forms, np.stack([dim, dim * 200]), dim.astype(float), dim.astype(int)]:
        assert np.array_equal(open_new_rows(form, schema).values[0], expected)
    assert peaks(open_new_rows([RAMP, (RAMP * 200).astype(np.uint8)], schema)) == [255, 200]
    assert peaks(open_new_rows(np.full((8, 8, 3), 819, np.uint16), schema)) == [51]


def test_pictures_on_another_scale_get_a_note(tmp_path):
    schema = schema_of(tmp_path, [(RAMP * top).astype(np.uint16) for top in (200, 4000)])
    source = open_new_rows([(RAMP * top).astype(np.uint16) for top in (3, 900, 9000)], schema)
    assert peaks(source) == [0, 56, 255]
    assert "4,095 as the white level, 2 pictures" in source.notes[0]


def test_without_a_stored_white_each_picture_has_its_own(tmp_path):
    schema = schema_of(tmp_path / "old", [(RAMP * top).astype(np.uint8) for top in (20, 200)])
    arrays = [(RAMP * top).astype(np.uint16) for top in (255, 4095, 65535)]
    for form in (write(tmp_path / "new", arrays), np.stack(arrays)):
        assert peaks(open_new_rows(form, schema)) == [255] * 3


def test_a_saved_model_tells_dim_pictures_from_bright_ones(tmp_path):
    rng = np.random.default_rng(0)
    arrays = [np.asarray(shot(0, rng), np.uint16) * gain for gain in (16, 257) * 21]
    vicinal.fit(write(tmp_path / "set", arrays[2:], "png")).save(tmp_path / "model")
    model = vicinal.load(tmp_path / "model")
    assert model.evaluation.error == 0
    assert [model.predict(each)[0] for each in arrays[:2]] == ["a", "b"]
