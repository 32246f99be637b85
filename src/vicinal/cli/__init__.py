"""The command line: arguments in, exit code out.

Each command has one file, and imports the numerical layers only when it runs, so that --help
is instant.
"""

from vicinal.cli.app import main

__all__ = ["main"]
