import numpy as np
import pytest

from vicinal.base.wording import exact_percent, percent, printable, quantity


@pytest.mark.parametrize(
    ("share", "nearest", "upward"),
    [(0.2181, "21.8%", "21.9%"), (0.07, "7.0%", "7.0%"), (0.000301, "0.030%", "0.031%")],
)
def test_percent(share, nearest, upward):
    assert (percent(share), percent(share, upward=True)) == (nearest, upward)


def test_a_printed_bound_is_never_below_the_bound_nor_far_above():
    for bound in 10 ** np.random.default_rng(0).uniform(-20, 20, 500):
        assert bound <= float(quantity(bound, upward=True).replace(",", "")) <= bound * 1.001


def test_a_confidence_is_not_rounded():
    assert [exact_percent(p) for p in (0.9, 0.975, 0.99999)] == ["90%", "97.5%", "99.999%"]


def test_control_characters_are_spelled_out():
    assert printable("é\x1b[2J\n") == "é\\x1b[2J\\n"
