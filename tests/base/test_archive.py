import io
import os
import zipfile

import numpy as np
import pytest

from vicinal import InputError
from vicinal.base.archive import Archive, read_archive, write_archive
from vicinal.base.mapping import file_behind

GRID = np.arange(12.0).reshape(3, 4)
SAMPLE = Archive("index", 1, {"name": "é"}, {"a/rows": GRID, "columns": np.asfortranarray(GRID)})


@pytest.fixture
def saved(tmp_path):
    write_archive(tmp_path / "saved", SAMPLE)
    return tmp_path / "saved"


def test_content_and_arrays_come_back(saved):
    archive = read_archive(saved, "index", 3)
    assert (archive.format, archive.content) == (1, {"name": "é"})
    assert all(np.array_equal(archive.arrays[name], GRID) for name in SAMPLE.arrays)


@pytest.mark.parametrize("by_position", [True, False])
@pytest.mark.parametrize("size", [2**21 - 129, 2**21 - 128, 3 * 2**21 + 5])  # less a header's 128
def test_a_large_array_is_read_and_checked_in_pieces(saved, monkeypatch, size, by_position):
    if not by_position:
        monkeypatch.delattr(os, "preadv", raising=False)
    values = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    write_archive(saved, SAMPLE._replace(arrays={"large": values}))
    found = read_archive(saved, "index", 1, n_jobs=3).arrays["large"]
    whole = bytearray(saved.read_bytes())
    for position in range(1000, size, 2**20):
        whole[position] ^= 1
        saved.write_bytes(whole)
        with pytest.raises(InputError, match="damaged"):
            read_archive(saved, "index", 1, n_jobs=3)
        whole[position] ^= 1
    assert np.array_equal(found, values) and found.flags.writeable and found.ctypes.data % 64 == 0


def test_a_limit_covers_the_names_that_start_with_its_own(saved):
    arrays = read_archive(saved, "index", 1, {"a/": 0}).arrays
    assert [name for name in arrays if file_behind(arrays[name])] == ["a/rows"]


def test_any_byte_order_comes_back_as_this_machines(saved):
    write_archive(saved, SAMPLE._replace(arrays={"grid": GRID.astype(">f8"), "one": np.array(3)}))
    arrays = read_archive(saved, "index", 1).arrays
    np.testing.assert_array_equal(arrays["grid"], GRID, strict=True)
    np.testing.assert_array_equal(arrays["one"], np.array(3), strict=True)


@pytest.mark.parametrize("change", [lambda npy: npy[:-1], lambda npy: npy + b"0"])
def test_a_member_must_be_as_long_as_its_header_says(saved, change):
    content = io.BytesIO()
    np.save(content, GRID)
    with zipfile.ZipFile(saved, "a") as members:
        members.writestr("extra.npy", change(content.getvalue()))
    with pytest.raises(InputError, match="damaged"):
        read_archive(saved, "index", 1)


def test_many_rows_of_no_columns_come_back(saved):
    write_archive(saved, SAMPLE._replace(arrays={"none": np.empty((10**6, 0))}))
    assert read_archive(saved, "index", 1).arrays["none"].shape == (10**6, 0)


def test_saving_again_gives_the_same_bytes(saved):
    before = saved.read_bytes()
    write_archive(saved, SAMPLE)
    assert saved.read_bytes() == before


def test_another_kind_and_a_newer_format_are_named(saved):
    with pytest.raises(InputError, match="is a vicinal index file"):
        read_archive(saved, "model", 1)
    write_archive(saved, SAMPLE._replace(format=2))
    with pytest.raises(InputError, match=r"format 2.*upgrade"):
        read_archive(saved, "index", 1)


@pytest.mark.parametrize("most_read", [None, dict.fromkeys(SAMPLE.arrays, 0)])
@pytest.mark.parametrize("step", [11, pytest.param(1, marks=pytest.mark.slow)])
def test_a_changed_byte_is_refused_or_harmless(saved, most_read, step):
    whole = saved.read_bytes()
    for position in range(0, len(whole), step):
        saved.write_bytes(whole[:position] + bytes([whole[position] ^ 85]) + whole[position + 1 :])
        try:
            archive = read_archive(saved, "index", 1, most_read)
        except InputError:
            continue
        assert archive.content == SAMPLE.content and archive.arrays.keys() == SAMPLE.arrays.keys()
        assert all(np.array_equal(array, GRID) for array in archive.arrays.values())
        del archive  # its maps, before the file changes


def test_a_cut_file_is_damaged_and_may_be_replaced(saved):
    saved.write_bytes(saved.read_bytes()[:200])
    with pytest.raises(InputError, match="damaged"):
        read_archive(saved, "index", 1)
    write_archive(saved, SAMPLE)
    assert read_archive(saved, "index", 1).content == SAMPLE.content


@pytest.mark.parametrize(
    ("array", "compression"),
    [(np.array([{}]), zipfile.ZIP_STORED), (np.zeros(10**5), zipfile.ZIP_DEFLATED)],
)
def test_pickled_and_compressed_members_are_refused(saved, array, compression):
    content = io.BytesIO()
    np.save(content, array)
    with zipfile.ZipFile(saved, "a") as members:
        members.writestr("extra.npy", content.getvalue(), compression)
    with pytest.raises(InputError, match="damaged"):
        read_archive(saved, "index", 1)


def test_a_foreign_file_is_never_replaced(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(InputError, match="did not save it"):
        write_archive(tmp_path / "notes", SAMPLE)
    assert (tmp_path / "notes").read_text() == "mine"


def test_an_interrupted_save_leaves_the_old_file_and_nothing_else(saved, monkeypatch):
    def interrupt(*_arguments, **_options):
        raise KeyboardInterrupt

    before = saved.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_archive(saved, SAMPLE._replace(content={}))
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
