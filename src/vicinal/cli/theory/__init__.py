"""vicinal theory: one command for each formula or experiment."""

import typer

from vicinal.cli.theory import bounds, classes, nearest

app = typer.Typer(
    help="Compute, plot and test VC theory and the nearest-neighbor theorems.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
app.add_typer(classes.app)
app.add_typer(bounds.app)
app.add_typer(nearest.app)
