import os
import struct
import unicodedata
import zlib

import numpy as np
import pytest
from pictures import save_sideways, shot, write_classes
from PIL import Image, ImageDraw, ImageOps

from vicinal import InputError, read_pictures
from vicinal.data.pictures.decoding import common_shape
from vicinal.data.pictures.files import open_picture
from vicinal.data.read import read_training_data

GRAY = shot(0, np.random.default_rng(0))
COLOR = shot(0, np.random.default_rng(0), channels=(3,))
DEEP = np.asarray(GRAY).astype(np.uint16)


def gap(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


@pytest.mark.parametrize(
    ("picture", "name", "expected", "most"),
    [
        (GRAY, "a.pgm", GRAY, 0),
        (GRAY, "a.JPG", GRAY, 2),
        (GRAY.convert("RGB"), "a.webp", GRAY, 2),
        (GRAY.convert("RGB"), "a.bmp", GRAY, 0),
        (GRAY.convert("LA"), "a.png", GRAY, 0),
        (GRAY, "a.gif", GRAY, 0),
        (Image.fromarray(DEEP * 257), "a.png", GRAY, 0),
        (Image.fromarray(DEEP * 257), "a.pgm", GRAY, 0),
        (Image.fromarray(DEEP * 16), "a.tif", GRAY, 1),
        (Image.fromarray(DEEP), "a.png", GRAY, 0),
        (Image.fromarray(DEEP.astype(np.float32) / 255), "a.tif", GRAY, 0),
        (COLOR.convert("RGBA"), "a.png", COLOR, 0),
        (COLOR.convert("CMYK"), "a.jpg", COLOR, 3),
        (COLOR.quantize(), "a.png", COLOR, 5),
    ],
)
def test_every_way_of_saving_gives_the_same_pixels(tmp_path, picture, name, expected, most):
    picture.save(tmp_path / name)
    assert gap(read_pictures(tmp_path / name).values[0], expected) <= most


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_upright_as_a_viewer_shows_them(tmp_path, suffix, orientation):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[0x0112] = orientation
    COLOR.save(path, exif=exif)
    with Image.open(path) as picture:
        assert gap(read_pictures(path).values[0], ImageOps.exif_transpose(picture)) == 0


def test_a_large_jpeg_is_shrunk_as_it_is_decoded_but_not_too_far(tmp_path):
    save_sideways(GRAY.resize((400, 1600)), tmp_path / "a.jpg")
    assert open_picture(tmp_path / "a.jpg", (100, 300)).size == (100, 400)
    assert open_picture(tmp_path / "a.jpg").size == (400, 1600)


@pytest.mark.parametrize(("ink", "paper"), [(0, 255), (255, 0)])
@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_drawing_on_nothing_stays_visible(tmp_path, ink, paper, mode):
    drawing = Image.new("RGBA", (20, 20), (ink, ink, ink, 0))
    ImageDraw.Draw(drawing).line([0, 5, 19, 5], (ink, ink, ink, 255))
    drawing.convert(mode).save(tmp_path / "a.png")
    values = read_pictures(tmp_path).values[0]
    assert (values[5, 5], values[15, 5]) == (ink, paper)


def test_a_folder_as_it_is_unpacked_gives_the_same_rows_as_a_clean_one(tmp_path):
    clean = read_training_data(write_classes(tmp_path / "clean"))
    root = write_classes(tmp_path / "messy" / "faces")
    for litter in ("../__MACOSX/s1/._1.png", "s1/._2.png", "s1/.DS_Store", "s2/Thumbs.db"):
        (root / litter).parent.mkdir(parents=True, exist_ok=True)
        (root / litter).write_bytes(b"\0\5\x16\7")
    write_classes(root, [".ipynb_checkpoints"], each=1)
    (root / "README").write_text("P1 and P2 were photographed twice.")
    (root / "s1" / "4.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    (root / "empty").mkdir()
    GRAY.save(root / "preview.png")
    (root / "s1" / "1.png").rename(root / "s1" / "1")
    (root / "s1" / "2.png").rename(root / "s1" / "2.JPG")
    (root / "s10" / "later").mkdir()
    (root / "s10" / "14.png").rename(root / "s10" / "later" / "14.png")
    (root / "s1" / "loop").symlink_to(root)
    (root / "s1" / "out").symlink_to(tmp_path)
    (root / "latest").symlink_to(root / "s2")
    messy = read_training_data(tmp_path / "messy")
    assert messy.schema == clean.schema
    assert messy.schema.target.classes == ("s1", "s2", "s10")
    assert np.array_equal(messy.examples.features.numbers, clean.examples.features.numbers)
    assert np.array_equal(messy.examples.targets, clean.examples.targets)
    notes = " ".join(messy.notes)
    assert all(name in notes for name in ("README", "4.HEIC", "empty", "preview.png", "later"))
    assert not any(name in notes for name in ("DS_Store", "Thumbs", "MACOSX", "checkpoints"))


def test_a_class_folder_may_be_a_link(tmp_path):
    write_classes(tmp_path / "elsewhere", ["a"], each=2)
    root = write_classes(tmp_path / "data", ["b"], each=2)
    (root / "a").symlink_to(tmp_path / "elsewhere" / "a")
    assert read_pictures(root).labels.tolist() == ["a", "a", "b", "b"]


def test_any_folder_name_is_a_class(tmp_path):
    names = ("1.5", "007", "7", "NA", "null", "train")
    data = read_training_data(write_classes(tmp_path, names, each=2))
    assert data.schema.target.classes == names
    assert np.bincount(data.examples.targets).tolist() == [2] * 6


def test_numbered_folders_are_quantities_only_on_request(tmp_path):
    write_classes(tmp_path, ["18", "25.5", "60"], each=4)
    assert read_training_data(tmp_path).schema.target.task == "classification"
    assert {*read_training_data(tmp_path, task="regression").examples.targets} == {18, 25.5, 60}


def test_names_from_other_systems_can_be_written(tmp_path):
    write_classes(tmp_path, [unicodedata.normalize("NFD", "José")], each=1)
    try:
        write_classes(tmp_path, [os.fsdecode(b"Ren\xe9")], each=1)
    except (OSError, UnicodeError):
        pytest.skip("this file system takes only Unicode names")
    pictures = read_pictures(tmp_path)
    assert pictures.labels.tolist() == ["José", "Ren\\xe9"]
    assert pictures.files[1] == "Ren\\xe9/1.png"
    assert all(path.exists() for path in pictures.paths)


def test_a_folder_that_is_already_split_is_not_taken_for_two_classes(tmp_path):
    for side in ("Training", "val", "test_set"):
        write_classes(tmp_path / side, each=4)
    with pytest.raises(InputError, match=r"Fit on \S+Training, and give \S+test_set to `test`"):
        read_training_data(tmp_path)
    assert {*read_pictures(tmp_path).labels} == {"s1", "s2", "s10"}


@pytest.mark.parametrize(
    ("names", "each", "message"),
    [
        ([], 0, "no pictures or .txt files"),
        (["."], 12, "have no labels"),
        (["cats"], 12, "only one class folder, 'cats'"),
        (["a", "b"], 3, "too few pictures"),
        ([f"p{i}" for i in range(25)], 1, "25 files in 25 class folders"),
    ],
)
def test_a_folder_that_gives_no_classes_is_refused(tmp_path, names, each, message):
    with pytest.raises(InputError, match=message):
        read_training_data(write_classes(tmp_path, names, each))


def png_header(width, height):
    chunk = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    head = b"\x89PNG\r\n\x1a\n\0\0\0\r" + chunk + struct.pack(">I", zlib.crc32(chunk))
    return head + b"\0\0\0\0IDAT"


def test_all_pictures_that_cannot_be_read_are_named_at_once(tmp_path):
    folder = write_classes(tmp_path, each=3) / "s1"
    bad = {
        "cut.png": ((folder / "1.png").read_bytes()[:300], "is damaged"),
        "page.jpg": (b"<html>Not found</html>", "is damaged"),
        "script.png": (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 5 5\n", "is damaged"),
        "nothing.pgm": (b"", "is empty"),
        "large.png": (png_header(12_000, 12_000), "has over 120,000,000 pixels"),
        "huge": (png_header(90_000, 90_000), "has over 120,000,000 pixels"),
        "phone": (b"\0\0\0\x18ftypheic", "is a HEIC picture"),
        "logo.svg": (b"<svg/>", "is in a format that vicinal cannot read"),
    }
    for name, (content, _) in bad.items():
        (folder / name).write_bytes(content)
    with pytest.raises(InputError, match="8 pictures cannot be read") as caught:
        read_pictures(tmp_path)
    assert all(f"{name} {fault}" in str(caught.value) for name, (_, fault) in bad.items())


def test_a_picture_is_not_called_damaged_where_pillow_lacks_avif(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "registered_extensions", dict)
    (path := tmp_path / "a.avif").write_bytes(b"\0\0\0\x18ftypavif")
    with pytest.raises(InputError, match="is an AVIF picture, which needs Pillow"):
        open_picture(path)


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "gif", "tif", "bmp", "ppm"])
def test_random_damage_gives_a_picture_or_a_message(tmp_path, suffix):
    rng, path, refused = np.random.default_rng(0), tmp_path / f"a.{suffix}", 0
    save_sideways(COLOR, path)
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    for _ in range(40):
        content = whole[: rng.choice([len(whole), rng.integers(130, len(whole))])].copy()
        content[rng.integers(130, size=2)] = rng.integers(256, size=2)
        path.write_bytes(content.tobytes())
        try:
            assert len(read_pictures(path, (8, 8))) == 1
        except InputError:
            refused += 1
    assert refused


def test_the_usual_size_and_color_win(tmp_path):
    write_classes(tmp_path, each=4)
    COLOR.resize((300, 700)).save(tmp_path / "s1" / "odd.png")
    pictures = read_pictures(tmp_path)
    assert pictures.values.shape == (13, 40, 48)
    assert gap(pictures.values[4], COLOR.convert("L")) < 1
    assert "differ in size" in pictures.notes[0] and "the 1 in color" in pictures.notes[1]
    write_classes(tmp_path, ["more"], each=4, channels=(3,))
    assert read_pictures(tmp_path).values.shape == (17, 40, 48, 3)


@pytest.mark.parametrize(
    ("typical", "in_color", "count", "shape"),
    [
        ((92, 112), False, 400, (112, 92)),
        ((4000, 3000), True, 400, (63, 85, 3)),
        ((256, 256), False, 100_000, (50, 50)),
        ((100_000, 1), False, 10, (1, 16_384)),
    ],
)
def test_pictures_shrink_further_as_they_grow_in_number(typical, in_color, count, shape):
    assert common_shape(typical, in_color, count, ()) == shape


def test_the_size_can_be_given(tmp_path):
    GRAY.save(tmp_path / "a.png")
    for size, shape in ((24, (20, 24)), ("24", (20, 24)), ("10 x 30", (30, 10)), ((9, 7), (7, 9))):
        assert read_pictures(tmp_path, size).values.shape == (1, *shape)
    for size in (0, "big", "3x", 2.5, (1, 2, 3), 5000, True):
        with pytest.raises(InputError, match="The size must be"):
            read_pictures(tmp_path, size)


@pytest.mark.parametrize("names", [("18", "25", "old"), ("ann", "bob")])
def test_a_folder_of_quantities_must_be_named_by_one(tmp_path, names):
    with pytest.raises(InputError, match=r"'(old|ann)' .* Name each folder by its quantity"):
        read_training_data(write_classes(tmp_path, names, each=5), task="regression")
