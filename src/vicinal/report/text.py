"""Results in plain words. The output is plain text, so no cell or name can act as markup."""

from collections.abc import Iterator

from vicinal.data.dataset import UNNAMED_DATA, UNNAMED_TEST_DATA, Schema
from vicinal.data.spelling import counted
from vicinal.model.fitting import Fitted
from vicinal.model.guarantee import Evaluation, describe_error
from vicinal.report.columns import column_lines
from vicinal.report.lines import WIDTH, Line, layout, listing
from vicinal.report.predictor import predictor_lines


def fit_text(fitted: Fitted, width: int = WIDTH) -> str:
    evaluation = fitted.evaluation
    setup = [
        ("Data", _data(fitted)),
        ("Target", _target(fitted.schema)),
        *column_lines(fitted.schema),
        *(("Note", note) for note in evaluation.notes),
        *predictor_lines(fitted),
    ]
    return f"{layout(setup, width)}\n\n{layout(_results(evaluation), width)}"


def evaluation_text(evaluation: Evaluation, width: int = WIDTH) -> str:
    return layout([*(("Note", note) for note in evaluation.notes), *_results(evaluation)], width)


def _data(fitted: Fitted) -> str:
    origin, n_training, n_test = fitted.provenance, len(fitted.training), len(fitted.test)
    if origin.split == "file":
        return (
            f"{counted(n_training, 'row')} to train on{_from(origin.source)}, "
            f"and {n_test:,} to test on{_from(origin.test_source)}"
        )
    return (
        f"{counted(n_training + n_test, 'row')}{_from(origin.source)}, split at random "
        f"(seed {origin.seed}): {n_training:,} to train on and {n_test:,} to test on"
    )


def _from(source: str) -> str:
    return "" if source in (UNNAMED_DATA, UNNAMED_TEST_DATA) else f" from {source}"


def _target(schema: Schema) -> str:
    target = schema.target
    name = target.name if schema.has_header or target.name not in schema.names else None
    name = name or f"column {target.name}"
    if target.task == "regression":
        return f"{name}, a quantity (regression)"
    return f"{name}, with {len(target.classes):,} classes: {listing(target.classes)}"


def _results(evaluation: Evaluation) -> Iterator[Line]:
    yield "Estimate", _estimate(evaluation)
    everything, fresh = evaluation.all_rows, evaluation.fresh_rows
    if fresh and fresh.bound is not None and everything.bound is not None:
        first, second = (
            describe_error(evaluation.metric, bound, upward=True)
            for bound in (everything.bound, fresh.bound)
        )
        repeats = (
            "Copied rows can flatter a test, so the guarantee takes the larger of the bounds "
            f"with the repeated rows ({first}) and without them ({second})."
        )
        yield "Repeats", repeats
    yield "Guarantee", evaluation.guarantee.sentence
    yield from (("Caveat", caveat) for caveat in evaluation.guarantee.caveats)


def _estimate(evaluation: Evaluation) -> str:
    """Give the error with and without repeats in one sentence, so that neither is quoted alone."""
    if evaluation.reused:
        return "No estimate can be given."
    metric, rows = evaluation.metric, counted(evaluation.rows, "test row")
    error, guess = (
        describe_error(metric, each) for each in (evaluation.error, evaluation.guess_error)
    )
    if fresh := evaluation.fresh_rows:
        repeats = counted(evaluation.rows - fresh.rows, "repeated row")
        rows += f", and {describe_error(metric, fresh.error)} without the {repeats}"
    if metric == "rmse":
        return f"Root mean squared error {error} on {rows}. Always guessing the mean: {guess}."
    return f"{error} wrong on {rows}. Always guessing the commonest class: {guess} wrong."
