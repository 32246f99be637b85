import numpy as np
import pandas as pd
import pytest

import vicinal

# The model plays no part in finding a leak, and the ensemble takes most of a fit.
pytestmark = pytest.mark.usefixtures("quick_fit")

RNG = np.random.default_rng(0)
N = 400
TABLE = pd.DataFrame(RNG.lognormal(size=(N, 4)), columns=["a", "b", "c", "d"])
LABELS = np.where(TABLE["a"] * RNG.lognormal(size=N) > 1, "left", "stayed")
NOISE = RNG.normal(size=N)
REMARKS = [f"called on day {i} to cancel" for i in range(N)]
CLOCK = 1.7e9 + 1e6 * NOISE

LEAKS = {
    "a sum": (TABLE.assign(y=TABLE["a"] + TABLE["b"]), ["a", "b"]),
    "a rounded sum with gaps": (
        TABLE.assign(
            y=(100 * (TABLE["a"] - 2 * TABLE["c"])).round(), c=TABLE["c"].where(NOISE < 1)
        ),
        ["a", "c"],
    ),
    "a small difference": (
        TABLE.drop(columns="a").assign(start=CLOCK, end=CLOCK + 1e3 * TABLE["a"], y=TABLE["a"]),
        ["start", "end"],
    ),
    "a ratio": (TABLE.assign(y=TABLE["b"] / TABLE["d"]), ["b", "d"]),
    "a logarithm": (TABLE.assign(log=NOISE, y=np.exp(3 * NOISE)), ["log"]),
    "a recoding": (TABLE.assign(code=np.where(LABELS == "left", "L", "S"), y=LABELS), ["code"]),
    "a noisy copy": (TABLE.assign(flag=(LABELS == "left") ^ (NOISE > 2.4), y=LABELS), ["flag"]),
    "a gap": (TABLE.assign(fee=np.where(LABELS == "left", NOISE, np.nan), y=LABELS), ["fee"]),
    "a remark": (TABLE.assign(note=np.where(LABELS == "left", REMARKS, ""), y=LABELS), ["note"]),
    "a threshold": (TABLE.assign(y=TABLE["c"] > 1.5, d=TABLE["c"] + 2 * NOISE), ["c"]),
    "a comparison": (TABLE.assign(y=TABLE["b"] > TABLE["d"]), ["b", "d"]),
}
HONEST = {
    "a strong column": TABLE.assign(x=NOISE, y=NOISE + 0.2 * RNG.normal(size=N) > 0),
    "a strong line": TABLE.assign(y=TABLE["a"] + TABLE["b"] + 0.2 * NOISE),
    "a line with little noise": TABLE.assign(y=TABLE["a"] + TABLE["b"] + 0.01 * NOISE),
    "a strong column of few rows": TABLE[:60].assign(
        x=NOISE[:60], y=NOISE[:60] + 0.14 * NOISE[60:120]
    ),
    "classes far apart": (TABLE + 100 * (LABELS == "left")[:, None]).assign(y=LABELS),
    "a rare class": TABLE.assign(y=NOISE > 2.2),
    "one huge row": TABLE.assign(a=[1e9, *TABLE["a"][1:]], y=[1e9, *NOISE[1:]]),
    "nothing else to learn from": TABLE[["a", "b"]].assign(y=TABLE["a"] + TABLE["b"]),
}


def caveat(model):
    (only,) = model.guarantee.caveats
    return only


@pytest.mark.parametrize("leak", LEAKS)
def test_a_leak_is_left_out_unless_it_is_trusted(leak):
    frame, columns = LEAKS[leak]
    model, without = vicinal.fit(frame), vicinal.fit(frame, drop=columns)
    assert model.to_dict()["leaks"] == [columns]
    assert model.to_dict()["columns"]["dropped"] == dict.fromkeys(columns, "leak")
    assert caveat(model).endswith(f"`trust={list(columns)}`")
    assert model.guarantee.bound == without.guarantee.bound
    assert np.array_equal(model.predict(frame.drop(columns=columns)), without.predict(frame))
    trusting = vicinal.fit(frame, trust=[name.upper() for name in columns])
    assert {*columns} <= {*trusting.to_dict()["columns"]["used"]}
    assert trusting.to_dict()["leaks"] == []


