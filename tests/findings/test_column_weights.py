from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from shown import context_of, shown, words
from tiny_models import text_model

import vicinal
from vicinal.findings.column_weights import show
from vicinal.findings.column_weights.measure import weigh_columns
from vicinal.findings.context import ReportContext
from vicinal.learning.distances.weighted import Mapped

OLD_MODELS = sorted((Path(__file__).parents[1] / "model" / "format-1").glob("*.vicinal"))


def shares(record):
    return {each.name: each.share for each in record.columns}


def mapped(context, **changes):
    predictor = replace(context.fitted.predictor, distance=Mapped.like(context.distance, **changes))
    return ReportContext(replace(context.fitted, predictor=predictor))


@pytest.fixture(scope="module")
def plain():
    rng = np.random.default_rng(0)
    table = {name: rng.normal(size=50) * size for name, size in (("a", 1), ("b", 1e3), ("c", 5))}
    context = context_of({**table, "same": [1] * 50, "y": rng.choice(["p", "q"], 50)})
    assert context.distance.name == "z-score"
    return context


def test_plain_scaling_weighs_numbers_equally_and_says_that_nothing_was_learned(plain):
    record = weigh_columns(plain)
    assert shares(record) == pytest.approx(dict.fromkeys("abc", 1 / 3))
    assert record.dropped == {"same": "constant"}
    text = words(shown(show, record, plain))
    assert "were not learned" in text
    assert "Weight is not cause" in text


def test_a_linear_map_changes_the_shares_and_both_rankings_are_given(plain):
    matrix = np.array([[0.6, 0.8], [0, 6.0]])
    context = mapped(plain, weights=np.array([3.0, 0, 1]), matrix=matrix)
    record = weigh_columns(context)
    assert shares(record) == pytest.approx({"c": 2 / 3, "a": 1 / 3})
    assert record.unweighted == ("b",)
    assert "most weight lies on 'c'" in words(shown(show, record, context))


@pytest.mark.parametrize("path", OLD_MODELS, ids=lambda path: path.stem)
def test_learned_weights_are_those_of_the_summary(path):
    context = ReportContext(vicinal.load(path)._fitted)
    fitted, record = context.fitted, weigh_columns(context)
    summary = vicinal.load(path).to_dict()["model"]["column_weights"]
    weighed = {name: share for name, share in summary.items() if name not in record.unweighted}
    assert not summary or weighed == pytest.approx(shares(record), abs=1e-4)
    assert sum(shares(record).values()) == pytest.approx(1)
    assert sorted([*shares(record), *record.unweighted]) == sorted(fitted.schema.used)


@pytest.mark.parametrize("embedded", [False, True])
def test_a_text_that_hardly_varies_weighs_little(tmp_path, embedded):
    rng = np.random.default_rng(0)
    terms = ["wave", "tide", "salt", "fish", "boat", "barn", "goat", "plow", "milk", "hen"]
    table = {
        "body": [" ".join(rng.choice(terms, 4)) for _ in range(60)],
        "footer": ["coral wheat"] * 57 + ["coral coral wheat"] * 3,
        "y": rng.choice(["p", "q"], 60),
    }
    embed = text_model(tmp_path / "model") if embedded else None
    record = weigh_columns(context_of(table, kinds={"body": "text", "footer": "text"}, embed=embed))
    assert shares(record)["body"] > 0.75 > shares(record)["footer"] > 0
