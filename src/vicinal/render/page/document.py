"""The whole page: its order, its style sheet, its security policy and its size."""

import base64
import hashlib
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from markupsafe import Markup, escape

from vicinal.render.page.blocks import Prepared, prepare
from vicinal.render.page.content import Page
from vicinal.render.page.markup import TEMPLATES
from vicinal.render.page.section import Section

MOST_BYTES = 2_000_000
_LEAST_ALLOWANCE = 2_000
_STYLE_SHEETS = ("page.css", "summary.css", "blocks.css")
# As page.html begins. Pages that earlier versions wrote must still match.
_MARK = re.compile(
    rb'<!DOCTYPE html>\s*<html lang="en">\s*<head>\s*<meta charset="utf-8">\s*'
    rb'<meta name="generator" content="vicinal">'
)


def render(page: Page) -> str:
    """Give the page as HTML, which is under 2 MB in UTF-8 and the same on every run.

    If it would be larger, the largest tables, galleries and charts are cut, each with a note.
    """
    blocks = [
        [prepare(block, f"chart-{s}-{b}", MOST_BYTES) for b, block in enumerate(section.blocks)]
        for s, section in enumerate(page.sections)
    ]
    attempts = (_assembled(page, blocks, *limits) for limits in _tightening(blocks))
    return next(html for html in attempts if len(html.encode()) < MOST_BYTES)


def framed(html: str) -> str:
    """Put a rendered page in a frame, so that its style and a notebook's leave each other alone."""
    # Without a base of its own, a link to a section would load the notebook into the frame.
    inner = escape(html.replace("<head>", '<head><base href="about:srcdoc">', 1))
    style = "width: 100%; height: 48em; border: 0"
    return f'<iframe title="Report" sandbox style="{style}" srcdoc="{inner}"></iframe>'


def is_page(path: Path) -> bool:
    """Whether vicinal wrote this file as a page, so that it may be replaced."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as stream:
            return _MARK.match(stream.read(256)) is not None
    except OSError:
        return False


def _tightening(blocks: list[list[Prepared]]) -> Iterator[tuple[int, int]]:
    """Ever fewer bytes for a block, and as a last resort ever fewer items in each list.

    With one item a list, and each text clipped, any page fits.
    """
    sizes = [size for part in blocks for block in part for size in block.running_sizes[-1:]]
    allowance, most = min(max(sizes, default=0), MOST_BYTES), 1024
    while allowance > _LEAST_ALLOWANCE:
        yield allowance, most
        allowance = allowance * 3 // 4
    while most:
        yield _LEAST_ALLOWANCE, most
        most //= 2


def _assembled(page: Page, blocks: list[list[Prepared]], allowance: int, most: int) -> str:
    shown = [[block.within(allowance) for block in part[:most]] for part in blocks[:most]]
    rules = sorted({rule for part in shown for _, needed in part for rule in needed})
    style = "\n".join([_style_sheets(), *rules])
    sections = page.sections[:most]
    ids = _ids(sections)
    return TEMPLATES.get_template("page.html").render(
        page=page,
        sections=[
            (section, anchor, [html for html, _ in part])
            for section, anchor, part in zip(sections, ids, shown, strict=True)
        ],
        anchors={section.key: anchor for section, anchor in zip(sections, ids, strict=True)},
        most=most,
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
    )


def _ids(sections: Sequence[Section]) -> list[str]:
    """The keys, made safe and distinct. The page's other ids all start with "page-" or "chart-"."""
    ids: list[str] = []
    for number, section in enumerate(sections):
        name = re.sub(r"\W", "_", section.key[:80], flags=re.ASCII)
        ids.append(name if name and name not in ids else f"section-{number}")
    return ids


@cache
def _style_sheets() -> str:
    return "".join(TEMPLATES.get_template(name).render() for name in _STYLE_SHEETS)
