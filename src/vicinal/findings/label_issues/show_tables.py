"""The first few rows of each kind, with their cells or pictures and their neighbors."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

import numpy as np
from PIL import Image

from vicinal.data.dataset import UNNAMED_DATA, UNNAMED_TEST_DATA, Label, readable_columns
from vicinal.data.pictures.files import picture_shape
from vicinal.findings.label_issues.records import Conflict, Doubt, Outlier, Review, Row
from vicinal.findings.label_issues.show_export import features_of
from vicinal.model.fitted import Fitted
from vicinal.render.charts import label
from vicinal.render.page.content import Cell, Picture, Table

_MOST_ROWS, _MOST_COLUMNS, _MOST_COPIES = 8, 6, 4
_LONGEST_CELL, _LONGEST_TEXT, _LONGEST_PATH = 24, 120, 40
_SIDE = 64
_WITHOUT_LINES = {".parquet", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".json"}


@dataclass(frozen=True)
class Tables:
    record: Review
    fitted: Fitted

    def of_doubts(self, title: str, doubts: Sequence[Doubt], *, folded: bool = False) -> Table:
        shown = doubts[:_MOST_ROWS]
        header = ["Label" if self.fitted.schema.target.classes else "Target", "Suggested"]
        cells: list[list[Cell]] = [
            [_written(each.row.target), _written(each.suggestion), self._beside(each.neighbors)]
            for each in shown
        ]
        rows = [each.row for each in shown]
        caption = _caption(title, len(doubts))
        return self._table(caption, rows, [*header, "Neighbors"], cells, folded=folded)

    def of_conflicts(self, conflicts: Sequence[Conflict]) -> Table:
        shown = conflicts[:_MOST_ROWS]
        cells: list[list[Cell]] = []
        for each in shown:
            first, *others = each.rows
            others.sort(key=lambda row: row.target == first.target)
            copies = self._beside(others[:_MOST_COPIES])
            cells.append([_written(first.target), f"{len(others):,}", copies])
        header = ["Label" if self.fitted.schema.target.classes else "Target", "Copies", "Such as"]
        caption = _caption("Conflicting copies", len(conflicts))
        return self._table(caption, [each.rows[0] for each in shown], header, cells)

    def of_outliers(self, outliers: Sequence[Outlier]) -> Table:
        shown = outliers[:_MOST_ROWS]
        cells: list[list[Cell]] = [
            [_written(each.row.target), self._oddity(each), self._beside(each.neighbors)]
            for each in shown
        ]
        header = ["Label" if self.fitted.schema.target.classes else "Target", "What is odd"]
        caption = _caption("Outliers", len(outliers))
        return self._table(caption, [each.row for each in shown], [*header, "Neighbors"], cells)

    def _table(
        self,
        caption: str,
        rows: list[Row],
        header: list[str],
        cells: list[list[Cell]],
        *,
        folded: bool = False,
    ) -> Table:
        schema = self.fitted.schema
        places = [self._place(row) + " (test)" * (row.part == "test") for row in rows]
        if self._are_pictures:
            lines = [
                [[self._picture(row, place)], *line]
                for row, place, line in zip(rows, places, cells, strict=True)
            ]
            return Table(caption, ["Picture", *header], lines, folded=folded)
        columns = readable_columns(features_of(rows, self.fitted), schema)
        names = self._telling_columns if len(columns) > _MOST_COLUMNS else list(columns)
        if len(names) < len(columns):
            caption += f", with {len(names)} of the {len(columns):,} columns"
        texts = {each.name for each in schema.texts}
        lines = [
            [place, *line, *(_cell(columns[name][i], name in texts) for name in names)]
            for i, (place, line) in enumerate(zip(places, cells, strict=True))
        ]
        numbers, start = {each.name for each in schema.numbers}, 1 + len(header)
        numeric = [i for i, name in enumerate(names, start) if name in numbers]
        headings = [label(name if schema.has_header else f"Column {name}") for name in names]
        return Table(caption, ["Where", *header, *headings], lines, numeric, folded)

    @cached_property
    def _telling_columns(self) -> list[str]:
        """Those that weigh most in the distance."""
        shares = self.fitted.column_shares
        return sorted(self.fitted.schema.used, key=lambda name: -shares.get(name, 0))[
            :_MOST_COLUMNS
        ]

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

    def _beside(self, rows: Sequence[Row]) -> Cell:
        if self._are_pictures:
            return [self._picture(r, f"{_written(r.target)}: {self._place(r)}") for r in rows]
        return "; ".join(f"{_written(row.target)} ({self._place(row)})" for row in rows)

    def _place(self, row: Row) -> str:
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

    def _picture(self, row: Row, caption: str) -> Picture:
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


def _caption(title: str, count: int) -> str:
    return title if count <= _MOST_ROWS else f"{title}: the first {_MOST_ROWS} of {count:,}"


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
