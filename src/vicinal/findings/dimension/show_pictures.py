"""The mean picture and the leading components, as a gallery."""

import io

import numpy as np
from PIL import Image

from vicinal.base.arrays import Floats
from vicinal.findings.dimension.eigenpictures import Eigenpictures
from vicinal.render.page.content import Gallery, Picture

_SIDE = 112


def gallery(found: Eigenpictures) -> Gallery:
    pictures = [_picture(found.mean, "Mean")]
    pictures += [_picture(each, f"Pattern {i}") for i, each in enumerate(found.components, 1)]
    use = "The model describes each picture by how much it holds of such patterns."
    if not found.of_model:
        use = f"They come from {found.pictures:,} pictures, and the model does not use them."
    return Gallery(
        "The mean training picture, and the patterns in which the pictures differ most from it "
        f"(for faces, the eigenfaces). {use}",
        pictures,
    )


def _picture(values: Floats, caption: str) -> Picture:
    image = Image.fromarray(np.round(255 * values).astype(np.uint8))
    image.thumbnail((_SIDE, _SIDE))
    stream = io.BytesIO()
    image.save(stream, "PNG")
    return Picture(stream.getvalue(), caption)
