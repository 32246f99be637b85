import gzip
import io
import struct
import zipfile

import numpy as np
import pandas as pd
import pytest

from vicinal import InputError
from vicinal.data.read import read_training_data

IMAGES = np.random.default_rng(0).integers(0, 256, (30, 3, 4), np.uint8)
LABELS = np.arange(30, dtype=np.uint8) % 3


def npy(array):
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


def npz(**arrays):
    content = io.BytesIO()
    np.savez_compressed(content, **arrays)
    return content.getvalue()


def idx(array, shape=None):
    shape = shape or array.shape
    return struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape) + array.tobytes()


def zipped(name, content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as members:
        members.writestr(name, content)
    return archive.getvalue()


def claiming(shape):
    content = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(content, header)
    return content.getvalue() + bytes(80)


def read(tmp_path, rows, labels):
    (tmp_path / "rows").write_bytes(rows)
    if labels is not None:
        (tmp_path / "labels").write_bytes(labels)
    return read_training_data(tmp_path / "rows", labels and tmp_path / "labels")


LABEL_LINES = "".join(f"{label}\n" for label in LABELS).encode()
SAME_ARRAYS = {
    "npy": (npy(IMAGES), npy(LABELS)),
    "column-major, big-endian": (npy(np.asfortranarray(IMAGES.astype(">f8"))), npy(LABELS)),
    "idx": (idx(IMAGES), idx(LABELS)),
    "gzipped idx": (gzip.compress(idx(IMAGES)), gzip.compress(idx(LABELS))),
    "npz": (npz(y=LABELS, X=IMAGES), None),
    "text labels": (npy(IMAGES), LABEL_LINES),
    "text labels with a heading": (npy(IMAGES), b"digit\n" + LABEL_LINES),
}


@pytest.mark.parametrize("form", SAME_ARRAYS)
def test_arrays_read_the_same_in_every_container(tmp_path, form):
    data = read(tmp_path, *SAME_ARRAYS[form])
    assert np.array_equal(data.examples.features.numbers, IMAGES.reshape(30, 12))
    assert np.array_equal(data.examples.targets, LABELS)
    assert (data.schema.row_shape, data.schema.target.classes) == ((3, 4), (0, 1, 2))


@pytest.mark.parametrize("heading", ["", "kind\n"])
def test_a_labels_file_may_hold_words_with_spaces(tmp_path, heading):
    labels = heading + "ankle boot\nrain coat\n" * 15
    data = read(tmp_path, npy(IMAGES), labels.encode())
    assert data.schema.target.classes == ("ankle boot", "rain coat")


BAD_ARRAYS = {
    "no labels": (npy(IMAGES), None),
    "30 rows, but .* 29 labels": (npy(IMAGES), npy(LABELS[1:])),
    "has 3 columns, but labels are one": (npy(IMAGES), npy(np.eye(3)[LABELS])),
    "row 1 holds an infinite": (npy(np.full((30, 2), np.inf)), npy(LABELS)),
    "pickled": (npy(np.array([{}])), None),
    "type complex": (npy(IMAGES * 1j), None),
    "holds no rows": (npy(np.empty((0, 3))), None),
    "ends after": (npy(IMAGES)[:-5], None),
    "longer than": (idx(IMAGES, (29, 3, 4)), None),
    "damaged header": (b"\x93NUMPY\x01\x00\x04\x00{{{{", None),
    r"claims the shape \(1000000000000,": (claiming((10**12,)), None),
    r"claims the shape \(-1,": (claiming((-1, -10)), None),
    r"claims the shape \(4000000000,": (gzip.compress(idx(IMAGES, (4 * 10**9, 28, 28))), None),
    r"claims the shape \(100000000,": (zipped("X.npy", claiming((10**8,))), None),
    "unclear which": (npz(a=IMAGES, b=LABELS), None),
    "is damaged or not a workbook": (zipped("xl/workbook.xml", ""), None),
    "Unpack it": (zipped("table.csv", "a,b"), None),
    "damaged or incomplete": (npz(X=IMAGES)[:-30], None),
}


@pytest.mark.parametrize("message", BAD_ARRAYS)
def test_bad_arrays_get_a_message_that_names_the_cause(tmp_path, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, *BAD_ARRAYS[message])


def test_a_column_of_an_array_can_be_the_target():
    data = read_training_data(np.column_stack([LABELS, IMAGES[:, 0]]), target="1")
    assert data.schema.used == ["2", "3", "4", "5"]
    assert np.array_equal(data.examples.targets, LABELS)


def test_frames_of_every_pandas_type_are_read():
    frame = pd.DataFrame(
        {
            "count": pd.array([None, *range(50, 79)], dtype="Int64"),
            "flag": pd.array([True, False, None] * 10, dtype="boolean"),
            "word": ["a", None, "b"] * 10,
            "grade": pd.Categorical([1, 2, 3] * 10),
            "when": pd.date_range("2024-01-01", periods=30, tz="UTC"),
            "y": [True, False] * 15,
        }
    )
    for data in (read_training_data(frame), read_training_data(frame, frame["y"])):
        assert [column.name for column in data.schema.numbers] == ["count"]
        assert [column.levels for column in data.schema.categories] == [
            ("", "False", "True"),
            ("", "a", "b"),
            ("1", "2", "3"),
        ]
        assert [column.name for column in data.schema.dates] == ["when"]
        assert data.schema.target.classes == (False, True)
