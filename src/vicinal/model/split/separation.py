"""Which training rows may not vouch for each other while a model is tuned."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Separation:
    """Tuning keeps rows apart as the test does.

    Rows with the same value in `groups`, such as twins or one patient's visits, are never each
    other's neighbors. With `times`, later rows are predicted from earlier ones.
    """

    groups: NDArray[np.uint64]
    times: NDArray[np.float64] | None = None
