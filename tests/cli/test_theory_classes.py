import json
from pathlib import Path

import pytest
from commands import run_vicinal

from vicinal.render.charts import Chart


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Give a command's output, or its message. Charts are built, but rendered only if asked."""
    monkeypatch.chdir(tmp_path)

    def run_command(arguments, code=0, draw=False):
        with monkeypatch.context() as patch:
            if not draw:
                patch.setattr(Chart, "savefig", lambda *_, **__: None)
            overwrite = " --overwrite" * ("sauer" not in arguments)
            out, err = run_vicinal(capsys, f"theory {arguments}{overwrite}", code)
        return err if code else json.loads(out) if "--json" in arguments else out

    return run_command


@pytest.mark.parametrize(
    "typed",
    [
        "0.1,0.3 0.2,0.6 0.3,0.9",
        "0.1,0.3, 0.2,0.6, 0.3,0.9",
        "0.1, 0.3  0.2, 0.6  0.3, 0.9",
        "0.1,0.3 0.2, 0.6 0.3,0.9",
        "(0.1, 0.3), (0.2, 0.6), (0.3, 0.9)",
        "[[.1,.3],[.2,.6],[3/10,9e-1]]",
        "0.1 0.3; 0.2 0.6; 0.3 0.9;",
    ],
)
def test_points_as_people_type_them(run, typed):
    found = run(f"shatter --points '{typed}' --json")
    assert found["points"] == [["0.1", "0.3"], ["0.2", "0.6"], ["0.3", "0.9"]]
    assert found["impossible"] in ("010", "101")


def test_points_from_a_file(run):
    Path("commas.csv").write_text("x;y\n0,1;0,3\n0,2;0,6\n0,3;0,9\n")
    assert run("dichotomies --data commas.csv --json")["count"] == 6
    Path("line.csv").write_text("id,x,y\n" + "".join(f"{i},{i},{i * i}\n" for i in range(1, 61)))
    assert run("shatter convex-sets --data line.csv --json")["shattered"]
    Path("indexed.csv").write_text(",x,y\n0,0,0\n1,1,1\n2,5,5\n")
    assert run("dichotomies --data indexed.csv --json")["count"] == 6
    Path("count.csv").write_text("".join(f"{i}\n" for i in range(1, 21)))
    assert run("dichotomies intervals --data count.csv --json")["count"] == 211
    Path("gap.csv").write_text("x,y\n1,2\n3,\n4,5\n")
    assert "line 3" in run("dichotomies --data gap.csv", 2)


@pytest.mark.parametrize(
    "text",
    [
        "0,0,0\n0,0,1\n0,1,0\n1,0,0\n",
        "a,b,c\n-1,-1,-1\n-1,-1,1\n-1,1,-1\n1,-1,-1\n",
        ",0,1,2\n0,0,0,0\n1,0,0,1\n2,0,1,0\n3,1,0,0\n",
        "1,2,3\n0,0,0\n0,0,1\n0,1,0\n1,0,0\n",
        "f;no;no;no\ng;no;no;yes\nh;no;yes;no\ni;yes;no;no\n",
    ],
)
def test_a_class_from_a_file(run, text):
    Path("class.csv").write_text(text)
    found = run("dichotomies --table class.csv --json")
    assert {each["labels"] for each in found["dichotomies"]} == {"000", "001", "010", "100"}
    assert run("sauer --table class.csv --json")["twice"] == ["00"]


def test_a_slip_in_a_class_is_named(run):
    Path("class.csv").write_text("0,0,0\nO,0,1\n0,1,0\n")
    assert "line 2" in run("dichotomies --table class.csv", 2)


def test_dichotomies_are_drawn_with_their_rules(run):
    text = run("dichotomies --points '0,0 1,0 0,1 1,1' --out square.svg", draw=True)
    drawing = Path("square.svg").read_text()
    assert "14 of the 16" in text and "0110 is impossible" in text
    assert drawing.count(">impossible<") == 2 and "x + y &gt; 1.5" in drawing


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("dichotomies intervals --points 1,2,3", "7 of the 8"),
        ("dichotomies --random 9 --dimension 3", "186 of the 512"),
        ("dichotomies convex-sets --points 1,1", "the point (1, 1)"),
        ("shatter rectangles", "at least 4. This is a lower bound only"),
        ("shatter stump --points '1 2 3'", "Not shown"),
        ("shatter 1-nn --most 2", "stopped at its limit"),
        ("growth rectangles", "at most 794"),
        ("growth --dimension 1000000 -n 1000000000", "break point 1,000,002"),
        ("sauer", "B(3, 2) = 4"),
        ("sauer -n 1000000000000 -k 1000000", "about"),
    ],
)
def test_answers(run, arguments, expected):
    assert expected in run(arguments)


def test_json_holds_no_integer_too_long_to_print(run):
    curve = run("growth convex-sets -n 20000 --json")["classes"][0]
    assert curve["growth"][-1] == {"value": None, "log10": pytest.approx(6020.6, abs=0.01)}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("dichotomies circles", "Give one of"),
        ("dichotomies os.system", "Give one of"),
        ("dichotomies --points ''", "one or more points"),
        ("dichotomies intervals --points '0,5 1,5'", "needs 1 coordinate"),
        ("dichotomies --points '0,0 1' ", "point 2 has 1"),
        ("dichotomies --points 0,0 --random 3", "only one"),
        ("dichotomies rectangles --dimension 3", "Leave out --dimension"),
        ("dichotomies --random 1000000000", "limit"),
        ("shatter tree --most 30", "limits"),
        ("shatter half-spaces --dimension 20000", "--most 7 or less"),
        ("shatter logistic --dimension 1000 --most 12", "--most 11 or less"),
    ],
)
def test_mistakes(run, arguments, cause):
    assert cause in run(arguments, 2)


def test_all_lists_the_rest_and_a_refusal_leaves_no_plot(run):
    assert "245,351 dichotomies" in run("dichotomies intervals --random 700 --all", 2)
    assert not list(Path().iterdir())
    assert run("dichotomies intervals --random 8").count(" < x < ") == 32
    assert run("dichotomies intervals --random 8 --all").count(" < x < ") == 37
