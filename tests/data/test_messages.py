"""A message names an option as its reader would type it: as an argument, or as a flag."""

import ast
import re
from inspect import signature
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run_vicinal

import vicinal
from vicinal.data.options import FileOptions

ROWS = "".join(f"0{i % 9 + 1}/0{i % 7 + 1}/2024,{i % 5},{'ab'[i % 2]}\n" for i in range(40))


@pytest.mark.parametrize(
    ("arguments", "flags", "in_python", "in_a_shell"),
    [
        ({}, [], "`day_first=True` or `day_first=False`", "--day-first or --month-first"),
        ({"target": "z"}, ["--target", "z"], "those to `target`.", "those to --target."),
        ({"kinds": {"y": "text"}}, ["--kind", "y=text"], "`kinds`. `task`", "--kind. --task"),
    ],
)
def test_a_refusal_has_both_spellings(tmp_path, capsys, arguments, flags, in_python, in_a_shell):
    (path := tmp_path / "rows.csv").write_text(f"day,x,y\n{ROWS}")
    assert in_a_shell in run_vicinal(capsys, ["fit", path, "--out", tmp_path / "m", *flags], 2).err
    with pytest.raises(vicinal.InputError, match=re.escape(in_python)):
        vicinal.fit(path, **arguments)


def test_a_caveat_is_stored_as_it_was_spelled_at_the_fit(tmp_path, capsys):
    x = np.random.default_rng(0).normal(size=(300, 2))
    y = np.where(x.sum(axis=1) > 0.3, "high", "low")
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "the answer": y == "high", "y": y})
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    run_vicinal(capsys, ["fit", path, "--out", tmp_path / "model", "--no-report"])
    assert vicinal.load(tmp_path / "model").guarantee.caveats[0].endswith("--trust 'the answer'")
    assert vicinal.fit(path).guarantee.caveats[0].endswith("`trust=['the answer']`")


def test_the_readers_and_the_split_name_only_real_arguments():
    root = Path(vicinal.__file__).parent
    named = {
        call.args[0].value
        for path in [*root.glob("data/**/*.py"), *root.glob("model/split/*.py")]
        for call in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") == "option"
        if isinstance(call.args[0], ast.Constant)
    }
    assert "kinds" in named
    assert named <= {*signature(vicinal.fit).parameters, *FileOptions.__annotations__}
