"""Counts and lists, as messages give them."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def listing(items: Sequence[object], most: int = 5) -> str:
    """Quote the first few items for a message."""
    shown = ", ".join(repr(str(item)[:60]) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def numbered(unit: str, numbers: Sequence[int], most_runs: int = 20) -> str:
    """List rising line numbers, as in "lines 3, 8-12"."""
    runs = np.split(np.asarray(numbers), np.flatnonzero(np.diff(numbers) > 1)[:most_runs] + 1)
    shown = ", ".join(
        f"{run[0]}-{run[-1]}" if run[1:].size else f"{run[0]}" for run in runs[:most_runs]
    )
    rest = f" and {len(runs[-1]):,} more" if len(runs) > most_runs else ""
    return f"{unit}{'s' if len(numbers) > 1 else ''} {shown}{rest}"


def counted(count: int | np.integer[Any], noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
