"""What the commands share in writing their results."""

import json
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

from vicinal.base.errors import InputError
from vicinal.base.figures import printable
from vicinal.base.files import check_destination, replacing
from vicinal.base.progress import notice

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


def data_name(data: Path) -> str:
    """Name outputs after the data. A folder's name has no suffix to drop, and "." is no name."""
    if data.is_dir():
        return (data.resolve() if data.name in ("", "..") else data).name or "data"
    return Path(data.name.removesuffix(".gz")).stem


def check_not_an_input(out: Path, inputs: Iterable[Path | None], option: str = "--out") -> None:
    if out.exists() and any(path and path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{out} is an input of this command. Choose another name for {option}.")


def check_csv_destination(
    out: Path, inputs: Iterable[Path | None], overwrite: bool, option: str = "--out"
) -> None:
    check_not_an_input(out, inputs, option)
    check_destination(out)
    # A CSV bears no maker's mark, so even one with our header may hold someone's work.
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another name for {option}, or add --overwrite.")


def write_csv(blocks: Iterable[bytes], out: Path | None, contents: str) -> None:
    """Write to `out` and say that it holds `contents`, or else to standard output."""
    if out:
        with replacing(out) as stream:
            stream.writelines(blocks)
        notice(printable(f"Wrote {contents} to {out}"))
    else:
        sys.stdout.buffer.writelines(blocks)
        sys.stdout.buffer.flush()
