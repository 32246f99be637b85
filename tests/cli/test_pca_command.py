import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run_vicinal
from numpy.testing import assert_allclose
from PIL import Image
from shown import mostly_slow
from sklearn.decomposition import PCA

from vicinal.components import measure, read, show

PICTURES = {"mean.png", "components.png", "reconstructions.png"}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Give the output of `vicinal pca`, or its message. Charts are rendered only if asked."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    size = rng.normal(size=40)
    pd.DataFrame(
        {
            "bird_id": [f"B{number:03}" for number in range(40)],
            "grams": 4000 + 800 * size,
            "meters": 0.2 + 0.01 * (size + rng.normal(size=40)),
            "=age": rng.normal(size=40),
            "kind": np.where(size > 0, "$big$", "_small"),
        }
    ).to_csv("birds.csv", index=False)

    def run_command(arguments, code=0, draw=False):
        with monkeypatch.context() as patch:
            if not draw:
                patch.setattr(show, "png_bytes", lambda figure: b"")
            out, err = run_vicinal(capsys, f"pca {arguments}", code)
        return err if code else json.loads(out) if "--json" in arguments else out

    return run_command


def test_a_table_is_standardized_and_its_other_columns_come_along(run):
    text = run("birds.csv --components all", draw=True)
    assert "bird_id (identifier)" in text and "standard deviation" in text and "'kind'" in text
    numbers = pd.read_csv("birds.csv").iloc[:, 1:4]
    expected = PCA().fit((numbers - numbers.mean()) / numbers.std())
    codes, loadings, variance = (
        pd.read_csv(f"birds-pca/{name}.csv") for name in ("codes", "loadings", "variance")
    )
    assert [*codes.columns] == ["bird_id", "kind", "PC1", "PC2", "PC3"]
    assert loadings["column"].tolist() == ["grams", "meters", "'=age"]
    assert_allclose(variance["share"], expected.explained_variance_ratio_)
    rebuilt = codes.iloc[:, 2:].to_numpy() @ loadings.iloc[:, 3:].to_numpy().T
    assert_allclose(rebuilt * loadings["scale"].to_numpy() + loadings["mean"].to_numpy(), numbers)
    for name in ("variance", "map", "loadings"):
        assert np.ptp(np.array(Image.open(f"birds-pca/{name}.png"))) > 0


def test_a_target_and_dropped_columns_play_no_part(run):
    found = run("birds.csv --target =AGE --drop kind --no-standardize --components 1 --json")
    assert found["columns"]["used"] == ["grams", "meters"] and found["colored_by"] == "=age"
    assert found["components"] == 1 and found["share"] > 0.999
    assert [*pd.read_csv("birds-pca/codes.csv").columns] == ["bird_id", "'=age", "PC1"]


def test_missing_cells_take_the_mean_and_empty_rows_get_no_codes(run):
    Path("gaps.csv").write_text("a;b;c\n1,5;2;x\n2,5;;y\n;;x\n5,0;8;\n")
    found = run("gaps.csv --no-standardize --json")
    assert (found["rows"], found["filled_cells"]) == (3, 1) and "line 4" in found["notes"][-2]
    codes = pd.read_csv("gaps-pca/codes.csv")[["PC1", "PC2"]].to_numpy()
    assert np.isnan(codes[2]).all()
    assert_allclose(codes[[0, 1, 3]], PCA().fit_transform([[1.5, 2], [2.5, 5], [5, 8]]))


@pytest.mark.parametrize(("wanted", "count"), [("", 2), ("0.5", 1), ("99,9%", 3), ("4", 4)])
@pytest.mark.parametrize("all_if_fewer", [0, 1000])
def test_a_mapped_array_gives_an_array_of_codes(run, monkeypatch, wanted, count, all_if_fewer):
    monkeypatch.setattr(read, "_MAPPED_BYTES", 0)
    monkeypatch.setattr(read, "read_file", None)
    monkeypatch.setattr(measure, "_ALL_IF_FEWER", all_if_fewer)
    monkeypatch.setattr(measure, "MOST_BY_DEFAULT", 4)
    rows = np.random.default_rng(0).normal(size=(50, 4)) * [100, 10, 8, 0.1]
    np.save("rows.npy", rows)
    run("rows.npy" + f" --components {wanted}" * bool(wanted))
    assert_allclose(np.load("rows-pca/codes.npy"), PCA(count).fit_transform(rows), atol=1e-7)


@pytest.mark.parametrize("shape", mostly_slow([(6, 5), (6, 5, 3), (1, 6, 5)], (1, 6, 5)))
def test_an_array_of_pictures(run, shape):
    pixels = np.random.default_rng(0).random((24, *shape))
    np.savez("set.npz", X=pixels, y=np.arange(24) % 12)
    found = run("set.npz --components 2 --json")
    assert {Path(path).name for path in found["files"]} >= PICTURES and found["colored_by"]
    assert_allclose(np.load("set-pca/loadings.npz")["mean"], pixels.mean(axis=0).ravel())


def test_a_folder_of_pictures(run):
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (4, 8, 6, 3), "u1")):
        Path("pets", "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(f"pets/{'ab'[number % 2]}/{number}.png")
    assert "4 pictures of 6 x 8" in run("pets", draw=True)
    codes = pd.read_csv("pets-pca/codes.csv")
    assert codes.iloc[1, :2].tolist() == ["a/2.png", "a"]
    assert all(Image.open(f"pets-pca/{name}").width > 100 for name in PICTURES)
    assert "among the pictures" in run("pets --out pets/results", 2)


def test_nothing_is_replaced_unasked(run):
    Path("out").mkdir()
    Path("out/map.png").write_text("mine")
    assert "--overwrite" in run("birds.csv --out out", 2)
    assert [path.read_text() for path in Path("out").iterdir()] == ["mine"]
    run("birds.csv --out out --overwrite")
    assert "is an input" in run("out/codes.csv --out out --overwrite", 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("birds.csv --components 95", "has 3 components, not 95"),
        ("birds.csv --components 0", "takes a number"),
        ("birds.csv --components 1,000", "takes a number"),
        ("birds.csv --target weight", "no column 'weight'"),
        ("birds.csv --drop grams --drop meters", "1 column of numbers"),
        ("birds.csv --out birds.csv", "is a file"),
        ("birds.csv --size 8", "folder of pictures"),
        ("absent.csv", "does not exist"),
        ("same.npy", "are the same"),
        ("infinite.npy", "Column 2"),
        ("empty.npy", "0 rows"),
    ],
)
def test_mistakes_get_one_message_and_leave_no_folder(run, arguments, message):
    np.save("same.npy", np.ones((5, 3)))
    np.save("infinite.npy", [[1, np.inf], [2, 3]])
    np.save("empty.npy", np.full((5, 3), np.nan))
    assert message in run(arguments, 2)
    assert not [*Path().glob("*-pca")]
