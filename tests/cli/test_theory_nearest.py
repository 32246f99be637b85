import json
import re

import numpy as np
import pytest
from commands import run_vicinal

from vicinal import describe, experiments, theory
from vicinal.cli.theory import nearest
from vicinal.experiments import trials
from vicinal.experiments.trials import Measured


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run_command(arguments, code=0):
        out, err = run_vicinal(capsys, f"theory {arguments}", code)
        return err if code else json.loads(out) if "--json" in arguments else out

    return run_command


@pytest.mark.parametrize(
    ("arguments", "said", "drawn"),
    [
        ("bayes gaussians --set separation=3", "Its risk is 0.06681", "Bayes rule: risk 0.067"),
        ("bayes linear --weights distance", "15-NN by 1/distance", "Votes for class 1"),
        ("bayes simplex --set n-classes=12 --rows 5 -k 1", "12 Gaussians", "a slice"),
        ("one-nn --rows 20 --dimension 9", r"\(vacuous\).*\(vacuous\)", "off the chart"),
        ("one-nn xor --rows 1 --label-noise 0.2", "leave the unit cube", "measured distance"),
        ("curse --dimension 5 --rows 50", r"10\^10.7 +10\^1.2", "To the nearest row"),
        ("bias-variance --rows 20", "noise is 0.1 at", "Fits to one training set"),
        ("bias-variance wave --irrelevant 1 -k 1e1", "plus 1 irrelevant column", "Brier score"),
        ("missing-mass --cells 10 --rows 100", "0.00002656 +0.03679", "Exact mean"),
        ("empty-cells --rows 1 --slices 3", "empty cells, 8 of 9,", "8 of 9, with mass 0.889"),
        ("grid tree --lipschitz 1.5 --dimension 4", "Up to m = 8 ", "Half of the points: 8 rows"),
    ],
)
def test_an_experiment_is_printed_and_drawn(run, tmp_path, arguments, said, drawn):
    assert re.search(said, run(f"{arguments} --repeats 2 --out plot.svg"))
    assert drawn in (tmp_path / "plot.svg").read_text(encoding="utf-8")


def test_the_cost_of_a_search_is_counted_and_its_times_are_labeled(run, tmp_path):
    text = run("search-cost --rows 2000 --dimension 5 --queries 10 --out plot.svg")
    assert "measured on this computer" in text and re.search(r"\n2,000 +100.0% ", text)
    assert "timed on this computer" in (tmp_path / "plot.svg").read_text(encoding="utf-8")


def test_the_grid_says_which_estimate_checks_the_theorem(run, tmp_path):
    text = " ".join(run("grid tree --rows 20 --repeats 2 --out plot.svg").split())
    drawing = (tmp_path / "plot.svg").read_text(encoding="utf-8")
    assert text.count("at the floor") == 2
    for each in (text, drawing):
        assert "by construction" in each and "the independent check" in each
    assert "at the floor" not in run("grid logistic --rows 20 --repeats 2").rpartition("\n20 ")[2]


def test_the_json_holds_what_python_gives(run, tmp_path):
    found = run("grid --rows 20 --repeats 3 --seed 4 --json")
    expected = experiments.hard_grid(rows=20, repeats=3, seed=4)
    assert found["risk"]["mean"] == expected.risk.mean.tolist()
    assert (tmp_path / "grid.png").exists()


def test_the_calculators_round_outward_and_call_a_vacuous_bound_so(run):
    assert "from 0.1 to 0.18 " in run("cover-hart")
    assert "from 0.05278 to 0.1 " in run("cover-hart --nn-error 0.1")
    assert "vacuous" not in run("one-nn-bound --dimension 1")
    text = run("one-nn-bound --dimension 10 --rows 1000000")
    assert "at most 1.745 (vacuous)" in text
    assert "23,825,140,499,490,397,760 rows" in text
    assert "Too few" not in run("one-nn-bound --lipschitz 0.5")


def test_huge_counts_survive_in_text_and_json(run):
    size = run("one-nn-bound --dimension 1000 --json")["sample_size"]
    assert size == theory.one_nn_sample_size(1, 1000, 0.1)
    found = run("one-nn-bound --dimension 1000000 --json")
    assert (found["sample_size"], round(found["log10_sample_size"])) == (None, 4_301_034)
    assert "e+4301033 rows" in describe(experiments.one_nn_bounds(dimension=10**6))


def test_an_estimate_shows_no_digits_past_its_error():
    cells = trials.estimates(Measured(np.array([0.12345, 123.4, 1]), np.array([0.012, 25, 0])))
    assert cells == ["0.123 ± 0.012", "123 ± 25", "1 ± 0"]


def test_the_help_names_every_distribution():
    offered = {*re.findall(r"\w+", nearest._OF_CLASSES), "sine", "friedman"}
    assert offered >= set(theory.distributions.NAMES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bayes sine", "distribution of classes"),
        ("bayes --set separation", "a name and a number"),
        ("bayes --set distance=2", "separation=2"),
        ("bayes --rows 5", "Lower k"),
        ("bayes --dimension 3 --set dimension=4", "twice"),
        ("one-nn --rows 1000000000", "fewer rows"),
        ("one-nn --label-noise 10", "from 0 to 1"),
        ("curse --dimension 0", "from 1 up"),
        ("grid svm --rows 1e6", "fits of svm would take roughly"),
        ("grid forest --rows 1e6", "fits of forest would take roughly"),
        ("search-cost --rows 1e6 --dimension 100 --queries 1e4", "fewer rows"),
        ("grid perceptron", "1-nn, k-nn"),
        ("bias-variance --label-noise 0.1", "set its noise"),
        ("one-nn-bound --bayes-error nan", "bayes_error"),
        ("cover-hart --bayes-error 0.1 --nn-error 0.2", "either"),
        ("cover-hart --nn-error 0.6", "number of classes"),
    ],
)
def test_a_mistake_gets_one_message_and_no_file(run, tmp_path, arguments, message):
    assert message in run(arguments, 2)
    assert not list(tmp_path.iterdir())
