"""vicinal theory: the nearest-neighbor theorems, and the experiments that test them."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import typer

import vicinal
from vicinal.base.errors import InputError
from vicinal.cli.theory.common import (
    RepeatsOption,
    SeedOption,
    command,
    count_option,
    rows_option,
    value_option,
)

app = typer.Typer()

_PANEL = "Distribution"
_OF_CLASSES = (
    "wave, linear, checkerboard or grid in the unit cube; gaussians, simplex, scaled or xor"
)
DistributionArgument = Annotated[
    str, typer.Argument(metavar="DISTRIBUTION", help=f"{_OF_CLASSES}.")
]
RowsOption = Annotated[int, rows_option("The number of training rows.", "M")]
ColumnsOption = Annotated[int, count_option("The number of columns.", metavar="D")]
Epsilon = Annotated[float, value_option("The risk allowed above twice the Bayes error.", "E")]


@dataclass(frozen=True)
class Variant:
    """The options that adjust a named distribution."""

    dimension: Annotated[
        int | None,
        count_option("The number of columns. [default: its own]", metavar="D", panel=_PANEL),
    ] = None
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME=VALUE",
            help="A setting, such as separation=3 for gaussians. Repeatable.",
            rich_help_panel=_PANEL,
        ),
    ] = None
    irrelevant: Annotated[int, value_option("Add this many irrelevant columns.", "N", _PANEL)] = 0
    label_noise: Annotated[
        float, value_option("Redraw this share of the labels at random.", "SHARE", _PANEL)
    ] = 0

    def of(self, name: str) -> Any:
        """Make the distribution. An experiment checks that it is of a kind that it can use."""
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
        source: Any = distributions.named(name, **settings)
        if self.label_noise:
            source = distributions.with_label_noise(source, self.label_noise)
        return distributions.with_irrelevant_columns(source, self.irrelevant)


@command(app, draws=True)
def bayes(
    name: DistributionArgument = "gaussians",
    rows: RowsOption = 300,
    k: Annotated[int, count_option("The number of neighbors that vote.", "-k", metavar="K")] = 15,
    weights: Annotated[
        Literal["uniform", "distance"],
        value_option("Equal votes, or 1/distance.", "uniform|distance"),
    ] = "uniform",
    variant: Variant = Variant(),
    repeats: RepeatsOption = 20,
    seed: SeedOption = 0,
) -> Any:
    """Draw a distribution's Bayes rule beside a k-NN rule.

    No rule errs less than the Bayes rule, which predicts the most probable class. With unlimited
    rows, 1-NN errs at most twice as often (Cover and Hart).
    """
    source = variant.of(name)
    return vicinal.experiments.bayes_rule(
        source, rows, k, weights=weights, repeats=repeats, seed=seed
    )


@command(app)
def cover_hart(
    bayes_error: Annotated[
        float | None, value_option("Bound 1-NN's limit by this Bayes error. [default: 0.1]", "R")
    ] = None,
    nn_error: Annotated[
        float | None, value_option("Or bound the Bayes error by this limit of 1-NN's error.", "E")
    ] = None,
    classes: Annotated[int, count_option("The number of classes.", metavar="C")] = 2,
) -> Any:
    """Bound 1-NN's limit by the Bayes error, or the reverse.

    With unlimited rows and C classes, 1-NN's error lies from R to R (2 - R C / (C - 1)), where R is
    the Bayes error.
    """
    best = 0.1 if bayes_error is None and nn_error is None else bayes_error
    return vicinal.experiments.cover_hart(bayes_error=best, nn_error=nn_error, n_classes=classes)


@command(app, draws=True)
def missing_mass(
    cells: Annotated[int, count_option("The number of cells.", metavar="R")] = 100,
    rows: Annotated[
        int | None, rows_option("The largest sample. [default: 10 for each cell]", "M")
    ] = None,
    skew: Annotated[
        float, value_option("Cell i gets a mass like 1/i^S. 1 is Zipf's law.", "S")
    ] = 0,
    repeats: RepeatsOption = 200,
    seed: SeedOption = 0,
) -> Any:
    """Measure the mass of the cells that a sample misses.

    Heavy cells are seldom missed, and light ones weigh little. So with r cells and m rows, the
    mean mass of the empty ones is at most r / (e m).
    """
    return vicinal.experiments.missing_mass(cells, rows, skew=skew, repeats=repeats, seed=seed)


@command(app, draws=True)
def empty_cells(
    rows: RowsOption = 50,
    slices: Annotated[
        int | None,
        count_option("Cells along each side. [default: (e M)^(1/3), rounded down]", metavar="T"),
    ] = None,
    skew: Annotated[float, value_option("Above 0, the rows crowd into a corner.", "S")] = 0,
    repeats: RepeatsOption = 200,
    seed: SeedOption = 0,
) -> Any:
    """Draw the covering argument behind the distance bound.

    The unit square is cut into cells. A new row is close to a training row unless its cell is
    empty, and the empty cells have little total probability.
    """
    return vicinal.experiments.empty_cells(rows, slices, skew=skew, repeats=repeats, seed=seed)


@command(app)
def one_nn_bound(
    bayes_error: Annotated[
        float, value_option("The least error that any rule can have.", "R")
    ] = 0.05,
    lipschitz: Annotated[
        float, value_option("The Lipschitz constant of the probability of class 1.", "C")
    ] = 1,
    dimension: ColumnsOption = 2,
    rows: RowsOption = 10_000,
    epsilon: Epsilon = 0.1,
) -> Any:
    """Compute 1-NN's bounds, and the sample sizes that follow.

    For two classes in the unit cube, 1-NN's mean risk is at most twice the Bayes error, plus C
    times the mean distance to the nearest row. That distance falls like M^(-1/(D+1)).
    """
    return vicinal.experiments.one_nn_bounds(bayes_error, lipschitz, dimension, rows, epsilon)


@command(app, draws=True)
def one_nn(
    name: DistributionArgument = "wave",
    rows: Annotated[int, rows_option("The largest number of training rows.", "M")] = 50_000,
    variant: Variant = Variant(),
    repeats: RepeatsOption = 20,
    seed: SeedOption = 0,
) -> Any:
    """Measure 1-NN's risk and distance under their bounds.

    With more rows, the nearest one is closer to the query and has nearly its class probabilities.
    The risk then falls to at most twice the Bayes error.
    """
    source = variant.of(name)
    return vicinal.experiments.one_nn_convergence(source, rows, repeats=repeats, seed=seed)


@command(app, draws=True)
def curse(
    dimension: Annotated[int, count_option("The largest number of columns.", metavar="D")] = 100,
    rows: RowsOption = 1000,
    epsilon: Epsilon = 0.1,
    repeats: RepeatsOption = 20,
    seed: SeedOption = 0,
) -> Any:
    """Show the curse of dimensionality.

    Irrelevant columns leave the Bayes error as it is. But the nearest row ends up almost
    as far as any other, and 1-NN does little better than a coin.
    """
    return vicinal.experiments.curse_of_dimensionality(
        dimension, rows, epsilon=epsilon, repeats=repeats, seed=seed
    )


@command(app, draws=True)
def grid(
    estimator: Annotated[
        str, typer.Argument(metavar="ESTIMATOR", help="1-nn, k-nn, logistic, svm, tree or forest.")
    ] = "1-nn",
    lipschitz: Annotated[
        float, value_option("Rounded down, it gives C + 1 points along an edge.", "C")
    ] = 2,
    dimension: ColumnsOption = 5,
    rows: Annotated[
        int | None, rows_option("The largest sample. [default: 4 for each point, up to 2,000]", "M")
    ] = None,
    repeats: RepeatsOption = 100,
    seed: SeedOption = 0,
) -> Any:
    """Run an estimator on the grid that defeats every learner.

    Each point of a grid is labeled by a coin flip, so an unseen point can only be guessed. With
    rows for at most half of the points, the risk averaged over labelings is at least 1/4.
    """
    return vicinal.experiments.hard_grid(
        estimator, lipschitz, dimension, rows, repeats=repeats, seed=seed
    )


@command(app, draws=True)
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
) -> Any:
    """Plot bias, variance and noise against k.

    More neighbors average out more noise, but they lie farther away, where the target differs.
    """
    source = variant.of(name)
    return vicinal.experiments.bias_variance(source, rows, k, repeats=repeats, seed=seed)


@command(app, draws=True)
def search_cost(
    rows: Annotated[int, rows_option("The largest number of rows.", "M")] = 50_000,
    dimension: Annotated[int, count_option("The largest number of columns.", metavar="D")] = 40,
    k: Annotated[int, count_option("The number of neighbors to find.", "-k", metavar="K")] = 1,
    queries: Annotated[int, count_option("The number of queries.")] = 100,
    seed: SeedOption = 0,
) -> Any:
    """Compare brute force, a k-d tree and vicinal's 8-bit search.

    Counts the share of the rows that each exact search compares with a query, and times it on this
    computer. A tree skips most rows in few dimensions, and almost none in many.
    """
    return vicinal.experiments.search_cost(rows, dimension, k=k, queries=queries, seed=seed)
