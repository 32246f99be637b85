"""Values whose squares would overflow or vanish.

Rows that are all huge or all tiny are stored times a power of two, which changes no bit of any
key's mantissa. A query that still meets an extreme key is answered alone, with each pair at its own
scale.
"""

import numpy as np

from vicinal.search.arrays import Array, Floats, Integers
from vicinal.search.collect import Pairs
from vicinal.search.compiler import kernel
from vicinal.search.keys import compute_keys, distances_from
from vicinal.search.rows import Rows, as_rows
from vicinal.search.threads import spans

TINY_KEY = 2.0**-800  # above this, the terms that vanish are too small to show in the sum
_USUAL_EXPONENT = 100
_PIECE_VALUES, _CHECKED_VALUES = 1 << 18, 1 << 14


def rescale(rows: Array) -> int:
    """Multiply unusual rows in place by a power of two that loses nothing, and return the power."""
    if rows.dtype != np.float64:
        return 0
    peaks = np.sort(np.abs(rows[:: -(-len(rows) // 31)]).max(axis=1))
    exponent = -int(np.frexp(peaks[len(peaks) // 2])[1])
    if abs(exponent) <= _USUAL_EXPONENT:
        return 0
    try:
        # The CPU signals underflow only where a bit is lost.
        with np.errstate(over="raise", under="raise"):
            for span in spans(len(rows), _CHECKED_VALUES // rows.shape[1]):
                _times_power_of_two(rows[span], exponent)
    except FloatingPointError:
        return 0
    _times_power_of_two(rows, exponent, out=rows)
    return exponent


def _times_power_of_two(values: Array, exponent: int, out: Floats | None = None) -> Floats:
    if abs(exponent) > 1022:  # the power itself does not fit; otherwise ldexp is the slower way
        return np.ldexp(values, exponent, out=out, dtype=np.float64)
    return np.multiply(values, 2.0**exponent, out=out, dtype=np.float64)


def scaled(values: Array, exponent: int) -> tuple[Floats, Array]:
    """The values times 2**exponent, and which rows that changed by rounding or overflow."""
    with np.errstate(all="ignore"):
        result = _times_power_of_two(values, exponent)
        return result, (_times_power_of_two(result, -exponent) != values).any(axis=1)


def doubtful_pairs(rows: Array, queries: Array, owners: Integers, ids: Integers) -> Array:
    """Which of these pairs, all with tiny keys, are not simply equal."""
    pieces = spans(len(ids), _PIECE_VALUES // rows.shape[1])
    differ = [(rows[ids[span]] != queries[owners[span]]).any(axis=1) for span in pieces]
    return np.concatenate([np.zeros(0, bool), *differ])


@kernel
def _keys_from(rows: Rows, power: float, points: Floats, pairs: Pairs) -> None:
    compute_keys(rows, power, points, pairs.owners, pairs.ids, rows.size, pairs.keys)


def _wide_keys(rows: Floats, query: Floats, power: float) -> tuple[Floats, Floats, Floats]:
    """Each row's distance, and the exponent and mantissa that order it."""
    gaps = rows - query
    halved = np.isinf(gaps).any(axis=1)
    gaps[halved] = rows[halved] / 2 - query / 2
    peaks, shifts = np.frexp(np.abs(gaps).max(axis=1))
    gaps = np.ldexp(gaps, -shifts[:, None])
    exact = power in (1, 2, np.inf)
    if not exact:  # a high power of even one half would vanish
        gaps /= np.maximum(peaks, 0.5)[:, None]
    pairs = Pairs(np.zeros(len(gaps), np.int64), np.arange(len(gaps)), np.empty(len(gaps)))
    _keys_from(as_rows(gaps), power, np.zeros((1, len(query))), pairs)
    roots, shifts = (
        distances_from(pairs.keys.copy(), power) * (1 if exact else peaks),
        shifts + halved,
    )
    mantissas, exponents = np.frexp(pairs.keys if exact else roots)
    exponents = np.where(mantissas, exponents + shifts * (2 if power == 2 else 1), -np.inf)
    return np.ldexp(roots, shifts), exponents, mantissas


def rank_all(rows: Array, exponent: int, query: Array, power: float) -> tuple[Floats, Integers]:
    """The distance and index of every row, nearest first. The rows are stored times 2**exponent."""
    with np.errstate(all="ignore"):
        pieces = [
            _wide_keys(_times_power_of_two(rows[span], -exponent), query.astype(np.float64), power)
            for span in spans(len(rows), _PIECE_VALUES // rows.shape[1])
        ]
    distances, exponents, mantissas = map(np.concatenate, zip(*pieces, strict=True))
    order = np.lexsort((mantissas, exponents))
    return distances[order], order
