import json
import math
from decimal import Decimal

import pytest
from commands import run_vicinal
from PIL import Image
from tables import shop_rows, write

from vicinal.experiments.wording import about, count_text, power_of_ten


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "shop.csv", shop_rows())

    def run_command(arguments, code=0):
        out, err = run_vicinal(capsys, f"theory {arguments}", code)
        return err if code else out

    return run_command


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("hoeffding", "epsilon = 0.04295"),
        ("hoeffding --epsilon 0.05 --hypotheses 100", "N = 1,659"),
        ("hoeffding --rows 100 --epsilon 0.1", "delta = 0.2707"),
        ("hoeffding --rows 1e9 --epsilon 0.1 --sides 1", "delta = 2.302e-8685890"),
        ("hoeffding --rows 10 --epsilon 0.1", "vacuous"),
        ("vc --epsilon 0.1 --delta 0.1", "Sauer's sum.\nSolved     N = 27,735"),
        ("vc --epsilon 0.1 --delta 0.1 --growth polynomial", "N^d + 1.\nSolved     N = 29,300"),
        ("vc half-spaces --dimension 3 --epsilon 0.1 --delta 0.1", "N = 28,341"),
        ("vc --vc-dimension 1,000,000 --rows 1e9 --epsilon 0.01", "vacuous"),
        ("vc convex-sets", "vacuous"),
        ("holdout --errors 10 --rows 100", "at most 0.1638"),
        ("holdout --errors 10 --rows 100", "at least 0.05526"),
        ("holdout --epsilon 0.02", "at most 0.12,"),
        ("holdout --epsilon 0.02 --method kl", "N = 1,503"),
        ("holdout --error-rate 0.1 --rows 25", "3 errors on 25"),
        ("holdout --errors 5 --rows 5", "vacuous"),
    ],
)
def test_a_calculator_gives_the_missing_quantity(run, arguments, expected):
    assert expected in run(arguments)
    assert json.loads(run(f"{arguments} --json"))["vacuous"] == (expected == "vacuous")


def test_a_long_count_is_marked_as_rounded():
    assert count_text(10**59).count(",") == 19
    assert [count_text(each * 10**5000) for each in (12344, 99999)] == [
        "about 1.234e+5004",
        "about 1e+5005",
    ]
    assert [about(2.5), about(1e12)] == ["about 316.2", "about 10^1e+12"]


@pytest.mark.parametrize("log10", [-8685860.3, -400.00001, -7.5, 6.2, 1234.99999])
def test_a_power_of_ten_is_rounded_upward(log10):
    shown = Decimal(power_of_ten(log10))
    digits = float(shown.as_tuple().exponent) + math.log10(
        int("".join(map(str, shown.as_tuple().digits)))
    )
    assert log10 <= digits <= log10 + 5e-4


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("coins --repeats 50", "The margin fails"),
        ("coins --coins 1 --rows 1 --repeats 2", "vacuous"),
        ("polynomial", "from N = 155 on"),
        ("vc-gap positive-rays --rows 300 --repeats 5", "in 0 of 30 trials"),
        ("vc-model shop.csv", "Vacuous"),
    ],
)
def test_an_experiment_prints_and_draws(run, arguments, expected):
    assert expected in run(arguments)
    with Image.open(f"{arguments.split()[0]}.png") as picture:
        assert picture.width == 960
    assert json.loads(run(f"{arguments} --json --out plot.svg"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("hoeffding --rows 5 --epsilon 0.1 --delta 0.1", "Give two of them"),
        ("hoeffding --epsilon 5", "For 5%, give 0.05"),
        ("hoeffding --delta nan", "between 0 and 1"),
        ("hoeffding --rows 1.5", "whole number"),
        ("hoeffding --rows 1e999", "whole number"),
        ("vc intervals --vc-dimension 2", "--vc-dimension"),
        ("vc --dimension 5", "--vc-dimension"),
        ("vc convex-sets --epsilon 0.1", "vacuous for any number of rows"),
        ("holdout --errors 3 --epsilon 0.1", "--error-rate"),
        ("holdout --errors 11 --rows 10", "from 0 to 10"),
        ("polynomial --degree 0", "whole number"),
        ("vc-model shop.csv --target city", "two classes"),
        ("vc-model shop.csv --target change", "two classes"),
    ],
)
def test_a_mistake_gets_one_message(run, arguments, message):
    assert message in run(arguments, code=2)
