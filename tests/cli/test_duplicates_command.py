import io
import sys
from pathlib import Path

import dependent_sources as sources
import numpy as np
import pandas as pd
import pytest
from commands import run_vicinal
from pictures import as_picture, resaved, smooth, write_classes
from PIL import ImageOps

import vicinal
from vicinal.data.formats import csv


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Give the table and the summary of `vicinal duplicates`, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run_command(arguments, code=0):
        out, err = run_vicinal(capsys, f"duplicates {arguments}", code)
        return pd.read_csv(io.StringIO(out), keep_default_na=False) if out else None, err

    return run_command


@pytest.fixture
def rng():
    return np.random.default_rng(0)


class Screen(io.StringIO):
    def isatty(self):
        return True


def repeats(table):
    """Each row that need not be kept, with its original and its kind."""
    return {each.row: (each.original, each.kind) for each in table.itertuples() if not each.keep}


def customers(rng, n=300):
    frame = pd.DataFrame(rng.normal(50, 9, (n, 6)).round(3), columns=list("abcdef"))
    frame["city"] = rng.choice(["Oslo", "Rome"], n)
    frame["day"] = rng.choice(pd.date_range("2024-01-01", periods=9).astype(str), n)
    frame["vip"] = "yes"
    return frame


def sentences(rng, n):
    words = ["".join(rng.choice(list("abcdefghij"), 5)) for _ in range(3000)]
    return [" ".join(rng.choice(words, 12)) for _ in range(n)]


@pytest.mark.parametrize("width", [6, 40, 300])
def test_a_few_copies_are_found_among_many_vectors(run, rng, width):
    rows = rng.normal(size=(2000, width))
    rows[1500], rows[1600:1603] = rows[3], rows[7] + 0.002 * rng.normal(size=(3, width))
    np.save("rows.npy", rows)
    table, summary = run("rows.npy")
    assert list(table) == ["row", "group", "keep", "kind", "original"]
    assert table["row"].tolist() == [3, 1500, 7, 1600, 1601, 1602]
    assert repeats(table) == {1500: (3, "exact")} | dict.fromkeys([1600, 1601, 1602], (7, "near"))
    assert "4 of 2,000 rows (0.20%), in 2 groups" in summary
    assert "1 exact copy and 3 near-copies" in summary


@pytest.mark.parametrize("width", [1, 2, 5, 30])
def test_independent_vectors_and_natural_clusters_have_none(rng, width):
    noise = rng.normal(size=(1500, width))
    far_few = noise + 10 * (np.arange(1500) < 6)[:, None]
    tight_classes = 0.001 * noise + rng.normal(size=(10, width)).repeat(150, axis=0)
    for rows in (
        noise,
        np.exp(noise),
        rng.standard_cauchy(noise.shape),
        far_few,
        tight_classes,
    ):
        assert vicinal.find_duplicates(rows).keep.all()


@pytest.mark.parametrize(
    "source", ["independent", "subjects", "mixed_subjects", "fixed_attributes", "series", "sites"]
)
def test_rows_that_are_only_related_are_no_duplicates(rng, source):
    assert vicinal.find_duplicates(getattr(sources, source)(rng, 600)[0]).keep.all()


def test_a_table_is_compared_in_every_column_but_its_identifier(run, rng):
    frame = customers(rng)
    frame.iloc[100:105] = frame.iloc[:5].to_numpy()
    frame.loc[101, "a"] += 0.01
    frame.loc[102, "city"], frame.loc[103, "day"], frame.loc[104, "vip"] = "Lima", "2023-05-05", ""
    frame.insert(0, "customer_id", [f"=C{row}" for row in range(300)])
    frame.to_csv("people.csv", index=False)
    before = Path("people.csv").read_bytes()
    table, summary = run("people.csv")
    assert repeats(table) == {100: (0, "exact"), 101: (1, "near")}
    assert table["line"].tolist() == [2, 102, 3, 103]
    assert table["customer_id"].tolist() == ["'=C0", "'=C100", "'=C1", "'=C101"]
    assert "Line 2 has 1 exact copy: 102." in summary
    assert [*repeats(run("people.csv --drop city --drop day")[0])] == [100, 101, 102, 103]
    assert run("people.csv --kind customer_id=category")[0].empty
    assert Path("people.csv").read_bytes() == before


def test_rows_that_are_equal_by_chance_need_the_same_identifier(run, rng):
    frame = pd.DataFrame({"age": rng.integers(20, 60, 300), "city": rng.choice(["A", "B"], 300)})
    frame["email"] = [f"person{row}@example.org" for row in range(300)]
    frame.iloc[200] = frame.iloc[9]
    frame.to_csv("people.csv", index=False)
    assert repeats(run("people.csv")[0]) == {200: (9, "exact")}
    table, summary = run("people.csv --drop email")
    assert len(repeats(table)) == frame.duplicated(["age", "city"]).sum()
    assert "can be equal by chance" in summary


