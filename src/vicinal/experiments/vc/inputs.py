"""Hypothesis classes and points from names, typed text and files, none of which runs code."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal import theory
from vicinal.base.errors import InputError
from vicinal.base.wording import option
from vicinal.data.options import GUESSED, FileFormat, Kind
from vicinal.theory.classes.points import check_point_count, label_of

_OF_FIXED_DIMENSION = {
    "positive-rays": theory.PositiveRays,
    "rays": theory.Rays,
    "intervals": theory.Intervals,
    "half-planes": theory.HalfSpaces,
    "rectangles": theory.Rectangles,
    "convex-sets": theory.ConvexSets,
}
_HALF_SPACES = ("half-spaces", "perceptron")
_CLASSIFIERS = ("logistic", "linear-svm", "rbf-svm", "stump", "tree", "1-nn")


def named_class(name: str, dimension: int | None = None, seed: int = 0) -> theory.HypothesisClass:
    """Make a class from its command-line name. `dimension` is for those without one: default 2."""
    known = [*_OF_FIXED_DIMENSION, *_HALF_SPACES, *_CLASSIFIERS]
    found = {_name_key(each): each for each in known}.get(_name_key(name))
    if found is None:
        raise InputError(f"There is no class {name!r}. Give one of: {', '.join(known)}.")
    if found in _OF_FIXED_DIMENSION:
        return _OF_FIXED_DIMENSION[found]()
    if found in _HALF_SPACES:
        return theory.HalfSpaces(dimension or 2)
    return theory.ClassifierClass(_classifier(found), dimension or 2, seed)


def usual_classes() -> list[theory.HypothesisClass]:
    return [make() for make in _OF_FIXED_DIMENSION.values()]


def typed_points(text: str, on_a_line: bool = False) -> list[list[str]]:
    """Split "0,0 1,0", "(0, 0), (1, 0)" or "0 0; 1 0". On a line, "1, 2, 3" is three points."""
    text = text.replace("\N{MINUS SIGN}", "-").strip(" ,;\t\n")
    bracketed = r"[(\[]([^()\[\]]*)[)\]]"
    groups = re.findall(bracketed, text)
    if groups and re.sub(bracketed, "", text).strip("()[],; \t\n"):
        raise InputError('Put all the points in brackets, or none, as in "0,0 1,0 0,1".')
    if not groups and re.search("[;\n]", text):
        groups = re.split(r"[;\n]+", text)
    elif not groups:
        groups = re.sub(r"\s*,\s*", ",", text).split()
        if len(groups) == 1 and re.search(r"\S,\S", text):
            groups = re.split(r",\s+", text)
    points = [re.split(r"\s*,\s*|\s+", group.strip()) for group in groups]
    return [[cell] for cell in points[0]] if on_a_line and len(points) == 1 else points


def random_points(count: int, dimension: int, seed: int) -> NDArray[np.float64]:
    """Draw points in the unit cube, from left to right, with short decimals and no ties."""
    check_point_count(count, dimension)
    steps = 10 ** len(str(count**2 * 10))
    rng = np.random.default_rng(seed)
    axes = [rng.choice(steps, count, replace=False) for _ in range(dimension)]
    return np.array([np.sort(axes[0]), *axes[1:]]).T / steps


def file_points(
    path: Path, drop: Sequence[str], file_format: FileFormat, notes: list[str]
) -> NDArray[Any]:
    """Read a point from each row of a table, and add the reader's remarks to `notes`."""
    from vicinal.data.columns.identifiers import is_identifier_heading
    from vicinal.data.columns.numbers import read_numbers
    from vicinal.data.formats.detect import open_source
    from vicinal.data.options import Expected
    from vicinal.data.points import read_points
    from vicinal.data.spelling import name_key
    from vicinal.data.table import Table

    # For a model, a column that counts 1, 2, 3 is an id. Here it is a coordinate, unless its
    # heading says otherwise.
    source = open_source(path, str(path), file_format, Expected())
    columns = source.columns if isinstance(source, Table) else ()
    ids = [c.name for c in columns if is_identifier_heading(c.name) or c.name == "unnamed 1"]
    kinds: dict[str, Kind] = {c.name: "number" for c in columns if read_numbers(c).share() >= 0.5}
    unwanted = {*map(name_key, [*drop, *ids])}
    kinds = {name: kind for name, kind in kinds.items() if name_key(name) not in unwanted}
    remarks: list[str] = []
    points = read_points(path, [*drop, *ids], kinds, file_format, remarks)
    for name in ids:
        asked, why = f"{name!r} (as asked)", f"{name!r} (identifier)"
        remarks = [remark.replace(asked, why) for remark in remarks]
    notes += remarks
    if points.schema.categories:
        raise InputError(
            f"{path}: column {points.schema.categories[0].name!r} does not hold numbers. "
            f"Leave it out with {option('drop')}."
        )
    if missing := points.first_missing():
        raise InputError(f"{missing}. Give every coordinate of every point.")
    return points.values


