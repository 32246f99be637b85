"""The summary of a fit, in a terminal and in a notebook."""

import re
from dataclasses import replace
from html import unescape
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from commands import run_vicinal, screen_lines

import vicinal
from vicinal.cli import fit as fit_command
from vicinal.render.summary import _in_fewest_lines

MARKUP = "<img src=x onerror=alert(1)>"


def headings(text):
    return [line.split()[0] for line in text.splitlines() if line[:1].strip()]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(130, 30)).round(3)).add_prefix("measurement_")
    y = np.where(frame["measurement_0"] + rng.normal(0, 0.3, 130) > 0, MARKUP, "no")
    constants = {f"constant_{number}": 1 for number in range(40)}
    return frame.assign(**constants, customer_id=[f"C{row}" for row in range(130)], y=y)


@pytest.fixture(scope="module")
def model(frame):
    return vicinal.fit(frame, target="y")


def changed(model, **evaluation):
    fitted = model._fitted
    return vicinal.Model(replace(fitted, evaluation=replace(fitted.evaluation, **evaluation)))


def test_the_result_leads_and_every_reason_for_dropping_is_shown(model):
    text = model.summary(1000)
    assert headings(text)[:2] == ["Estimate", "Guarantee"]
    assert "Baseline" in text.splitlines()[0]
    assert "constant_4 and 35 more (constant); customer_id (identifier)" in text
    assert re.search(r"Numbers: measurement_0, .* and \d+ more", text)
    assert len(model.to_dict()["columns"]["dropped"]) == 41


def test_a_warning_comes_before_the_result(model):
    guarantee = replace(model.guarantee, warnings=("Void.",), caveats=("Void.",))
    assert headings(str(changed(model, guarantee=guarantee)))[:2] == ["Warning", "Estimate"]


def test_the_command_fills_at_most_a_screen_and_the_report_has_the_rest(
    frame, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    frame.to_csv("wide.csv", index=False)
    text = run_vicinal(capsys, "fit wide.csv --target y").out
    assert screen_lines(text) <= 24
    assert "Compared" in headings(text) and headings(text)[-2:] == ["Saved", "Report"]
    page = (tmp_path / "wide.html").read_text()
    assert "constant_39" in page and "measurement_29" in page


@pytest.mark.parametrize(
    ("room", "count"), [(None, 3), (5, 3), (4, 2), (3, 1), (2, 1), (1, 0), (-1, 0)]
)
def test_only_whole_findings_that_have_room_are_printed(capsys, room, count):
    text = "Ranking    One\n           two\nCompared   Three\n           four\nNext       Five"
    fit_command._print_findings(SimpleNamespace(summary=lambda *_, test: text), room)
    assert headings(capsys.readouterr().out) == headings(text)[:count]


def test_a_notebook_shows_text_as_text_and_no_cell_of_the_data(model):
    noted, pretty = changed(model, notes=("Line 7 holds 'secret'.",)), []
    html = noted._repr_html_()
    assert "<img" not in html and MARKUP in unescape(html)
    noted._repr_pretty_(SimpleNamespace(text=pretty.append), False)
    for shown in (unescape(html), " ".join(pretty[0].split())):
        assert model.guarantee.sentence in shown
        assert "secret" not in shown and "print(model) to see 1 note" in shown
    assert "secret" in str(noted)


def test_columns_that_take_a_second_line_fill_it():
    by_kind = {"Numbers": [f"a_long_measurement_{i}" for i in range(4)]}
    by_kind["Categories"] = ["the_species", "the_island", "sex"]
    assert _in_fewest_lines(by_kind).endswith("_3. Categories: the_species, the_island, sex.")


def test_a_dropped_column_without_a_name_does_not_read_as_a_count(tmp_path, quick_fit):
    X = np.random.default_rng(0).normal(size=(40, 2)).round(3)
    np.savetxt(tmp_path / "rows.csv", np.c_[np.ones(40), X, X[:, 0] > 0], "%g", ",")
    assert "Dropped    column 1 (constant)" in vicinal.fit(tmp_path / "rows.csv").summary()
