"""The recipes in the docs, run as they are written on generated data."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run_vicinal
from customers import customers
from pictures import shot, write_classes

import vicinal

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    customers(2500)[0].to_csv("customers.csv", index=False)
    customers(1000, seed=1)[0].to_csv("later.csv", index=False)


def follow(page, capsys):
    """Run a page's blocks in order. Give the names that they define, and all that they print."""
    names, printed = {}, ""
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", (DOCS / page).read_text(), re.S):
        if language == "python":
            exec(code, names)
            printed += "".join(capsys.readouterr())
        else:
            commands = (line.removeprefix("vicinal ") for line in code.splitlines())
            printed += "".join("".join(run_vicinal(capsys, each)) for each in commands)
    return names, printed


@pytest.mark.slow
def test_the_recipes_for_decisions(capsys):
    names, printed = follow("decisions.md", capsys)
    calls = names["calls"]
    assert len(calls) == 500 and calls["reason_1"].str.contains(r" is .* points for ").all()
    assert (calls["churn"] == "Yes").mean() == pytest.approx(
        calls["probability_Yes"].mean(), abs=0.06
    )
    assert "mean cost" in printed and "finds at least 90% of the rows of 'Yes'" in printed
    answers = pd.read_csv("answers.csv").dropna()
    assert len(answers) > 300 and (answers["prediction"] != answers["churn"]).mean() < 0.1


def test_the_recipes_for_new_rows(capsys):
    write_classes(Path("faces"), [f"s{each}" for each in range(6)], 10)
    (folder := Path("newcomers/ada")).mkdir(parents=True)
    rng = np.random.default_rng(1)
    for number in range(5):
        shot(6, rng).save(folder / f"{number}.png")
    names, printed = follow("new-rows.md", capsys)
    assert "do not refute" in printed and "5 pictures, with the new class 'ada'" in printed
    assert vicinal.load("customers.vicinal").to_dict()["model"]["added_rows"] == 1000
    assert names["faces"].predict([shot(6, rng), shot(0, rng)]).tolist() == ["ada", "s0"]
