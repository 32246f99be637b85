"""Integer vectors in the plane, in exact order of direction."""

from collections.abc import Iterator, Sequence


def turning_line(xs: Sequence[int], ys: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Turn a line about the origin through half a circle, and stop at each vector's direction.

    Each stop gives three masks: the vectors to the left of the line, those on it that point
    ahead, and those on it that point back. Zero vectors are in none.
    """
    # Unequal slopes differ by at least 1 / widest^2, so this many binary places tell them apart.
    places = 2 * max(map(abs, xs)).bit_length()
    stops: dict[tuple[bool, int], list[int]] = {}
    left = 0
    for i, (x, y) in enumerate(zip(xs, ys, strict=True)):
        if x or y:
            backward = x < 0 if x else y < 0
            slope = (False, (y << places) // x) if x else (True, 0)
            stops.setdefault(slope, [0, 0])[backward] |= 1 << i
            left |= (not backward) << i
    for slope in sorted(stops):
        ahead, back = stops[slope]
        left ^= ahead
        yield left, ahead, back
        left |= back


def bits(mask: int) -> Iterator[int]:
    """Give the positions of the ones, from the lowest."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest
