"""Values whose squares would overflow or vanish.

Rows that are all huge or all tiny are stored times a power of two, which changes no bit of any
key's mantissa. A query that still meets an extreme key is answered alone, with each pair at its own
scale.
"""

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.base.threads import spans
from vicinal.kernels.rows import as_rows, distances_from, keys_from

_USUAL_EXPONENT = 100
_PIECE_VALUES, _CHECKED_VALUES = 1 << 18, 1 << 14


def middling_exponent(sample: Floats) -> int:
    """The power of two that brings unusual rows near 1, or 0 for usual ones."""
    peaks = np.sort(np.abs(sample).max(axis=1))
    # Midway between the small rows and the large, but not swayed by an outlier.
    exponent = -int(np.frexp(peaks[[len(peaks) // 8, -1 - len(peaks) // 8]])[1].sum()) // 2
    return exponent if abs(exponent) > _USUAL_EXPONENT else 0


def keeps_every_bit(rows: Floats, exponent: int) -> bool:
    try:
        # The CPU signals underflow only where a bit is lost.
        with np.errstate(over="raise", under="raise"):
            for span in spans(len(rows), _CHECKED_VALUES // rows.shape[1]):
                times_power_of_two(rows[span], exponent)
    except FloatingPointError:
        return False
    return True


def times_power_of_two(values: Array, exponent: int, out: Floats | None = None) -> Floats:
    if abs(exponent) > 1022:  # the power itself does not fit; otherwise ldexp is the slower way
        return np.ldexp(values, exponent, out=out, dtype=np.float64)
    return np.multiply(values, 2.0**exponent, out=out, dtype=np.float64)


def scaled(values: Array, exponent: int) -> tuple[Floats, Array]:
    """The values times 2**exponent, and which rows that changed by rounding or overflow."""
    with np.errstate(all="ignore"):
        result = times_power_of_two(values, exponent)
        return result, (times_power_of_two(result, -exponent) != values).any(axis=1)


def unequal_pairs(rows: Array, queries: Array, owners: Integers, ids: Integers) -> Array:
    """Which of these pairs, all with tiny keys, are of unequal rows."""
    pieces = spans(len(ids), _PIECE_VALUES // rows.shape[1])
    differ = [(rows[ids[span]] != queries[owners[span]]).any(axis=1) for span in pieces]
    return np.concatenate([np.zeros(0, bool), *differ])


def _wide_keys(
    rows: Floats, query: Floats, power: float, rooted: bool
) -> tuple[Floats, Floats, Floats]:
    """Each row's distance from the query, or from its own of many, and the exponent and mantissa
    that order it."""
    gaps = rows - query
    halved = np.isinf(gaps).any(axis=1)
    gaps[halved] = rows[halved] / 2 - np.broadcast_to(query, rows.shape)[halved] / 2
    peaks, shifts = np.frexp(np.abs(gaps).max(axis=1))
    gaps, shifts = np.ldexp(gaps, -shifts[:, None]), shifts + halved
    origin = np.zeros(rows.shape[1])
    if power in (1, 2, np.inf):
        keys, degree = keys_from(as_rows(gaps), origin, power), 2 if power == 2 else 1
    else:  # a high power of even one half would vanish, so these go by their distances
        gaps /= np.maximum(peaks, 0.5)[:, None]
        keys, degree = distances_from(keys_from(as_rows(gaps), origin, power), power) * peaks, 1
    mantissas, exponents = np.frexp(keys)
    exponents = np.where(mantissas, exponents + degree * shifts, -np.inf)
    if degree == 2 and rooted:
        return np.ldexp(np.sqrt(keys), shifts), exponents, mantissas
    return np.ldexp(keys, degree * shifts), exponents, mantissas


def wide_ranks(
    rows: Array, exponent: int, ids: Integers, queries: Array, owners: Integers, power: float
) -> Floats:
    """For each pair, the exponent and mantissa by which `rank_widely` orders it."""
    ranks = np.empty((len(ids), 2))
    with np.errstate(all="ignore"):
        for span in spans(len(ids), _PIECE_VALUES // rows.shape[1]):
            given = times_power_of_two(rows[ids[span]], -exponent)
            points = queries[owners[span]].astype(np.float64)
            _, ranks[span, 0], ranks[span, 1] = _wide_keys(given, points, power, False)
    return ranks


def rank_widely(
    rows: Array, exponent: int, ids: Integers, query: Array, power: float, rooted: bool
) -> tuple[Floats, Integers]:
    """These rows' distances and indices, nearest first. The rows are stored times 2**exponent."""
    point = query.astype(np.float64)
    with np.errstate(all="ignore"):
        pieces = [
            _wide_keys(times_power_of_two(rows[ids[span]], -exponent), point, power, rooted)
            for span in spans(len(ids), _PIECE_VALUES // rows.shape[1])
        ]
    distances, exponents, mantissas = map(np.concatenate, zip(*pieces, strict=True))
    order = np.lexsort((mantissas, exponents))
    return distances[order], ids[order]
