"""Rows to review, in words."""

from collections.abc import Iterator, Sequence

from vicinal.base.wording import counted, percent
from vicinal.findings.label_issues.records import Doubt, Review
from vicinal.findings.label_issues.show_tables import Tables
from vicinal.model.fitted import Fitted
from vicinal.render.charts import label
from vicinal.render.page.content import Block, Method, Section, Statement

_WITHHELD = {
    "too_few_rows": "There are too few separate {unit}s to judge a target by its neighbors.",
    "groups_unknown": "No target was judged, since this model's file does not say which rows "
    "share a group. Fit it again to have them judged.",
}
_ON_LABELS = (
    "Each label is compared with up to 100 nearest training {unit}s, outside its own group and "
    "copies. A label is modeled as following their votes, or as a slip that ignores them, and both "
    "parts are fitted by maximum likelihood. The likeliest slips are listed as probably wrong, "
    "as long as about 90% of the list is expected to be. It is ambiguous if "
    "the neighbors give another label at least twice its chance. A true exception looks just like "
    "a slip, and a mistake that the neighbors share is not seen."
)
_ON_VALUES = (
    "Each target is compared with the median of its 10 nearest training {unit}s, outside its own "
    "group and copies. It is far if it misses by at least 8 times the usual miss there, lies "
    "beyond an exponential tail fitted to all misses, and fewer than 3 of 30 neighbors have a like "
    "target. Noise with heavy tails gives such targets too."
)
_ON_THE_REST = (
    "Equal rows are taken for natural repeats, and not for copies, if the table is coarse, if "
    "there are 15 or more, or if their values are common and another row nearly equals them. "
    "An outlier lies "
    "well beyond the fitted tail of a column, of the distances to the second neighbor or, for "
    "pictures and embeddings, of what the principal components miss."
)


def section(record: Review, fitted: Fitted, with_rows: bool) -> Section:
    unit, tables = fitted.evaluation.guarantee.unit, Tables(record, fitted)
    classes = fitted.schema.target.classes
    blocks: list[Block] = [Statement(_scope(record, fitted, unit))]
    if record.withheld:
        blocks.append(Statement(_WITHHELD[record.withheld].format(unit=unit)))
    elif not classes:
        blocks.append(Statement(_far_targets(record, unit), "Estimate"))
    elif record.unjudged < record.examined:
        blocks.append(Statement(_wrong_labels(record, unit), "Estimate"))
    if with_rows and record.probably_wrong:
        blocks.append(tables.of_doubts("Probably wrong labels", record.probably_wrong))
    if with_rows and record.far_targets:
        blocks.append(tables.of_doubts("Far targets", record.far_targets))
    if record.ambiguous:
        blocks.append(Statement(_ambiguous(record, unit), "Estimate"))
        if with_rows:
            blocks.append(tables.of_doubts("Ambiguous labels", record.ambiguous, folded=True))
    if warning := _test_warning(record, unit):
        blocks.append(Statement(warning))
    blocks.append(Statement(" ".join(_conflicts(record, unit, "label" if classes else "target"))))
    if with_rows and record.conflicts:
        blocks.append(tables.of_conflicts(record.conflicts))
    blocks.append(Statement(_outliers(record, fitted, unit)))
    if with_rows and record.outliers:
        blocks.append(tables.of_outliers(record.outliers))
    method = [(_ON_LABELS if classes else _ON_VALUES).format(unit=unit), _ON_THE_REST]
    return Section("review", f"{unit.capitalize()}s to review", [*blocks, Method(method)])


def advice(record: Review, fitted: Fitted) -> list[str]:
    unit, things = fitted.evaluation.guarantee.unit, []
    if wrong := len(record.probably_wrong):
        things.append(f"{counted(wrong, 'label')} that {_be(wrong)} probably wrong")
    if far := len(record.far_targets):
        things.append(f"{counted(far, 'target')} far from those of similar {unit}s")
    if record.conflicts:
        things.append(f"{counted(len(record.conflicts), 'set')} of conflicting copies")
    if not things:
        return []
    return [f"Check {' and '.join(things)} (see {unit.capitalize()}s to review)."]


