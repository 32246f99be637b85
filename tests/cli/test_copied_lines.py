"""`predict` copies the lines of a large file, which must give what writing their cells gives."""

import random

import numpy as np
import pytest

import vicinal
from tests.commands import run_vicinal
from vicinal.data.formats import csv
from vicinal.render import export

PIECES = [*"-+-+12..e%=@;' \ta\x0b\x1c\x7f\x85\xa0\xe9\u2003\u2028\ufeff", '""', "1e-5"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    x, path = np.arange(100) / 7, tmp_path_factory.mktemp("model") / "x.vicinal"
    vicinal.fit({"x": x, "z": x % 1, "y": np.where(x > 5, "=high", "low")}, target="y").save(path)
    return path


def odd_cell(rng):
    text = "".join(rng.choices(PIECES, k=rng.randrange(4)))
    return rng.choice([*["word", "-1.5"] * 3, text if '"' not in text else f'"{text},"'])


def odd_lines(end=""):
    rng = random.Random(0)
    rows = (f"{odd_cell(rng)},{i / 8},{odd_cell(rng)},0.5,{odd_cell(rng)}" for i in range(2500))
    return "".join(f"{line}{end}\n" for line in ["id,x,b,z,c", "first,1.5,row,0.5,here", *rows])


@pytest.mark.parametrize(
    ("content", "options", "copies"),
    [
        (odd_lines(), [], True),
        (odd_lines(), ["--proba", "--explain"], True),
        ("Title\n" + odd_lines().replace("\n", "\r\n").rstrip("\r\n"), [], True),
        (odd_lines() + "\n\n", [], True),
        (odd_lines().replace("word", '"word"'), [], True),
        (odd_lines(), [f"--keep={name}" for name in ("c", "z", "b", "x", "id")], False),
        (odd_lines(end=","), [], False),
        (odd_lines() + "Total,5,1,1,1\n", [], False),
        (odd_lines().replace(",", "|"), [], False),
    ],
    ids=range(9),
)
def test_copying_changes_no_byte(model, tmp_path, capsys, monkeypatch, content, options, copies):
    (path := tmp_path / "new.csv").write_bytes(content.encode())
    command, copy, calls = ["predict", model, path, *options], export._copied, []
    monkeypatch.setattr(export, "_copied", lambda *given: calls.append(1) or copy(*given))
    written = run_vicinal(capsys, command)
    assert not calls
    monkeypatch.setattr(csv, "FEWEST_BULK_BYTES", 0)
    assert run_vicinal(capsys, command) == written
    assert bool(calls) == copies


def test_plain_lines_are_not_written_anew():
    content = "a b,-1.5,,+2,x-y,a@b=c,d\xe9f\n-,1\n1, 2\n-1+1,2\n".encode()
    assert export._doubtful_lines(np.frombuffer(content, np.uint8)).tolist() == [2, 3]
