"""How many directions the rows vary in, and what that means for the rows needed."""

import io
import math
from collections.abc import Iterator
from itertools import compress

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import PercentFormatter
from PIL import Image

from vicinal.base.arrays import Floats, Mask, midranks
from vicinal.base.wording import counted, option, percent
from vicinal.data.dataset import Target
from vicinal.findings.dimension.measure import (
    METHOD,
    MOST_OF_THE_VARIANCE,
    Concentration,
    Dimension,
    Map,
    eigenpictures,
    measure_dimension,
)
from vicinal.findings.finding import Finding
from vicinal.findings.wording import because, unit_of
from vicinal.model.fitted import Fitted
from vicinal.render.charts import (
    MUTED,
    PALETTE,
    as_image,
    light_dots,
    pixel_range,
    report_chart,
    scatter_classes,
    scree_plot,
)
from vicinal.render.page.content import Block, Gallery, Picture, Plot, Statement
from vicinal.render.text import short

# The nearest distance, as a share of that between random rows.
_CONCENTRATED = 0.65
_ROUGH = {"ties": "many distances are equal", "scales": "the three estimators disagree"}
# Neither end is pale, so that every dot shows on a light or a dark page.
_LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", [PALETTE[0], PALETTE[2]])
_FAR_OUT = 3
_SIDE = 112


def advice(record: Dimension, fitted: Fitted) -> Iterator[str]:
    """Speak only if distances concentrate and the model does poorly: either alone is harmless."""
    evaluation, schema, concentration = fitted.evaluation, fitted.schema, record.concentration
    if not concentration or concentration.ratio < _CONCENTRATED or not record.intrinsic.at_least:
        return
    if evaluation.reused or evaluation.error <= evaluation.guess_error / 2 or schema.embedder:
        return
    why = f"the nearest {unit_of(fitted)}s are not much nearer than random ones"
    if schema.pictures or fitted.predictor.distance.uses_texts:
        yield f"Try a pretrained model with {option('embed')}, since {why}."
    elif schema.row_shape is None and len(schema.used) > 1:
        yield f"Leave out irrelevant columns with {option('drop')}, since {why}."


def blocks(record: Dimension, fitted: Fitted, with_rows: bool) -> Iterator[Block]:
    unit, spectrum = unit_of(fitted), record.spectrum
    if record.distinct_rows == 1:
        yield Statement(f"To the model, all training {unit}s that were examined are alike.")
        return
    yield from _dimension(record, fitted)
    if concentration := record.concentration:
        text = (
            f"Among {record.distinct_rows:,} distinct training {unit}s, the nearest one is "
            f"typically {percent(concentration.ratio)} as far away as a random one."
        )
        if concentration.ratio >= _CONCENTRATED:
            text += f" So distances concentrate: neighbors differ nearly as much as other {unit}s."
        yield Plot(_distance_chart(concentration, unit), text)
    if spectrum and len(shares := spectrum.shares) > 2:
        count = min(spectrum.needed or len(shares), len(shares))
        text = f"The first principal component explains {percent(shares[0])} of the variance"
        text += f", and the first {count:,} explain {percent(shares[:count].sum())}" * (count > 1)
        yield Plot(_variance_chart(shares), f"{text}.")
    if with_rows and spectrum and record.map:
        yield _map(record.map, spectrum.shares, fitted)
    if with_rows and (found := eigenpictures(fitted)):
        mean, components, are_used = found
        pictures = [_picture(mean, pixel_range(fitted.training.features.numbers), "Mean", fitted)]
        for i, axis in enumerate(components, 1):
            largest = np.abs(axis).max()
            pictures.append(_picture(axis, (-largest, largest), f"PC{i}", fitted))
        yield Gallery(
            "The mean training picture and the leading principal components (for faces, the "
            f"eigenfaces). The model {'uses' if are_used else 'does not use'} them.",
            pictures,
        )


