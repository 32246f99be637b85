"""How large an input may be."""

from vicinal.base.errors import InputError

MOST_TEXT_BYTES = 2 * 10**9
MOST_ARRAY_BYTES = 16 * 10**9
MOST_LINES = 20_000_000
MOST_COLUMNS = 50_000
MOST_CELLS = 300_000_000
MOST_NUMBERS = 2 * 10**9
MOST_SHEET_CELLS = 30_000_000
MOST_CLASSES = 50_000
LONGEST_LINE = 10_000_000
LARGEST_TARGET = 1e300
MOST_FILES = 2_000_000
MOST_PIXELS = 120_000_000
LONGEST_SIDE = 1024
MOST_PICTURE_VALUES = 4 * 10**9

_MOST_EXPANSION = 200
_ALWAYS_EXPANDABLE_BYTES = 250 * 10**6


def most_expanded_bytes(compressed_bytes: int, limit: int) -> int:
    """Return how far a compressed file may expand before it counts as a decompression bomb."""
    return min(limit, max(_ALWAYS_EXPANDABLE_BYTES, _MOST_EXPANSION * compressed_bytes))


def check_expansion(origin: str, n_bytes: int, most_bytes: int) -> None:
    if n_bytes > most_bytes:
        raise InputError(
            f"{origin} expands to more than {most_bytes:,} bytes, the limit for a file of its "
            "size. If you trust it, unpack it or save it as CSV."
        )


def check_count(
    origin: str, count: int, most: int, what: str, hint: str = "Give a smaller part of it."
) -> None:
    if count > most:
        raise InputError(f"{origin} has {count:,} {what}, and the limit is {most:,}. {hint}")
