import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pictures import resaved, smooth, write_classes
from PIL import Image
from shown import mostly_slow
from tables import shop_rows, with_cell, write

import vicinal
from vicinal.findings.context import ReportContext
from vicinal.findings.label_issues.export import review_columns
from vicinal.findings.label_issues.measure import rows_to_review
from vicinal.findings.label_issues.show import FINDING, advice
from vicinal.render.export import as_data, csv_blocks
from vicinal.render.page.content import Statement, TableBlock
from vicinal.theory.distributions import SimplexGaussians, TwoGaussians

pytestmark = pytest.mark.usefixtures("quick_fit")
OLD_MODELS = sorted((Path(__file__).parents[1] / "model" / "format-1").glob("*.vicinal"))


def reviewed(*data, **options):
    fitted = vicinal.fit(*data, **options)._fitted
    return rows_to_review(ReportContext(fitted)), fitted


def numbers(found):
    return {each.row.line - 1 for each in found}


def blocks(record, fitted, kind, with_rows=True):
    return [
        each for each in FINDING.section(record, fitted, with_rows).blocks if isinstance(each, kind)
    ]


def words(record, fitted):
    return " ".join(each.text for each in blocks(record, fitted, Statement))


def exported(record, fitted):
    text = b"".join(csv_blocks([], review_columns(record, fitted))).decode()
    return list(csv.DictReader(io.StringIO(text)))


def clusters(n=400, seed=0):
    return SimplexGaussians(4, 7).sample(n, seed)


def test_flipped_labels_are_found_in_both_parts():
    X, truth = SimplexGaussians(8, 4.5).sample(1500, 11)
    y = truth.copy()
    y[:45] = (y[:45] + np.random.default_rng(0).integers(1, 8, 45)) % 8
    record, fitted = reviewed(X, y)
    hits = [each for each in record.probably_wrong if each.row.line <= 45]
    assert len(hits) >= 0.85 * max(45, len(record.probably_wrong))
    assert {each.row.part for each in hits} == {"training", "test"}
    assert np.mean([each.suggestion == truth[each.row.line - 1] for each in hits]) > 0.9
    assert not numbers(record.probably_wrong) & numbers(record.ambiguous)
    assert "look too good" in words(record, fitted)
    assert "probably wrong" in advice(record, fitted)[0]


@pytest.mark.parametrize("dimension", mostly_slow([1, 2, 10], 2))
def test_overlap_is_ambiguous_and_a_gaussian_has_no_outliers(dimension):
    record, _ = reviewed(*TwoGaussians(2, dimension).sample(1500, 5))
    assert len(record.probably_wrong) <= 1 and len(record.outliers) <= 1
    assert len(record.ambiguous) > 50
    assert not record.conflicts and record.examined == record.rows == 1500


@pytest.mark.parametrize("copies", mostly_slow([1, 4, 70], 4))
def test_a_wrong_label_is_not_supported_by_its_duplicates(copies):
    X, y = clusters()
    y[0] = (y[0] + 1) % 4
    rows = np.r_[np.zeros(copies - 1, int), np.arange(len(y))]
    record, _ = reviewed(X[rows], y[rows])
    assert numbers(record.probably_wrong) == set(range(copies))
    assert record.examined == record.rows


def test_a_later_duplicate_with_another_label_is_wrong_and_a_conflict():
    X, y = clusters()
    X, y = np.r_[X, X[:8], X[:8]], np.r_[y, y[:8], (y[:8] + 1) % 4]
    record, _ = reviewed(X, y)
    assert numbers(record.probably_wrong + record.ambiguous) == set(range(408, 416))
    assert len(record.probably_wrong) > len(record.ambiguous)
    found = {each.rows[0].line - 1: each.suggestion for each in record.conflicts}
    assert found == {408 + i: y[i] for i in range(8)}


def test_all_rows_of_a_large_group_are_examined():
    X, y = clusters()
    y[:40:8] = (y[:40:8] + 1) % 4
    frame = pd.DataFrame(X).assign(patient=np.r_[[0] * 20, [1] * 20, 2:362], y=y)
    record, _ = reviewed(frame, target="y", group="patient")
    assert record.examined == 400
    assert numbers(record.probably_wrong) == set(range(0, 40, 8))


def test_the_repeats_of_a_coarse_table_are_no_conflicts():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (600, 2))
    record, fitted = reviewed(X, rng.random(600) < 0.2 + 0.3 * X[:, 0])
    assert not record.conflicts and record.natural_conflicts == 9
    assert advice(record, fitted) == []


