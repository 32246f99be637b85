"""The mean picture and the leading components. They can show people, so no record holds them."""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from vicinal.base.arrays import Floats
from vicinal.data.pictures.files import is_picture_shape
from vicinal.learning.pca.solvers import decompose
from vicinal.model.fitted import Fitted

_COUNT = 7
_SHORTEST_SIDE = 5
_FEWEST_PICTURES, _MOST_PICTURES, _MOST_CELLS = 100, 2000, 5_000_000


@dataclass(frozen=True)
class Eigenpictures:
    """Pictures with values from 0 to 1. In a component, 0.5 stands for a loading of 0.

    `of_model` tells the model's own axes from those found in `pictures` of the training pictures.
    """

    mean: Floats
    components: Floats
    of_model: bool
    pictures: int


def eigenpictures(fitted: Fitted) -> Eigenpictures | None:
    """None unless the rows are pictures."""
    shape = fitted.schema.row_shape or ()
    shape = shape[:2] if shape[2:] == (1,) else shape
    if not is_picture_shape(shape) or (min(shape[:2]) < _SHORTEST_SIDE):
        return None
    stored = fitted.training.features.numbers
    count = np.clip(_MOST_CELLS // stored.shape[1], _FEWEST_PICTURES, _MOST_PICTURES)
    pixels = stored[:count]
    if pixels.dtype.kind == "f":
        pixels = np.where(np.isnan(pixels), np.nanmin(pixels), pixels)
    own = None if fitted.schema.embedder else fitted.predictor.distance.principal_axes()
    if own:
        mean, axes = own[0], own[1].T[:_COUNT].astype(np.float64)
    else:
        with threadpool_limits(1):
            wanted = min(_COUNT, *pixels.shape)
            found = decompose(pixels, wanted, solver="randomized", seed=fitted.provenance.seed)
        mean, axes = found.mean, found.components[found.spreads > 0]
    black, white = float(pixels.min()), float(pixels.max())
    reach = np.abs(axes).max(axis=1, keepdims=True)
    return Eigenpictures(
        ((mean - black) / (white - black or 1)).clip(0, 1).reshape(shape),
        (0.5 + axes / np.where(reach > 0, 2 * reach, 1)).reshape(len(axes), *shape),
        own is not None,
        len(pixels),
    )
