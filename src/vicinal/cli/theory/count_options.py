"""Options that take a count, typed as 1000000, 1,000,000 or 1e6."""

import re
from decimal import Decimal
from typing import Annotated, Any

import typer

_COUNT = re.compile(r"(\d{1,3}(,\d{3})+|\d+(_\d+)*|\d+(\.\d+)?[eE]\+?\d{1,3})")


def count_option(text: str, *names: str, metavar: str = "N", least: int = 1) -> Any:
    def count(given: str | int) -> int:
        if _COUNT.fullmatch(written := str(given).strip()):
            value = Decimal(written.replace(",", ""))
            if value == int(value) >= least:
                return int(value)
        raise typer.BadParameter(
            f"Give a whole number from {least} up, such as 5000 or 1e6, not {given!r}."
        )

    return typer.Option(*names, metavar=metavar, parser=count, help=text)


def rows_option(text: str, metavar: str = "N") -> Any:
    """The size of a sample has the same two names in every command."""
    return count_option(text, "-n", "--rows", metavar=metavar)


Repeats = Annotated[int, count_option("How many independent trials to make.", "--repeats")]
