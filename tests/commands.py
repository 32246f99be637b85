"""Running the command line in the test's own process."""

import shlex

import pytest

from vicinal.cli import main
from vicinal.render.text import HEADING_WIDTH, layout


def run_vicinal(capsys, command, code=0):
    """Run a command, given as a line or a list of arguments, and give its `out` and `err`."""
    arguments = shlex.split(command) if isinstance(command, str) else list(map(str, command))
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    output = capsys.readouterr()
    assert stop.value.code == code, output.err
    return output


def screen_lines(text):
    """How many lines a command's unwrapped output takes on a screen of 100 columns."""
    lines = [(each[:HEADING_WIDTH], each[HEADING_WIDTH:]) for each in text.splitlines()]
    return layout(lines).count("\n") + 1
