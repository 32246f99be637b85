import io
from itertools import product
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
from commands import run_vicinal
from scipy import sparse

PEOPLE = "age,city\n20,Oslo\n60,Rome\n\n30,Oslo\n40,Rome\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Give the table and the notices of `vicinal neighbors`, in a folder with people.csv."""
    monkeypatch.chdir(tmp_path)
    Path("people.csv").write_text(PEOPLE)

    def run_command(arguments, code=0):
        out, err = run_vicinal(capsys, f"neighbors {arguments}", code)
        # Before 3.1, pandas' own parser can miss a float's last bit.
        return pd.read_csv(io.StringIO(out), converters={"distance": float}) if out else None, err

    return run_command


def test_arrays_give_the_exact_answer_to_the_last_bit(run):
    rows, queries = np.split(np.random.default_rng(0).normal(size=(50, 6)), [40])
    np.save("rows.npy", rows.reshape(40, 2, 3))
    np.save("queries.npy", queries)
    for arguments, expected in (
        ("", oracle.nearest(rows, None, 10)),
        ("--queries queries.npy -k 3 --metric cosine", oracle.nearest(rows, queries, 3, "cosine")),
        ("--queries queries.npy --drop 1", oracle.nearest(rows[:, 1:], queries[:, 1:], 10)),
    ):
        table, _ = run(f"rows.npy {arguments}")
        assert list(table) == ["query", "rank", "neighbor", "distance"]
        wide = table.pivot(index="query", columns="rank")
        oracle.assert_same((wide["distance"], wide["neighbor"]), expected)


def test_the_inner_product_by_count_and_by_a_negative_radius(run):
    np.save("rows.npy", rows := np.random.default_rng(0).normal(size=(40, 6)))
    distances, ids = oracle.nearest(rows, None, 39, "inner_product")
    for option, kept in (("-k 3", np.s_[:, :3]), ("--radius -2.5", distances <= -2.5)):
        table, _ = run(f"rows.npy --metric inner_product {option}")
        expected = distances[kept].ravel(), ids[kept].ravel()
        oracle.assert_same((table["distance"], table["neighbor"]), expected)


def test_vectors_in_cells_and_sparse_matrices_are_searched_as_their_arrays(run):
    rows = np.random.default_rng(0).normal(size=(40, 6)).clip(0)
    np.save("rows.npy", rows)
    sparse.save_npz("rows.npz", sparse.csr_array(rows))
    frame = pd.DataFrame({"kind": ["a", "b"] * 20, "stars": [1, 5] * 20, "v": rows.tolist()})
    frame.to_csv("rows.csv", index=False)
    frame.to_parquet("rows.parquet")
    expected = run("rows.npy --queries rows.npy")[0]
    for data, queries in product(["npy", "npz", "csv", "parquet"], ["npy", "npz", "parquet"]):
        found = run(f"rows.{data} --queries rows.{queries}")[0]
        pd.testing.assert_frame_equal(found[list(expected)], expected)


def test_texts_are_searched_by_their_words_and_never_by_their_label(run):
    topics = ["apples pears plums", "trains buses trams", "rain wind snow", "oak ash elm"]
    texts = [f"{topics[i % 4]} w{chr(97 + i)}" for i in range(24)]
    frame = pd.DataFrame({"label": ["a"] * 12 + ["b"] * 12, "text": texts})
    frame.to_csv("texts.csv", index=False)
    table, notices = run("texts.csv -k 5")
    assert "'label' (beside text)" in notices
    assert (table["query"] % 4 == table["neighbor"] % 4).all()
    Path("ask.csv").write_text("text\nsnow and rain\n")
    assert (run("texts.csv -k 6 --queries ask.csv")[0]["neighbor"] % 4 == 2).all()
    frame.assign(text=[text.split()[-1] for text in texts]).to_csv("short.csv", index=False)
    assert "'label', which may be labels" in run("short.csv", 2)[1]


def test_categories_bring_gower_and_rows_keep_their_lines(run):
    table, notices = run("people.csv -k 1")
    assert "'city' holds categories, so the metric is gower" in notices
    assert table["neighbor"].tolist() == [2, 3, 0, 1]
    assert table["distance"].tolist() == [0.125, 0.25, 0.125, 0.25]
    assert table["query_line"].tolist() == [2, 3, 5, 6]
    assert table["neighbor_line"].tolist() == [5, 6, 2, 3]


def test_queries_go_by_name_with_unseen_and_missing_categories(run):
    Path("new.csv").write_text("city,age\nLima,20\n,30\n")
    table, _ = run("people.csv --queries new.csv -k 1")
    assert table[["neighbor", "distance"]].to_numpy().tolist() == [[0, 0.5], [2, 0]]


def test_a_constant_column_counts_and_an_identifier_does_not(run):
    Path("rows.csv").write_text("id,x,y\n" + "".join(f"{i},{i * 10.5},0\n" for i in range(12)))
    Path("new.csv").write_text("x,y\n3,4\n")
    table, notices = run("rows.csv --queries new.csv -k 1")
    assert table["distance"].tolist() == [5]
    assert "'id' (identifier)" in notices


def test_radius_and_few_rows(run):
    table, _ = run("people.csv --drop city --radius 10")
    pairs = [[0, 1, 2], [2, 1, 0], [2, 2, 3], [3, 1, 2]]
    assert table[["query", "rank", "neighbor"]].to_numpy().tolist() == pairs
    assert run("people.csv --radius 0")[0].empty
    assert run("people.csv")[0]["rank"].max() == 3


def test_out_replaces_a_file_only_when_asked(run):
    assert "Wrote 4 pairs" in run("people.csv -k 1 --out pairs.csv")[1]
    assert "--overwrite" in run("people.csv --out pairs.csv", 2)[1]
    run("people.csv -k 2 --out pairs.csv --overwrite")
    assert len(pd.read_csv("pairs.csv")) == 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--metric cosine", "Use --metric gower"),
        ("--metric cosin", "Did you mean 'cosine'"),
        ("-k 4", "each has 3 others"),
        ("-k 2 --radius 1", "Give only one"),
        ("--radius -1", "at least 0"),
        ("--drop age --drop city", "no column to measure"),
        ("--drop town", "no column 'town'"),
        ("--out people.csv --overwrite", "is an input"),
        ("--drop city --queries gap.csv", "gap.csv, line 2: column 'age' has no value"),
        ("--queries wide.npy", "3 columns, and is matched by position. There should be 2"),
    ],
)
def test_mistakes(run, arguments, message):
    Path("gap.csv").write_text("age,city\n,Oslo\n5,Rome\n")
    np.save("wide.npy", np.eye(3))
    table, error = run(f"people.csv {arguments}", 2)
    assert table is None
    assert message in error
