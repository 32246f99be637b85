"""The page as bytes. test_page_in_browser.py looks at what a reader gets."""

import base64
import io
import os
import re
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pages
import pytest
from PIL import Image

from vicinal.render.charts import INK, PALETTE
from vicinal.render.page import Figure, KeyPoint, Page, is_page, render
from vicinal.render.page.content import Gallery, Method, Plot, Section, Statement, TableBlock
from vicinal.render.page.svg import on_dark


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data.strip())

    def values(self, name):
        return [attributes[name] for _, attributes in self.elements if name in attributes]


@pytest.fixture(scope="module")
def ordinary():
    return render(pages.ordinary())


def test_warnings_come_first_and_the_rest_in_order(ordinary):
    texts = Parsed(ordinary).texts
    order = ["Warning", "19.2%", "Error", "Caveat", "Next", "Textbook", "Contents", "Weights"]
    places = [texts.index(text) for text in order]
    assert places == sorted(places)
    assert "<li>Drop that column.</li>" in ordinary
    assert "<p>Guessing does worse.</p>" in ordinary
    assert "Left out" not in ordinary


def test_it_says_whether_it_contains_rows():
    page = pages.holding()
    assert "contains sample rows of the data" in render(page)
    without = render(replace(page, with_rows=False))
    assert "contains no rows of the data" in without and "sample rows" not in without


def test_ids_are_unique_and_every_reference_finds_one():
    twice = Plot(pages.bars(), "The same chart.")
    keys = ["a", "a", "", "a b", "a_b", "page-top", "section-1", "chart-0-0-0"]
    sections = [Section(key, "Title", [twice] * (key == "a")) for key in keys]
    points = [KeyPoint("Error", ["."], key) for key in [*keys, "absent"]]
    html = render(Page("Title", "", [], points, sections, True))
    ids = Parsed(html).values("id")
    assert len(ids) == len(set(ids))
    references = set(re.findall(r'(?:href="|url\()#([^")]*)', html))
    assert references <= set(ids)
    assert {"a", "chart-0-0-0", "chart-1-0-0"} <= references


def test_the_bytes_repeat(ordinary):
    page = pages.ordinary()
    assert render(page) == render(page) == ordinary


@pytest.mark.slow
def test_the_bytes_repeat_in_another_process(ordinary):
    code = "import pages, vicinal.render.page as p; print(p.render(pages.ordinary()), end='')"
    settings = {"PYTHONHASHSEED": "1", "PYTHONPATH": str(Path(pages.__file__).parent)}
    other = subprocess.check_output(
        [sys.executable, "-X", "utf8", "-c", code], env=os.environ | settings, encoding="utf-8"
    )
    assert other == ordinary


def test_hidden_characters_are_spelled_out_everywhere():
    html = render(pages.saying(["a\x00\x1b\x85\u202e\u2066\ud800\uffffz"]))
    assert html.replace("\n", "").isprintable()
    assert r">a\x00\x1b\x85\u202e\u2066\ud800\uffffz</text>" in html
    assert r'alt="Picture: a\x00\x1b\x85\u202e\u2066\ud800\uffffz"' in html


def test_other_scripts_are_left_as_written():
    text = "\u0645\u06cc\u200c\u0631\u0648\u0645 1\u00a0000 \u65e5\u3000\u672c \U0001f600"
    assert f"<p>{text}</p>" in render(pages.holding(Statement(text)))


def test_options_are_set_as_code():
    html = render(pages.holding(Statement("Give --class-weight <b>, not a--b.")))
    assert "<p>Give <code>--class-weight</code> &lt;b&gt;, not a--b.</p>" in html


def fitting(page):
    html = render(page)
    assert len(html.encode()) < 2_000_000
    return html


def test_a_huge_table_is_cut_and_its_neighbors_are_not():
    rows = [["\u65e5" * 300, "row"]] * 1_000_000
    small = TableBlock("Small", ["Name"], [["kept"]] * 200)
    html = fitting(
        pages.holding(TableBlock("Huge", ["A", "B"], rows), small, Plot(pages.bars(), "."))
    )
    shown = html.count("<td>row</td>")
    assert shown > 1000
    assert f"the last {1_000_000 - shown:,} of 1,000,000 rows." in html
    assert html.count("<td>kept</td>") == 200 and "<svg" in html
    assert html.count("Left out") == 1


def test_heavy_pictures_and_charts_give_way_and_the_conclusions_stay(monkeypatch):
    monkeypatch.setattr("vicinal.render.page.document.MOST_BYTES", 60_000)
    heavy = Plot(pages.dots(1500, rasterized=False), "The classes overlap.")
    html = render(pages.holding(heavy, Gallery("Faces", [pages.picture(side=64)] * 50)))
    assert len(html.encode()) < 60_000
    assert "<svg" not in html and "2 MB: the chart." in html and "The classes overlap." in html
    assert f"the last {50 - html.count('<img')} of 50 pictures." in html
    assert "<img" in html


def test_long_texts_and_wide_tables_say_what_was_cut():
    long = "x" * 3_000_000
    wide = TableBlock("Wide", ["c"] * 50_000, [[long, *["1"] * 49_999]])
    html = fitting(pages.holding(Statement(long), wide))
    assert "[2,995,100 more characters left out]" in html
    assert "[2,999,100 more characters left out]" in html
    assert "the last 49,880 of 50,000 columns." in html


@pytest.mark.slow
def test_too_many_of_everything_still_fits_with_its_warning():
    long = "&" * 4000
    blocks = [Statement(long), Method([long] * 2)] * 10
    points = [KeyPoint("Caveat", [long] * 10)] * 15 + [KeyPoint("Warning", ["The answer leaks."])]
    sections = [Section("key", "Title", blocks)] * 15
    html = fitting(Page(long, long, [Figure(long, long, "")] * 15, points, sections, True))
    assert "The answer leaks." in html
    for things in ("15 points", "15 figures", "15 sections", "20 parts", "10 sentences"):
        assert f" of {things}." in html


def test_rasterized_dots_change_color_as_their_legend_does():
    images = [
        attributes
        for tag, attributes in Parsed(render(pages.holding(Plot(pages.dots(), ".")))).elements
        if tag == "image"
    ]
    light, dark = (
        np.array(Image.open(io.BytesIO(base64.b64decode(image["href"].partition(",")[2]))))
        for image in images
    )
    assert (light[..., 3] == dark[..., 3]).all()
    for color in (PALETTE[4], INK):
        dots = (light == [*bytes.fromhex(color[1:]), 255]).all(axis=-1)
        assert dots.any() and on_dark(color, False) != color
        assert (dark[dots] == [*bytes.fromhex(on_dark(color, False)[1:]), 255]).all()


def test_only_a_page_of_ours_may_be_replaced(tmp_path, ordinary):
    path = tmp_path / "report.html"
    assert not is_page(path) and not is_page(tmp_path)
    for newline in ("\n", "\r\n"):
        path.write_text(ordinary, encoding="utf-8", newline=newline)
        assert is_page(path)
    for other in (b"", b"\xff\x00", b"<!DOCTYPE html><p>vicinal", b"Notes\n" + ordinary.encode()):
        path.write_bytes(other)
        assert not is_page(path)
