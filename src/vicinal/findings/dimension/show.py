"""How many directions the rows vary in, and what that means for the rows needed."""

import io
import math
from collections import Counter
from collections.abc import Iterator

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray
from PIL import Image

from vicinal.base.arrays import Floats, Mask
from vicinal.base.wording import counted, option, percent
from vicinal.data.dataset import Target
from vicinal.data.spelling import natural_key
from vicinal.findings.dimension.intrinsic import FEWEST_DISTINCT_ROWS
from vicinal.findings.dimension.measure import (
    MOST_OF_THE_VARIANCE,
    Concentration,
    Dimension,
    Eigenpictures,
    Map,
    RowsNeeded,
    Spectrum,
    eigenpictures,
    measure_dimension,
)
from vicinal.findings.finding import Finding
from vicinal.model.fitted import Fitted
from vicinal.render.charts import HEIGHT, INK, MUTED, PALETTE, WIDTH, Chart, chart, dots
from vicinal.render.page.content import Block, Gallery, Method, Picture, Plot, Statement
from vicinal.render.text import short, short_names

# The nearest distance, as a share of that between random rows.
_NEAR, _CONCENTRATED = 0.4, 0.65
# A map's agreement, as a share of the way from chance to 1. Luck shrinks as 1 / sqrt(dots).
_SOMEWHAT, _CLEARLY, _LUCK = 0.15, 0.6, 3
_ROUGH = {
    "ties": "The figure is rough, since many distances are equal, as on a grid.",
    "scales": "The figure is rough, since it changes with how closely one looks.",
}
# The palette without its grays, which would look like the classes that get no color.
_COLORS = tuple(PALETTE[i] for i in (0, 1, 2, 4, 5, 6, 7, 9))
_MOST_BARS = 30
_FAR_OUT = 3
_SIDE = 112


def advice(record: Dimension, fitted: Fitted) -> list[str]:
    """Speak only if distances concentrate and the model does poorly: either alone is harmless."""
    evaluation, schema, concentration = fitted.evaluation, fitted.schema, record.concentration
    if not concentration or concentration.ratio < _CONCENTRATED or not record.intrinsic.at_least:
        return []
    if evaluation.reused or evaluation.error <= evaluation.guess_error / 2 or schema.embedder:
        return []
    why = f"the nearest {evaluation.guarantee.unit}s are not much nearer than random ones"
    if schema.pictures or fitted.predictor.distance.uses_texts:
        return [f"Try a pretrained model with {option('embed')}, since {why}."]
    if schema.row_shape is None and len(schema.used) > 1:
        return [
            f"Leave out columns that cannot bear on the target with {option('drop')}, since {why}."
        ]
    return []


def blocks(record: Dimension, fitted: Fitted, with_rows: bool) -> Iterator[Block]:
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
        figure = _distance_chart(record.concentration, unit)
        yield Plot(figure, _concentration(record, record.concentration, fitted))
    if spectrum and len(spectrum.shares) > 2:
        conclusion = _spectrum(spectrum)
        if spectrum.needed and record.distinct_rows <= record.coordinates:
            conclusion += f" So few {unit}s span at most {record.distinct_rows - 1:,} directions."
        yield Plot(_variance_chart(spectrum), conclusion)
    if with_rows and spectrum and record.map:
        figure = _map_chart(record.map, spectrum, fitted.schema.target)
        yield Plot(figure, " ".join(_map(record.map, spectrum, fitted)))
    if with_rows and (pictures := eigenpictures(fitted)):
        yield _gallery(pictures)
    yield Method(list(_method(record, fitted)))


def _dimension(record: Dimension, unit: str) -> Statement:
    found, distinct = record.intrinsic, record.distinct_rows
    opening = f"The model compares {unit}s in {counted(record.coordinates, 'coordinate')}."
    if found.whole is None:
        why = f"it takes {FEWEST_DISTINCT_ROWS} distinct {unit}s, and there are {distinct:,}"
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
    if hidden := int((~_in_view(found)).sum()):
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


def _distance_chart(concentration: Concentration, unit: str) -> Chart:
    edges = concentration.edges
    with chart(WIDTH, HEIGHT - 0.2) as figure:
        axes = figure.subplots()
        for shares, color, name in (
            (concentration.nearest, PALETTE[0], f"To the nearest {unit}"),
            (concentration.random, PALETTE[1], f"To a random {unit}"),
        ):
            axes.stairs(shares, edges, fill=True, color=color, alpha=0.7, label=name)
        axes.set(xlabel="Distance (1 is the median between random pairs)", xlim=(0, edges[-1]))
        axes.set_ylabel(f"Share of {unit}s")
        axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        figure.legend(loc="outside lower center", ncols=2)
    return figure


