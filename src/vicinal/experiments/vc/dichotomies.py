"""Dichotomies and shattered sets as text and JSON. `theory` computes them."""

import math
from itertools import islice
from typing import Any

from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.base.wording import counted, option
from vicinal.experiments.wording import Count, count_text, json_data, labelings_text, text_lines
from vicinal.render.text import Line, name_list
from vicinal.theory import Dichotomies, ShatteredSet, Shattering
from vicinal.theory.classes.points import PointSet, labels_of, number_text

Answer = Dichotomies | Shattering | ShatteredSet

_USUAL_ROWS = 32
_MOST_ROWS = 200_000
_MOST_LABELS = 20_000_000


@text_lines.register
def _lines(answer: Answer, in_full: bool | None = None) -> list[Line]:
    """List the first few dichotomies, or all. `in_full` is None where --all is not offered."""
    heading = ("Class", answer.hypothesis_class.name)
    if isinstance(answer, ShatteredSet):
        return [heading, *_witness_lines(answer, in_full)]
    found = [heading, ("Points", name_list(answer.points.texts()))]
    if isinstance(answer, Shattering):
        return [*found, ("Shattered", _verdict(answer))]
    n, hypotheses = len(answer.points), answer.hypothesis_class
    count = f"{len(answer):,} of the {labelings_text(n)} labelings"
    if not answer.complete:
        count = f"At least {count}. They were found by trial, so there may be more"
    elif hypotheses.growth_is_exact(n):
        most = count_text(Count.of(hypotheses.log_growth(n), lambda: hypotheses.growth(n)), 16)
        count += f". The most on any {counted(n, 'point')} is {most}"
    verdict = _verdict(Shattering(hypotheses, answer.points, answer.first_missing))
    found += [("Count", f"{count}."), ("Shattered", verdict)]
    return found + _table_lines(answer, in_full)


def _verdict(answer: Shattering) -> str:
    if answer:
        return "Yes: every labeling has a hypothesis."
    missing = _as_digits(answer.missing or ())
    if answer.impossible:
        return f"No: the labeling {missing} is impossible."
    return f"{'No' if answer.certain else 'Not shown'}: no hypothesis was found for {missing}."


def _witness_lines(answer: ShatteredSet, in_full: bool | None) -> list[Line]:
    known = answer.hypothesis_class.vc_dimension
    if answer.reached_limit:
        note = "The search stopped at its limit, so a higher one may find more."
    else:
        note = "The search found no larger set, which does not prove that there is none."
    if known is not None:
        note = f"The VC dimension is known to be {'infinite' if known == math.inf else known}."
    bound = f"The VC dimension is at least {answer.lower_bound}. This is a lower bound only."
    found = [("Result", bound), ("", note)]
    if answer.dichotomies is None:
        return found
    return [
        *found,
        ("Witness", name_list(answer.dichotomies.points.texts())),
        ("Checked", f"All {len(answer.dichotomies):,} labelings, each by calling its hypothesis"),
        *_table_lines(answer.dichotomies, in_full),
    ]


def _table_lines(found: Dichotomies, in_full: bool | None) -> list[Line]:
    rows = _listed(found, len(found) if in_full else min(len(found), _USUAL_ROWS))
    table = [("" if i else "Labelings", "  ".join(row.values())) for i, row in enumerate(rows)]
    rest, hint = len(found) - len(rows), "" if in_full is None else f", which {option('all')} lists"
    return [*table, ("", f"and {rest:,} more{hint}")] if rest else table


def _listed(found: Dichotomies, count: int) -> list[dict[str, str]]:
    if count > _MOST_ROWS or count * len(found.points) > _MOST_LABELS:
        raise InputError(
            f"That is {count:,} dichotomies of {len(found.points):,} points, and the limit for "
            f"printing is {_MOST_ROWS:,} dichotomies or {_MOST_LABELS:,} labels. Leave out "
            f"{option('all')} and {option('json')}, or give fewer points."
        )
    rows = []
    with task("Finding hypotheses", count) as advance:
        for labels, hypothesis in islice(found, count):
            rows.append({"labels": _as_digits(labels), "hypothesis": str(hypothesis)})
            advance(1)
    return rows


@json_data.register
def _data(answer: Answer) -> dict[str, Any]:
    """Hypotheses are code, so they go as the text of their rules."""
    shared: dict[str, Any] = {"class": answer.hypothesis_class.name}
    if isinstance(answer, ShatteredSet):
        found = answer.dichotomies
        return shared | {
            "vc_dimension_at_least": answer.lower_bound,
            "reached_limit": answer.reached_limit,
            "points": [] if found is None else _point_data(found.points),
            "dichotomies": [] if found is None else _listed(found, len(found)),
        }
    shared |= {"points": _point_data(answer.points), "shattered": answer.shattered}
    if isinstance(answer, Shattering):
        missing = answer.missing and _as_digits(answer.missing)
        proved = answer.impossible is not None
        return shared | {
            "certain": answer.certain,
            "impossible": missing if proved else None,
            "not_found": None if proved else missing,
        }
    mask = answer.first_missing() if answer.complete else None
    return shared | {
        "count": len(answer),
        "complete": answer.complete,
        "impossible": None if mask is None else _as_digits(labels_of(mask, len(answer.points))),
        "dichotomies": _listed(answer, len(answer)),
    }


def _point_data(points: PointSet) -> list[Any]:
    """Coordinates go as text, which keeps 1/3 and long decimals exact."""
    return list(points.names) or [list(map(number_text, point)) for point in points.exact]


def _as_digits(labels: tuple[int, ...]) -> str:
    return "".join(map(str, labels))