def test_chance_is_seen_where_columns_vary_together(rng):
    answers = rng.integers(9, size=(600, 1)) + (rng.random((600, 10)) < 0.15)
    frame = pd.DataFrame(answers, columns=list("abcdefghij")).assign(id=range(600))
    assert frame.duplicated(list("abcdefghij")).sum() > 100
    assert vicinal.find_duplicates(frame).keep.all()


def test_common_near_copies_need_a_narrower_gap_than_rare_ones(rng):
    rows = rng.normal(size=(1000, 4))
    rows = np.vstack([rows, rows + 0.01 * rng.normal(size=rows.shape)])
    groups = vicinal.find_duplicates(rows).groups
    assert np.mean(groups[:1000] == groups[1000:]) > 0.9
    assert len({*groups[:1000]}) > 980


def test_a_missing_cell_is_not_near_the_usual_value(rng):
    rows = rng.normal(size=(500, 8))
    rows[0, 0] = np.median(rows[:, 0])
    rows[1:3] = rows[0] + 1e-4
    rows[2, 0] = np.nan
    assert vicinal.find_duplicates(rows).groups[:3].tolist() == [0, 0, 1]


def test_large_integers_are_compared_to_the_last_digit():
    found = vicinal.find_duplicates(np.array([[2**60], [2**60 + 1], [2**60]]))
    assert found.groups.tolist() == [0, 1, 0]


def test_texts_repeat_exactly_or_by_template(run, rng):
    texts = sentences(rng, 100)
    assert vicinal.find_duplicates(pd.DataFrame({"text": texts})).keep.all()
    texts[50], texts[60], texts[70] = texts[1], texts[2] + " now", texts[3] + " now"
    labels = np.where(np.arange(100) == 70, "spam", "ham")
    pd.DataFrame({"label": labels, "text": texts}).to_csv("texts.csv", index=False)
    table, summary = run("texts.csv")
    assert repeats(table) == {50: (1, "exact"), 60: (2, "template")}
    assert texts[2][:30] in summary
    Path("notes").mkdir()
    for row, text in enumerate(texts):
        Path(f"notes/{row}.txt").write_text(text)
    table, _ = run("notes")
    assert table["file"][~table["keep"]].tolist() == ["50.txt", "60.txt", "70.txt"]


def test_of_a_pictures_versions_the_largest_file_is_kept(run, rng):
    folder = write_classes(Path("photos"), each=25)
    assert run("photos")[0].empty
    picture = as_picture(smooth(rng, (96, 80)))
    picture.save(folder / "original.bmp")
    resaved(picture).resize((48, 40)).save(folder / "a small one.png")
    ImageOps.mirror(picture).save(folder / "mirrored.jpg")
    for arguments, others in ("photos", 2), ("photos --radius 200", 1):
        table, _ = run(arguments)
        assert (
            table["file"].tolist()
            == ["original.bmp", "a small one.png", "mirrored.jpg"][: 1 + others]
        )
        assert table["keep"].tolist() == [True] + [False] * others


@pytest.mark.parametrize("options", ["--radius 0.03", "--radius 9 --drop city --metric manhattan"])
def test_a_radius_links_the_pairs_that_neighbors_lists(run, rng, capsys, options):
    customers(rng).assign(id=range(1000, 1300)).to_csv("people.csv", index=False)
    pairs = pd.read_csv(io.StringIO(run_vicinal(capsys, f"neighbors people.csv {options}").out))
    table = run(f"people.csv {options}")[0].set_index("row")
    assert 0 < len(table) < 300
    assert {*table.index} == {*pairs["query"]}
    assert [*table["group"][pairs["query"]]] == [*table["group"][pairs["neighbor"]]]
    assert (table["id"] == table.index + 1000).all()


@pytest.mark.parametrize("options", ["", "--radius 0"])
def test_a_large_file_is_read_once_and_its_identifiers_stay_whole(
    run, rng, capsys, monkeypatch, options
):
    frame = customers(rng)
    frame.iloc[7] = frame.iloc[2]
    frame.assign(id=range(1000, 1300)).to_csv("people.csv", index=False)
    reads, read = [], csv._read_in_bulk
    monkeypatch.setattr(csv, "FEWEST_BULK_BYTES", 0)
    monkeypatch.setattr(csv, "_read_in_bulk", lambda *given: reads.append(1) or read(*given))
    lines = run_vicinal(capsys, f"duplicates people.csv {options}").out.splitlines()
    assert [line.split(",")[0] for line in lines] == ["id", "1002", "1007"]
    assert len(reads) == 1


