"""The calculators' answers. What was solved for is rounded upward, so that it stays true."""

import math
from collections.abc import Iterator

from vicinal.base.wording import counted, quantity
from vicinal.experiments.bounds import HoeffdingSolution, HoldoutSolution, Solution, VCSolution
from vicinal.experiments.shown.exhibit import lines
from vicinal.experiments.shown.magnitudes import count_text, power_of_ten
from vicinal.render.lines import Line

_METHODS = {"clopper-pearson": "Clopper-Pearson", "kl": "KL", "hoeffding": "Hoeffding"}


@lines.register
def _hoeffding(result: HoeffdingSolution) -> list[Line]:
    one, two_sided = result.hypotheses == 1, result.sides == 2
    gap = "|E_in - E_out|" if two_sided else "E_out - E_in"
    factors = "2 " * two_sided + "M " * (not one)
    count = count_text(result.hypotheses)
    formula = f"P({gap} > epsilon{'' if one else ' for some h'}) <= {factors}exp(-2 epsilon^2 N)"
    subject = "the sample error" if one else f"the sample error of any of the {count} hypotheses"
    verb = "misses its true error" if two_sided else "is below its true error"
    return [
        ("Hoeffding", formula),
        *_answer(result, f"{subject} {verb}"),
        (
            "Assumes",
            f"The {'hypothesis was' if one else 'hypotheses were'} fixed before the rows were "
            "drawn, the rows are independent, and the loss lies between 0 and 1.",
        ),
    ]


@lines.register
def _vc(result: VCSolution) -> list[Line]:
    d = result.vc_dimension
    dimension = "unknown" if d is None else "infinite" if d == math.inf else f"{d:,}"
    return [
        ("VC bound", "P(|E_in - E_out| > epsilon for some h) <= 4 m(2N) exp(-epsilon^2 N / 8)"),
        ("Class", f"{result.hypothesis_class or 'any class'} (VC dimension {dimension})"),
        ("Growth", f"m is {result.growth}."),
        *_answer(result, "the sample error of any hypothesis in the class misses its true error"),
        ("Assumes", "The class was fixed before the rows were drawn, and they are independent."),
    ]


@lines.register
def _holdout(result: HoldoutSolution) -> list[Line]:
    return list(_holdout_lines(result))


def _holdout_lines(result: HoldoutSolution) -> Iterator[Line]:
    rows, rate = counted(result.n, "test row"), quantity(result.error_rate)
    if result.errors is None:
        yield "KL", f"A mean loss of {rate} on {rows}"
        what, losses = "expected loss", " The loss lies between 0 and 1."
    else:
        whole = math.isclose(result.errors, result.error_rate * result.n)
        share = f"a rate of {rate}" + ("" if whole else ", rounded up to whole errors")
        yield (
            "Binomial",
            f"Clopper-Pearson, for {counted(result.errors, 'error')} on {rows} ({share})",
        )
        what, losses = "true error rate", ""
    yield _solved(result)
    # A sum of two chosen numbers, such as 0.1 + 0.02, has a float's excess that is no bound's.
    solved = result.solved_for == "epsilon"
    bound = quantity(result.bound if solved else float(f"{result.bound:.15g}"), upward=True)
    if result.vacuous:
        yield _vacuous(result)
    else:
        yield (
            "Guarantee",
            f"The {what} is at most {bound}, except with a chance of {_delta(result)}.",
        )
    if result.lower:
        lowest = quantity(-result.lower, upward=True).removeprefix("-")
        yield "", f"The rate is at least {lowest}, except with a separate chance of {result.delta}."
    if result.others:
        others = (
            f"{_METHODS[name]} {quantity(v, upward=True)}" for name, v in result.others.items()
        )
        yield "Compare", f"Other upper bounds: {', '.join(others)}."
    yield "Assumes", f"The model was frozen before the test, and the rows are independent.{losses}"


def _answer(result: Solution, event: str) -> Iterator[Line]:
    yield _solved(result)
    if result.vacuous:
        yield _vacuous(result)
    else:
        yield (
            "Guarantee",
            f"On {counted(result.n, 'row')}, the chance that {event} by more than "
            f"{_epsilon(result)} is at most {_delta(result)}.",
        )


def _solved(result: Solution) -> Line:
    values = {
        "n": f"N = {result.n:,}",
        "epsilon": f"epsilon = {_epsilon(result)}",
        "delta": f"delta = {_delta(result)}",
    }
    answer = values.pop(result.solved_for)
    fewest = ", the fewest rows that suffice" if result.solved_for == "n" else ","
    return "Solved", f"{answer}{fewest} for {' and '.join(values.values())}"


def _vacuous(result: Solution) -> Line:
    what = "chance" if result.delta >= 1 else "error"
    return "Vacuous", f"The bound is vacuous: it says nothing, since no {what} is above 1."


def _epsilon(result: Solution) -> str:
    solved = result.solved_for == "epsilon"
    return quantity(result.epsilon, upward=True) if solved else str(result.epsilon)


def _delta(result: Solution) -> str:
    return power_of_ten(result.log10_delta) if result.solved_for == "delta" else str(result.delta)
