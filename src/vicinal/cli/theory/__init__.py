"""vicinal theory: one command for each formula or experiment."""

import typer

app = typer.Typer(
    help="Compute, plot and test VC theory and the nearest-neighbor theorems.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
COMMANDS = (
    # Hypothesis classes and counting
    # Bounds
    # Nearest neighbors
)
for command in COMMANDS:
    app.command()(command)