def _scope(record: Review, fitted: Fitted, unit: str) -> str:
    if record.examined == record.rows or record.withheld:
        text = f"All {record.rows:,} training and test {unit}s were examined."
    else:
        text = (
            f"A sample of {record.examined:,} of the {record.rows:,} training and test {unit}s was "
            "compared with its neighbors, so there may be more to find. All were searched for "
            "conflicting copies."
        )
    if unused := fitted.provenance.unused_rows:
        text += f" That leaves out {counted(unused, unit)} that the split did not use."
    if count := record.unjudged:
        text += (
            f" {counted(count, 'label')} could not be judged, since fewer than two other training "
            f"{unit}s have the same one. Such a label may be misspelled."
        )
    return text


def _wrong_labels(record: Review, unit: str) -> str:
    if not (count := len(record.probably_wrong)):
        hidden = " Where classes overlap, a wrong label cannot be told from a surprising one."
        return "No label stands out as probably wrong." + hidden * bool(record.ambiguous)
    return (
        f"{_share(record.probably_wrong, record, 'label')} {_be(count)} probably wrong: similar "
        f"{unit}s have another label, more consistently than overlap between the classes explains. "
        "Check the source before changing any, since a true exception looks the same."
    )


def _ambiguous(record: Review, unit: str) -> str:
    count = len(record.ambiguous)
    text = (
        f"{_share(record.ambiguous, record, 'label')} {_be(count)} ambiguous: similar {unit}s "
        "mostly have another label, but overlap between the classes may explain that. "
        "This alone is no reason to change a label."
    )
    if record.test_differs:
        text += (
            f" Test {unit}s contradict their neighbors far more often than training {unit}s do. "
            "Either the pattern differs there or their labels are worse, so they are counted here."
        )
    return text


def _far_targets(record: Review, unit: str) -> str:
    if not (count := len(record.far_targets)):
        return f"No target is unusually far from those of similar {unit}s."
    return (
        f"{_share(record.far_targets, record, 'target')} {_be(count)} far from those of similar "
        f"{unit}s. That may be a slip, such as a wrong unit, or a true extreme."
    )


def _test_warning(record: Review, unit: str) -> str:
    doubts = (*record.probably_wrong, *record.ambiguous, *record.far_targets)
    if not (count := sum(each.row.part == "test" for each in doubts)):
        return ""
    return (
        f"Test {unit}s account for {count:,} of these. Correcting or removing only the ones that "
        "the model disagrees with, and testing again, flatters it: the mistakes that it agrees "
        f"with stay. For a new guarantee, test on fresh {unit}s, or check every test {unit} "
        "without seeing the model's answer."
    )


def _conflicts(record: Review, unit: str, noun: str) -> Iterator[str]:
    copies = "copies of a picture" if unit == "picture" else "equal rows"
    if count := len(record.conflicts):
        rows = sum(len(each.rows) for each in record.conflicts)
        yield (
            f"In {counted(count, 'set')} of {copies} ({rows:,} {unit}s), the {noun}s differ. If a "
            f"set is one case entered again, at least one of its {noun}s is wrong."
        )
    if natural := record.natural_conflicts:
        yield (
            f"In {counted(natural, 'other set' if count else 'set')} of equal rows, the {noun}s "
            "differ, but such rows can be equal by chance, so that is no sign of a mistake."
        )
    if not count and not natural:
        yield f"No {copies} have different {noun}s."


def _outliers(record: Review, fitted: Fitted, unit: str) -> str:
    if not (count := len(record.outliers)):
        return f"No {unit} stands out as an outlier."
    text = f"{counted(count, unit)} {_be(count)} far from the others, which need not be a mistake."
    columns = [each.column for each in record.outliers if each.column]
    if not columns:
        return text
    column = max(dict.fromkeys(columns), key=columns.count)
    share = "" if columns.count(column) == count else f" for {columns.count(column):,} of them"
    name = f'"{label(column)}"' if fitted.schema.has_header else column
    return f"{text} Column {name} is the cause{share}."


def _share(doubts: Sequence[Doubt], record: Review, noun: str) -> str:
    return f"{counted(len(doubts), noun)} ({percent(len(doubts) / record.examined)})"


def _be(count: int) -> str:
    return "is" if count == 1 else "are"
