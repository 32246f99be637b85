"""vicinal theory: one command for each formula or experiment."""

import typer

from vicinal.cli.theory import (
    bound_experiments,
    bounds,
    classes,
    counts,
    nearest,
    nearest_formulas,
    vc_model,
)

app = typer.Typer(
    help="Compute, plot and test VC theory and the nearest-neighbor theorems.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
COMMANDS = (
    # Hypothesis classes and counting
    classes.dichotomies,
    classes.shatter,
    counts.growth,
    counts.sauer,
    # Bounds
    bounds.hoeffding,
    bound_experiments.coins,
    bounds.vc,
    bound_experiments.polynomial,
    bound_experiments.vc_gap,
    bounds.holdout,
    vc_model.vc_model,
    # Nearest neighbors
    nearest.bayes,
    nearest_formulas.cover_hart,
    nearest.missing_mass,
    nearest_formulas.one_nn_bound,
    nearest.one_nn,
    nearest.curse,
    nearest.grid,
    nearest.bias_variance,
)
for command in COMMANDS:
    app.command()(command)
