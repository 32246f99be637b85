"""The command line: arguments in, exit code out.

A command imports the numerical layers only when it runs, so that --help is instant. In its
docstring, which is its help, a backspace character keeps the next paragraph's line breaks.
"""

from vicinal.cli.app import main

__all__ = ["main"]
