"""Rows to review, in words and tables."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

import numpy as np
from PIL import Image

from vicinal.base.wording import counted
from vicinal.data.dataset import UNNAMED_DATA, UNNAMED_TEST_DATA, Label, readable_columns
from vicinal.data.pictures.files import picture_shape
from vicinal.findings.finding import Finding
from vicinal.findings.label_issues.export import features_of
from vicinal.findings.label_issues.labels import LabelIssue
from vicinal.findings.label_issues.measure import METHOD, Conflict, Review, rows_to_review
from vicinal.findings.label_issues.neighborhoods import RowReference
from vicinal.findings.label_issues.outliers import Outlier
from vicinal.findings.wording import because, unit_of
from vicinal.model.fitted import Fitted
from vicinal.render.charts import as_image, label, pixel_range
from vicinal.render.page.content import Block, Cell, Picture, Statement, TableBlock
from vicinal.render.text import in_words, path_end

Flagged = LabelIssue | Conflict | Outlier

# Each list of a `Review`, with what its entries are called and what they mean.
_KINDS = {
    "probably_wrong": (
        "Probably wrong labels",
        "Similar {unit}s have another label, more consistently than overlap between the classes "
        "explains. Check the source before changing any, since a true exception looks the same.",
    ),
    "ambiguous": (
        "Ambiguous labels",
        "Similar {unit}s mostly have another label, but overlap between the classes may explain "
        "that. This alone is no reason to change a label.",
    ),
    "far_targets": (
        "Targets far from their neighbors",
        "Each may be a mistake, such as a wrong unit, or a true extreme.",
    ),
    "conflicts": (
        "Sets of conflicting duplicates",
        "If a set is one case entered again, at least one of its targets is wrong.",
    ),
    "outliers": ("Outliers", "A {unit} that is unlike the others need not be a mistake."),
}
_MOST_ROWS, _MOST_COLUMNS, _MOST_DUPLICATES = 8, 6, 4
_LONGEST_CELL, _LONGEST_TEXT, _LONGEST_PATH = 24, 120, 40
_SIDE = 64
_WITHOUT_LINES = {".parquet", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".json"}


def advice(record: Review, fitted: Fitted) -> list[str]:
    counts = {
        "probably wrong label": len(record.probably_wrong),
        "unusual target": len(record.far_targets),
        "conflicting duplicate set": len(record.conflicts),
    }
    things = [counted(count, noun) for noun, count in counts.items() if count]
    section = f"{unit_of(fitted).capitalize()}s to review"
    return [f"Check {in_words(things)} (see {section})."] if things else []


def blocks(record: Review, fitted: Fitted, with_rows: bool) -> Iterator[Block]:
    unit, tables, kinds = unit_of(fitted), _Tables(record, fitted), ["conflicts", "outliers"]
    yield Statement(" ".join(_coverage(record, fitted)))
    if not record.withheld and record.unjudged < record.examined:
        has_classes = fitted.schema.target.classes
        kinds[:0] = ["probably_wrong", "ambiguous"] if has_classes else ["far_targets"]
    for kind in kinds:
        (title, meaning), found = _KINDS[kind], getattr(record, kind)
        said = f"{len(found):,}. {meaning.format(unit=unit)}" if found else "none found."
        yield Statement(f"{title}: {said}", "Estimate")
        if with_rows and found:
            yield tables.of(title, found, folded=kind == "ambiguous")
    if record.test_differs:
        yield Statement(
            f"Test {unit}s contradict their neighbors far more often than training {unit}s do. "
            "Either the pattern differs there or their labels are worse. They count as ambiguous."
        )
    issues = (*record.probably_wrong, *record.ambiguous, *record.far_targets)
    if count := sum(each.row.part == "test" for each in issues):
        yield Statement(
            f"The suspect targets include those of {counted(count, f'test {unit}')}. Correcting "
            "only those and testing again makes the model look too good, since the wrong targets "
            f"that it agrees with stay. For a new guarantee, test on new {unit}s, or check every "
            f"test {unit} without seeing the model's prediction."
        )


def _coverage(record: Review, fitted: Fitted) -> Iterator[str]:
    unit = unit_of(fitted)
    if record.examined == record.rows or record.withheld:
        yield f"All {record.rows:,} training and test {unit}s were examined."
    else:
        yield (
            f"A sample of {record.examined:,} of the {record.rows:,} training and test {unit}s was "
            "compared with its neighbors, so there may be more to find."
        )
    if unused := fitted.provenance.unused_rows:
        yield f"That leaves out {counted(unused, unit)} that the split did not use."
    if record.withheld:
        yield f"No target was judged by its neighbors, {because(record.withheld, fitted)}."
    if record.unjudged:
        yield (
            f"{counted(record.unjudged, 'label')} could not be judged, since fewer than two other "
            f"training {unit}s have the same one. Such a label may be misspelled."
        )
    if natural := record.natural_conflicts:
        yield f"Targets differ in {counted(natural, 'set')} of rows that may be equal by chance."


@dataclass(frozen=True)
class _Tables:
    """The first few rows of each kind, with their cells or pictures and their neighbors."""

    record: Review
    fitted: Fitted

    def of(self, caption: str, found: Sequence[Flagged], *, folded: bool) -> TableBlock:
        schema, shown = self.fitted.schema, found[:_MOST_ROWS]
        rows = [each.rows[0] if isinstance(each, Conflict) else each.row for each in shown]
        places = [self._place(row) + " (test)" * (row.part == "test") for row in rows]
        cells = [
            {"Label" if schema.target.classes else "Target": _written(row.target)} | self._why(each)
            for row, each in zip(rows, shown, strict=True)
        ]
        caption += f": the first {_MOST_ROWS} of {len(found):,}" * (len(found) > _MOST_ROWS)
        if self._are_pictures:
            lines: list[list[Cell]] = [
                [[self._picture(row, place)], *line.values()]
                for row, place, line in zip(rows, places, cells, strict=True)
            ]
            return TableBlock(caption, ["Picture", *cells[0]], lines, folded=folded)
        columns = readable_columns(features_of(rows, self.fitted), schema)
        if len(names := list(columns)) > _MOST_COLUMNS:
            shares = self.fitted.column_shares
            names = sorted(names, key=lambda name: -shares.get(name, 0))[:_MOST_COLUMNS]
            caption += f", with {len(names)} of the {len(columns):,} columns"
        texts = {each.name for each in schema.texts}
        lines = [
            [place, *line.values(), *(_cell(columns[name][i], name in texts) for name in names)]
            for i, (place, line) in enumerate(zip(places, cells, strict=True))
        ]
        numbers, start = {each.name for each in schema.numbers}, 1 + len(cells[0])
        numeric = [i for i, name in enumerate(names, start) if name in numbers]
        headings = [label(name if schema.has_header else f"Column {name}") for name in names]
        return TableBlock(caption, ["Where", *cells[0], *headings], lines, numeric, folded)

    def _why(self, flagged: Flagged) -> dict[str, Cell]:
        """The cells that say why a row is listed, by heading."""
        if isinstance(flagged, Conflict):
            first, *others = flagged.rows
            others.sort(key=lambda row: row.target == first.target)
            examples = self._beside(others[:_MOST_DUPLICATES])
            return {"Duplicates": f"{len(others):,}", "Such as": examples}
        neighbors = self._beside(flagged.neighbors)
        if isinstance(flagged, Outlier):
            return {"What is unusual": self._unusual_part(flagged), "Neighbors": neighbors}
        return {"Suggested": _written(flagged.suggestion), "Neighbors": neighbors}

    def _unusual_part(self, outlier: Outlier) -> str:
        if outlier.column is None:
            far = outlier.reason == "distance"
            return "Far from its neighbors" if far else "High PCA reconstruction error"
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
            place = path_end(row.file, _LONGEST_PATH)
        else:
            is_file = source not in (UNNAMED_DATA, UNNAMED_TEST_DATA)
            is_text = is_file and PurePath(source).suffix.lower() not in _WITHOUT_LINES
            place = (
                f"{'line' if is_text and not self.fitted.schema.row_shape else 'row'} {row.line}"
            )
        apart = row.part == "test" and self.fitted.provenance.split == "file"
        return f"{label(PurePath(source).name)}, {place}" if apart else place

    @cached_property
    def _are_pictures(self) -> bool:
        schema = self.fitted.schema
        return schema.pictures or picture_shape(schema.row_shape or ()) is not None

    @cached_property
    def _pixel_range(self) -> tuple[float, float]:
        return pixel_range(self.fitted.training.features.numbers)

    def _picture(self, row: RowReference, caption: str) -> Picture:
        numbers, shape = features_of([row], self.fitted).numbers, self.fitted.schema.row_shape
        pixels = 255 * as_image(numbers, shape or (), *self._pixel_range)
        picture, stream = Image.fromarray(pixels.round().astype(np.uint8)), io.BytesIO()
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
    "review",
    "{unit}s to review",
    rows_to_review,
    blocks,
    METHOD,
    advice=advice,
    urgency=5,
    subject="vote",
)