def test_the_summary_is_wrapped_on_a_terminal_while_the_csv_is_redirected(run, monkeypatch):
    Path("rows.csv").write_text("a,b\n1.5,2\n3,4\n1.5,2\n")
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.setattr(sys, "stderr", screen := Screen())
    run("rows.csv")
    summary = screen.getvalue().partition("Duplicates 1 of")[2]
    assert summary and max(map(len, summary.splitlines())) <= 60


def test_the_csv_replaces_no_file_unasked_and_never_the_data(run, capsys):
    Path("rows.csv").write_text("a,b\n1.5,2\n3,4\n1.5,2\n")
    out = run_vicinal(capsys, "duplicates rows.csv --out found.csv").out
    assert out.startswith("Duplicates 1 of 3 rows")
    expected = "row,line,group,keep,kind,original\n0,2,0,True,,0\n2,4,0,False,exact,0\n"
    assert Path("found.csv").read_text() == expected
    run_vicinal(capsys, "duplicates rows.csv --out found.csv --overwrite")
    for arguments, message in {
        "--out found.csv": "add --overwrite",
        "--out rows.csv --overwrite": "is an input",
        "--out found.xlsx": "writes CSV",
        "--metric cosine": "Give --radius too",
        "--radius -1": "at least 0",
        "--drop a --drop b": "no column to compare",
        "--drop c": "has no column 'c'",
    }.items():
        assert message in run(f"rows.csv {arguments}", 2)[1]


@pytest.mark.parametrize(
    ("usual", "first", "second"),
    [
        (lambda n: 10**18 + n * 10**15, 10**18 + 1, 10**18 + 2),
        (int, -999, 9999),
        (int, 999, ""),
        (int, "<5", 5),
        (lambda n: f"10:{n:02}", "10:07", "10:08"),
        (lambda n: f"2024-{n % 12 + 1:02}-09 10:{n:02}", "2024-03-09 10:00", "2024-03-09 10:01"),
        (lambda n: 1_600_000_000 + n * 10**6, 1_620_000_000, 1_620_003_600),
        (lambda n: 30 * (n % 13), 3, 7),
    ],
    ids=["long", "codes", "code and blank", "limit", "times", "dates", "Unix times", "settings"],
)
def test_cells_that_a_model_reads_alike_still_differ(run, rng, usual, first, second):
    frame = customers(rng)
    frame.iloc[1:4] = frame.iloc[[0, 0, 0]].to_numpy()
    frame["z"] = [first, second, first, second, *map(usual, rng.integers(1, 50, 296).tolist())]
    frame.to_csv("people.csv", index=False)
    assert repeats(run("people.csv")[0]) == {2: (0, "exact"), 3: (1, "exact")}


def test_short_texts_and_empty_rows_need_the_same_identifier(rng):
    users = [f"U{row}" for row in range(300)]
    reviews = pd.DataFrame({"stars": rng.integers(1, 6, 300), "review": sentences(rng, 300)})
    reviews.loc[:149, "review"] = rng.choice(["Great product", "Love it", ""], 150)
    accounts = customers(rng).drop(columns="day")
    accounts.iloc[:40, :6], accounts.iloc[40:80, :6] = 0, np.nan
    for frame in (reviews, accounts):
        frame.iloc[250] = frame.iloc[200]
        found = vicinal.find_duplicates(frame.assign(user=users))
        assert np.flatnonzero(~found.keep).tolist() == [250]
        assert "must agree in 'user'" in found.notes[-1]


def test_one_large_column_does_not_decide_among_wide_vectors(rng):
    rows = rng.normal(size=(600, 300))
    rows[:, 0] = 1e5 * rng.normal(size=300).repeat(2)
    assert vicinal.find_duplicates(rows).keep.all()


def test_the_csv_never_replaces_a_text_in_the_folder(run, rng, capsys):
    Path("notes").mkdir()
    for row, text in enumerate(sentences(rng, 5)):
        Path(f"notes/{row}.txt").write_text(text)
    assert "is an input" in run("notes --out notes/1.txt --overwrite", 2)[1]
    for _ in range(2):
        run_vicinal(capsys, "duplicates notes --out notes/found.csv --overwrite")


@pytest.mark.parametrize("metric", ["gower", "nan_euclidean"])
def test_a_missing_cell_does_not_link_rows_that_differ(run, capsys, metric):
    Path("rows.csv").write_text("a,b\n1.5,2.5\n1.5,\n1.5,4.5\n3.5,9.5\n1.5,\n3.5,9.5\n")
    lines = run_vicinal(capsys, f"duplicates rows.csv --radius 0 --metric {metric}").out.split()
    assert [line.split(",")[0::5] for line in lines[1:]] == [
        ["1", "1"],
        ["4", "1"],
        ["3", "3"],
        ["5", "3"],
    ]
