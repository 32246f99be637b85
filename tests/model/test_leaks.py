import numpy as np
import pandas as pd
import pytest

import vicinal

RNG = np.random.default_rng(0)
N = 400
TABLE = pd.DataFrame(RNG.lognormal(size=(N, 4)), columns=["a", "b", "c", "d"])
LABELS = np.where(TABLE["a"] * RNG.lognormal(size=N) > 1, "left", "stayed")
NOISE = RNG.normal(size=N)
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
    "a noisy copy": (TABLE.assign(flag=(LABELS == "left") ^ (NOISE > 2), y=LABELS), ["flag"]),
    "a gap": (TABLE.assign(fee=np.where(LABELS == "left", NOISE, np.nan), y=LABELS), ["fee"]),
    "a threshold": (TABLE.assign(y=TABLE["c"] > 1.5), ["c"]),
    "a comparison": (TABLE.assign(y=TABLE["b"] > TABLE["d"]), ["b", "d"]),
}
HONEST = {
    "a strong column": TABLE.assign(x=NOISE, y=NOISE + 0.2 * RNG.normal(size=N) > 0),
    "a strong line": TABLE.assign(y=TABLE["a"] + TABLE["b"] + 0.2 * NOISE),
    "classes far apart": (TABLE + 100 * (LABELS == "left")[:, None]).assign(y=LABELS),
    "a rare class": TABLE.assign(y=NOISE > 2.2),
    "one huge row": TABLE.assign(a=[1e9, *TABLE["a"][1:]], y=[1e9, *NOISE[1:]]),
    "nothing else to learn from": TABLE[["a", "b"]].assign(y=TABLE["a"] + TABLE["b"]),
}


@pytest.mark.parametrize("leak", LEAKS)
def test_the_summary_leads_with_the_leak_and_the_drop_that_cures_it(leak):
    frame, columns = LEAKS[leak]
    model = vicinal.fit(frame)
    assert model.to_dict()["leaks"] == [columns]
    first = model.summary(1000).splitlines()[0]
    assert first.startswith("Warning    Suspected leak")
    assert first.endswith(" ".join(f"--drop {name}" for name in columns))
    assert "Suspected leak" in str(model.guarantee)


@pytest.mark.parametrize("table", HONEST)
def test_easy_honest_data_raises_no_alarm(table):
    assert vicinal.fit(HONEST[table]).guarantee.warnings == ()


def test_a_column_that_only_tells_groups_apart_is_no_leak():
    who = np.arange(N) // 8
    frame = TABLE.assign(who=who, height=NOISE[who], y=LABELS[who])
    assert vicinal.fit(frame, group="who").guarantee.warnings == ()


def test_the_warning_is_saved_and_repeated_by_evaluate_until_the_columns_are_dropped(tmp_path):
    frame, columns = LEAKS["a sum"]
    vicinal.fit(frame[:300]).save(tmp_path / "model")
    result = vicinal.load(tmp_path / "model").evaluate(frame[300:])
    assert str(result).startswith("Warning: Suspected leak")
    assert vicinal.fit(frame, drop=columns).guarantee.warnings == ()
