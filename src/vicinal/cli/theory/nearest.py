"""The experiments on nearest neighbors."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from vicinal.base.errors import InputError
from vicinal.cli.options import Json, Overwrite
from vicinal.cli.theory.count_options import Repeats, count_option, rows_option
from vicinal.cli.theory.showing import PlotOut, Seed, show

if TYPE_CHECKING:
    from vicinal.theory.distributions import Distribution

_OF_CLASSES = (
    "wave, linear, checkerboard or grid in the unit cube; gaussians, simplex, scaled or xor"
)
Source = Annotated[str, typer.Argument(metavar="DISTRIBUTION", help=f"{_OF_CLASSES}.")]
Dimension = Annotated[
    int | None, count_option("The number of columns. [default: its own]", metavar="D")
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="A setting of the distribution, such as separation=3 for gaussians. Repeatable.",
    ),
]
Irrelevant = Annotated[int, typer.Option(metavar="N", help="Add columns that do not matter.")]
LabelNoise = Annotated[
    float, typer.Option(metavar="SHARE", help="Redraw this share of the labels at random.")
]
Rows = Annotated[int, rows_option("The number of training rows.", "M")]


def bayes(
    name: Source = "gaussians",
    rows: Rows = 300,
    k: Annotated[int, count_option("How many neighbors vote.", "-k", metavar="K")] = 15,
    weights: Annotated[
        Literal["uniform", "distance"], typer.Option(help="Equal votes, or 1/distance.")
    ] = "uniform",
    dimension: Dimension = None,
    settings: Settings = None,
    irrelevant: Irrelevant = 0,
    label_noise: LabelNoise = 0,
    repeats: Repeats = 20,
    seed: Seed = 0,
    out: PlotOut = Path("bayes.png"),
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Draw a distribution's Bayes rule beside a k-NN rule.

    No rule errs less than the Bayes rule, which answers the likeliest class. With unlimited rows,
    1-NN errs at most twice as often (Cover and Hart).
    """
    from vicinal.experiments import bayes_rule, trials

    source = trials.of_classes(_source(name, dimension, settings, irrelevant, label_noise))
    show(
        lambda: bayes_rule(source, rows, k, weights=weights, repeats=repeats, seed=seed),
        as_json,
        out,
        overwrite,
    )