def test_a_changed_pattern_in_a_test_file_is_not_called_wrong():
    (X, y), (later, labels) = clusters(), clusters(200, 1)
    record, fitted = reviewed(X, y, test=later, test_labels=np.where(labels == 0, 1, labels))
    assert not record.probably_wrong
    assert len(record.ambiguous) == np.count_nonzero(labels == 0)
    assert record.test_differs and "pattern differs" in words(record, fitted)


def test_rare_and_unknown_labels_are_counted_but_not_judged():
    (X, y), (later, labels) = clusters(), clusters(100, 1)
    y[0], labels[0], later[0, 0] = 7, 9, 1e4
    record, fitted = reviewed(X, y, test=later, test_labels=labels)
    assert record.unjudged == 2 and not record.probably_wrong
    assert record.outliers[0].row.target is None
    assert "2 labels could not be judged" in words(record, fitted)


@pytest.mark.parametrize("unit", mostly_slow([1, 1e200], 1e200))
def test_far_targets(unit):
    rng = np.random.default_rng(3)
    X = rng.random((800, 2))
    truth = 10 + 5 * X[:, 0]
    y = truth + rng.normal(size=800) * (0.1 + 0.4 * X[:, 1])
    y[:5] *= 10
    record, _ = reviewed(X, y * unit)
    assert numbers(record.far_targets) == set(range(5))
    for each in record.far_targets:
        assert each.suggestion / unit == pytest.approx(truth[each.row.line - 1], abs=1)


def test_outliers_name_their_column():
    rng = np.random.default_rng(0)
    size = rng.normal(size=600)
    close = {name: size + rng.normal(size=600) / 20 for name in "abc"}
    frame = pd.DataFrame({**close, "age": rng.normal(40, 10, 600), "y": size})
    frame.loc[0, "age"] = 999
    frame.loc[1, ["a", "b", "c", "y"]] = -2, 4, -2, -2
    record, _ = reviewed(frame[100:], target="y", test=frame[:100])
    found = {each.row.line - 1: (each.reason, each.column) for each in record.outliers}
    assert found == {0: ("cell", "age"), 1: ("distance", "b")}


def test_a_sample_is_called_one(monkeypatch):
    monkeypatch.setattr(ReportContext, "most_graph_rows", 200)
    X, y = clusters(1000)
    X[:5, 0] = 1e3 * np.arange(1, 6)
    record, fitted = reviewed(X, y)
    assert f"A sample of {record.examined} of the 1,000" in words(record, fitted)
    assert numbers(record.outliers) == set(range(5))
    assert all(each.row not in each.neighbors for each in record.outliers)


def test_the_export_holds_the_cells_of_the_lines_that_it_names(tmp_path):
    rows = with_cell(with_cell(shop_rows(200), 9, "change", "4000"), 9, "city", "=1+1")
    model = vicinal.fit(write(tmp_path / "shop.csv", rows))
    record = rows_to_review(ReportContext(model._fitted))
    lines = exported(record, model._fitted)
    assert {each["part"] for each in lines} == {"training", "test"}
    for each in lines:
        _, _, amount, _, outcome = rows[int(each["line"]) - 1]
        assert (float(each["amount"]), each["target"]) == (float(amount), outcome)
    (odd,) = (each for each in lines if each["kind"] == "outlier")
    assert (odd["line"], odd["odd_column"], odd["city"]) == ("9", "change", "'=1+1")
    assert blocks(record, model._fitted, TableBlock)[-1].rows[0][0].startswith("line 9")
    assert not blocks(record, model._fitted, TableBlock, with_rows=False)
    model.save(tmp_path / "shop.vicinal")
    assert rows_to_review(ReportContext(vicinal.load(tmp_path / "shop.vicinal")._fitted)) == record


def test_a_misfiled_copy_and_a_strange_picture_are_shown(tmp_path):
    root = write_classes(tmp_path / "shots", each=30)
    resaved(Image.open(root / "s1" / "1.png")).save(root / "s2" / "copy.png")
    noise = np.random.default_rng(0).integers(0, 256, (40, 48), np.uint8)
    Image.fromarray(noise).save(root / "s10" / "noise.png")
    record, fitted = reviewed(root)
    assert {row.file for row in record.conflicts[0].rows} == {"s1/1.png", "s2/copy.png"}
    assert record.probably_wrong[0].row.file == "s2/copy.png"
    # JPEG's artifacts may set the copy apart as well.
    assert {each.row.file for each in record.outliers} - {"s2/copy.png"} == {"s10/noise.png"}
    own, *_, neighbors = blocks(record, fitted, TableBlock)[0].rows[0]
    assert Image.open(io.BytesIO(own[0].content)).size == (64, 53) and len(neighbors) == 3
    assert exported(record, fitted)[0]["file"] == "s2/copy.png"
    assert ".png" not in repr(FINDING.section(record, fitted, with_rows=False))


