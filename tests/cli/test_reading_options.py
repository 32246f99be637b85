import csv
import io
import json

import pytest
from tables import write
from typer.testing import CliRunner

import vicinal
from vicinal.cli.app import app

WORDS = ["the parcel came broken again", "très bien, thank you so much"]
ROWS = [
    ["day", "ward", "remark", "dose", "y"],
    *(
        [f"{1 + i % 12:02}/{1 + i // 12:02}/2024", i % 3, f"{WORDS[i % 2]} {i}", f"1,{i:03}", i % 2]
        for i in range(96)
    ),
]


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return result.stdout


def test_options_reach_the_reader_and_a_saved_model_keeps_dates_and_text(tmp_path):
    data, out = write(tmp_path / "d.csv", [["a", "b"], *ROWS], delimiter=";"), tmp_path / "m"
    said = ["--skip", 1, "--day-first", "--decimal", ",", "--kind", "ward=category"]
    said += ["--trust", "ward"]
    columns = json.loads(
        run("fit", data, *said, "--split", "random", "--out", out, "--json", "--no-report")
    )["columns"]
    assert [columns[kind] for kind in ("categories", "dates", "texts")] == [
        *(["ward"], ["day"], ["remark"])
    ]
    model = vicinal.load(out)
    assert "day (day first; with weekday)" in model.summary()
    for neighbor in model.explain(data).head(5).itertuples():
        day, _, remark, dose, _ = ROWS[neighbor.line - 2]
        assert (neighbor.day, neighbor.remark) == ("-".join(day.split("/")[::-1]), remark)
        assert neighbor.dose == float(dose.replace(",", "."))
    bare = write(tmp_path / "bare.csv", ROWS[1:], delimiter="\t")
    predicted = csv.DictReader(io.StringIO(run("predict", out, bare, "--no-header")))
    assert [int(row["prediction"]) for row in predicted] == model.predict(data).tolist()


@pytest.mark.parametrize(("kind", "message"), [("ward", "zip=category"), ("ward=zip", "or date")])
def test_a_malformed_kind_is_explained(tmp_path, kind, message):
    with pytest.raises(vicinal.InputError, match=message):
        run("fit", write(tmp_path / "d.csv", ROWS), "--kind", kind, "--out", tmp_path / "m")
