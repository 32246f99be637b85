"""Sphinx's settings. The pages are plain Markdown, so this adds the navigation and reference."""

import dataclasses
import inspect
import re
import typing
from importlib import import_module
from pathlib import Path

from typer.main import get_command
from typer.testing import CliRunner

import vicinal
from vicinal.base.release import RELEASE
from vicinal.cli.app import app as commands
from vicinal.findings.catalog import FINDINGS

project, release = "vicinal", RELEASE
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = f"vicinal {RELEASE}"
html_theme_options = {"light_css_variables": {"code-font-size": "73%"}}  # for 100 columns
html_show_copyright = False
add_module_names = False
default_role = "code"
highlight_language = "pycon"
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
# Types stay text, since a shape such as (rows, k) would be taken for links.
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_rtype = False

DOCS = Path(__file__).parent
MAIN_NAMES = "fit", "load", "Model", "Index"
ATTRIBUTE = re.compile(r"(?<=[a-z])_(?=[,*:) ]|$)")


def navigation(index):
    """A hidden table of contents for each section of the front page, from the section's links."""
    for section in index.split("\n## ")[1:]:
        pages = "\n".join(re.findall(r"\]\(([\w/-]+)\.md\)", section))
        yield f"```{{toctree}}\n:hidden:\n:caption: {section.splitlines()[0]}\n\n{pages}\n```"


def help_pages(command, words=()):
    """The help of a command and of all its subcommands."""
    text = (
        CliRunner()
        .invoke(commands, [*words, "--help"], prog_name="vicinal", terminal_width=98)
        .output
    )
    yield f"##{'#' * (len(words) > 1)} {' '.join(['vicinal', *words])}\n\n```text\n{text}```"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from help_pages(subcommand, (*words, name))


def described(module, names):
    """The docstrings of some names, with the members that vicinal defines for them."""
    for name in names:
        value = getattr(import_module(module), name)
        if inspect.isclass(value):
            foreign = [each.__name__ for each in value.__mro__ if "vicinal" not in each.__module__]
            options = f":members:\n   :inherited-members: {', '.join(foreign)}"
            yield f"```{{eval-rst}}\n.. autoclass:: {module}.{name}\n   {options}\n```"
        elif inspect.isfunction(value):
            yield f"```{{eval-rst}}\n.. autofunction:: {module}.{name}\n```"


def public(*packages):
    """The names in `vicinal` itself that these packages define, with the main ones first."""
    names = sorted(vicinal.__all__, key=lambda name: (name not in MAIN_NAMES, name[0].isupper()))
    homes = {name: getattr(vicinal, name).__module__.split(".")[1] for name in names}
    return described("vicinal", [name for name in names if homes[name] in packages])


def whole(*modules):
    for module in modules:
        yield f"## {module}\n\n```{{eval-rst}}\n.. automodule:: {module}\n```"
        yield from described(module, import_module(module).__all__)


def experiments():
    """Each experiment, and the record that it returns."""
    seen = {getattr(vicinal, name) for name in vicinal.__all__}
    yield from whole("vicinal.experiments")
    yield "## The experiments' results"
    for name in vicinal.experiments.__all__:
        yield from records(getattr(vicinal.experiments, name).__annotations__["return"], seen)


def records(hint, seen):
    """The docstrings of the dataclasses that a type holds, outermost first."""
    if dataclasses.is_dataclass(hint) and hint not in seen:
        seen.add(hint)
        yield f"```{{eval-rst}}\n.. autoclass:: {hint.__module__}.{hint.__name__}\n```"
        for field in dataclasses.fields(hint):
            yield from records(field.type, seen)
    for inner in typing.get_args(hint):
        yield from records(inner, seen)


def findings():
    seen = {getattr(vicinal, name) for name in vicinal.__all__}
    for finding in FINDINGS:
        yield f"## {finding.title.format(unit='row')} (`{finding.key}`)"
        yield inspect.cleandoc(finding.method)
        yield from records(typing.get_type_hints(finding.measure)["return"], seen)


GENERATED = {
    "index": lambda: navigation((DOCS / "index.md").read_text(encoding="utf-8")),
    "reference/commands": lambda: help_pages(get_command(commands)),
    "reference/models": lambda: public("api", "model", "data", "base"),
    "reference/findings": findings,
    "reference/search": lambda: [*public("search"), *whole("vicinal.distributed")],
    "reference/estimators": lambda: public("estimators"),
    "reference/theory": lambda: [
        *public("experiments"),
        *whole("vicinal.theory", "vicinal.theory.distributions"),
        *experiments(),
    ],
}


def complete(_app, page, source):
    if page == "changelog":
        source[0] = (DOCS.parent / "CHANGELOG.md").read_text(encoding="utf-8")
    elif page in GENERATED:
        source[0] = "\n\n".join([source[0], *GENERATED[page]()])


def skip_routing(_app, _kind, name, *_):
    """scikit-learn adds these methods to every estimator, with docstrings for its own site."""
    return True if re.fullmatch(r"set_\w+_request", name) else None


def escape_attributes(_app, _kind, _name, _value, _options, lines):
    """Outside code, reStructuredText would take a name such as n_samples_ for a link."""
    lines[:] = [line if ">>>" in line else ATTRIBUTE.sub(r"\\_", line) for line in lines]


def setup(app):
    app.connect("autodoc-skip-member", skip_routing)
    app.connect("autodoc-process-docstring", escape_attributes)
    app.connect("source-read", complete)