@pytest.mark.parametrize(
    "column", [TABLE["c"], pd.cut(TABLE["c"], [0, 0.5, 1.5, 3, 99]).astype(str)]
)
def test_a_cause_is_kept_and_named_where_nothing_else_tells_the_target(column):
    model = vicinal.fit(TABLE.assign(c=column, y=TABLE["c"] > 1.5))
    assert model.evaluation.error < 0.05
    assert "can be read off 'c' alone. The model uses it" in model.guarantee.caveats[0]


def test_any_number_of_leaks_is_left_out_and_a_test_file_needs_none_of_them():
    refunds = {f"r{j}": np.where(LABELS == "left", RNG.gamma(3, size=N), 0) for j in range(9)}
    frame = TABLE.assign(**refunds, y=LABELS)
    model = vicinal.fit(frame[:300], test=frame[300:].drop(columns=list(refunds)))
    assert model.to_dict()["columns"]["used"] == ["a", "b", "c", "d"]
    assert "each of 'r0', 'r1', 'r2', 'r3', 'r4' and 4 more" in caveat(model)


def test_a_column_that_nearly_decides_is_kept_and_named_with_the_error_without_it(tmp_path):
    frame = TABLE.assign(flag=(LABELS == "left") ^ (NOISE > 1.7), y=LABELS)
    model, without = vicinal.fit(frame), vicinal.fit(frame, drop="flag")
    assert model.to_dict()["leaks"] == [["flag"]] and model.evaluation.error < 0.1
    assert f"Without it, the estimated error is {without.evaluation.error:.1%}" in caveat(model)
    model.save(tmp_path / "model")
    assert "`drop=['flag']`" in caveat(vicinal.load(tmp_path / "model").evaluate(frame))


def test_an_array_loses_a_mark_of_the_label_but_keeps_the_measurement_that_defines_it():
    X, y = TABLE.to_numpy(), LABELS == "left"
    marked = vicinal.fit(np.c_[X, np.where(y, X[:, 1], 0)], y)
    assert marked.to_dict()["columns"]["dropped"] == {"5": "leak"}
    assert np.array_equal(marked.predict(np.c_[X, NOISE]), vicinal.fit(X, y).predict(X))
    defined = vicinal.fit(X, X[:, 2] > 1.5)
    assert defined.evaluation.error < 0.05 and "`drop=['3']`" in caveat(defined)


@pytest.mark.parametrize("table", HONEST)
def test_easy_honest_data_loses_no_column(table):
    assert vicinal.fit(HONEST[table]).to_dict()["columns"]["dropped"] == {}


def test_a_column_that_only_tells_groups_apart_is_no_leak():
    who = np.arange(N) // 8
    frame = TABLE.assign(who=who, height=NOISE[who], y=LABELS[who])
    assert vicinal.fit(frame, group="who").to_dict()["leaks"] == []


def test_only_a_column_that_the_model_reads_can_be_trusted():
    with pytest.raises(vicinal.InputError, match="`trust` names 'e', which is not among"):
        vicinal.fit(TABLE, trust="e")


def test_a_one_hot_copy_of_the_classes_is_a_leak():
    y = np.digitize(NOISE, [-0.7, 0, 0.7])
    frame = TABLE.assign(**{f"is_{each}": (y == each) * 1 for each in range(4)}, y=y)
    assert vicinal.fit(frame).to_dict()["columns"]["used"] == ["a", "b", "c", "d"]


def test_rows_that_are_equal_without_their_leak_repeat_by_chance():
    def rows(seed):
        rng = np.random.default_rng(seed)
        score = rng.normal(size=600)
        return (
            pd.DataFrame(rng.integers(3, size=(600, 3)))
            .add_prefix("q")
            .assign(score=score, y=score > 0)
        )

    model = vicinal.fit(rows(0))
    assert model.to_dict()["leaks"] == [["score"]] and model.evaluate(rows(1)).rows == 600


def test_the_last_value_of_a_smooth_series_is_no_leak():
    wave = 50 * np.sin(np.arange(1001) / 58) + np.random.default_rng(0).normal(0, 0.1, 1001)
    frame = pd.DataFrame({"lag": wave[:-1], "x": np.resize(NOISE, 1000), "y": wave[1:]})
    assert vicinal.fit(frame).to_dict()["columns"]["used"] == ["lag", "x"]
