# ruff: noqa: B008 (an option group's default is a frozen record)
"""vicinal theory: the nearest-neighbor theorems, and the experiments that test them."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from vicinal.base.errors import InputError
from vicinal.cli.theory.common import (
    PlotOutput,
    RepeatsOption,
    SeedOption,
    TextOutput,
    command,
    count_option,
    rows_option,
)

if TYPE_CHECKING:
    from vicinal.theory.distributions import Distribution

app = typer.Typer()

_OF_CLASSES = (
    "wave, linear, checkerboard or grid in the unit cube; gaussians, simplex, scaled or xor"
)
DistributionArgument = Annotated[
    str, typer.Argument(metavar="DISTRIBUTION", help=f"{_OF_CLASSES}.")
]
RowsOption = Annotated[int, rows_option("The number of training rows.", "M")]
ColumnsOption = Annotated[int, count_option("The number of columns.", metavar="D")]
Epsilon = Annotated[
    float, typer.Option(metavar="E", help="Count the rows that get this near twice the best.")
]


@dataclass(frozen=True)
class Variant:
    """The options that adjust a named distribution."""

    dimension: Annotated[
        int | None, count_option("The number of columns. [default: its own]", metavar="D")
    ] = None
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME=VALUE",
            help="A setting of the distribution, such as separation=3 for gaussians. Repeatable.",
        ),
    ] = None
    irrelevant: Annotated[
        int, typer.Option(metavar="N", help="Add columns that do not matter.")
    ] = 0
    label_noise: Annotated[
        float, typer.Option(metavar="SHARE", help="Redraw this share of the labels at random.")
    ] = 0

    def of(self, name: str) -> "Distribution":
        from vicinal.theory import distributions

        settings: dict[str, float] = {} if self.dimension is None else {"dimension": self.dimension}
        for pair in self.settings or ():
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
        if self.label_noise:
            source = distributions.with_label_noise(source, self.label_noise)  # type: ignore[arg-type]
        return distributions.with_irrelevant_columns(source, self.irrelevant)


@command(app)
def bayes(
    name: DistributionArgument = "gaussians",
    rows: RowsOption = 300,
    k: Annotated[int, count_option("How many neighbors vote.", "-k", metavar="K")] = 15,
    weights: Annotated[
        Literal["uniform", "distance"], typer.Option(help="Equal votes, or 1/distance.")
    ] = "uniform",
    variant: Variant = Variant(),
    repeats: RepeatsOption = 20,
    seed: SeedOption = 0,
    output: PlotOutput = PlotOutput(Path("bayes.png")),
) -> None:
    """Draw a distribution's Bayes rule beside a k-NN rule.

    No rule errs less than the Bayes rule, which answers the likeliest class. With unlimited rows,
    1-NN errs at most twice as often (Cover and Hart).
    """
    from vicinal.experiments import bayes_rule
    from vicinal.experiments.nearest import trials

    source = trials.checked_classification(variant.of(name))
    output.show(lambda: bayes_rule(source, rows, k, weights=weights, repeats=repeats, seed=seed))


@command(app)
def cover_hart(
    bayes_error: Annotated[
        float | None,
        typer.Option(metavar="R", help="Bound 1-NN's limit by this Bayes error. [default: 0.1]"),
    ] = None,
    nn_error: Annotated[
        float | None,
        typer.Option(metavar="E", help="Or bound the Bayes error by this limit of 1-NN's error."),
    ] = None,
    classes: Annotated[int, count_option("The number of classes.", metavar="C")] = 2,
    output: TextOutput = TextOutput(),
) -> None:
    """Bound 1-NN's limit by the Bayes error, or the reverse.

    With unlimited rows and C classes, 1-NN's error lies from R to R (2 - R C / (C - 1)), where R is
    the Bayes error.
    """
    from vicinal.experiments import cover_hart as bounds

    best = 0.1 if bayes_error is None and nn_error is None else bayes_error
    output.show(lambda: bounds(bayes_error=best, nn_error=nn_error, n_classes=classes))


@command(app)
def missing_mass(
    cells: Annotated[int, count_option("The number of cells.", metavar="R")] = 100,
    rows: Annotated[
        int | None, rows_option("The most rows. [default: 10 for each cell]", "M")
    ] = None,
    skew: Annotated[
        float, typer.Option(metavar="S", help="Cell i gets a mass like 1/i^S. 1 is Zipf's law.")
    ] = 0,
    repeats: RepeatsOption = 200,
    seed: SeedOption = 0,
    output: PlotOutput = PlotOutput(Path("missing-mass.png")),
) -> None:
    """Measure the mass of the cells that a sample misses.

    Heavy cells are seldom missed, and light ones weigh little. So with r cells and m rows, the
    mean mass of the empty ones is at most r / (e m).
    """
    from vicinal.experiments import missing_mass as measure

    output.show(lambda: measure(cells, rows, skew=skew, repeats=repeats, seed=seed))


@command(app)
def one_nn_bound(
    bayes_error: Annotated[
        float, typer.Option(metavar="R", help="The least error that any rule can have.")
    ] = 0.05,
    lipschitz: Annotated[
        float, typer.Option(metavar="C", help="The steepest slope of the chance of class 1.")
    ] = 1,
    dimension: ColumnsOption = 2,
    rows: RowsOption = 10_000,
    epsilon: Epsilon = 0.1,
    output: TextOutput = TextOutput(),
) -> None:
    """Compute 1-NN's bounds, and the rows that they demand.

    For two classes in the unit cube, 1-NN's mean risk is at most twice the Bayes error, plus C
    times the mean distance to the nearest row. That distance falls like M^(-1/(D+1)).
    """
    from vicinal.experiments import one_nn_bounds

    output.show(lambda: one_nn_bounds(bayes_error, lipschitz, dimension, rows, epsilon))


@command(app)
def one_nn(
    name: DistributionArgument = "wave",
    rows: Annotated[int, rows_option("The most training rows.", "M")] = 50_000,
    variant: Variant = Variant(),
    repeats: RepeatsOption = 20,
    seed: SeedOption = 0,
    output: PlotOutput = PlotOutput(Path("one-nn.png")),
) -> None:
    """Measure 1-NN's risk and distance under their bounds.

    As the rows grow, the nearest one comes closer, and its label comes from nearly the right coin.
    The risk then falls to at most twice the Bayes error.
    """
    from vicinal.experiments import one_nn_convergence
    from vicinal.experiments.nearest import trials

    source = trials.checked_classification(variant.of(name))
    output.show(lambda: one_nn_convergence(source, rows, repeats=repeats, seed=seed))


@command(app)
def curse(
    dimension: Annotated[int, count_option("The most columns.", metavar="D")] = 100,
    rows: RowsOption = 1000,
    epsilon: Epsilon = 0.1,
    repeats: RepeatsOption = 20,
    seed: SeedOption = 0,
    output: PlotOutput = PlotOutput(Path("curse.png")),
) -> None:
    """Show the curse of dimensionality.

    Columns that do not matter leave the Bayes error as it is. But the nearest row ends up almost
    as far as any other, and 1-NN does little better than a coin.
    """
    from vicinal.experiments import curse_of_dimensionality as measure

    output.show(lambda: measure(dimension, rows, epsilon=epsilon, repeats=repeats, seed=seed))


@command(app)
def grid(
    estimator: Annotated[
        str, typer.Argument(metavar="ESTIMATOR", help="1-nn, k-nn, logistic, svm, tree or forest.")
    ] = "1-nn",
    lipschitz: Annotated[
        float, typer.Option(metavar="C", help="Rounded down, it gives C + 1 points along an edge.")
    ] = 2,
    dimension: ColumnsOption = 5,
    rows: Annotated[
        int | None, rows_option("The most rows. [default: 4 for each point, up to 2,000]", "M")
    ] = None,
    repeats: RepeatsOption = 20,
    seed: SeedOption = 0,
    output: PlotOutput = PlotOutput(Path("grid.png")),
) -> None:
    """Run an estimator on the grid that defeats every learner.

    Each point of a grid is labeled by a coin flip, so an unseen point can only be guessed. With
    rows for at most half of the points, the risk averaged over labelings is at least 1/4.
    """
    from vicinal.experiments import hard_grid

    output.show(
        lambda: hard_grid(estimator, lipschitz, dimension, rows, repeats=repeats, seed=seed)
    )


@command(app)
def bias_variance(
    name: Annotated[
        str,
        typer.Argument(
            metavar="DISTRIBUTION", help=f"sine or friedman. For the Brier score: {_OF_CLASSES}."
        ),
    ] = "sine",
    rows: RowsOption = 200,
    k: Annotated[
        int | None,
        count_option("The largest k. [default: half the rows, up to 500]", "-k", metavar="K"),
    ] = None,
    variant: Variant = Variant(),
    repeats: RepeatsOption = 40,
    seed: SeedOption = 0,
    output: PlotOutput = PlotOutput(Path("bias-variance.png")),
) -> None:
    """Plot bias, variance and noise against k.

    More neighbors average out more noise, but they lie farther away, where the target differs.
    """
    from vicinal.experiments import bias_variance as measure

    source = variant.of(name)
    output.show(lambda: measure(source, rows, k, repeats=repeats, seed=seed))
