import csv
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import run_vicinal, screen_lines
from tables import rewrite, shop_rows, with_cell, write
from typer.main import get_command

import vicinal
from vicinal.cli.app import app


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in a folder that holds shop.csv and new.csv."""
    monkeypatch.chdir(tmp_path)
    write(Path("shop.csv"), shop_rows())
    write(Path("new.csv"), shop_rows(40, seed=1))

    def run_command(command, code=0):
        output = run_vicinal(capsys, command + " --no-report" * command.startswith("fit "), code)
        assert code == 0 or output.out == ""
        return output.err if code else output.out

    return run_command


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return vicinal.fit(write(tmp_path_factory.mktemp("shop") / "shop.csv", shop_rows()))


def table(text):
    return list(csv.reader(io.StringIO(text)))


def test_fit_says_what_it_took_and_prints_a_bound_rounded_upward(run):
    text = run("fit shop.csv")
    for expected in ("last column, 'outcome'", "order_id (identifier)", "independently"):
        assert expected in text
    bound = vicinal.load("shop.vicinal").guarantee.bound
    assert bound <= float(re.search(r"at most ([\d.]+)%", text)[1]) / 100 < bound + 0.001


@pytest.mark.parametrize(
    ("target", "task", "metric", "kind"),
    [
        ("outcome", "classification", "error_rate", "error_rate"),
        ("change", "regression", "rmse", "absolute_error"),
    ],
)
def test_json_is_one_object_with_the_promised_keys(run, target, task, metric, kind):
    result = json.loads(run(f"fit shop.csv --target {target} --drop city --json --out m --seed 3"))
    assert result == vicinal.load("m").to_dict() | {"path": "m", "report": None}
    assert (result["task"], result["rows"], result["split"]) == (task, 120, "random")
    assert result["columns"]["dropped"] == {"order_id": "identifier", "city": "as asked"}
    assert result["columns"]["used"][0] == "amount"
    assert result["model"].keys() >= {"k", "metric"}
    assert (result["test"]["rows"], result["test"]["metric"]) == (36, metric)
    guarantee = result["guarantee"]
    assert (guarantee["kind"], guarantee["confidence"], guarantee["caveats"]) == (kind, 0.95, [])
    assert guarantee["bound"] > 0
    assert "independently" in guarantee["assumes"]


def test_predict_adds_a_prediction_to_each_row(run):
    run("fit shop.csv")
    rows = with_cell(with_cell(shop_rows(40, seed=1), 2, "city", "Oslo"), 3, "amount", "")
    write(Path("new.csv"), rows)
    output = table(run("predict shop.vicinal new.csv"))
    assert [row[:-1] for row in output] == rows
    expected = vicinal.load("shop.vicinal").predict("new.csv")
    assert [row[-1] for row in output] == ["prediction", *expected]


def test_predict_keeps_chosen_columns_and_replaces_a_file_only_if_told_to(run):
    run("fit shop.csv")
    options = "--keep order_id --proba --out p.csv"
    assert run(f"predict shop.vicinal shop.csv {options}") == ""
    assert "--overwrite" in run(f"predict shop.vicinal new.csv {options}", code=2)
    assert len(table(Path("p.csv").read_text())) == 121
    run(f"predict shop.vicinal new.csv {options} --overwrite")
    header, *rows = table(Path("p.csv").read_text())
    assert header == ["order_id", "prediction", "probability_kept", "probability_returned"]
    assert [float(row[2]) + float(row[3]) for row in rows] == pytest.approx([1] * 40)


def test_predict_adds_sets_intervals_and_the_lines_that_voted(run):
    run("fit shop.csv")
    header, *rows = table(run("predict shop.vicinal shop.csv --keep city --coverage 0.8 --explain"))
    assert header[1:4] == ["prediction", "prediction_set", "neighbor_lines"]
    model = vicinal.load("shop.vicinal")
    assert [row[2].split("|") for row in rows] == model.predict_set("shop.csv", 0.8)
    voters = [int(line) for row in rows for line in row[3].split("|")]
    assert voters == model.explain("shop.csv")["line"].tolist()
    run("fit shop.csv --target change")
    header, *rows = table(run("predict shop.vicinal shop.csv --keep city --coverage 0.8"))
    assert header[1:] == ["prediction", "lower", "upper"]
    assert all(float(row[2]) < float(row[1]) < float(row[3]) for row in rows)


def test_labels_come_back_as_written_and_no_cell_is_a_formula(run):
    rows = rewrite(shop_rows(), "outcome", {"kept": "007", "returned": "=HYPERLINK(1)"}.get)
    rows = with_cell(with_cell(rows, 2, "order_id", "-1+cmd|x"), 1, "order_id", "@order_id")
    write(Path("shop.csv"), with_cell(rows, 3, "city", "a\r=1;=2"), quoting=csv.QUOTE_ALL)
    run("fit shop.csv")
    header, *output = table(run("predict shop.vicinal shop.csv"))
    assert {row[-1] for row in output} == {"007", "'=HYPERLINK(1)"}
    assert (header[0], output[0][0]) == ("'@order_id", "'-1+cmd|x")
    assert output[1][1] == "a\n=1;'=2"
    assert [row[3] for row in output] == [row[3] for row in rows[1:]]


def test_names_are_printed_as_text(run):
    write(Path("shop.csv"), with_cell(shop_rows(), 1, "city", "[/red]\x1b[2J"))
    assert "[/red]\\x1b[2J" in run("fit shop.csv")


def test_arrays_go_through_fit_predict_and_evaluate(run):
    rng = np.random.default_rng(0)
    for name in ("a", "b"):
        X = rng.normal(size=(80, 2, 2)).astype(np.float32)
        np.save(f"{name}.npy", X)
        np.save(f"{name}_y.npy", X[:, 0, 0] > 0)
    fit = json.loads(run("fit a.npy --labels a_y.npy --test b.npy --test-labels b_y.npy --json"))
    again = json.loads(run("evaluate a.vicinal b.npy --labels b_y.npy --json"))
    assert (again["test"], again["guarantee"]) == (fit["test"], fit["guarantee"])
    header, *answers = run("predict a.vicinal b.npy").split()
    assert header == "prediction"
    assert np.mean(answers != np.load("b_y.npy").astype(str)) == fit["test"]["error"]


def test_evaluate_leaves_out_the_training_rows(run):
    results = run("fit shop.csv").split("\n\n")[0].splitlines()
    again = run("evaluate shop.vicinal shop.csv")
    assert "Left out 84 rows" in again
    assert "already used 36" in again
    assert all(line.removesuffix(".") in again for line in results)
    assert "With 90% confidence" in run("evaluate shop.vicinal new.csv --confidence 0.9")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit nothing.csv", "nothing.csv does not exist"),
        ("fit .", "is a folder"),
        ("fit shop.csv --target nope", "no column 'nope'"),
        ("fit shop.csv --confidence 95", "give 0.95"),
        ("fit shop.csv --out shop.csv", "is an input"),
        ("fit shop.csv --out new.csv", "did not save it"),
        ("fit shop.csv --out nowhere/m", "nowhere does not exist"),
        ("predict new.csv shop.vicinal", "not a vicinal model"),
        ("predict shop.vicinal shop.vicinal", "not data"),
        ("predict cut.vicinal new.csv", "damaged"),
        ("predict shop.vicinal narrow.csv", "no column 'change'"),
        ("predict shop.vicinal new.csv --keep nope", "--keep"),
        ("predict shop.vicinal new.csv --out new.csv --overwrite", "is an input"),
        ("predict shop.vicinal new.csv --out shop.csv", "shop.csv exists"),
        ("evaluate shop.vicinal unlabeled.csv", "no column 'outcome'"),
    ],
)
def test_a_mistake_gives_one_message_and_changes_no_file(run, model, command, message):
    model.save("shop.vicinal")
    Path("cut.vicinal").write_bytes(Path("shop.vicinal").read_bytes()[:500])
    write(Path("narrow.csv"), [row[:3] for row in shop_rows()])
    write(Path("unlabeled.csv"), [row[:4] for row in shop_rows()])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    (line,) = run(command, code=2).splitlines()
    assert line.startswith("Error: ")
    assert message in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_demo_certifies_a_good_model_and_writes_nothing(run):
    text = run("demo")
    assert float(re.search(r"at most ([\d.]+)%", text)[1]) < 10
    assert "rows, split at random" in text
    assert len(list(Path().iterdir())) == 2
    assert screen_lines(text) <= 24


def test_fit_says_when_it_replaces_a_model(run):
    assert "replaces" not in run("fit shop.csv")
    assert "replaces" in run("fit shop.csv --target change")


def test_version(run):
    assert re.fullmatch(r"vicinal \d+\.\d+\S*\n", run("--version"))


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--help", {"numpy", "rich"}),
        ("fit shop.csv --no-report", {"sklearn", "pandas"}),
        ("predict shop.vicinal new.csv", {"clevercsv", "matplotlib", "pandas", "rich", "scipy"}),
    ],
)
def test_commands_do_not_import_what_they_do_not_need(run, command, unwanted):
    if "shop.vicinal" in command:
        run("fit shop.csv")
    arguments = [sys.executable, "-X", "importtime", "-m", "vicinal", *command.split()]
    log = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & unwanted


def test_the_split_options_reach_the_model(run):
    options = "--split ordered --class-weight balanced --json"
    result = json.loads(run(f"fit shop.csv {options}"))
    assert (result["split"], result["guarantee"]["kind"]) == ("time", "balanced_error_rate")
    result = json.loads(run("fit shop.csv --group city --json"))
    assert (result["split"], result["test"]["groups"]) == ("group", 1)
    assert json.loads(run("fit shop.csv --time amount --json"))["time"] == "amount"


def test_help_loads_no_numerical_library():
    code = "import sys, vicinal.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("name", [each.callback.__name__ for each in app.registered_commands])
def test_help_explains_each_option_and_its_examples_are_valid(run, name):
    command, text = get_command(app).commands[name], run(f"{name} --help")
    assert all(each.help for each in command.params) and "\\[" not in text
    assert all(flag in text for each in command.params for flag in each.opts if flag[0] == "-")
    assert f"{command.help.splitlines()[0]}\n" in run("--help")
    examples = re.findall(rf"^ +vicinal {name}(.*)", text.partition("Example")[2], re.MULTILINE)
    assert examples
    for arguments in examples:
        command.make_context(name, arguments.split())


def test_help_lists_options_in_panels(run):
    panels = re.findall(r"^(\w+).*:$", run("fit --help"), re.MULTILINE)
    assert panels[:5] == ["Arguments", "Columns", "Test", "Model", "Pictures"]
