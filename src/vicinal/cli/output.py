"""What the commands share in writing their results."""

import json
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

from vicinal.base.errors import InputError
from vicinal.base.figures import printable

_WIDEST = 100
_UNWRAPPED = 10**6


def fail(message: str, code: int) -> NoReturn:
    print(f"Error: {printable(message)}", file=sys.stderr)
    sys.exit(code)


def print_json(summary: dict[str, Any]) -> None:
    print(json.dumps(summary, indent=2, allow_nan=False))


def text_width() -> int:
    """Wrap for a terminal only, so that in a pipe each statement is one line."""
    return min(_WIDEST, shutil.get_terminal_size().columns) if sys.stdout.isatty() else _UNWRAPPED


def check_not_an_input(out: Path, inputs: Iterable[Path | None]) -> None:
    if out.exists() and any(path and path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{out} is an input of this command. Choose another name for --out.")
