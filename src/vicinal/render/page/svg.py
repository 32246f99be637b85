"""A chart as an inline SVG that follows the page's light or dark colors.

The SVG is rewritten as a tree, and only in its attributes, so no label can be taken for a color or
an id. Each chart gets ids of its own. Styles move to classes, because the page's security policy
allows only one style sheet.
"""

import base64
import copy
import hashlib
import io
import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from PIL import Image

from vicinal.base.arrays import Floats
from vicinal.render.charts import FAINT, INK, MUTED, Chart, svg_text, text_widths
from vicinal.render.page.markup import clipped, data_url, visible

_NAMED = {"#ffffff": "paper", INK: "ink", MUTED: "muted", FAINT: "faint"}
_IN_SCALE = "color-scale"
_GEOMETRY = ("d", "x", "y", "width", "height")
# The page's fonts are narrower than the one that the chart was laid out in, and can be set larger.
_FONT_SCALE = 1.12
_SHORT_LABEL = 6
# Pixels a point: on a phone, below which a chart scrolls instead, and on a large screen.
_LEAST_ZOOM, _MOST_ZOOM = 0.8, 1.35

PAPER = "#181a1d"  # as in page.css
# Luminances: the most for ink, the least for a mark on dark paper, and the least for a pale tint.
_INKY, _CLEAR, _PALE = 0.05, 0.25, 0.7


def inline_svg(chart: Chart, prefix: str) -> tuple[Markup, frozenset[str]]:
    """Give an <svg> element and its style rules. Each chart needs its own `prefix` for ids."""
    for number, axes in enumerate(chart.axes):
        if any(each.get_array() is not None for each in [*axes.images, *axes.collections]):
            axes.set_gid(f"{_IN_SCALE}-{number}")
    root = ElementTree.fromstring(visible(svg_text(chart)))
    # A second layout would start from the first and end a little apart from it.
    chart.set_layout_engine("none")
    _enlarge_labels(root)
    rewriter = _Rewriter(prefix, root)
    rewriter.rewrite(root, in_scale=False)
    box = root.attrib["viewBox"]
    width = float(box.split()[2])
    size = {"min-width": f"{width * _LEAST_ZOOM:.0f}px", "max-width": f"{width * _MOST_ZOOM:.0f}px"}
    root.attrib = {
        "viewBox": box,
        "class": rewriter.class_for(size),
        "role": "img",
        "aria-label": visible(clipped(_description(chart.axes))),
    }
    return Markup(ElementTree.tostring(root, "unicode")), frozenset(rewriter.rules)


def _description(panels: list[Axes]) -> str:
    """Name the axes. What the chart shows is said by its caption."""
    names = (" against ".join(filter(None, [a.get_ylabel(), a.get_xlabel()])) for a in panels)
    named = "; ".join(dict.fromkeys(filter(None, names)))
    return f"Chart: {named}" if named else "Chart"