def _dimension(record: Dimension, fitted: Fitted) -> Iterator[Statement]:
    found, needed, unit = record.intrinsic, record.rows_needed, unit_of(fitted)
    text = f"The model compares {unit}s in {counted(record.coordinates, 'coordinate')}."
    if needed is None:
        why = because("discrete" if found.reason == "discrete" else "few_distinct_rows", fitted)
        yield Statement(f"{text} No intrinsic dimension can be estimated, {why}.")
        return
    least, most = ("at least", "at most") if found.at_least else ("about", "about")
    d = needed.doublings
    text += f" Their intrinsic dimension is {least} {d}."
    if found.reason:
        text += f" That figure is rough, because {_ROUGH[found.reason]}."
    yield Statement(text, "Estimate")
    times = f"{2**d:,}" if d < 30 else f"10^{math.floor(d * math.log10(2))}"
    nearer = (math.ceil if found.at_least else round)(100 * needed.nearer_at_ten_times)
    yield Statement(
        f"So halving the distance to the nearest {unit} takes {least} {times} times the {unit}s, "
        f"and ten times the {unit}s bring it {most} {nearer}% nearer. How the error changes with "
        "that distance depends on the target.",
        "Textbook",
    )


def _map(found: Map, shares: Floats, fitted: Fitted) -> Plot:
    # A few points far out would squeeze all others into a corner.
    low, high = np.quantile(found.points, [0.02, 0.98], axis=0)
    margin = np.where(high > low, _FAR_OUT * (high - low), np.inf)
    shown = ((found.points >= low - margin) & (found.points <= high + margin)).all(axis=1)
    unit, target = unit_of(fitted), fitted.schema.target
    text = f"{counted(shown.sum(), f'{found.part} {unit}')} on the first two principal components"
    text += "." if shown.all() else f", without {counted((~shown).sum(), 'far outlier')}."
    if found.agreement is not None:
        text += (
            f" Averaged over the classes, {found.agreement:.0%} of the dots lie nearest to one of "
            f"their own class, against {found.chance:.0%} by chance."
            if target.classes
            else f" The rank correlation of a dot with the nearest one is {found.agreement:z.2f}."
        )
    if found.flattered:
        text += f" This view is optimistic, since the distance was learned from these {unit}s."
    return Plot(_map_chart(found, shown, shares, target), text)


@report_chart
def _distance_chart(axes: Axes, found: Concentration, unit: str) -> None:
    for shares, name in ((found.nearest, "the nearest"), (found.random, "a random")):
        axes.stairs(shares, found.edges, fill=True, alpha=0.7, label=f"To {name} {unit}")
    axes.set(xlabel="Distance (1 is the median between random pairs)", ylabel=f"Share of {unit}s")
    axes.set_xlim(0, found.edges[-1])
    axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


@report_chart
def _variance_chart(axes: Axes, shares: Floats) -> None:
    scree_plot(axes, shares)
    axes.axhline(MOST_OF_THE_VARIANCE, color=MUTED, linestyle=":")


@report_chart
def _map_chart(axes: Axes, found: Map, shown: Mask, shares: Floats, target: Target) -> None:
    points, targets = found.points[shown], list(compress(found.targets, shown))
    style = light_dots(len(points))
    if target.classes:
        labels = ["" if each is None else str(each) for each in targets]
        scatter_classes(axes, points, labels, target.name, len(PALETTE), **style)
    else:
        percentiles = 100 * midranks(np.array(targets)) / len(targets)
        dots = axes.scatter(points[:, 0], points[:, 1], c=percentiles, cmap=_LOW_TO_HIGH, **style)
        axes.figure.colorbar(dots, label=f"Percentile of {short(target.name, 18)}")
    first, second = (f"PC{i + 1} ({percent(shares[i])})" for i in range(2))
    axes.set(xlabel=first, ylabel=second, xticks=[], yticks=[])


def _picture(row: Floats, limits: tuple[float, float], caption: str, fitted: Fitted) -> Picture:
    values = as_image(row, fitted.schema.row_shape or (), *limits)
    image, stream = Image.fromarray(np.round(255 * values).astype(np.uint8)), io.BytesIO()
    image.thumbnail((_SIDE, _SIDE))
    image.save(stream, "PNG")
    return Picture(stream.getvalue(), caption)


FINDING = Finding(
    "dimension",
    "The dimension of the data",
    measure_dimension,
    blocks,
    METHOD,
    advice=advice,
    urgency=1,
)
