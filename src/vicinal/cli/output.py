"""How the commands print their results, and check the files that they will write."""

import io
import json
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any, NoReturn

from vicinal.base.errors import InputError
from vicinal.base.files import check_destination
from vicinal.base.progress import notice
from vicinal.base.wording import printable
from vicinal.render.text import WIDTH, Line, layout

_UNWRAPPED = 10**6
_OTHER_FORMATS = (".xlsx", ".xlsm", ".xls", ".parquet", ".json", ".jsonl", ".npy", ".npz", ".gz")


class Terminal:
    """A stream that spells out control characters, so that no cell or name can steer the screen."""

    def __init__(self, stream: IO[Any]) -> None:
        self.unguarded = stream

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.unguarded, name)
        return Terminal(found) if name == "buffer" else found

    def write(self, content: str | bytes) -> int:
        text = content if isinstance(content, str) else str(content, "utf-8", "backslashreplace")
        shown = "\n".join(map(printable, text.split("\n")))
        self.unguarded.write(shown if isinstance(content, str) else shown.encode())
        return len(content)

    def writelines(self, contents: Iterable[str | bytes]) -> None:
        for content in contents:
            self.write(content)


def guard_streams() -> None:
    """Escape what the output's encoding lacks, and on a terminal also control characters."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) and stream.isatty():
            setattr(sys, name, Terminal(stream))


def fail(message: str, code: int) -> NoReturn:
    notice(f"Error: {message}")
    sys.exit(code)


def print_json(summary: dict[str, Any]) -> None:
    print(json.dumps(summary, indent=2, allow_nan=False))


def print_lines(lines: Iterable[Line], end: str = "\n", stream: IO[str] | None = None) -> None:
    print(layout(lines, text_width()), end=end, file=stream, flush=True)


def text_width() -> int:
    """Wrap for a terminal only, so that in a pipe each statement is one line."""
    return min(WIDTH, shutil.get_terminal_size().columns) if sys.stdout.isatty() else _UNWRAPPED


def data_name(data: Path) -> str:
    """Name outputs after the data. A folder's name has no suffix to drop, and "." is no name."""
    if data.is_dir():
        return (data.resolve() if data.name in ("", "..") else data).name or "data"
    return Path(data.name.removesuffix(".gz")).stem


def check_not_an_input(out: Path, inputs: Iterable[Path | None], option: str = "--out") -> None:
    if out.exists() and any(path and path.exists() and out.samefile(path) for path in inputs):
        raise _is_an_input(out, option)


def _is_an_input(out: Path, option: str) -> InputError:
    return InputError(f"{out} is an input of this command. Choose another name for {option}.")


def check_output_file(
    out: Path, inputs: Sequence[Path | None], overwrite: bool, option: str = "--out"
) -> None:
    check_not_an_input(out, inputs, option)
    # A folder's pictures and texts are inputs too. A CSV in it may be an earlier result.
    if out.exists() and out.suffix.lower() != ".csv":
        folders = out.resolve().parents
        if any(path and path.resolve() in folders for path in inputs):
            raise _is_an_input(out, option)
    check_destination(out, overwrite=overwrite)
    # Nothing shows who wrote such a file, so even one with our header may hold someone's work.
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another name for {option}, or add --overwrite.")


def check_csv_name(path: Path, option: str) -> None:
    """Refuse a name under which other programs would fail to open a CSV."""
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"{option} writes CSV, not {path.suffix}. Give a name ending in .csv.")