def test_an_array_of_pictures_gets_thumbnails():
    rng = np.random.default_rng(0)
    looks = np.array([smooth(rng, (10, 8), channels=(3,)) for _ in range(3)]).transpose(0, 3, 1, 2)
    y = np.arange(150) % 3
    X = looks[y] + rng.normal(size=(150, 3, 8, 10)) / 5
    y[0] = 1
    record, fitted = reviewed(X, y)
    (picture,) = blocks(record, fitted, TableBlock)[0].rows[0][0]
    assert picture.caption.startswith("row 1")
    assert Image.open(io.BytesIO(picture.content)).size == (64, 51)


@pytest.mark.parametrize("case", ["ten rows", "constant", "many classes", "equal rows", "blanks"])
def test_awkward_data(case):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 3))
    data, options = {
        "ten rows": ((X[:10], np.arange(10) % 2), {}),
        "constant": ((X, np.r_[np.ones(119), 1.5]), {"task": "regression"}),
        "many classes": ((X, np.arange(120) // 2), {"task": "classification"}),
        "equal rows": ((np.r_[np.zeros((117, 3)), X[:3]], np.arange(120) % 2), {}),
        "blanks": ((np.where(X > 0, np.nan, X * 1e200), X[:, 0] > 0), {"class_weight": "balanced"}),
    }[case]
    record, fitted = reviewed(*data, **options)
    assert not record.probably_wrong and not record.conflicts
    assert (record.withheld == "too_few_rows") == (case == "ten rows")
    assert len(exported(record, fitted)) >= len(record.ambiguous)
    assert "nan" not in words(record, fitted)
    json.dumps(as_data(record), allow_nan=False)


@pytest.mark.parametrize(
    "path", mostly_slow(OLD_MODELS, "shop", "weighted-text-groups"), ids=lambda path: path.stem
)
def test_old_models(path):
    fitted = vicinal.load(path)._fitted
    record = rows_to_review(ReportContext(fitted))
    assert (record.withheld == "groups_unknown") == ("groups" in path.stem)
    assert words(record, fitted)
    nothing = replace(record, probably_wrong=(), ambiguous=(), far_targets=(), outliers=())
    assert exported(replace(nothing, conflicts=()), fitted) == []


def test_large_targets_are_written_with_separators():
    X = np.random.default_rng(0).normal(size=(200, 2))
    prices = (200_000 + 10_000 * X[:, 0] + 300 * X[:, 1] ** 2).round()
    prices[0] = 2_345_678
    where, target, suggested, *_ = blocks(*reviewed(X, prices), TableBlock)[0].rows[0]
    assert where.startswith("row 1") and target == "2,345,678" and "," in suggested


def messages(n, seed, hidden=0.0):
    """A seventh have words of their own, but for a `hidden` share that read like the others."""
    rng = np.random.default_rng(seed)
    words = np.array(["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(1200)])
    y = (rng.random(n) < 1 / 7).astype(int)
    topics = y * (rng.random(n) >= hidden)
    own = 1000 + 100 * topics[:, None] + (100 ** rng.random((n, 8))).astype(int) - 1
    common = (1000 ** rng.random((n, 8))).astype(int) - 1
    return pd.DataFrame({"text": list(map(" ".join, words[np.c_[own, common]]))}), y


@pytest.mark.slow
def test_flips_that_fill_a_small_class_of_texts_are_probably_wrong():
    texts, y = messages(2000, 0)
    y[:80] = 1 - y[:80]
    found = numbers(reviewed(texts, y)[0].probably_wrong)
    assert len(found & set(range(80))) >= 0.85 * max(80, len(found))


@pytest.mark.slow
@pytest.mark.parametrize("hidden", [0, 0.3])
def test_clean_texts_are_not_accused_even_where_their_words_miss_a_small_class(hidden):
    assert len(reviewed(*messages(2000, 1, hidden))[0].probably_wrong) <= 3
