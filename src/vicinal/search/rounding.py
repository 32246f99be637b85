"""A point as bytes: shifted, scaled, clipped and rounded, with its rounding error measured."""

import numpy as np

from vicinal.base.arrays import Array, Floats
from vicinal.kernels.compiler import inline
from vicinal.kernels.simd import (
    absolute,
    convert,
    load,
    maximum,
    minimum,
    rounded,
    splat,
    store,
    total,
)

MAX_WIDTH = 32_768  # keeps the integer sums below 2**31 and the float32 sums within 0.1%


@inline
def round_to_bytes(
    point: Floats,
    center: Floats,
    scale: float,
    limit: int,
    manhattan: bool,
    out: Array,
) -> tuple[float, int, int]:
    """Write the codes of the first len(center) coordinates, a multiple of eight.

    Returns a bound on the distance from the codes to the clipped point, their sum, and the sum of
    their squares.
    """
    errors = splat(np.float32(0), 8)
    sums = squares = splat(np.int32(0), 8)
    for j in range(0, len(center), 8):
        scaled = convert((load(point, j, 8) - load(center, j, 8)) * scale, np.float32)
        clipped = minimum(maximum(scaled, -limit), limit)
        nearest = rounded(clipped)
        gaps = clipped - nearest
        errors = errors + (absolute(gaps) if manhattan else gaps * gaps)
        codes = convert(nearest, np.int32)
        sums, squares = sums + codes, squares + codes * codes
        store(out, j, convert(codes, np.int8))
    error = total(errors) if manhattan else np.sqrt(total(errors))
    # Each coordinate is within 2**-17 of its true value before it is rounded.
    return error * 1.001 + len(center) * 2.0**-17, total(sums), total(squares)
