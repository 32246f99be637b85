"""The command line: arguments in, exit code out.

Each command has one file, and imports the numerical layers only when it runs, so that --help
is instant.
"""

import io
import sys
from typing import Annotated

import typer

from vicinal.base.errors import InputError
from vicinal.base.files import one_run
from vicinal.base.wording import options_spelled
from vicinal.cli import demo, evaluate, fit, neighbors, pca, predict, report, theory
from vicinal.cli.options import as_flag
from vicinal.cli.output import fail, guard_terminal

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    fit.fit,
    predict.predict,
    evaluate.evaluate,
    report.report,
    neighbors.neighbors,
    pca.pca,
):
    app.command()(command)
app.add_typer(theory.app, name="theory")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"vicinal {version('vicinal')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, help="Show the version and exit."),
    ] = False,
) -> None:
    """Nearest-neighbor learning with guarantees. Start with: vicinal demo"""


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit. A user's mistake gives one message and the exit code 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    guard_terminal()
    try:
        with one_run(), options_spelled(as_flag):
            app(arguments, prog_name="vicinal")
    except InputError as error:
        fail(str(error), 2)
    except OSError as error:
        fail(f"{error}. Check the paths, their permissions and the free space.", 2)
    except MemoryError:
        fail("There is not enough memory for this data. Give fewer rows or columns.", 1)
