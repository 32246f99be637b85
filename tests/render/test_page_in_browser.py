"""The page as a reader gets it, in Chromium. These tests skip where that is not installed."""

import io
import itertools
import re
import shutil

import numpy as np
import pages
import pytest
from matplotlib.colors import to_rgb
from PIL import Image
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

from vicinal.render.charts import PALETTE
from vicinal.render.page import framed, render
from vicinal.render.page.content import Plot
from vicinal.render.page.svg import PAPER, on_dark

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
PHONE = {"width": 360, "height": 740}
# Each piece of HTML text, with its color and the nearest background behind it.
TEXT_COLORS = """[...document.querySelectorAll('body *:not(svg *)')]
    .filter(each => [...each.childNodes].some(node => node.nodeType == 3 && node.data.trim()))
    .map(each => {
        let behind = each;
        while (getComputedStyle(behind).backgroundColor == 'rgba(0, 0, 0, 0)')
            behind = behind.parentElement;
        return [getComputedStyle(each).color, getComputedStyle(behind).backgroundColor];
    })"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture(scope="module")
def ordinary():
    return render(pages.ordinary())


@pytest.fixture
def visit(browser, tmp_path):
    """Open HTML from a file. The tab records its other requests and its errors."""
    tabs = []

    def opened(html, **options):
        path = tmp_path / f"{len(tabs)}.html"
        path.write_text(html, encoding="utf-8")
        tab = browser.new_page(offline=True, **options)
        tabs.append(tab)
        tab.asked, tab.errors = [], []
        tab.on("request", lambda each: each.url == path.as_uri() or tab.asked.append(each.url))
        tab.on("console", lambda message: tab.errors.append(message.text))
        tab.goto(path.as_uri())
        return tab

    yield opened
    for tab in tabs:
        tab.close()


def rgb(css):
    return np.array(re.findall(r"\d+", css)[:3], float) / 255


def contrast(*colors):
    """As WCAG 2 defines it."""
    linear = [
        [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in color]
        for color in colors
    ]
    darker, lighter = sorted(np.dot(linear, [0.2126, 0.7152, 0.0722]) + 0.05)
    return lighter / darker


def styles(tab, selector, name):
    script = "(all, name) => all.map(each => getComputedStyle(each)[name])"
    return tab.eval_on_selector_all(selector, script, name)


def test_it_asks_for_nothing_and_breaks_none_of_its_own_rules(visit, ordinary):
    tab = visit(ordinary)
    assert tab.asked == [] and tab.errors == []
    assert tab.evaluate("[...document.images].map(image => image.naturalWidth)") == [24] * 10


@pytest.mark.slow
def test_the_policy_alone_stops_scripts_styles_and_files(visit, ordinary, tmp_path):
    (tmp_path / "other.png").write_bytes(pages.picture().content)
    added = f"{pages.HOSTILE[0]}<img src=other.png><style>#page {{display: none}}</style>"
    tampered = ordinary.replace("<main>", f"<main id=page>{added}")
    state = "[document.title, document.images[0].naturalWidth, !page.offsetWidth]"
    assert visit(tampered).evaluate(state) == ["churn.csv", 0, False]
    assert visit(tampered, bypass_csp=True).evaluate(state) == ["ran", 24, True]


def test_users_text_stays_text_even_without_the_policy(visit):
    tab = visit(render(pages.saying(pages.HOSTILE)), bypass_csp=True)
    assert tab.asked == [] and tab.title() == " ".join(pages.HOSTILE)
    assert tab.locator("script, body link, body style, [onerror], [onload], [onfocus]").count() == 0
    for text, section in zip(pages.HOSTILE, tab.locator(".finding").all(), strict=True):
        texts = section.locator(
            "h3, p, summary, th, td:not(:has(img)), figcaption"
        ).all_text_contents()
        assert set(texts) == {text, f"Estimate {text}", "Method and limits"}
        assert section.locator("text").all_text_contents().count(text) == 2
        labels = section.locator("[alt], [aria-label]").evaluate_all(
            "all => all.map(each => each.alt || each.ariaLabel)"
        )
        assert set(labels) == {text, f"Picture: {text}", f"Chart: {text} against Weight"}


def test_a_phone_never_scrolls_sideways(visit, ordinary):
    long_names = render(pages.saying(["title" * 100, "\u05e9\u05dc\u05d5\u05dd" * 100]))
    for html in (long_names, ordinary):
        tab = visit(html, viewport=PHONE)
        tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert tab.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    scrolling = "all => all.map(box => box.scrollWidth > box.clientWidth)"
    assert tab.locator(".scroll").evaluate_all(scrolling) == [False, True, False]
    assert not any(tab.locator(".chart").evaluate_all(scrolling))
    pixels = tab.locator("svg text").evaluate_all(
        """all => all.map(text => parseFloat(getComputedStyle(text).fontSize)
                                  * text.ownerSVGElement.getScreenCTM().a)"""
    )
    assert min(pixels) >= 10


@pytest.mark.slow
def test_long_labels_stay_inside_their_chart(visit):
    tab = visit(render(pages.holding(Plot(pages.bars("MONTHLY_CHARGES_EXCLUDING_VAT"), "."))))
    frame = tab.locator("svg").bounding_box()
    assert all(text.bounding_box()["x"] >= frame["x"] for text in tab.locator("text").all())


def test_dark_mode_changes_text_and_charts_and_both_modes_have_contrast(visit, ordinary):
    tab, seen = visit(ordinary), []
    for scheme in ("light", "dark"):
        tab.emulate_media(color_scheme=scheme)
        (paper,) = styles(tab, "html", "backgroundColor")
        label = styles(tab, "svg text", "fill")[0]
        for text, behind in [*tab.evaluate(TEXT_COLORS), (label, paper)]:
            assert contrast(rgb(text), rgb(behind)) >= 4.5
        purple_bar = styles(tab, "pattern rect", "fill")[0]
        assert contrast(rgb(purple_bar), rgb(paper)) >= 4.5
        seen.append([paper, label, purple_bar, *styles(tab, "h1", "color")])
    assert all(light != dark for light, dark in zip(*seen, strict=True))
    assert np.allclose(rgb(paper), to_rgb(PAPER))
    assert min(contrast(to_rgb(on_dark(each, False)), rgb(paper)) for each in PALETTE) >= 4.5


@pytest.mark.slow
def test_a_heat_map_turns_dark_and_its_labels_keep_their_contrast(visit):
    tab, cells, contrasts = visit(render(pages.holding(Plot(pages.heat_map(), ".")))), [], []
    for scheme in ("light", "dark"):
        tab.emulate_media(color_scheme=scheme)
        screen = np.array(Image.open(io.BytesIO(tab.screenshot())).convert("RGB")) / 255
        labels = tab.locator("text", has_text="%").evaluate_all(
            "all => all.map(text => [text.getBoundingClientRect(), getComputedStyle(text).fill])"
        )
        cells.append([screen[int(box["y"]) - 5, int(box["x"])] for box, _ in labels])
        contrasts.append([contrast(a, rgb(b)) for a, (_, b) in zip(cells[-1], labels, strict=True)])
    assert cells[0][0].min() > 0.9 and cells[1][0].max() < 0.2
    assert len(labels) == 9 and np.allclose(*contrasts, rtol=0.1)


def test_print_opens_what_is_folded_and_is_light(visit, ordinary):
    tab = visit(ordinary, color_scheme="dark")
    assert not tab.get_by_text("The weights were learned").is_visible()
    printed = " ".join(page.extract_text() for page in PdfReader(io.BytesIO(tab.pdf())).pages)
    assert "The weights were learned on the training rows." in " ".join(printed.split())
    assert "folded" in printed  # the last cell of a folded table that is too wide for the screen
    tab.emulate_media(media="print")
    assert styles(tab, "html", "backgroundColor") == ["rgb(255, 255, 255)"]
    assert np.allclose(rgb(styles(tab, "pattern rect", "fill")[0]), to_rgb(PALETTE[4]))
    assert set(styles(tab, "image.dark", "display")) == {"none"}


def test_it_can_be_read_by_keyboard_and_screen_reader(visit, ordinary):
    tab = visit(ordinary)
    levels = tab.locator("h1, h2, h3").evaluate_all("all => all.map(each => +each.tagName[1])")
    assert levels.count(1) == 1 and all(b - a <= 1 for a, b in itertools.pairwise(levels))
    assert tab.get_by_role("img", name=re.compile("^(Chart|Picture)")).count() == 13
    assert tab.get_by_role("table", name="Weights").get_by_role("columnheader").count() == 2
    tab.keyboard.press("Tab")
    assert styles(tab, ":focus", "outlineStyle") == ["solid"]
    tab.keyboard.press("Enter")
    assert tab.locator(":target h2").inner_text().endswith("Classes")
    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    assert tab.get_by_role("cell", name="folded").is_visible()


@pytest.mark.slow
def test_links_stay_inside_a_notebook_s_frame(visit, ordinary):
    frame = visit(f"<h1>Notebook</h1>{framed(ordinary)}").frames[1]
    frame.get_by_role("link", name="Classes").click()
    assert frame.locator(":target h2").inner_text(timeout=5000).endswith("Classes")
    assert styles(frame, "h1", "color") == ["rgb(36, 41, 47)"]
