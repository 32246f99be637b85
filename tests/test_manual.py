"""The manual's examples print what it shows. `make docs` checks the links within it."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest
from manual import DOCS, PAGES, ROOT, agrees, follow, has_examples

import vicinal

SOURCE = Path(vicinal.__file__).parent
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(SOURCE.rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=[pytest.mark.slow] * (page.stem != "tutorial"))
        for page in filter(has_examples, PAGES)
    ],
)
def test_a_page_prints_what_it_shows(page):
    def check(shown, printed):
        is_formula = page.stem == "vc-theory"
        assert agrees(shown, printed, is_formula), (
            f"The page shows:\n{shown}\nIt printed:\n{printed}"
        )
        return shown

    follow(page, check)


@pytest.mark.parametrize(
    ("printed", "is_the_same"),
    [
        ("Estimate 15.0% wrong on\n   1,408 rows.\nMore lines.\nSaved", True),
        ("Estimate 14.1% right on 1,400 rows.\nSaved", False),
        ("Estimate 41.1% wrong on 1,400 rows.\nSaved", False),
        ("Estimate 14.1% wrong on 140 rows.\nSaved", False),
        ("Estimate 14.1% wrong on 1,400 rows.\nSaved\nError", False),
    ],
)
def test_outputs_must_agree_in_words_and_roughly_in_figures(printed, is_the_same):
    assert agrees("Estimate 14.1% wrong on 1,400 rows.\n...\nSaved\n", printed) == is_the_same


def test_a_confidence_and_a_formula_must_agree_exactly():
    assert not agrees("With 95% confidence", "With 90% confidence")
    assert agrees("N = 27,735", "N = 27,736") and not agrees("N = 27,735", "N = 27,736", True)


@pytest.mark.parametrize("module", MODULES_WITH_EXAMPLES)
def test_the_examples_in_docstrings(module):
    failed, attempted = doctest.testmod(import_module(module))
    assert attempted > failed == 0


def test_the_readme_links_to_what_exists():
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    links = re.findall(r'(?:\]\(|src=")([^)"#]+)#?([^)"]*)', text)
    assert len(links) > 10
    for path, anchor in links:
        assert (ROOT / path).exists()
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in (ROOT / path).read_text("utf-8").lower()


def test_every_picture_is_shown():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert {each.name for each in (DOCS / "pictures").iterdir()} == set(
        re.findall(r"pictures/([\w-]+\.png)", text)
    )
