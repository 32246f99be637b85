"""How the commands print their results, and check the files that they will write."""

import io
import json
import os
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NoReturn

from vicinal.base.errors import InputError
from vicinal.base.files import check_destination, replacing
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


def print_lines(lines: Iterable[Line], stream: IO[str] | None = None) -> None:
    print(layout(lines, text_width(stream)), file=stream, flush=True)


def text_width(stream: IO[str] | None = None) -> int:
    """Wrap for a terminal or to COLUMNS, so that in a pipe each statement is one line."""
    stream = stream or sys.stdout
    if not (stream.isatty() or os.environ.get("COLUMNS")):
        return _UNWRAPPED
    columns = shutil.get_terminal_size((0, 0)).columns  # which asks only standard output
    with suppress(OSError):
        columns = columns or os.get_terminal_size(stream.fileno()).columns
    return min(WIDTH, columns or 80)


def write_csv(blocks: Iterable[bytes], out: Path | None) -> None:
    if out:
        with replacing(out) as stream:
            stream.writelines(blocks)
    else:
        sys.stdout.buffer.writelines(blocks)
        sys.stdout.buffer.flush()


def data_name(data: Path) -> str:
    """Name outputs after the data. A folder's name has no suffix to drop, and "." is no name."""
    if data.is_dir():
        return (data.resolve() if data.name in ("", "..") else data).name or "data"
    return Path(data.name.removesuffix(".gz")).stem


def check_not_an_input(out: Path, inputs: Iterable[Path | None], option: str = "--out") -> None:
    """A folder's files are inputs too, except those that may be an earlier result."""
    from vicinal.base.archive import is_archive

    if not out.is_file():
        return
    paths = [path for path in inputs if path and path.exists()]
    folders = {*out.resolve().parents, *(out.parent.resolve() / out.name).parents}
    if any(map(out.samefile, paths)) or (
        any(path.resolve() in folders for path in paths)
        and not (out.suffix.lower() in (".csv", ".html") or is_archive(out))
    ):
        raise InputError(f"{out} is an input of this command. Choose another name for {option}.")


def check_output_file(
    out: Path, inputs: Iterable[Path | None], overwrite: bool, option: str = "--out"
) -> None:
    check_not_an_input(out, inputs, option)
    check_destination(out, overwrite=overwrite)
    # Nothing shows who wrote such a file, so even one with our header may hold someone's work.
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another name for {option}, or add --overwrite.")


def check_csv_name(out: Path, option: str = "--out", endings: str = ".csv") -> None:
    """Refuse the name of another format, under which programs would fail to open a CSV file."""
    if out.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"{option} writes CSV, not {out.suffix}. Give a name ending in {endings}.")
