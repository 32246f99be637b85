"""A model of one column takes a file of just that column."""

import numpy as np
import pandas as pd
import pytest

import vicinal
from vicinal.data.match import open_new_rows
from vicinal.data.read import read_training_data

RNG = np.random.default_rng(0)
WORDS = ["rain", "sun,", "wind", "snow", "fog", "hail", "ice", "heat", "mist", "dew", "gale"]
COLUMNS = {
    "my text": [" ".join(RNG.choice(WORDS, RNG.integers(4, 9))) for _ in range(60)],
    "time": pd.date_range("2024-01-01", periods=60, freq="77min").astype(str).tolist(),
    "day": pd.date_range("2024-01-01", periods=60).strftime("%b %d, %Y").tolist(),
}
LABELS = RNG.choice(["yes", "no"], 60)


@pytest.mark.parametrize("n_rows", [1, 2, 30])
@pytest.mark.parametrize("name", COLUMNS)
def test_cells_under_the_only_heading_are_not_split(name, n_rows, tmp_path):
    frame = pd.DataFrame({name: COLUMNS[name]})
    model, rows = vicinal.fit(frame, LABELS, split="random"), frame.head(n_rows)
    rows.to_csv(tmp_path / "quoted.csv", index=False)
    (tmp_path / "plain.txt").write_text("\n".join([name, *rows[name]]))
    for path in tmp_path.iterdir():
        assert model.explain(path).equals(model.explain(rows))


@pytest.mark.parametrize("line", ["{}", "yes\t{}", 'yes,"{}"', 'yes "{}"'])
def test_a_model_of_text_with_no_header_takes_lines_with_or_without_labels(line, tmp_path):
    texts, training, new = COLUMNS["my text"], tmp_path / "training.tsv", tmp_path / "new.txt"
    training.write_text("\n".join(map("{}\t{}".format, LABELS, texts)))
    new.write_text("\n".join(map(line.format, texts[:20])))
    model = vicinal.fit(training, target="1", header=False)
    assert model.explain(new).equals(model.explain(texts[:20]))


def test_a_title_that_names_the_column_is_not_taken_for_the_header(tmp_path):
    frame = pd.DataFrame({"time": COLUMNS["time"]})
    model, path = vicinal.fit(frame, LABELS, split="random"), tmp_path / "new.csv"
    path.write_text("time\n" + frame.assign(a=1, b=2).to_csv(index=False))
    assert model.explain(path).equals(model.explain(frame))


def test_row_names_with_no_heading_are_not_read_as_part_of_the_text(tmp_path):
    frame = pd.DataFrame({"my text": COLUMNS["my text"]})
    model, path = vicinal.fit(frame, LABELS), tmp_path / "new.csv"
    rows = (f'"{i}","{text}"' for i, text in enumerate(frame["my text"], 1))
    path.write_text("\n".join(['"my text"', *rows]))
    with pytest.raises(vicinal.InputError, match="has no column"):
        model.predict(path)


@pytest.mark.parametrize("text", ["sun and fog", "~5 days of rain", "rain " * 100])
def test_a_text_outside_a_list_is_explained(text):
    schema = read_training_data({"my text": COLUMNS["my text"]}, LABELS).schema
    with pytest.raises(vicinal.InputError, match="put it in a list"):
        open_new_rows(text, schema)
