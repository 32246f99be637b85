"""The list of findings, in the order of the page. A new finding needs its folder and one entry."""

from typing import Any

from vicinal.findings.baselines import show as baselines
from vicinal.findings.best_error import show as best_error
from vicinal.findings.choice_of_k import show as choice_of_k
from vicinal.findings.column_weights import show as column_weights
from vicinal.findings.confusion import show as confusion
from vicinal.findings.context import ReportContext
from vicinal.findings.dimension import show as dimension
from vicinal.findings.finding import Finding, Records
from vicinal.findings.label_issues import show as label_issues
from vicinal.findings.learning_curve import show as learning_curve
from vicinal.findings.ranking import show as ranking
from vicinal.findings.residuals import show as residuals
from vicinal.model.fitted import Fitted

FINDINGS: tuple[Finding[Any], ...] = (
    ranking.FINDING,
    baselines.FINDING,
    best_error.FINDING,
    learning_curve.FINDING,
    confusion.FINDING,
    residuals.FINDING,
    label_issues.FINDING,
    column_weights.FINDING,
    choice_of_k.FINDING,
    dimension.FINDING,
)


def measure_findings(fitted: Fitted, goal: float | None) -> Records:
    context = ReportContext(fitted, goal)
    return {finding: finding.record(context) for finding in FINDINGS}
