"""All findings about one model."""

from dataclasses import dataclass

from vicinal.findings.baselines.measure import Rivals, compare_models
from vicinal.findings.best_error.measure import best_possible
from vicinal.findings.best_error.records import BestError
from vicinal.findings.choice_of_k.measure import ErrorAgainstK, error_against_k
from vicinal.findings.column_weights.measure import ColumnWeights, weigh_columns
from vicinal.findings.confusion.measure import Confusion, class_errors
from vicinal.findings.dimension.measure import Dimension, measure_dimension
from vicinal.findings.label_issues.measure import rows_to_review
from vicinal.findings.label_issues.records import Review
from vicinal.findings.learning_curve.measure import LearningCurve, learning_curve
from vicinal.findings.residuals.measure import Residuals, study_residuals
from vicinal.findings.study import Study
from vicinal.model.fitted import Fitted


@dataclass(frozen=True)
class Findings:
    """In the order of the page. One that does not apply to the task or the data is None."""

    rivals: Rivals
    best_error: BestError
    learning_curve: LearningCurve
    confusion: Confusion | None
    residuals: Residuals | None
    review: Review
    column_weights: ColumnWeights | None
    neighbor_count: ErrorAgainstK
    dimension: Dimension


def examine(fitted: Fitted, goal: float | None) -> Findings:
    study = Study(fitted)
    rivals = compare_models(study)
    return Findings(
        rivals,
        best_possible(study, rivals, goal),
        learning_curve(study),
        class_errors(study),
        study_residuals(study),
        rows_to_review(study),
        weigh_columns(study),
        error_against_k(study),
        measure_dimension(study),
    )