class _Rewriter:
    def __init__(self, prefix: str, root: Element) -> None:
        self.rules: set[str] = set()
        # matplotlib refers only to what it has put in <defs>. Its other ids are dropped.
        defined = [each.get("id") for defs in root.findall(".//{*}defs") for each in defs]
        self._ids = {old: f"{prefix}-{n}" for n, old in enumerate(filter(None, defined))}

    def rewrite(self, element: Element, in_scale: bool) -> None:
        in_scale = in_scale or element.get("id", "").startswith(_IN_SCALE)
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {name.rpartition("}")[2]: value for name, value in element.items()}
        element.tail = None
        style = _style(element)
        if element.tag != "text":
            element.text = None
        self._rewrite_attributes(element)
        for name in style.keys() & {"fill", "stroke"}:
            style[name] = self._paint(style[name], in_scale)
        if style:
            element.set("class", self.class_for(style))
        children = []
        for child in element:
            self.rewrite(child, in_scale)
            if child.tag == "image":
                children += _light_and_dark(child, in_scale)
            elif child.tag == "g" and not child.attrib:
                children += child
            elif child.tag not in ("style", "metadata"):
                children.append(child)
        element[:] = children

    def class_for(self, style: dict[str, str]) -> str:
        """Name a class after its content, so that all charts share it."""
        declarations = _declarations(style)
        name = f"s{hashlib.sha256(declarations.encode()).hexdigest()[:10]}"
        self.rules.add(f".{name}{{{declarations}}}")
        return name

    def _rewrite_attributes(self, element: Element) -> None:
        if (old := element.attrib.pop("id", None)) in self._ids:
            element.set("id", self._ids[old])
        for name, value in element.items():
            if name in _GEOMETRY:
                element.set(name, " ".join(re.sub(r"(\.\d\d)\d+", r"\1", value).split()))
            elif name == "clip-path":
                element.set(name, self._url(value))
            elif name == "href" and element.tag == "use":
                element.set(name, f"#{self._ids[value[1:]]}")

    def _url(self, reference: str) -> str:
        return f"url(#{self._ids[reference.removeprefix('url(#').removesuffix(')')]})"

    def _paint(self, paint: str, in_scale: bool) -> str:
        if paint.startswith("url("):
            return self._url(paint)
        if not paint.startswith("#"):
            return paint
        if paint in _NAMED:
            return f"var(--{_NAMED[paint]})"
        name = f"--{'scale' if in_scale else 'mark'}-{paint[1:]}"
        if (light := f":root{{{name}:{paint}}}") not in self.rules:
            # A value on the body hides the root's, in whichever order the two rules come.
            dark = f"body{{{name}:{on_dark(paint, in_scale)}}}"
            self.rules |= {light, f"@media screen and (prefers-color-scheme:dark){{{dark}}}"}
        return f"var({name})"


def _style(element: Element) -> dict[str, str]:
    """Take the style off an element."""
    style: dict[str, str] = {
        name: element.attrib.pop(name) for name in ("fill", "stroke") if name in element.attrib
    }
    for declaration in filter(None, element.attrib.pop("style", "").split(";")):
        name, _, value = declaration.partition(":")
        style[name.strip()] = value.strip()
    return style


def _enlarge_labels(root: Element) -> None:
    """Hold each long label to the room that the layout gave it, whatever the reader's font."""
    labels, measures = [], []
    for label in root.findall(".//{*}text"):
        text, style = label.text or "", _style(label)
        size = float(style["font-size"].removesuffix("px"))
        if len(text) > _SHORT_LABEL:
            labels.append(label)
            measures.append((text, size, "bold" if "font-weight" in style else "normal"))
        del style["font-family"]
        label.set("style", _declarations(style | {"font-size": f"{size * _FONT_SCALE:.3g}px"}))
        if label.get("transform", "").startswith("rotate(-0 "):
            del label.attrib["transform"]
    for label, width in zip(labels, text_widths(measures), strict=True):
        label.attrib.update(textLength=f"{width:.1f}", lengthAdjust="spacingAndGlyphs")


def _declarations(style: dict[str, str]) -> str:
    return ";".join(f"{name}:{value}" for name, value in style.items())


def _light_and_dark(image: Element, in_scale: bool) -> list[Element]:
    png, dark = base64.b64decode(image.attrib["href"].partition(",")[2]), copy.copy(image)
    dark.attrib = image.attrib | {
        "href": data_url(image_on_dark(png, in_scale), "png"),
        "class": "dark",
    }
    image.attrib.update({"href": data_url(png, "png"), "class": "light"})
    return [image, dark]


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


def _on_dark(colors: Floats, in_scale: bool) -> Floats:
    """What colors become on dark paper. Red, green and blue lie along the last axis.

    A mirrored color keeps its hue, and has the contrast with dark paper that it had with white. Any
    two mirrored colors then keep their contrast too, so a heat map's labels stay legible. That
    would turn a bright orange line brown, so outside color scales a color is only ever lightened,
    unless it is a pale tint meant to recede.
    """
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


def _luminance(colors: Floats) -> Floats:
    """Relative luminance, from which WCAG 2 defines contrast."""
    linear = np.where(colors <= 0.04045, colors / 12.92, ((colors + 0.055) / 1.055) ** 2.4)
    return np.asarray((linear * [0.2126, 0.7152, 0.0722]).sum(axis=-1))
