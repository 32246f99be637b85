"""Dichotomies and shattered sets, as text and as JSON."""

import math
from typing import Any

from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.base.wording import counted
from vicinal.experiments.growth import Count
from vicinal.experiments.shown.exhibit import data, lines
from vicinal.experiments.shown.magnitudes import count_text, labelings_text
from vicinal.render.lines import Line, listing
from vicinal.theory import Dichotomies, ShatteredSet, Shattering
from vicinal.theory.classes.points import PointSet, labels_of, number_text

Answer = Dichotomies | Shattering | ShatteredSet

_USUAL_ROWS = 32
_MOST_ROWS = 200_000
_MOST_LABELS = 20_000_000


@lines.register(Dichotomies)
@lines.register(Shattering)
@lines.register(ShatteredSet)
def answer_lines(answer: Answer, in_full: bool = False) -> list[Line]:
    heading = ("Class", answer.hypothesis_class.name)
    if isinstance(answer, ShatteredSet):
        return [heading, *_witness(answer, in_full)]
    found = [heading, ("Points", listing(answer.points.texts()))]
    if isinstance(answer, Shattering):
        return [*found, ("Shattered", _verdict(answer))]
    n, hypotheses = len(answer.points), answer.hypothesis_class
    count = f"{len(answer):,} of the {labelings_text(n)} labelings"
    if not answer.complete:
        count = f"At least {count}. They were found by trial, so there may be more"
    elif hypotheses.growth_is_exact(n):
        most = count_text(Count.of(hypotheses.log_growth(n), lambda: hypotheses.growth(n)), 16)
        count += f". The most on any {counted(n, 'point')} is {most}"
    found += [("Count", f"{count}."), ("Shattered", _listed_verdict(answer))]
    return found + _table(answer, in_full)


def _verdict(answer: Shattering) -> str:
    if answer:
        return "Yes: every labeling has a hypothesis."
    missing = _text(answer.missing or ())
    if answer.impossible:
        return f"No: the labeling {missing} is impossible."
    return f"{'No' if answer.certain else 'Not shown'}: no hypothesis was found for {missing}."


def _listed_verdict(found: Dichotomies) -> str:
    return _verdict(Shattering(found.hypothesis_class, found.points, found.first_missing))


def _witness(answer: ShatteredSet, in_full: bool) -> list[Line]:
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
        ("Witness", listing(answer.dichotomies.points.texts())),
        ("Checked", f"All {len(answer.dichotomies):,} labelings, each by calling its hypothesis"),
        *_table(answer.dichotomies, in_full),
    ]


def _table(found: Dichotomies, in_full: bool) -> list[Line]:
    rows = _rows(found, len(found) if in_full else min(len(found), _USUAL_ROWS))
    table = [
        ("" if i else "Labelings", f"{labels}  {rule}") for i, (labels, rule) in enumerate(rows)
    ]
    rest = len(found) - len(rows)
    return [*table, ("", f"and {rest:,} more, which --all lists")] if rest else table


def _rows(found: Dichotomies, count: int) -> list[tuple[str, str]]:
    if count > _MOST_ROWS or count * len(found.points) > _MOST_LABELS:
        raise InputError(
            f"That is {count:,} dichotomies of {len(found.points):,} points, and the limit for "
            f"printing is {_MOST_ROWS:,} dichotomies or {_MOST_LABELS:,} labels. Leave out --all "
            "and --json, or give fewer points."
        )
    rows = []
    with task("Finding hypotheses", count) as advance:
        for i in range(count):
            labels, hypothesis = found[i]
            rows.append((_text(labels), str(hypothesis)))
            advance(1)
    return rows


@data.register(Dichotomies)
@data.register(Shattering)
@data.register(ShatteredSet)
def _data(answer: Answer) -> dict[str, Any]:
    """Hypotheses are code, so they go as the text of their rules."""
    shared: dict[str, Any] = {"class": answer.hypothesis_class.name}
    if isinstance(answer, ShatteredSet):
        found = answer.dichotomies
        return shared | {
            "vc_dimension_at_least": answer.lower_bound,
            "reached_limit": answer.reached_limit,
            "points": [] if found is None else _point_data(found.points),
            "dichotomies": [] if found is None else _row_data(found),
        }
    shared |= {"points": _point_data(answer.points), "shattered": answer.shattered}
    if isinstance(answer, Shattering):
        missing, proved = answer.missing and _text(answer.missing), answer.impossible is not None
        return shared | {
            "certain": answer.certain,
            "impossible": missing if proved else None,
            "not_found": None if proved else missing,
        }
    mask = answer.first_missing() if answer.complete else None
    return shared | {
        "count": len(answer),
        "complete": answer.complete,
        "impossible": None if mask is None else _text(labels_of(mask, len(answer.points))),
        "dichotomies": _row_data(answer),
    }


def _row_data(found: Dichotomies) -> list[dict[str, str]]:
    return [{"labels": labels, "hypothesis": rule} for labels, rule in _rows(found, len(found))]


def _point_data(points: PointSet) -> list[Any]:
    """Coordinates go as text, which keeps 1/3 and long decimals exact."""
    return list(points.names) or [list(map(number_text, point)) for point in points.exact]


def _text(labels: tuple[int, ...]) -> str:
    return "".join(map(str, labels))
