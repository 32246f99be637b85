"""How many directions the rows vary in, and what that means for the rows needed."""

import math
from collections.abc import Iterator

from vicinal.base.wording import counted, percent
from vicinal.findings.dimension import show_charts as charts
from vicinal.findings.dimension.eigenpictures import eigenpictures
from vicinal.findings.dimension.growth import FEWEST_ROWS
from vicinal.findings.dimension.measure import Concentration, Dimension, RowsNeeded
from vicinal.findings.dimension.show_pictures import gallery
from vicinal.findings.dimension.spectrum import Map, Spectrum
from vicinal.model.fitted import Fitted
from vicinal.render.page.content import Block, Method, Plot, Section, Statement

# The nearest distance, as a share of that between random rows.
_NEAR, _CONCENTRATED = 0.4, 0.65
# A map's agreement, as a share of the way from chance to 1. Luck shrinks as 1 / sqrt(dots).
_SOMEWHAT, _CLEARLY, _LUCK = 0.15, 0.6, 3
_ROUGH = {
    "ties": "The figure is rough, since many distances are equal, as on a grid.",
    "scales": "The figure is rough, since it changes with how closely one looks.",
}


def section(record: Dimension, fitted: Fitted, with_rows: bool) -> Section:
    return Section("dimension", "The shape of the data", list(_blocks(record, fitted, with_rows)))


def advice(record: Dimension, fitted: Fitted) -> list[str]:
    """Speak only if distances concentrate and the model does poorly: either alone is harmless."""
    evaluation, schema, concentration = fitted.evaluation, fitted.schema, record.concentration
    if not concentration or concentration.ratio < _CONCENTRATED or not record.intrinsic.at_least:
        return []
    if evaluation.reused or evaluation.error <= evaluation.guess_error / 2 or schema.embedder:
        return []
    why = f"the nearest {evaluation.guarantee.unit}s are not much nearer than random ones"
    if schema.pictures or fitted.predictor.distance.uses_texts:
        return [f"Try a pretrained model with --embed, since {why}."]
    if schema.row_shape is None and len(schema.used) > 1:
        return [f"Leave out columns that cannot bear on the target with --drop, since {why}."]
    return []


def _blocks(record: Dimension, fitted: Fitted, with_rows: bool) -> Iterator[Block]:
    unit, spectrum = fitted.evaluation.guarantee.unit, record.spectrum
    if record.distinct_rows == 1:
        yield Statement(
            f"To the model, the {record.rows:,} training {unit}s examined are all alike."
        )
        return
    yield _dimension(record, unit)
    if record.rows_needed:
        yield Statement(
            _rows_needed(record.rows_needed, record.intrinsic.at_least, unit), "Textbook"
        )
    if record.concentration:
        figure = charts.distances(record.concentration, unit)
        yield Plot(figure, _concentration(record, record.concentration, fitted))
    if spectrum and len(spectrum.shares) > 2:
        conclusion = _spectrum(spectrum)
        if spectrum.needed and record.distinct_rows <= record.coordinates:
            conclusion += f" So few {unit}s span at most {record.distinct_rows - 1:,} directions."
        yield Plot(charts.variance_curve(spectrum), conclusion)
    if with_rows and spectrum and record.map:
        figure = charts.row_map(record.map, spectrum, fitted.schema.target)
        yield Plot(figure, " ".join(_map(record.map, spectrum, fitted)))
    if with_rows and (pictures := eigenpictures(fitted)):
        yield gallery(pictures)
    yield Method(list(_method(record, fitted)))


def _dimension(record: Dimension, unit: str) -> Statement:
    found, distinct = record.intrinsic, record.distinct_rows
    opening = f"The model compares {unit}s in {counted(record.coordinates, 'coordinate')}."
    if found.whole is None:
        why = f"it takes {FEWEST_ROWS} distinct {unit}s, and there are {distinct:,}"
        if found.reason == "discrete":
            why = f"the {unit}s lie at only a few different distances from each other"
        return Statement(f"{opening} No intrinsic dimension can be estimated: {why}.")
    count = counted(found.whole, "independent direction")
    return Statement(
        f"{opening} Near each other, they vary in {'at least' if found.at_least else 'about'} "
        f"{count}: their intrinsic dimension. {_ROUGH.get(found.reason or '', '')}".strip(),
        "Estimate",
    )


def _rows_needed(needed: RowsNeeded, at_least: bool, unit: str) -> str:
    d = needed.doublings
    times = f"{2**d:,}" if d < 30 else f"10^{math.floor(d * math.log10(2))}"
    nearer = (math.ceil if at_least else round)(100 * needed.nearer_at_ten_times)
    least, most = ("at least", "at most") if at_least else ("about", "about")
    return (
        f"In {counted(d, 'dimension')}{' or more' * at_least}, halving the distance to the nearest "
        f"{unit} takes {least} {times} times the {unit}s, and ten times the {unit}s bring it "
        f"{most} {nearer}% nearer. That describes distances: how the error changes with them "
        "depends on the target."
    )


