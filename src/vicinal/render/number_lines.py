"""Compiled CSV lines of numbers, with the bytes that Python's `str` would give.

A float gets the shortest decimal that reads back as it, by R. Giulietti's Schubfach method: scale
the interval that rounds to the float by a power of ten, so that it holds at least one whole number
and at most one multiple of ten. That multiple is the answer, or else the nearest whole number.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.compiler import inline, kernel

Bytes = NDArray[np.uint8]

_LONGEST_CELL = len("-2.2250738585072014e-308,")
_LEAST_POWER, _MOST_POWER = -292, 324
_ZERO, _POINT, _MINUS, _PLUS, _EXPONENT, _COMMA, _NEWLINE = b"0.-+e,\n"
_INFINITY = tuple(b"inf")
_TENS = 10 ** np.arange(19)
_DIGIT_PAIRS = np.frombuffer(b"".join(b"%02d" % pair for pair in range(100)), np.uint8)
# Numba turns a mix of signed and unsigned integers into floats.
_HALF, _LOW_HALF, _HUNDRED = np.uint64(32), np.uint64(2**32 - 1), np.uint64(100)


def _leading_bits(power: int) -> tuple[int, int]:
    """The first 128 bits of 10**power, rounded up, as two words."""
    top, bottom = 10 ** max(power, 0) << 1200, 10 ** max(-power, 0)
    bottom <<= (top // bottom).bit_length() - 128
    return divmod(-(-top // bottom), 2**64)


_POWERS = np.array(list(map(_leading_bits, range(_LEAST_POWER, _MOST_POWER + 1))), np.uint64)


def number_lines(columns: Sequence[NDArray[Any]]) -> bytes:
    """Each column is float64, where NaN is an empty cell, or int64 with nothing below 0."""
    words = np.stack([values.view(np.int64) for values in columns])
    are_floats = np.array([values.dtype.kind == "f" for values in columns])
    text = np.empty(words.size * _LONGEST_CELL, np.uint8)
    return text[: _write_lines(words, are_floats, text)].tobytes()


@inline
def _high_word(a: np.uint64, b: np.uint64) -> np.uint64:
    a_low, a_high, b_low, b_high = a & _LOW_HALF, a >> _HALF, b & _LOW_HALF, b >> _HALF
    cross = a_high * b_low + (a_low * b_low >> _HALF)
    return a_high * b_high + (cross >> _HALF) + ((cross & _LOW_HALF) + a_low * b_high >> _HALF)


@inline
def _times_power_of_ten(number: int, power: int) -> Any:
    """The top word of the product with `_leading_bits`, made odd if that cuts something off."""
    high, low = _POWERS[power - _LEAST_POWER, 0], _POWERS[power - _LEAST_POWER, 1]
    factor = np.uint64(number)
    middle = high * factor + _high_word(low, factor)
    top = np.int64(_high_word(high, factor)) + (middle < high * factor)
    return top | (middle > np.uint64(1))


@inline
def _shortest(biased_exponent: int, fraction: int) -> tuple[int, int]:
    """The digits of a positive float, and the power of ten of the last."""
    significand = fraction + (2**52 if biased_exponent else 0)
    twos = max(biased_exponent, 1) - 1075
    lopsided = fraction == 0 and biased_exponent > 1  # the float below is half as far
    # Exact floors of log10 of the interval's width, and of log2 of a power of ten
    tens = (twos * 1262611 - lopsided * 524031) >> 22
    shift = twos + (-tens * 1741647 >> 19) + 1
    # In quarters. The interval has its ends only if the significand is even.
    value = _times_power_of_ten(4 * significand << shift, -tens)
    least = _times_power_of_ten(4 * significand - 2 + lopsided << shift, -tens) + (significand & 1)
    most = _times_power_of_ten(4 * significand + 2 << shift, -tens) - (significand & 1)
    below, round_number = value >> 2, most // 40
    if below >= 10 and 40 * round_number >= least:
        return round_number, tens + 1
    upward = (value & 3) + (below & 1) > 2  # a tie goes to the even digit
    return below + (4 * below < least or (upward and 4 * below + 4 <= most)), tens


@inline
def _length(number: int, at_least: int) -> int:
    length = at_least
    while length < len(_TENS) and number >= _TENS[length]:
        length += 1
    return length


@inline
def _write_digits(number: int, length: int, text: Bytes, at: int) -> int:
    """Zeros fill the length. Like the other writers, it gives the place after its text."""
    rest = np.uint64(number)
    for pair in range(length >> 1):
        place, digits = at + length - 2 * pair, 2 * np.int64(rest % _HUNDRED)
        text[np.uint64(place - 2)] = _DIGIT_PAIRS[np.uint64(digits)]
        text[np.uint64(place - 1)] = _DIGIT_PAIRS[np.uint64(digits + 1)]
        rest //= _HUNDRED
    if length & 1:
        text[at] = _ZERO + np.int64(rest)
    return at + length


@inline
def _write_decimal(digits: int, length: int, whole: int, text: Bytes, at: int) -> int:
    """Put a point after the first `whole` digits."""
    end = _write_digits(digits, length, text, at + 1)
    for place in range(at, at + whole):
        text[place] = text[place + 1]
    text[at + whole] = _POINT
    return end


@inline
def _write_float(bits: int, text: Bytes, at: int) -> int:
    biased_exponent, fraction = bits >> 52 & 2047, bits & 2**52 - 1
    if biased_exponent == 2047 and fraction:
        return at
    if bits < 0:
        text[at] = _MINUS
        at += 1
    if biased_exponent == 2047:
        text[at], text[at + 1], text[at + 2] = _INFINITY
        return at + 3
    digits, tens = _shortest(biased_exponent, fraction) if biased_exponent or fraction else (0, 0)
    while digits and digits % 10 == 0:
        digits, tens = digits // 10, tens + 1
    length = _length(digits, 15 if digits >= 10**14 else 1)
    exponent = length + tens - 1
    if -4 <= exponent < 16:
        zeros, whole = max(tens + 1, 0), max(exponent + 1, 1)
        return _write_decimal(digits * _TENS[zeros], whole + zeros - tens, whole, text, at)
    at = _write_decimal(digits, length, 1, text, at) - (length == 1)
    text[at], text[at + 1] = _EXPONENT, _MINUS if exponent < 0 else _PLUS
    return _write_digits(abs(exponent), _length(abs(exponent), 2), text, at + 2)


@kernel
def _write_lines(words: NDArray[np.int64], are_floats: NDArray[np.bool_], text: Bytes) -> int:
    at = 0
    for line in range(words.shape[1]):
        for column in range(words.shape[0]):
            word = words[column, line]
            if are_floats[column]:
                at = _write_float(word, text, at)
            else:
                at = _write_digits(word, _length(word, 1), text, at)
            text[at] = _COMMA
            at += 1
        text[at - 1] = _NEWLINE
    return at