def one_nn(
    name: Source = "wave",
    rows: Annotated[int, rows_option("The most training rows.", "M")] = 50_000,
    dimension: Dimension = None,
    settings: Settings = None,
    irrelevant: Irrelevant = 0,
    label_noise: LabelNoise = 0,
    repeats: Repeats = 20,
    seed: Seed = 0,
    out: PlotOut = Path("one-nn.png"),
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Measure 1-NN's risk and distance under their bounds.

    As the rows grow, the nearest one comes closer, and its label comes from nearly the right coin.
    The risk then falls to at most twice the Bayes error.
    """
    from vicinal.experiments import one_nn_convergence, trials

    source = trials.of_classes(_source(name, dimension, settings, irrelevant, label_noise))
    show(
        lambda: one_nn_convergence(source, rows, repeats=repeats, seed=seed),
        as_json,
        out,
        overwrite,
    )


def curse(
    dimension: Annotated[int, count_option("The most columns.", metavar="D")] = 100,
    rows: Rows = 1000,
    epsilon: Annotated[
        float, typer.Option(metavar="E", help="Count the rows that get this near twice the best.")
    ] = 0.1,
    repeats: Repeats = 20,
    seed: Seed = 0,
    out: PlotOut = Path("curse.png"),
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Show the curse of dimensionality.

    Columns that do not matter leave the Bayes error as it is. But the nearest row ends up almost
    as far as any other, and 1-NN does little better than a coin.
    """
    from vicinal.experiments import curse_of_dimensionality as measure

    show(
        lambda: measure(dimension, rows, epsilon=epsilon, repeats=repeats, seed=seed),
        as_json,
        out,
        overwrite,
    )


def bias_variance(
    name: Annotated[
        str,
        typer.Argument(
            metavar="DISTRIBUTION",
            help=f"sine or friedman. For the Brier score: {_OF_CLASSES}.",
        ),
    ] = "sine",
    rows: Rows = 200,
    k: Annotated[
        int | None,
        count_option("The largest k. [default: half the rows, up to 500]", "-k", metavar="K"),
    ] = None,
    dimension: Dimension = None,
    settings: Settings = None,
    irrelevant: Irrelevant = 0,
    label_noise: LabelNoise = 0,
    repeats: Repeats = 40,
    seed: Seed = 0,
    out: PlotOut = Path("bias-variance.png"),
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Plot bias, variance and noise against k.

    More neighbors average out more noise, but they lie farther away, where the target differs.
    """
    from vicinal.experiments import bias_variance as measure

    source = _source(name, dimension, settings, irrelevant, label_noise)
    show(lambda: measure(source, rows, k, repeats=repeats, seed=seed), as_json, out, overwrite)


def missing_mass(
    cells: Annotated[int, count_option("The number of cells.", metavar="R")] = 100,
    rows: Annotated[
        int | None, rows_option("The most rows. [default: 10 for each cell]", "M")
    ] = None,
    skew: Annotated[
        float, typer.Option(metavar="S", help="Cell i gets a mass like 1/i^S. 1 is Zipf's law.")
    ] = 0,
    repeats: Repeats = 200,
    seed: Seed = 0,
    out: PlotOut = Path("missing-mass.png"),
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Measure the mass of the cells that a sample misses.

    Heavy cells are seldom missed, and light ones weigh little. So with r cells and m rows, the
    mean mass of the empty ones is at most r / (e m).
    """
    from vicinal.experiments import missing_mass as measure

    show(
        lambda: measure(cells, rows, skew=skew, repeats=repeats, seed=seed), as_json, out, overwrite
    )


def grid(
    estimator: Annotated[
        str,
        typer.Argument(metavar="ESTIMATOR", help="1-nn, k-nn, logistic, svm, tree or forest."),
    ] = "1-nn",
    lipschitz: Annotated[
        float, typer.Option(metavar="C", help="Rounded down, it gives C + 1 points along an edge.")
    ] = 2,
    dimension: Annotated[int, count_option("The number of columns.", metavar="D")] = 5,
    rows: Annotated[
        int | None,
        rows_option("The most rows. [default: 4 for each point, up to 2,000]", "M"),
    ] = None,
    repeats: Repeats = 20,
    seed: Seed = 0,
    out: PlotOut = Path("grid.png"),
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Run an estimator on the grid that defeats every learner.

    Each point of a grid is labeled by a coin flip, so an unseen point can only be guessed. With
    rows for at most half of the points, the risk averaged over labelings is at least 1/4.
    """
    from vicinal.experiments import hard_grid

    show(
        lambda: hard_grid(estimator, lipschitz, dimension, rows, repeats=repeats, seed=seed),
        as_json,
        out,
        overwrite,
    )


def _source(
    name: str, dimension: int | None, pairs: list[str] | None, irrelevant: int, label_noise: float
) -> "Distribution":
    from vicinal.theory import distributions

    settings: dict[str, float] = {} if dimension is None else {"dimension": dimension}
    for pair in pairs or ():
        setting, _, value = pair.partition("=")
        setting = setting.strip().lower().replace("-", "_")
        if setting in settings:
            raise InputError(f"{setting} is given twice. Keep one value.")
        try:
            settings[setting] = float(value)
        except ValueError:
            raise InputError(
                f"--set takes a name and a number, as in separation=2.5, not {pair!r}."
            ) from None
    source = distributions.named(name, **settings)
    if label_noise:
        source = distributions.with_label_noise(source, label_noise)  # type: ignore[arg-type]
    return distributions.with_irrelevant_columns(source, irrelevant)