def read_finite_class(
    path: str | os.PathLike[str], file_format: FileFormat = GUESSED
) -> theory.FiniteClass:
    """Read a finite class from a table with a row for each hypothesis and a column for each point.

    The file at `path` is a CSV or any other table of 1 and 0, 1 and -1, + and -, yes and no, or
    true and false. A first row may name the points, which are otherwise 1, 2, 3, ..., and a first
    column may name the hypotheses. `file_format` overrides what is guessed about the file.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     _ = Path(folder, "rules.csv").write_text("rule,a,b\\nnone,0,0\\nfirst,1,0\\n")
    ...     read_finite_class(Path(folder, "rules.csv")).dichotomies()[1]
    Dichotomy(labels=(1, 0), hypothesis=first)
    """
    from vicinal.data.formats.detect import open_source
    from vicinal.data.options import Expected
    from vicinal.data.table import Table

    def read(header: bool | None) -> Table:
        source = open_source(path, str(path), replace(file_format, header=header), Expected())
        return source.as_table()

    table = read(bool(file_format.header))
    if file_format.header is None and not table.has_header and table.origin.written:
        first = [str(cells.values[0]) for cells in table.columns]
        if _are_names(first[1:] or first) or (len(first) > 2 and _counts_up(first)):
            table = read(True)
    columns, names = table.columns, None
    leading = columns[0].texts().tolist()
    unnamed = table.has_header and columns[0].name == "unnamed 1"
    if len(columns) > 1 and (unnamed or _are_names(leading)):
        columns, names = columns[1:], leading
    for cells in columns:
        texts = cells.texts().tolist()
        if invalid := {text for text in set(texts) if label_of(text) is None}:
            raise InputError(f"{cells.cite(min(map(texts.index, invalid)))}. Give 1 or 0.")
    headings = [cells.name for cells in columns]
    return theory.FiniteClass(
        np.array([cells.texts().tolist() for cells in columns]).T,
        headings if table.has_header else range(1, len(columns) + 1),
        names,
        Path(path).name,
    )


def _are_names(texts: list[str]) -> bool:
    """Names either include no labels or are consecutive numbers. A mixture is refused later."""
    no_labels = any(texts) and all(label_of(text) is None for text in texts)
    return no_labels or (len(texts) > 1 and _counts_up(texts))


def _counts_up(texts: list[str]) -> bool:
    runs = ([str(start + i) for i in range(len(texts))] for start in (0, 1))
    return texts in runs and "2" in texts


def _name_key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold()).removesuffix("s")


def _classifier(name: str) -> Any:
    from sklearn.linear_model import LogisticRegression
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.svm import SVC
    from sklearn.tree import DecisionTreeClassifier

    return {
        "1-nn": KNeighborsClassifier(n_neighbors=1),
        "logistic": LogisticRegression(),
        "linear-svm": SVC(kernel="linear"),
        "rbf-svm": SVC(),
        "stump": DecisionTreeClassifier(max_depth=1),
        "tree": DecisionTreeClassifier(max_depth=2),
    }[name]
