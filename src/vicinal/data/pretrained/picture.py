"""A picture to the pixels that a model's own settings ask for, and its features to one vector."""

import math
import re
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from vicinal.base.arrays import Bytes, Floats, Singles
from vicinal.base.errors import InputError
from vicinal.base.wording import listing
from vicinal.data.pictures.files import Size, as_original, open_picture, to_eight_bits
from vicinal.data.pretrained.model import ModelFiles, OnnxGraph

_OUTPUTS = ("image_embeds", "pooler_output", "last_hidden_state")
_MOST_DECODED_AT_ONCE = 8
_LONGEST_SIDE = 4096
_LONGEST_STRIP = 10
# In the settings of these families, a bare number is the shorter side and not a square's.
_KEEPS_SHAPE = re.compile(r"Bit|ChineseCLIP|CLIP|ConvNext|MobileNet|MobileViT")
_CONVNEXT_SQUASHES_FROM = 384
_UNSUPPORTED_STEPS = ("do_pad", "include_top", "rescale_offset")


class PictureModel:
    """`prepare` and `embed` may be called from many threads."""

    sample = np.full((8, 8), 128, np.uint8)

    def __init__(self, files: ModelFiles, graph: OnnxGraph) -> None:
        if [len(shape) for shape in graph.inputs.values()] != [4]:
            raise files.unsupported(
                f"takes {listing(list(graph.inputs))}", "Choose a model for texts or pictures."
            )
        ((self._input, shape),) = graph.inputs.items()
        self._graph, self._steps = graph, read_preprocessing(files)
        self.output = graph.choose_output(_OUTPUTS)
        self._channels_last = shape[3] in (1, 3) and shape[1] not in (1, 3)
        self._mode = "L" if shape[3 if self._channels_last else 1] == 1 else "RGB"
        self._decoding = threading.Semaphore(_MOST_DECODED_AT_ONCE)

    def prepare(self, item: Any, white: float | None = None) -> tuple[Bytes, bytes]:
        """The cropped pixels, and their bytes: a file that changes meanwhile cannot mislead."""
        # A JPEG's own shrinking is crude, so the last halving is left to the model's filter.
        width, height = self._steps.least_size
        with self._decoding:
            picture = open_picture(as_original(item, "the data", white), (2 * width, 2 * height))
            cropped = self._steps.cut(to_eight_bits(picture, white))
        pixels = np.atleast_3d(np.asarray(cropped.convert(self._mode)))
        return pixels, pixels.tobytes()

    def embed(self, pixels: Bytes) -> tuple[Floats, bool]:
        """The vector of prepared pixels. Unlike a text, a picture is never reported as cut."""
        levels = self._steps.scaled(pixels)
        given = levels if self._channels_last else levels.transpose(2, 0, 1)
        return self._pooled(self._graph.run({self._input: given}, self.output)), False

    def _pooled(self, features: Floats) -> Floats:
        if features.ndim == 2:
            # Patches alone fill a square. Any tokens beyond those begin with the class token.
            only_patches = math.isqrt(len(features)) ** 2 == len(features)
            return features.mean(0) if only_patches else features[0]
        channels = np.moveaxis(features, -1, 0) if self._channels_last else features
        return channels.reshape(len(channels), -1).mean(1)


@dataclass(frozen=True)
class Preprocessing:
    """Resize to a (width, height), or the shorter side to a number, and keep the middle `crop`.

    Levels become (level * `scale` - `mean`) / `std`. Where the margins cannot be equal, timm
    rounds to an even offset and transformers rounds down.
    """

    resize: Size | int
    crop: Size
    resample: Image.Resampling
    mean: Singles
    std: Singles
    scale: float = 1 / 255
    rounds_to_even: bool = False
    blue_first: bool = False

    @property
    def least_size(self) -> Size:
        return (self.resize, self.resize) if isinstance(self.resize, int) else self.resize

    def cut(self, picture: Image.Image) -> Image.Image:
        size = np.array(picture.size)
        whole = size * self.resize // size.min() if isinstance(self.resize, int) else self.resize
        margin = np.subtract(whole, self.crop) / 2
        corner = np.rint(margin) if self.rounds_to_even else np.floor(margin)
        box = np.array([corner, corner + self.crop])
        if max(whole) > _LONGEST_STRIP * min(whole):
            # Resizing only the kept part spares the memory, and rounds a little differently.
            return picture.resize(self.crop, self.resample, tuple((box * size / whole).flat))
        return picture.resize((whole[0], whole[1]), self.resample).crop(tuple(box.flat))

    def scaled(self, pixels: Bytes) -> Singles:
        """Scale pixels whose last axis is the channel."""
        levels = (pixels * np.float32(self.scale) - self.mean) / self.std
        return np.asarray(levels[..., ::-1] if self.blue_first else levels, np.float32)


