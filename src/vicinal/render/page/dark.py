"""What a chart's colors become on dark paper.

A mirrored color keeps its hue, and has the contrast with dark paper that it had with white. Any
two mirrored colors then keep their contrast too, so a heat map's labels stay legible. That would
turn a bright orange line brown, so outside color scales a color is only ever lightened, unless it
is a pale tint meant to recede.
"""

import io

import numpy as np
from matplotlib.colors import to_hex, to_rgb
from numpy.typing import NDArray
from PIL import Image

Colors = NDArray[np.float64]  # red, green and blue from 0 to 1, along the last axis

PAPER = "#181a1d"  # as in page.css
# Luminances: of ink at most, of a mark that stands clear of dark paper, and of a tint at least.
_INKY, _CLEAR, _PALE = 0.05, 0.25, 0.7


def on_dark(color: str, in_scale: bool) -> str:
    red, green, blue = _on_dark(np.array(to_rgb(color)), in_scale)
    return to_hex((red, green, blue))


def image_on_dark(png: bytes, in_scale: bool) -> bytes:
    """Recolor the rasterized part of a chart, so that it still matches its legend."""
    with Image.open(io.BytesIO(png)) as image:
        pixels = np.array(image.convert("RGBA"))
    drawn = pixels[..., 3] > 0
    _, first, places = np.unique(
        pixels[drawn, :3] @ [65536, 256, 1], return_index=True, return_inverse=True
    )
    recolored = _on_dark(pixels[drawn, :3][first] / 255, in_scale)
    pixels[drawn, :3] = np.rint(255 * recolored)[places]
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "PNG")
    return stream.getvalue()


def _on_dark(colors: Colors, in_scale: bool) -> Colors:
    light = _luminance(colors)
    mirrored = 1.05 * (_luminance(np.array(to_rgb(PAPER))) + 0.05) / (light + 0.05) - 0.05
    lightened = np.where(light > _INKY, light.clip(min=_CLEAR), mirrored)
    wanted = np.where(in_scale | (light > _PALE), mirrored, lightened)
    # Adding the same to each channel keeps the hue. Bisection finds how much.
    shift = np.zeros_like(light)
    for step in 0.5 ** np.arange(1, 13):
        reached = _luminance((colors + shift[..., None]).clip(0, 1))
        shift = shift + np.where(reached < wanted, step, -step)
    return (colors + shift[..., None]).clip(0, 1)


def _luminance(colors: Colors) -> NDArray[np.float64]:
    """Relative luminance, from which WCAG 2 defines contrast."""
    linear = np.where(colors <= 0.04045, colors / 12.92, ((colors + 0.055) / 1.055) ** 2.4)
    return np.asarray((linear * [0.2126, 0.7152, 0.0722]).sum(axis=-1))