def _concentration(record: Dimension, concentration: Concentration, fitted: Fitted) -> str:
    unit, ratio = fitted.evaluation.guarantee.unit, concentration.ratio
    among = ""
    if record.rows < len(fitted.training):
        among = f" in a sample of {record.rows:,}"
    meaning = f"So neighbors are much more alike than other {unit}s."
    if ratio >= _CONCENTRATED:
        meaning = (
            f"So distances concentrate: even neighbors differ nearly as much as other {unit}s."
        )
    elif ratio >= _NEAR:
        meaning = f"So neighbors are more alike than other {unit}s, but still differ a good deal."
    return (
        f"The nearest different {unit}{among} is typically {percent(ratio)} as far away as a "
        f"random one. {meaning}"
    )


def _spectrum(spectrum: Spectrum) -> str:
    shares = spectrum.shares
    if spectrum.needed is None:
        return (
            f"The variance is spread over many directions: the first {len(shares)} principal "
            f"components hold only {percent(shares.sum())} of it."
        )
    first = f"The first principal component holds {percent(shares[0])} of the variance"
    if spectrum.needed == 1:
        return f"{first} in the model's space."
    return f"{first} in the model's space, and it takes {spectrum.needed:,} to hold 90%."


def _map(found: Map, spectrum: Spectrum, fitted: Fitted) -> Iterator[str]:
    unit, held = fitted.evaluation.guarantee.unit, min(spectrum.shares[:2].sum(), 1)
    yield (
        f"{counted(len(found.points), f'{found.part} {unit}')} on the first two components, which "
        f"hold {percent(held)} of the variance."
    )
    if found.agreement is not None and found.chance is not None:
        lead = (found.agreement - found.chance) / (1 - found.chance)
        how = "partly separates" if lead < _CLEARLY else "largely separates"
        if lead < max(_SOMEWHAT, _LUCK / math.sqrt(len(found.points))):
            how = "does not clearly separate"
        if fitted.schema.target.classes:
            yield (
                f"This view {how} the classes: on average, {found.agreement:.0%} of a "
                f"class's dots lie nearest to one of their own, against {found.chance:.0%} by "
                "chance."
            )
        else:
            yield (
                f"This view {how} low values from high ones: the rank correlation "
                f"between a dot and the nearest dot is {found.agreement:z.2f}."
            )
        if found.flattered:
            yield f"That flatters the model, whose distance was learned from these {unit}s."
        elif lead < _CLEARLY and len(spectrum.shares) > 2:
            yield "The model also uses the other directions."
    if hidden := int((~charts.in_view(found)).sum()):
        yield f"It leaves out {counted(hidden, 'far outlier')}."


def _method(record: Dimension, fitted: Fitted) -> Iterator[str]:
    guarantee, found = fitted.evaluation.guarantee, record.intrinsic
    unit, trained = guarantee.unit, len(fitted.training)
    which = "all" if record.rows == trained else f"a random {record.rows:,} of the"
    yield (
        f"All is measured in the model's own space, after its scaling and weights, on {which} "
        f"{trained:,} training {unit}s. They make {counted(record.distinct_rows, 'distinct point')}"
        ", and distances are taken between those. Columns of noise count as dimensions, as far as "
        "the model gives them weight. A distance that was learned from these "
        f"{unit}s brings them somewhat nearer to each other than it would bring new ones."
    )
    if found.wide is None:
        return
    wide = (
        f"A line through the log distances of the 5th to at most the 100th gives {found.wide:.1f}"
    )
    if found.two_nn is None:
        yield (
            f"For {percent(found.tied or 0)} of the points the two nearest neighbors are equally "
            f"far, which breaks the TwoNN and Levina-Bickel estimators. Farther neighbors even "
            f"that out. {wide}."
        )
    else:
        yield (
            f"TwoNN, from the 2 nearest neighbors, gives {found.two_nn:.1f}. Levina-Bickel, from "
            f"20, gives {found.levina_bickel:.1f}. {wide}. The second is reported if all agree "
            "within a factor of 1.5, and else the third, which near copies disturb least."
        )
    yield (
        "The estimates tend to run low: by about a fifth at 10 dimensions, and by more above that "
        f"or with few {unit}s. The distance to the nearest of n points in d dimensions shrinks as "
        "n^(-1/d), if they are independent and their density is smooth."
    )
    if guarantee.scope != "new_rows":
        yield (
            f"Here {unit}s of one group or period may resemble each other. That makes neighbors "
            f"look nearer, and the dimension lower, than a new {unit} would find them."
        )
