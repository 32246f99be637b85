"""What all the theory commands share, and the released examples that no guide runs."""

import re
import subprocess
import sys
from inspect import signature
from pathlib import Path

import pytest
from commands import run_vicinal
from typer.main import get_command

from vicinal import experiments
from vicinal.cli import theory

COMMANDS = [
    "dichotomies half-planes --points '0,0 1,0 0,1 1,1'",
    "shatter rectangles --points '0,1 1,0 2,1 1,2'",
    "shatter logistic --tries 10",
    "sauer -n 4 -k 3",
    "hoeffding --epsilon 0.05 --hypotheses 100",
    "hoeffding --rows 1e9 --epsilon 0.1 --sides 1",
    "vc --vc-dimension 1e6 --epsilon 0.01",
    "vc rectangles --rows 1e6",
    "polynomial",
    "holdout --errors 10 --rows 100",
    "holdout --error-rate 0.1 --epsilon 0.02 --method kl",
    "cover-hart --bayes-error 0.1 --classes 10",
    "missing-mass --cells 100",
    "one-nn wave --rows 50000",
    "one-nn-bound --bayes-error 0.05 --lipschitz 1 --dimension 10 --rows 1000000",
    "curse",
]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_calculator_loads_no_slow_library():
    code = """
import contextlib, sys
from vicinal.cli import main
for command in ("hoeffding", "vc", "holdout", "sauer", "cover-hart", "one-nn-bound"):
    with contextlib.suppress(SystemExit):
        main(["theory", command])
print("Loaded:", *{"matplotlib", "sklearn"} & set(sys.modules))
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.endswith("Loaded:\n") and not result.stderr


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("bayes", r"--weights uniform\|distance.*Distribution:.*--set.*Output:.*--out FILE"),
        ("shatter", r"Class and points:.*--points.*Output:.*--all.*File format"),
        ("holdout", r"--method clopper-pearson\|kl.*Output:.*--json"),
        ("vc", r"--growth sauer\|polynomial"),
    ],
)
def test_the_help_has_panels_and_names_the_choices(command, shown, capsys):
    assert re.search(shown, run_vicinal(capsys, f"theory {command} --help").out, re.DOTALL)


@pytest.mark.parametrize(
    ("command", "experiment"),
    [
        ("coins", "coin_flips"),
        ("vc-gap", "vc_gap"),
        ("bayes", "bayes_rule"),
        ("missing-mass", "missing_mass"),
        ("empty-cells", "empty_cells"),
        ("one-nn-bound", "one_nn_bounds"),
        ("one-nn", "one_nn_convergence"),
        ("curse", "curse_of_dimensionality"),
        ("grid", "hard_grid"),
        ("bias-variance", "bias_variance"),
        ("search-cost", "search_cost"),
    ],
)
def test_a_command_has_the_defaults_of_its_experiment(command, experiment):
    flags = {each.name: each.default for each in get_command(theory.app).commands[command].params}
    arguments = signature(getattr(experiments, experiment)).parameters
    assert len(shared := flags.keys() & arguments.keys()) > 2
    assert all(flags[name] == arguments[name].default for name in shared)


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_runs(command, capsys):
    output, notices = run_vicinal(capsys, f"theory {command}")
    assert output.strip()
    assert all(Path(name).stat().st_size for name in re.findall(r"Drew (\S+)", notices))


@pytest.mark.parametrize(
    "command", ["hoeffding", "vc intervals", "holdout", "one-nn-bound", "sauer"]
)
def test_rows_are_given_the_same_way_everywhere(command, capsys):
    outputs = set()
    for rows in ("--rows 2000", "--rows 2,000", "-n 2e3"):
        outputs.add(run_vicinal(capsys, f"theory {command} {rows}").out)
    assert len(outputs) == 1 and re.search("2,?000", outputs.pop())
