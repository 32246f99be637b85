"""Rows to review: doubtful targets, conflicting copies and outliers."""

from typing import Literal

from vicinal.base import progress
from vicinal.findings.label_issues.conflicts import find_conflicts
from vicinal.findings.label_issues.doubts import Doubts, doubted_labels, far_targets
from vicinal.findings.label_issues.outliers import find_outliers
from vicinal.findings.label_issues.records import Conflict, Doubt, Outlier, Review, Row
from vicinal.findings.label_issues.survey import Survey, survey_of
from vicinal.findings.study import Study

__all__ = ["Conflict", "Doubt", "Outlier", "Review", "Row", "rows_to_review"]

_FEWEST_NEIGHBORS = 20


def rows_to_review(study: Study) -> Review:
    """Search the training and test rows alike. Neighbors are always training rows."""
    fitted = study.fitted
    with progress.task("Looking for rows to review"):
        survey, doubts = survey_of(study), Doubts()
        if not (withheld := _obstacle(study, survey)):
            classes = fitted.schema.target.classes
            doubts = doubted_labels(survey, study.rng()) if classes else far_targets(survey)
        conflicts, natural_conflicts = find_conflicts(survey)
        return Review(
            source=fitted.provenance.source,
            test_source=fitted.provenance.test_source,
            rows=len(survey.rows),
            examined=len(survey.examined),
            conflicts=conflicts,
            natural_conflicts=natural_conflicts,
            outliers=find_outliers(survey),
            withheld=withheld,
            **doubts._asdict(),
        )


def _obstacle(study: Study, survey: Survey) -> Literal["too_few_rows", "groups_unknown"] | None:
    if study.fitted.provenance.group is not None and study.fitted.groups_unknown:
        return "groups_unknown"
    return "too_few_rows" if min(survey.indices.shape) < _FEWEST_NEIGHBORS else None
