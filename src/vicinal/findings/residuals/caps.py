"""A target that piles up at its highest or lowest value, as it does where it was cut off."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from vicinal.model.fitted import Fitted
from vicinal.model.split.duplicates import fingerprints

# A rating from 1 to 5 may well be 5 most often.
_FEWEST_VALUES = 20
_FEWEST_ROWS, _LEAST_SHARE = 10, 0.01
_NEXT_VALUES, _TIMES_THE_NEXT = 5, 5
_ROWS_TO_TELL_APART = 5000


@dataclass(frozen=True)
class Cap:
    """A `share` of the training rows has exactly this `value`, and no row lies beyond it."""

    side: Literal["highest", "lowest"]
    value: float
    share: float


def find_caps(fitted: Fitted) -> tuple[Cap, ...]:
    values, counts = np.unique(fitted.training.targets, return_counts=True)
    if len(values) < _FEWEST_VALUES:
        return ()
    tested, caps = fitted.test.targets, []
    if tested.max() <= values[-1] and _piles_up(fitted, values[-1], counts[::-1]):
        caps.append(Cap("highest", float(values[-1]), float(counts[-1] / counts.sum())))
    if tested.min() >= values[0] and _piles_up(fitted, values[0], counts):
        caps.append(Cap("lowest", float(values[0]), float(counts[0] / counts.sum())))
    return tuple(caps)


def _piles_up(fitted: Fitted, value: float, counts: np.ndarray) -> bool:
    """`counts` holds the rows of each value, from that end inward."""
    beside = counts[1 : 1 + _NEXT_VALUES].max()
    if counts[0] < max(_FEWEST_ROWS, _LEAST_SHARE * counts.sum(), _TIMES_THE_NEXT * beside):
        return False
    # Many copies of one row are no cap.
    rows = np.flatnonzero(fitted.training.targets == value)[:_ROWS_TO_TELL_APART]
    distinct = len(np.unique(fingerprints(fitted.training.features.take(rows))))
    return fitted.provenance.coarse or distinct >= _FEWEST_ROWS
