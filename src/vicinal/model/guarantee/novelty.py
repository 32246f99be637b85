"""How unlike the training rows a row is. The test rows calibrate where "unknown" begins."""

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Features
from vicinal.model.encoding import wide_rows
from vicinal.model.fitted import Fitted

# A stranger shows mostly in the nearest distance, so the residual has to stand out more.
_RESIDUAL_HANDICAP = 0.5


def strangeness(
    fitted: Fitted, rows: Features, nearest: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The `nearest` distance or, with a subspace, the more unusual of that and the residual.

    The residual sees what the components are blind to, such as a face behind a pattern.
    """
    subspace = fitted.predictor.space.encoding.subspace
    if subspace is None:
        return nearest
    middle, high = fitted.tuning.usual.T
    # Where the axes span all rows, a residual is only rounding.
    spread = np.maximum(high - middle, 0.05 * high + [1e-300, 0.01])
    with np.errstate(over="ignore"):
        scores = (np.column_stack([nearest, subspace.residuals(wide_rows(rows))]) - middle) / spread
    return np.max(scores - [0, _RESIDUAL_HANDICAP], axis=1)
