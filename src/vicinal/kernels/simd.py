"""Fixed-width vectors as values inside kernels. `toolchain/simd.py` gives each operation its code.

A vector may be wider than a register: LLVM splits it. It has the operators `+ - * / | & < <=`,
which cast a scalar to the lanes' type. Integer lanes wrap around. Float lanes follow IEEE 754, and
only `add_product` is ever fused.

Positions count elements from the start of an array of any shape. `lanes` must be a constant.
"""

from typing import Any

from vicinal.base.arrays import Array


def load(array: Array, at: int, lanes: int) -> Any: ...


def load_some(array: Array, at: int, count: int, others: Any) -> Any:
    """Load at most `count` lanes, and take the rest from `others`.

    The array's bytes are read as the type of those lanes, in which `at` counts too.
    """


def store(array: Array, at: int, vector: Any) -> None: ...


def prefetch(array: Array, at: int) -> None:
    """Start to fetch one cache line. The position need not be inside the array."""


def splat(value: Any, lanes: int) -> Any:
    """A vector with `value` in each lane."""


def convert(vector: Any, dtype: type) -> Any:
    """Cast each lane. A float that becomes an integer must be in that integer's range."""


def from_halves(vector: Any) -> Any:
    """The float32 value of each int16 lane, whose bits are those of a float16."""


def reinterpret(vector: Any, dtype: type) -> Any:
    """The same bytes as lanes of another type."""


def minimum(left: Any, right: Any) -> Any:
    """The smaller of each pair of lanes; `right` where either is NaN."""


def maximum(left: Any, right: Any) -> Any:
    """The larger of each pair of lanes; `right` where either is NaN."""


def absolute(vector: Any) -> Any: ...


def rounded(vector: Any) -> Any: ...


def add_product(sums: Any, left: Any, right: Any) -> Any:
    """Fused where the CPU can, so the bits vary: for bounds, and never for keys."""


def total(vector: Any) -> Any:
    """The sum of the lanes, as ((0 + 1) + (2 + 3)) + ..."""


def totals(*vectors: Any) -> Any:
    """The `total` of each of four vectors of floats, as a vector."""


def largest(vector: Any) -> Any: ...


def shifted(vector: Any) -> Any:
    """Each lane takes the next one's value, and the last keeps its own."""


def select(truths: Any, yes: Any, no: Any) -> Any: ...


def bits(truths: Any) -> Any:
    """A comparison's result as an integer, lane 0 in the lowest bit."""


def set_bits(mask: Any) -> Any:
    """An iterator over the positions of its bits that are 1, from the lowest up."""


def lowest_bit(mask: Any) -> Any: ...


def without_lowest_bit(mask: Any) -> Any:
    """`mask & (mask - 1)`, for a mask that may be the top bit alone, where that would overflow."""


def leading_zeros(mask: Any) -> Any: ...


def count_bits(mask: Any) -> Any: ...


def add_word_products(sums: Any, left: Any, right: Any) -> Any:
    """Add to each int32 lane two products of int16."""


def add_byte_products(sums: Any, left: Any, right: Any) -> Any:
    """Add to each lane as many products of bytes as the target has in a `group`.

    `right` is signed. `left` is unsigned if the target has an offset, and signed if not.
    """
