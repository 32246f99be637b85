import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from commands import run_vicinal
from pictures import write_classes
from shown import mostly_slow
from tables import shop_rows, write

import vicinal
from vicinal.findings import catalog
from vicinal.findings.best_error import show as best_error
from vicinal.findings.label_issues import show as label_issues

OLD_MODELS = sorted((Path(__file__).parents[1] / "model").glob("format-*/*.vicinal"))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write(Path("shop.csv"), shop_rows(150))

    def run_command(command, code=0):
        output = run_vicinal(capsys, command, code)
        return output.err if code else output.out

    return run_command


@pytest.fixture
def one_finding(monkeypatch, quick_fit):
    """Keep the report short, where its findings are not the point."""
    monkeypatch.setattr(catalog, "FINDINGS", (label_issues.FINDING,))


def headings(text):
    return [line[:11].strip() for line in text.splitlines() if line[:11].strip()]


def test_fit_writes_the_page_that_the_saved_model_gives(run):
    text = run("fit shop.csv --goal 0.3")
    assert "shop.vicinal" in text and "shop.html" in text
    text = run("report shop.vicinal --out again.html --goal 0.3")
    assert Path("again.html").read_bytes() == Path("shop.html").read_bytes()
    order = ["Estimate", "Guarantee", "Compared", "Best error", "Goal", "More data", "Next"]
    assert [each for each in headings(text) if each != "Caveat"] == [*order, "Report"]
    assert len(text.splitlines()) <= 12


def test_the_report_changes_neither_the_model_nor_its_bound(run):
    plain = json.loads(run("fit shop.csv --no-report --out plain.vicinal --json"))
    assert plain["report"] is None and not list(Path().glob("*.html"))
    full = json.loads(run("fit shop.csv --report page.html --json"))
    assert (full["report"], full["guarantee"]) == ("page.html", plain["guarantee"])
    assert Path("plain.vicinal").read_bytes() == Path("shop.vicinal").read_bytes()


def test_someone_elses_page_is_never_replaced(run, one_finding):
    Path("shop.html").write_text("mine")
    assert "shop-report.html" in run("fit shop.csv")
    assert "not a page that vicinal wrote" in run("report shop.vicinal --out shop.html", code=2)
    assert "not a page that vicinal wrote" in run("fit shop.csv --report shop.csv", code=2)
    assert Path("shop.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit shop.csv --no-report --goal 0.1", "leave out --no-report"),
        ("fit shop.csv --goal 5", "give 0.05. The model is saved as shop.vicinal"),
        ("fit shop.csv --out x --report x", "different names"),
        ("fit shop.csv --report nowhere/page.html", "does not exist"),
        ("report shop.csv", "not a vicinal model"),
    ],
)
def test_a_mistake_is_named(run, command, message):
    assert message in run(command, code=2)


def test_a_file_is_not_written_under_the_name_of_another_format(run):
    run("fit shop.csv --no-report")
    commands = ["predict shop.vicinal shop.csv --out", "report shop.vicinal --review"]
    for command in (*commands, "neighbors shop.csv --out"):
        assert "writes CSV, not .xlsx" in run(f"{command} rows.xlsx", code=2)
    assert "HTML, not .xlsx" in run("report shop.vicinal --out rows.xlsx", code=2)
    assert not Path("rows.xlsx").exists()


def test_the_page_names_files_without_their_folders(tmp_path, quick_fit):
    (folder := tmp_path / "acme-merger").mkdir()
    rows = shop_rows(60)
    data = write(folder / "rows.csv", [row[:-1] for row in rows])
    labels = write(folder / "labels.txt", [["?"], *(row[-1:] for row in rows[2:])])
    page = vicinal.diagnose(vicinal.fit(data, labels)).to_html()
    assert "no target in labels.txt" in page and "rows.csv" in page and "acme" not in page


def test_a_warning_comes_first_and_hides_the_large_bound(quick_fit):
    # This model was saved with a bound beside a warning that voids it.
    fitted = vicinal.fit(np.random.default_rng(0).normal(size=(300, 3)), np.arange(300) % 2)._fitted
    guarantee = replace(fitted.evaluation.guarantee, warnings=("Suspected leak.",))
    evaluation = replace(fitted.evaluation, guarantee=guarantee)
    report = vicinal.diagnose(vicinal.Model(replace(fitted, evaluation=evaluation)))
    assert "achievable" not in report.summary() and "at most" not in report.summary()
    first, *_, last = report.to_dict()["summary"]
    assert first["heading"] == "Warning" and "Resolve the warning" in last["texts"][0]
    assert "\N{LESS-THAN OR EQUAL TO}" not in report.to_html().partition("Compared")[0]


@pytest.mark.parametrize("findings", mostly_slow(["all", "one"], "one"))
def test_rows_are_shown_as_text_unless_they_are_left_out(run, request, findings):
    if findings == "one":
        request.getfixturevalue("one_finding")
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(-9, 1, 200), rng.normal(9, 1, 200)].round(3)
    labels, memos = (
        np.where(x > 0, "high", "low"),
        [f"memo on case {n % 7} here" for n in range(400)],
    )
    labels[7], memos[7] = "high", "=secret <b>cell</b>"
    write(Path("cases.csv"), [("x", "memo", "y"), *zip(x, memos, labels, strict=True)])
    run("fit cases.csv --kind memo=category --split random")
    assert "=secret &lt;b&gt;cell" in Path("cases.html").read_text()
    run("report cases.vicinal --no-rows --review review.csv")
    assert "secret" not in Path("cases.html").read_text()
    flagged = next(csv.DictReader(Path("review.csv").read_text().splitlines()))
    assert (flagged["line"], flagged["memo"]) == ("9", "'=secret <b>cell</b>")
    assert "--overwrite" in run("report cases.vicinal --review review.csv", code=2)


@pytest.mark.slow
def test_pictures_are_shown_unless_they_are_left_out(tmp_path):
    report = vicinal.diagnose(vicinal.fit(write_classes(tmp_path)))
    assert "<img" in report.to_html() and "<img" not in report.to_html(rows=False)


@pytest.mark.parametrize(
    "path",
    mostly_slow(OLD_MODELS, "shop", "pictures"),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_every_released_model_has_a_report(path):
    report = vicinal.diagnose(vicinal.load(path))
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["rivals"]
    assert report._repr_html_().startswith("<iframe") and "Guarantee" in str(report)


@pytest.mark.parametrize("task", mostly_slow(["classification", "regression"], "regression"))
def test_ten_rows_have_a_report(task):
    rows = np.random.default_rng(0).normal(size=(10, 2))
    page = vicinal.diagnose(vicinal.fit(rows, np.arange(10) % 3, task=task)).to_html()
    assert "No bound can be given" in page and "Collect more rows: the test is too" in page


def test_a_model_that_beats_guessing_is_not_told_that_none_did():
    rows = np.random.default_rng(0).normal(size=(100, 2))
    report = vicinal.diagnose(vicinal.fit(rows, rows[:, 0] > 0))
    report._records[best_error.FINDING] = replace(
        report.findings.best_error, withheld="no_better_than_guessing"
    )
    assert "beats the constant" in str(report) and "more informative columns" not in str(report)
