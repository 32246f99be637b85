"""All findings about one model."""

from dataclasses import dataclass

from vicinal.diagnosis.best_error import BestError, best_possible
from vicinal.diagnosis.column_weights import ColumnWeights, weigh_columns
from vicinal.diagnosis.confusion import Confusion, class_errors
from vicinal.diagnosis.dimension import Dimension, measure_dimension
from vicinal.diagnosis.learning_curve import LearningCurve, learning_curve
from vicinal.diagnosis.neighbor_count import ErrorAgainstK, error_against_k
from vicinal.diagnosis.residuals import Residuals, study_residuals
from vicinal.diagnosis.review import Review, rows_to_review
from vicinal.diagnosis.rivals import Rivals, compare_models
from vicinal.diagnosis.study import Study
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
