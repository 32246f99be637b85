"""Rows to review, in words and tables."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import PurePath

import numpy as np
from PIL import Image

from vicinal.base.wording import counted, percent
from vicinal.data.dataset import UNNAMED_DATA, UNNAMED_TEST_DATA, Label, readable_columns
from vicinal.data.pictures.files import picture_shape
from vicinal.findings.finding import Finding
from vicinal.findings.label_issues.export import features_of
from vicinal.findings.label_issues.labels import LabelIssue
from vicinal.findings.label_issues.measure import Review, rows_to_review
from vicinal.findings.label_issues.neighborhoods import RowReference
from vicinal.findings.label_issues.outliers import Outlier
from vicinal.model.fitted import Fitted
from vicinal.render.charts import label
from vicinal.render.page.content import Block, Cell, Method, Picture, Statement, TableBlock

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
    "An outlier lies well beyond the fitted tail of a column, of the distances to the second "
    "neighbor or, for pictures and embeddings, of what the principal components miss."
)
_MOST_ROWS, _MOST_COLUMNS, _MOST_DUPLICATES = 8, 6, 4
_LONGEST_CELL, _LONGEST_TEXT, _LONGEST_PATH = 24, 120, 40
_SIDE = 64
_WITHOUT_LINES = {".parquet", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".json"}


def blocks(record: Review, fitted: Fitted, with_rows: bool) -> Iterator[Block]:
    unit, tables = fitted.evaluation.guarantee.unit, _Tables(record, fitted)
    classes = fitted.schema.target.classes
    yield Statement(_scope(record, fitted, unit))
    if record.withheld:
        yield Statement(_WITHHELD[record.withheld].format(unit=unit))
    elif not classes:
        yield Statement(_far_targets(record, unit), "Estimate")
    elif record.unjudged < record.examined:
        yield Statement(_wrong_labels(record, unit), "Estimate")
    if with_rows and record.probably_wrong:
        yield tables.of_issues("Probably wrong labels", record.probably_wrong)
    if with_rows and record.far_targets:
        yield tables.of_issues("Far targets", record.far_targets)
    if record.ambiguous:
        yield Statement(_ambiguous(record, unit), "Estimate")
        if with_rows:
            yield replace(tables.of_issues("Ambiguous labels", record.ambiguous), folded=True)
    if warning := _test_warning(record, unit):
        yield Statement(warning)
    yield Statement(" ".join(_conflicts(record, unit, "label" if classes else "target")))
    if with_rows and record.conflicts:
        yield tables.of_conflicts()
    yield Statement(_outliers(record, fitted, unit))
    if with_rows and record.outliers:
        yield tables.of_outliers()
    yield Method([(_ON_LABELS if classes else _ON_VALUES).format(unit=unit), _ON_THE_REST])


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
    issues = (*record.probably_wrong, *record.ambiguous, *record.far_targets)
    if not (count := sum(each.row.part == "test" for each in issues)):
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


def _share(issues: Sequence[LabelIssue], record: Review, noun: str) -> str:
    return f"{counted(len(issues), noun)} ({percent(len(issues) / record.examined)})"


def _be(count: int) -> str:
    return "is" if count == 1 else "are"


@dataclass(frozen=True)
class _Tables:
    """The first few rows of each kind, with their cells or pictures and their neighbors."""

    record: Review
    fitted: Fitted

    def of_issues(self, title: str, issues: Sequence[LabelIssue]) -> TableBlock:
        entries = ((e.row, _written(e.suggestion), self._beside(e.neighbors)) for e in issues)
        return self._table(title, len(issues), ("Suggested", "Neighbors"), entries)

    def of_conflicts(self) -> TableBlock:
        def entry(first: RowReference, *others: RowReference) -> tuple[RowReference, str, Cell]:
            differing_first = sorted(others, key=lambda row: row.target == first.target)
            return first, f"{len(others):,}", self._beside(differing_first[:_MOST_DUPLICATES])

        conflicts = self.record.conflicts
        entries = (entry(*each.rows) for each in conflicts)
        return self._table("Conflicting copies", len(conflicts), ("Copies", "Such as"), entries)

    def of_outliers(self) -> TableBlock:
        outliers = self.record.outliers
        entries = ((e.row, self._oddity(e), self._beside(e.neighbors)) for e in outliers)
        return self._table("Outliers", len(outliers), ("What is odd", "Neighbors"), entries)

    def _table(
        self,
        caption: str,
        count: int,
        about: Sequence[str],
        entries: Iterable[tuple[RowReference, str, Cell]],
    ) -> TableBlock:
        """An entry is a row and two cells, which stand under the headings `about`."""
        schema, shown = self.fitted.schema, list(islice(entries, _MOST_ROWS))
        rows = [row for row, _, _ in shown]
        cells: list[list[Cell]] = [[_written(row.target), note, near] for row, note, near in shown]
        header = ["Label" if schema.target.classes else "Target", *about]
        caption += f": the first {_MOST_ROWS} of {count:,}" * (count > _MOST_ROWS)
        places = [self._place(row) + " (test)" * (row.part == "test") for row in rows]
        if self._are_pictures:
            lines = [
                [[self._picture(row, place)], *line]
                for row, place, line in zip(rows, places, cells, strict=True)
            ]
            return TableBlock(caption, ["Picture", *header], lines)
        columns = readable_columns(features_of(rows, self.fitted), schema)
        if len(names := list(columns)) > _MOST_COLUMNS:
            shares = self.fitted.column_shares
            names = sorted(names, key=lambda name: -shares.get(name, 0))[:_MOST_COLUMNS]
            caption += f", with {len(names)} of the {len(columns):,} columns"
        texts = {each.name for each in schema.texts}
        lines = [
            [place, *line, *(_cell(columns[name][i], name in texts) for name in names)]
            for i, (place, line) in enumerate(zip(places, cells, strict=True))
        ]
        numbers, start = {each.name for each in schema.numbers}, 1 + len(header)
        numeric = [i for i, name in enumerate(names, start) if name in numbers]
        headings = [label(name if schema.has_header else f"Column {name}") for name in names]
        return TableBlock(caption, ["Where", *header, *headings], lines, numeric)

    def _oddity(self, outlier: Outlier) -> str:
        if outlier.column is None:
            far = outlier.reason == "distance"
            return "Far from its neighbors" if far else "Unlike the usual patterns"
        schema, features = self.fitted.schema, features_of([outlier.row], self.fitted)
        if schema.row_shape is None:
            value = readable_columns(features, schema)[outlier.column][0]
        else:
            value = float(features.numbers[0, int(outlier.column) - 1])
        name = label(outlier.column if schema.has_header else f"Column {outlier.column}")
        how = "far from the rest" if outlier.reason == "cell" else "which sets it apart"
        return f"{name} is {_cell(value, False) or 'blank'}, {how}"

    def _beside(self, rows: Sequence[RowReference]) -> Cell:
        if self._are_pictures:
            return [self._picture(r, f"{_written(r.target)}: {self._place(r)}") for r in rows]
        return "; ".join(f"{_written(row.target)} ({self._place(row)})" for row in rows)

    def _place(self, row: RowReference) -> str:
        source = self.record.test_source if row.part == "test" else self.record.source
        if row.file is not None:
            # A path's end tells it from the others.
            cut = len(row.file) > _LONGEST_PATH
            place = "\N{HORIZONTAL ELLIPSIS}" * cut + label(row.file[-_LONGEST_PATH:], 200)
        else:
            in_memory = source in (UNNAMED_DATA, UNNAMED_TEST_DATA)
            counted = in_memory or bool(self.fitted.schema.row_shape)
            counted = counted or PurePath(source).suffix.lower() in _WITHOUT_LINES
            place = f"{'row' if counted else 'line'} {row.line}"
        apart = row.part == "test" and self.fitted.provenance.split == "file"
        return f"{label(PurePath(source).name)}, {place}" if apart else place

    @cached_property
    def _are_pictures(self) -> bool:
        schema = self.fitted.schema
        return schema.pictures or picture_shape(schema.row_shape or ()) is not None

    @cached_property
    def _black_and_white(self) -> tuple[float, float]:
        """An array's pixels may be on any scale, such as 0 to 16."""
        sample = np.nan_to_num(self.fitted.training.features.numbers[:1000])
        if self.fitted.schema.pictures:
            return 0, 255
        black, white = float(sample.min()), float(sample.max())
        return black, white if white > black else black + 1

    def _picture(self, row: RowReference, caption: str) -> Picture:
        black, white = self._black_and_white
        numbers = features_of([row], self.fitted).numbers.astype(np.float64)
        shares = np.nan_to_num((numbers - black) / (white - black)).clip(0, 1)
        pixels = (255 * shares).round().astype(np.uint8).reshape(self.fitted.schema.row_shape or ())
        if pixels.ndim == 3:
            pixels = pixels if pixels.shape[2] in (1, 3) else np.moveaxis(pixels, 0, 2)
            pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels
        picture, stream = Image.fromarray(pixels), io.BytesIO()
        scale = _SIDE / max(picture.size)
        width, height = (max(1, round(side * scale)) for side in picture.size)
        method = Image.Resampling.NEAREST if scale >= 2 else Image.Resampling.LANCZOS
        picture.resize((width, height), method).save(stream, "JPEG", quality=80, optimize=True)
        return Picture(stream.getvalue(), caption)


def _written(target: Label | None) -> str:
    if isinstance(target, float):
        return f"{target:,.15g}" if target.is_integer() else f"{target:,.7g}"
    return "an unknown label" if target is None else _cell(target, False)


def _cell(value: object, is_text: bool) -> str:
    if not isinstance(value, float | np.floating):
        return label(" ".join(str(value).split()), _LONGEST_TEXT if is_text else _LONGEST_CELL)
    if np.isnan(value):
        return ""
    # Whole numbers stay as they are in the file, where they will be looked up.
    return f"{value:.15g}" if float(value).is_integer() else f"{value:.7g}"


FINDING = Finding(
    "review", "{unit}s to review", rows_to_review, blocks, advice=advice, urgency=5, subject="vote"
)
