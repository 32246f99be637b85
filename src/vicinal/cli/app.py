"""The list of commands, and the entry point that turns errors into exit codes."""

import atexit
import gc
from typing import Annotated

import typer

from vicinal.base.errors import InputError, InstallationError
from vicinal.base.files import one_run
from vicinal.base.release import RELEASE
from vicinal.base.wording import options_spelled
from vicinal.cli import theory
from vicinal.cli.certify import certify
from vicinal.cli.fit import demo, fit
from vicinal.cli.neighbors import duplicates, neighbors
from vicinal.cli.new_rows import add, evaluate, predict
from vicinal.cli.options import CommandWithPanels, as_flag
from vicinal.cli.output import fail, guard_streams
from vicinal.cli.pca import pca
from vicinal.cli.report import report

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (demo, fit, predict, evaluate, add, report, certify, neighbors, duplicates, pca):
    app.command(cls=CommandWithPanels)(command)
app.add_typer(theory.app, name="theory")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"vicinal {RELEASE}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, help="Show the version and exit."),
    ] = False,
) -> None:
    """Nearest-neighbor learning with guarantees. Start with: vicinal demo

    Each command has its own --help. Results go to standard output, and progress and notices to
    standard error. A mistake in the input gives one message and the exit code 2.

    An output file appears only once it is complete, so an interruption leaves any older one whole.
    """


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit. A user's mistake gives one message and the exit code 2."""
    guard_streams()
    # The collector would walk the libraries' objects over and over, and again as Python exits.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        with one_run(), options_spelled(as_flag):
            app(arguments, prog_name="vicinal")
    except InputError as error:
        fail(str(error), 2)
    except InstallationError as error:
        fail(str(error), 1)
    except OSError as error:
        fail(f"{error}. Check the paths, their permissions and the free space.", 2)
    except MemoryError:
        fail("There is not enough memory for this data. Give fewer rows or columns.", 1)
