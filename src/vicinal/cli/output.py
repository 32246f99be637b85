"""What the commands share in writing their results."""

import json
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any, NoReturn

from vicinal.base.errors import InputError
from vicinal.base.files import check_destination, replacing
from vicinal.base.progress import notice
from vicinal.base.wording import printable

_WIDEST = 100
_UNWRAPPED = 10**6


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


def guard_terminal() -> None:
    """Files and pipes get the cells as they are."""
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) and stream.isatty():
            setattr(sys, name, Terminal(stream))


def fail(message: str, code: int) -> NoReturn:
    notice(f"Error: {message}")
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
    check_destination(out, overwrite=overwrite)
    # A CSV bears no maker's mark, so even one with our header may hold someone's work.
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another name for {option}, or add --overwrite.")


def write_csv(blocks: Iterable[bytes], out: Path | None, contents: str) -> None:
    """Write to `out` and say that it holds `contents`, or else to standard output."""
    if out:
        with replacing(out) as stream:
            stream.writelines(blocks)
        notice(f"Wrote {contents} to {out}")
    else:
        sys.stdout.buffer.writelines(blocks)
        sys.stdout.buffer.flush()
