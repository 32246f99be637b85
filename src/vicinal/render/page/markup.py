"""The templates, and how text and pictures enter them."""

import base64
import io
import re
import unicodedata

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from PIL import Image

from vicinal.base.wording import printable
from vicinal.render.page.content import Picture

_LONGEST_TEXT = 5_000
_LONGEST_CELL = 1_000
_SHOWN_PIXELS = 64
_OPTION = re.compile(r"(?<![^\s(])(?:(--[a-z][a-z-]{1,24})\b|`([a-z_]{1,24}(?:=[^`]{1,80})?)`)")
# Line breaks and tabs are mere space here. Persian and emoji are spelled with the two joiners.
_HARMLESS = "\t\n\r\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"


def visible(text: str) -> str:
    """Spell out what could hide or reorder its neighbors, or cannot be written as UTF-8."""
    return re.sub(r"[^ -~]", lambda found: _visible_character(found[0]), text)


def clipped(text: str, longest: int = _LONGEST_TEXT) -> str:
    if len(text) <= longest:
        return text
    kept = longest - 100
    return f"{text[:kept]}\N{HORIZONTAL ELLIPSIS} [{len(text) - kept:,} more characters left out]"


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _visible_character(character: str) -> str:
    if character in _HARMLESS or unicodedata.category(character) == "Zs":
        return character
    return printable(character)


def _prose(text: str) -> Markup:
    """Set options as code, so that no line ends between their hyphens."""
    escaped = str(escape(visible(clipped(text))))
    return Markup(_OPTION.sub(r"<code>\1\2</code>", escaped))


def _image(picture: Picture) -> dict[str, object]:
    with Image.open(io.BytesIO(picture.content), formats=["PNG", "JPEG"]) as image:
        width, height = image.size
        source = Markup(data_url(picture.content, str(image.format).lower()))
    return {
        "source": source,
        "width": width,
        "height": height,
        "coarse": height <= _SHOWN_PIXELS / 2,
    }


def _finalize(value: object) -> object:
    """Every value that a template prints passes here, and is escaped afterward."""
    return value if isinstance(value, Markup) else visible(clipped(str(value)))


TEMPLATES = Environment(
    loader=PackageLoader("vicinal.render.page"),
    autoescape=True,
    finalize=_finalize,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    auto_reload=False,
)
TEMPLATES.filters.update(
    image=_image,
    prose=_prose,
    short=lambda text: clipped(text, _LONGEST_CELL),
    thousands="{:,}".format,
)