def read_preprocessing(files: ModelFiles) -> Preprocessing:
    with files.reading("the picture settings"):
        config, processor = files.read("config.json"), files.read("preprocessor_config.json")
        timm = config.get("pretrained_cfg", config)
        if "size" in processor:
            steps = _from_processor(processor, files)
        elif "input_size" in timm:
            steps = _from_timm(timm, files)
        else:
            raise InputError(
                f"{files.label} does not say how to prepare pictures. Put its "
                "preprocessor_config.json, or timm's config.json, beside the ONNX file."
            )
        sides = zip(steps.crop, steps.least_size, strict=True)
        if not all(0 < kept <= side <= _LONGEST_SIDE for kept, side in sides):
            raise files.unsupported(
                f"pads its pictures, or wants over {_LONGEST_SIDE:,} pixels a side"
            )
        if not steps.std.all():
            raise ValueError("a standard deviation is 0")
        return steps


def _from_timm(settings: dict[str, Any], files: ModelFiles) -> Preprocessing:
    height, width = map(int, settings["input_size"][-2:])
    share, mode = settings.get("crop_pct") or 0.875, settings.get("crop_mode") or "center"
    resize = (math.floor(width / share), math.floor(height / share))
    if mode != "squash" and (mode != "center" or width != height):
        raise files.unsupported(f"crops to {width} x {height} pixels in the mode {mode!r}")
    return Preprocessing(
        resize if mode == "squash" else resize[0],
        (width, height),
        Image.Resampling[settings.get("interpolation", "bicubic").upper()],
        np.array(settings["mean"], np.float32),
        np.array(settings["std"], np.float32),
        rounds_to_even=True,
    )


def _from_processor(settings: dict[str, Any], files: ModelFiles) -> Preprocessing:
    if steps := [step for step in _UNSUPPORTED_STEPS if settings.get(step)]:
        raise files.unsupported(f"prepares pictures with {steps[0]}")
    family = settings.get("image_processor_type") or settings.get("feature_extractor_type") or ""
    stated = settings["size"]
    resize: Size | int
    if isinstance(stated, dict) and "shortest_edge" in stated:
        resize = int(stated["shortest_edge"])
    else:
        resize = stated if isinstance(stated, int) and _KEEPS_SHAPE.match(family) else _size(stated)
    crop = (resize, resize) if isinstance(resize, int) else resize
    if family.startswith("ConvNext") and isinstance(resize, int):
        share = settings.get("crop_pct") or 0.875
        resize = int(resize / share) if resize < _CONVNEXT_SQUASHES_FROM else crop
    elif family.startswith(("Levit", "PoolFormer")):
        raise files.unsupported(f"prepares pictures with {family!r}")
    elif settings.get("crop_size") and settings.get("do_center_crop", True):
        crop = _size(settings["crop_size"])
    normalizes = settings.get("do_normalize", "image_mean" in settings)
    return Preprocessing(
        resize,
        crop,
        Image.Resampling(settings.get("resample", Image.Resampling.BILINEAR)),
        np.array(settings["image_mean"] if normalizes else 0, np.float32),
        np.array(settings["image_std"] if normalizes else 1, np.float32),
        float(settings.get("rescale_factor", 1 / 255)) if settings.get("do_rescale", True) else 1,
        blue_first=bool(settings.get("do_flip_channel_order")),
    )


def _size(stated: Any) -> Size:
    if isinstance(stated, dict):
        return int(stated["width"]), int(stated["height"])
    height, width = (stated, stated) if isinstance(stated, int) else stated
    return int(width), int(height)
