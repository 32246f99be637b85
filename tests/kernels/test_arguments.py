"""What entry points assume about Python's and NumPy's objects, tested through real kernels."""

import sys
import threading

import numpy as np
import pytest

from vicinal.kernels.pairwise import divide
from vicinal.kernels.products import _add_product
from vicinal.kernels.rows import Norm
from vicinal.kernels.topk import set_search_radii

EUCLIDEAN = Norm(2.0, 1.0)


@pytest.mark.parametrize(
    "wrong",
    [
        np.ones((2, 3), np.float32),
        np.ones((2, 3), np.int64),
        np.ones((2, 3), np.complex64),
        np.ones((2, 3), object),
        np.ones((2, 3), ">f8"),
        np.ones((2, 3), order="F"),
        np.ones((2, 6))[:, ::2],
        np.broadcast_to(1.0, (2, 3)),
        np.ones(6),
        np.ones((2, 3, 1)),
        [[1.0] * 3] * 2,
        None,
    ],
    ids=range(12),
)
def test_an_array_of_another_type_or_layout_is_refused_by_name(wrong):
    tile = np.full((2, 3), 6.0)
    with pytest.raises(TypeError, match="divide was not compiled for this `denominators`"):
        divide(tile, wrong, 0.0)
    assert (tile == 6).all()


def test_maps_read_only_and_unaligned_arrays_and_odd_strides_are_read(tmp_path):
    np.save(tmp_path / "twos.npy", np.full((1, 9), 2.0))
    unaligned = np.frombuffer(b"\0" + np.full(9, 2.0).tobytes(), offset=1).reshape(1, 9)
    for twos in (np.load(tmp_path / "twos.npy", mmap_mode="r"), unaligned, np.full(9, 2.0)[None]):
        divide(tile := np.full((1, 9), 6.0), twos, 0.0)
        assert (tile == 3).all()


@pytest.mark.parametrize("number", [7, 7.0, np.float32(7), np.int16(7)])
def test_any_number_serves_as_a_float(number):
    divide(tile := np.zeros((1, 1)), np.zeros((1, 1)), number)
    assert tile.item() == 7


@pytest.mark.parametrize("norm", [(2.0,), (2.0, 1.0, 0.0), (2.0, "1"), (None, 1.0)])
def test_a_wrong_tuple_or_number_stops_the_call(norm):
    with pytest.raises(TypeError):
        set_search_radii(np.ones(1), norm, radii := np.zeros(1))
    assert not radii.any()


def test_too_few_arguments_are_refused():
    with pytest.raises(TypeError):
        set_search_radii(np.ones(1), EUCLIDEAN)


def test_a_variant_must_fit_every_argument():
    singles, doubles = np.ones((2, 2), np.float32), np.ones((2, 2))
    for ones in (singles, doubles):
        _add_product(ones, ones, out := np.zeros_like(ones))
        assert (out == 2).all()
    with pytest.raises(TypeError):
        _add_product(singles, singles, doubles)


def test_a_call_leaves_the_reference_counts_as_they_were():
    arguments = np.ones(1), EUCLIDEAN, np.zeros(1)
    before = list(map(sys.getrefcount, (*arguments, *EUCLIDEAN)))
    set_search_radii(*arguments)
    assert list(map(sys.getrefcount, (*arguments, *EUCLIDEAN))) == before


def test_python_runs_while_a_kernel_does():
    ones, seen_half_done = np.ones((1500, 1500), np.float32), False
    for _ in range(20):
        out = np.zeros_like(ones)
        (worker := threading.Thread(target=_add_product, args=(ones, ones, out))).start()
        while worker.is_alive():
            seen_half_done |= bool(out[0, 0] and not out[-1, -1])
        if seen_half_done:
            break
    assert seen_half_done
