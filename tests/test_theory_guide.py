import doctest
import pkgutil
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from commands import run_vicinal

from vicinal import experiments, theory

GUIDE = Path(__file__).parents[1] / "docs" / "theory.md"
COMMANDS = re.findall(r"^\$ vicinal (.*)", GUIDE.read_text(encoding="utf-8"), re.MULTILINE)
MODULES = [
    import_module(each.name)
    for package in (theory, experiments)
    for each in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_python_examples_give_what_they_show():
    result = doctest.testfile(str(GUIDE), module_relative=False, encoding="utf-8")
    assert result.attempted > 25 and not result.failed


@pytest.mark.parametrize(
    "module",
    [each for each in MODULES if ">>>" in Path(each.__file__).read_text(encoding="utf-8")],
    ids=lambda module: module.__name__,
)
def test_the_docstring_examples_run(module):
    failed, attempted = doctest.testmod(module)
    assert attempted > failed == 0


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


def test_the_table_of_names_lists_what_exists():
    text = GUIDE.read_text(encoding="utf-8")
    rows = re.findall(
        r"^\|.*\|(.*)\|(.*)\|$", text.split("## Names")[1].split("## ")[0], re.MULTILINE
    )
    formulas, results = (
        set(re.findall(r"`(\w+)`", "".join(cells[1:]))) for cells in zip(*rows, strict=True)
    )
    assert formulas and formulas <= set(theory.__all__)
    assert results == set(experiments.__all__)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_runs(command, capsys):
    output, notices = run_vicinal(capsys, command)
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
