"""Both curves give an answer, or a reason, on awkward models."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from shown import mostly_slow

import vicinal
from vicinal.findings.choice_of_k import show as k_finding
from vicinal.findings.choice_of_k.measure import error_against_k
from vicinal.findings.context import ReportContext
from vicinal.findings.learning_curve import show
from vicinal.findings.learning_curve.measure import learning_curve
from vicinal.render.charts import svg_text
from vicinal.render.export import as_data
from vicinal.render.page.content import Plot

pytestmark = pytest.mark.filterwarnings("error")

OLD_MODELS = sorted((Path(__file__).parents[1] / "model" / "format-1").glob("*.vicinal"))
RNG = np.random.default_rng(0)
X = RNG.normal(size=(160, 3))
VALUES = X[:, 0] + RNG.normal(0, 0.3, 160)
LABELS = np.where(VALUES > 0, "yes", "no")
TABLE = pd.DataFrame(X).add_prefix("x").assign(y=LABELS)
PICTURES = (RNG.integers(100, size=(160, 8, 8)) + 9 * (VALUES > 0)[:, None, None]).astype(np.uint8)
UNKNOWN = np.r_[LABELS[100:-3], ["maybe"] * 3]
ANSWERED = {None, "noisy", "no_better_than_guessing"}


def grouped(groups, **options):
    return vicinal.fit(TABLE.assign(g=groups), target="y", group="g", **options)


def with_unknown_labels(**options):
    return vicinal.fit(X[:100], LABELS[:100], test=X[100:], test_labels=UNKNOWN, **options)


CASES = {
    "10 rows": (lambda: vicinal.fit(X[:10], LABELS[:10]), {"few_rows"}, "few_rows"),
    "60 rows": (lambda: vicinal.fit(X[:60], VALUES[:60]), ANSWERED, None),
    "huge": (lambda: vicinal.fit(X, VALUES * 1e200), ANSWERED, None),
    "tiny": (lambda: vicinal.fit(X, VALUES * 1e-200), ANSWERED, None),
    "separate": (
        lambda: vicinal.fit(X[:, :1] + 99 * (VALUES > 0)[:, None], LABELS),
        {"no_error"},
        None,
    ),
    "constant": (
        lambda: vicinal.fit(X, np.r_[np.full(159, 0.1), 0.2], split="ordered", task="regression"),
        {"time"},
        "time",
    ),
    "reused": (
        lambda: vicinal.fit(X, LABELS, test=X, test_labels=LABELS),
        {"reused_test"},
        "reused_test",
    ),
    "coarse": (lambda: vicinal.fit((X > 0).astype(float), LABELS), ANSWERED, None),
    "unknown": (with_unknown_labels, ANSWERED, None),
    "unknown, balanced": (lambda: with_unknown_labels(class_weight="balanced"), ANSWERED, None),
    "3 groups": (lambda: grouped(np.arange(160) % 3), {"few_groups"}, "few_rows"),
    "a giant group": (lambda: grouped(np.arange(160).clip(100)), ANSWERED, None),
    "groups in time": (lambda: grouped(np.arange(160) // 4, split="ordered"), {"time"}, "time"),
    "pictures": (lambda: vicinal.fit(PICTURES, LABELS), ANSWERED, None),
}


def shown(fitted):
    context = ReportContext(fitted)
    curve, by_k = learning_curve(context), error_against_k(context)
    for record, finding in ((curve, show), (by_k, k_finding)):
        json.dumps(as_data(record), allow_nan=False)
        for block in finding.FINDING.section(record, fitted, False).blocks:
            text = block.conclusion if isinstance(block, Plot) else repr(block)
            assert not {"nan", "inf", "nan%", "None"} & set(text.split())
            if isinstance(block, Plot) and fitted.evaluation.metric == "rmse":
                assert len(svg_text(block.chart)) < 40_000
    assert len(show.headline(curve, fitted)) <= 200
    for each in (*curve.points, *curve.forecasts):
        assert 0 <= each.low <= each.error <= each.high < np.inf
    if by_k.test and not fitted.evaluation.reused:
        error = by_k.test.errors[by_k.ks.index(by_k.chosen)]
        assert error == pytest.approx(fitted.evaluation.error, rel=1e-9, abs=0)
    return curve, by_k


@pytest.mark.parametrize(
    "name", mostly_slow(CASES, "10 rows", "separate", "reused", "a giant group")
)
def test_an_awkward_model_gets_an_answer_or_a_reason(name):
    fit, reasons, split_reason = CASES[name]
    curve, by_k = shown(fit()._fitted)
    assert curve.reason in reasons
    assert by_k.reason == split_reason
    assert (by_k.split is None) == (split_reason is not None)


@pytest.mark.parametrize(
    "path", mostly_slow(OLD_MODELS, "shop", "weighted-text-groups"), ids=lambda path: path.stem
)
def test_a_format_1_model_is_not_parted_without_its_structure(path):
    fitted = vicinal.load(path)._fitted
    curve, by_k = shown(fitted)
    lost = fitted.groups_unknown
    assert lost == ("groups" in path.stem or "time" in path.stem)
    assert (curve.reason == "groups_unknown") == (by_k.reason == "groups_unknown") == lost
    assert (by_k.training is None) == lost
