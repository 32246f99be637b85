from collections import Counter
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from shown import context_of, of_kind, shown, words

from vicinal.findings.confusion import show
from vicinal.findings.confusion.measure import class_errors
from vicinal.findings.context import ReportContext
from vicinal.findings.residuals.measure import measure_residuals
from vicinal.render import text as text_module
from vicinal.render.charts import svg_text
from vicinal.render.page.content import Plot, TableBlock

pytestmark = pytest.mark.usefixtures("quick_fit")


def blobs(names, each, seed=0):
    numbers = np.repeat(np.arange(len(names)), each)
    rows = numbers + np.random.default_rng(seed).normal(0, 0.5, len(numbers))
    return rows[:, None], np.array(names)[numbers]


def test_counts_match_the_predictions_with_untested_and_unknown_classes():
    rows, labels = blobs(["a", "b", "new"], [20, 20, 3], seed=1)
    context = context_of(*blobs(["a", "b", "c"], 15), test=rows, test_labels=labels)
    record = class_errors(context)
    answers = np.array(["a", "b", "c"])[
        context.fitted.predictor.answer(context.fitted.test.features)[0]
    ]
    expected = Counter(zip([None if x == "new" else x for x in labels], answers, strict=True))
    assert {(pair.true, pair.predicted): pair.rows for pair in record.pairs} == expected
    for own, scored in zip(record.classes, context.fitted.evaluation.classes, strict=True):
        assert (own.label, own.rows, own.error, own.bound) == tuple(vars(scored).values())
    assert (record.unknown_rows, record.worst_bound) == (3, None)
    blocks = shown(show, record, context)
    assert "nothing is known of the error on 'c'" in words(blocks)
    matrix = of_kind(blocks, TableBlock)[0]
    assert sum(int(cell) for row in matrix.rows for cell in row[1:]) == 43
    assert "only in the test" in next(show.advice(record, context.fitted))
    assert measure_residuals(context) is None


def test_a_missed_rare_class_gets_advice_until_it_is_balanced():
    rng = np.random.default_rng(0)
    rare = rng.random(700) < 0.08
    data = (rng.normal(size=700) + 1.5 * rare)[:, None], np.where(rare, "ill", "well")
    context = context_of(*data)
    record = class_errors(context)
    assert record.neglected == ("ill",)
    assert record.worst_bound == record.classes[0].bound
    assert "class_weight='balanced'" in next(show.advice(record, context.fitted))
    balanced = context_of(*data, class_weight="balanced")
    assert "class_weight" not in " ".join(show.advice(class_errors(balanced), balanced.fitted))


@pytest.mark.parametrize("count", [12, 40, pytest.param(600, marks=pytest.mark.slow)])
def test_many_awkward_classes_stay_readable(count):
    names = [f"</svg>$\\frac\x1b {'x' * 80}{i}{'y' * 80}" for i in range(count)]
    rows, labels = blobs(names, 3, seed=1)
    context = context_of(*blobs(names, 2), test=rows, test_labels=labels, task="classification")
    blocks = shown(show, class_errors(context), context)
    for plot in of_kind(blocks, Plot):
        assert ElementTree.fromstring(svg_text(plot.chart)).tag.endswith("svg")
    for table in of_kind(blocks, TableBlock):
        assert len(table.rows) <= (300 if table.folded else 8)
        assert all(cell.isprintable() and len(cell) < 70 for row in table.rows for cell in row)
    assert len(set(text_module.short_names(names, 20))) == count


def test_reused_rows_give_no_figures():
    rows, labels = blobs(["a", "b"], 20)
    context = context_of(rows, labels, test=rows, test_labels=labels)
    record = class_errors(context)
    assert (record.withheld, record.pairs) == ("reused", ())
    assert "trained on the test rows" in words(shown(show, record, context))
    assert [*show.advice(record, context.fitted)] == []


def under_a_warning(context):
    """Formats 1 and 2 kept their bounds beside a warning that voids them."""
    evaluation = context.fitted.evaluation
    guarantee = replace(evaluation.guarantee, warnings=("A column gives the target away.",))
    return ReportContext(
        replace(context.fitted, evaluation=replace(evaluation, guarantee=guarantee))
    )


def test_a_warning_withholds_the_bounds_of_classes_and_residuals():
    rows, labels = blobs(["a", "b"], 200)
    context = context_of(rows, labels)
    assert class_errors(context).worst_bound is not None
    warned = under_a_warning(context)
    record = class_errors(warned)
    assert {record.worst_bound, *(each.bound for each in record.classes)} == {None}
    text = words(show.FINDING.section(record, warned.fitted, True).blocks)
    assert "See the warning" in text
    assert "confidence" not in text
    assert measure_residuals(under_a_warning(context_of(rows, np.sin(rows[:, 0])))).bound is None


def test_the_bound_for_all_classes_is_not_claimed_for_a_refitted_model():
    X = np.random.default_rng(0).normal(size=(200, 2))
    context = context_of(X, X[:, 0] > 0, refit=True)
    assert "as the model was tested" in words(shown(show, class_errors(context), context))
