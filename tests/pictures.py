"""Made-up pictures and folders of them."""

import io

import numpy as np
from PIL import Image


def smooth(rng, size=(48, 40), cells=6, channels=()):
    """Blobs of light and dark, as floats about 0."""
    planes = rng.normal(size=(int(np.prod(channels)), cells, cells)).astype(np.float32)
    grown = [Image.fromarray(each).resize(size, Image.Resampling.BICUBIC) for each in planes]
    return np.stack(grown, axis=-1).reshape(*size[::-1], *channels)


def as_picture(values):
    return Image.fromarray((128 + 35 * values).clip(0, 255).astype(np.uint8))


def shot(kind, rng, size=(48, 40), channels=(), spread=0.4):
    """A picture of the class numbered `kind`, which looks the same at any size."""
    look = smooth(np.random.default_rng(1000 + kind), size, channels=channels)
    return as_picture(look + spread * smooth(rng, size, channels=channels))


def write_classes(root, names=("s1", "s2", "s10"), each=14, seed=0, **options):
    rng = np.random.default_rng(seed)
    for kind, name in enumerate(names):
        (root / name).mkdir(parents=True, exist_ok=True)
        for number in range(1, each + 1):
            shot(kind, rng, **options).save(root / name / f"{number}.png")
    return root


def resaved(picture, quality=75):
    stream = io.BytesIO()
    picture.save(stream, "JPEG", quality=quality)
    return Image.open(stream)


def save_sideways(picture, path):
    """Save as a phone that is held upright does."""
    exif = Image.Exif()
    exif[0x0112] = 6
    picture.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)
