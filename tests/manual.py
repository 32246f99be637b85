"""Following a page of the manual as a reader would, and comparing what it prints with the page.

A `console` block holds commands and their output, and a `pycon` block Python and its output. A
`python` block just runs. Other blocks, and any under the comment `<!-- not run: why -->`, do not.

The words of an output must be those shown, where `...` stands for any text. Its figures need only
be close, since another CPU learns a slightly different model. `python tests/manual.py [PAGE]...`
writes today's outputs and pictures into the pages.
"""

import contextlib
import io
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]

_BLOCK = re.compile(r"(<!-- not run.*\n)?^```(\w*)\n((?s:.*?))^```", re.M)
_EXAMPLES = {
    "console": re.compile(r"^(\$ .*\n)((?:(?!\$ ).*\n)*)", re.M),
    "pycon": re.compile(r"^(>>> .*\n(?:\.\.\. .*\n)*)((?:(?!>>> ).*\n)*)", re.M),
}
_FIGURE = r"-?\d+(?:,\d{3})*(?:\.\d*)?(?:e[-+]?\d+)?"
_PROGRESS = re.compile(r"^(\[\d:\d\d:\d\d\] .*|[A-Z][^.\n]* \.\.\.)\n", re.M)


def has_examples(page):
    blocks = _BLOCK.findall(page.read_text(encoding="utf-8"))
    return any(not skip and language in ("python", *_EXAMPLES) for skip, language, _ in blocks)


def follow(page, on_output):
    """Run a page in the current folder. Give its text, with each output put through `on_output`."""
    script = Path("docs" if page.parent == ROOT else ".", "sample_data.py")
    script.parent.mkdir(exist_ok=True)
    shutil.copy(DOCS / script.name, script)
    names = {}

    def run_example(example):
        typed, shown = example.groups()
        return typed + on_output(shown, _run(typed, names))

    def run_block(block):
        skip, language, code = block.groups()
        if not skip and language == "python":
            exec(code, names)
        elif not skip and language in _EXAMPLES:
            return f"```{language}\n{_EXAMPLES[language].sub(run_example, code)}```"
        return block[0]

    return _BLOCK.sub(run_block, page.read_text(encoding="utf-8"))


def _run(typed, names):
    if typed.startswith("$"):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        done = subprocess.run(
            typed[2:],
            shell=True,
            env=os.environ | {"PATH": path, "COLUMNS": "100", "PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        assert done.returncode == 0, typed + done.stdout
        return _PROGRESS.sub("", done.stdout)
    code = "".join(line[4:] for line in typed.splitlines(keepends=True))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(code, "<manual>", "single"), names)
    return printed.getvalue()


def _match(shown, printed):
    """Find the parts of `shown` in `printed`, whatever their figures and spacing."""
    parts = []
    for part in shown.split("..."):
        tokens = re.findall(rf"({_FIGURE})|([^\s\d])", part)
        parts.append(r"\s*".join(f"(?>{_FIGURE})" if f else re.escape(c) for f, c in tokens))
    return re.fullmatch(r"\s*" + ".*?".join(f"({part})" for part in parts) + r"\s*", printed, re.S)


def agrees(shown, printed, exactly=False):
    if not (match := _match(shown, printed)):
        return False
    texts = shown, " ".join(match.groups())
    old, new = (re.findall(f"({_FIGURE})(% confidence|%|)", text) for text in texts)
    return old == new or (not exactly and all(map(_is_close, old, new)))


def _is_close(old, new):
    if (unit := old[1]) == "% confidence":
        return old == new
    first, second = (Decimal(figure.replace(",", "")) for figure, _ in (old, new))
    last_digit = 10.0 ** first.as_tuple().exponent
    return math.isclose(first, second, rel_tol=0.3, abs_tol=3 if unit else 2.5 * last_digit)


def _renewed(shown, printed):
    """The same excerpt of today's output or, if its words have changed, all of it."""
    if "..." not in shown or not (match := _match(shown, printed)):
        return printed
    pairs = zip(shown.split("..."), match.groups(), strict=True)
    return "...".join(old.replace(old.strip(), new) if new else old for old, new in pairs)


def _renew_pictures(text):
    """Copy each picture that the page made. `NAME.png` may also be the top of `NAME.html`, and
    `NAME--ID.png` one of its sections."""
    from playwright.sync_api import sync_playwright

    for name in re.findall(r"pictures/([\w-]+)\.png", text):
        report, _, section = name.partition("--")
        picture, report = DOCS / "pictures" / f"{name}.png", Path(f"{report}.html")
        if made := next(Path().rglob(picture.name), None):
            shutil.copy(made, picture)
        elif report.exists():
            with sync_playwright() as driver:
                browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
                tab = browser.new_page(viewport={"width": 1000, "height": 760})
                tab.goto(report.resolve().as_uri())
                if section:
                    tab = tab.locator(f"#{section}")
                    tab.evaluate("section => section.style.padding = '16px'")
                tab.screenshot(path=picture)


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or filter(has_examples, PAGES):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            page.write_text(text := follow(page, _renewed), encoding="utf-8")
            _renew_pictures(text)