def _variance_chart(spectrum: Spectrum) -> Chart:
    shares = spectrum.shares
    numbers, few = np.arange(1, len(shares) + 1), len(shares) <= _MOST_BARS
    with chart(WIDTH, HEIGHT - 0.2) as figure:
        axes = figure.subplots()
        axes.plot(numbers, shares.cumsum(), marker="o" * few, markersize=3, label="Running total")
        if few:
            axes.bar(numbers, shares, 0.6, color=PALETTE[1], label="Each component")
        else:
            edges = np.arange(len(shares) + 1) + 0.5
            axes.stairs(shares, edges, fill=True, color=PALETTE[1], label="Each component")
        axes.axhline(MOST_OF_THE_VARIANCE, color=MUTED, linestyle=":")
        axes.set(xlabel="Principal component", ylabel="Share of the variance")
        axes.set(xlim=(0.5, len(shares) + 0.5), ylim=(0, 1.03))
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        figure.legend(loc="outside lower center", ncols=2)
    return figure


def _in_view(found: Map) -> Mask:
    """Leave out the few points so far out that they would squeeze all others into a corner."""
    low, high = np.quantile(found.points, [0.02, 0.98], axis=0)
    margin = np.where(high > low, _FAR_OUT * (high - low), np.inf)
    return ((found.points >= low - margin) & (found.points <= high + margin)).all(axis=1)


def _map_chart(found: Map, spectrum: Spectrum, target: Target) -> Chart:
    colors, keys = _class_colors(found) if target.classes else _value_colors(found)
    shown = _in_view(found)
    points, colors = found.points[shown], colors[shown]
    with chart(WIDTH, HEIGHT + 0.2) as figure:
        axes = figure.subplots()
        for part, alpha in ((colors == MUTED, 0.35), (colors != MUTED, 1.0)):
            if part.any():
                x, y = points[part].T
                dots(axes, x, y, len(points), c=colors[part], alpha=alpha)
        first, second = (f"Component {i + 1} ({percent(spectrum.shares[i])})" for i in range(2))
        axes.set(xlabel=first, ylabel=second, xticks=[], yticks=[])
        figure.legend(
            [Line2D([], [], color=color, marker="o", linestyle="") for _, color in keys],
            [name for name, _ in keys],
            title=short(target.name, 18),
            loc="outside right center",
            labelcolor=INK,
            handletextpad=0.1,
        )
    return figure


def _class_colors(found: Map) -> tuple[NDArray[np.str_], list[tuple[str, str]]]:
    counts = Counter(label for label in found.targets if label is not None)
    common = [label for label, _ in counts.most_common(len(_COLORS))]
    common.sort(key=lambda label: natural_key(str(label)))
    tints = dict(zip(common, _COLORS, strict=False))
    colors = np.array([MUTED if each is None else tints.get(each, MUTED) for each in found.targets])
    keys = list(zip(short_names(common, 14), _COLORS, strict=False))
    return colors, keys + [("(others)", MUTED)] * bool((colors == MUTED).any())


def _value_colors(found: Map) -> tuple[NDArray[np.str_], list[tuple[str, str]]]:
    values = np.array(found.targets)
    low, high = np.sort(values)[[len(values) // 3, 2 * len(values) // 3]]
    low_side = values <= low if low == values.min() < values.max() else values < low
    high_side = values >= high if low < high == values.max() else values > high
    keys = [("High", PALETTE[2]), ("Middle", PALETTE[1]), ("Low", PALETTE[0])]
    colors = np.where(low_side, PALETTE[0], np.where(high_side, PALETTE[2], PALETTE[1]))
    return colors, [key for key in keys if key[1] in colors]


def _gallery(found: Eigenpictures) -> Gallery:
    pictures = [_picture(found.mean, "Mean")]
    pictures += [_picture(each, f"Pattern {i}") for i, each in enumerate(found.components, 1)]
    use = "The model describes each picture by how much it holds of such patterns."
    if not found.of_model:
        use = f"They come from {found.pictures:,} pictures, and the model does not use them."
    return Gallery(
        "The mean training picture, and the patterns in which the pictures differ most from it "
        f"(for faces, the eigenfaces). {use}",
        pictures,
    )


def _picture(values: Floats, caption: str) -> Picture:
    image = Image.fromarray(np.round(255 * values).astype(np.uint8))
    image.thumbnail((_SIDE, _SIDE))
    stream = io.BytesIO()
    image.save(stream, "PNG")
    return Picture(stream.getvalue(), caption)


FINDING = Finding(
    "dimension", "The shape of the data", measure_dimension, blocks, advice=advice, urgency=1
)
