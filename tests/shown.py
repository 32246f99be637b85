"""Findings as a reader gets them."""

import json

import pytest

import vicinal
from vicinal.findings.context import ReportContext
from vicinal.render.export import as_data
from vicinal.render.page.content import Method, Plot, Statement


def mostly_slow(cases, *quick):
    """The cases of a sweep, marked as slow unless they are named. A file goes by its stem."""
    return [
        pytest.param(each, marks=() if getattr(each, "stem", each) in quick else pytest.mark.slow)
        for each in cases
    ]


def context_of(*data, **options):
    return ReportContext(vicinal.fit(*data, **options)._fitted)


def shown(finding, record, context, with_rows=True):
    """The blocks of a record that is also valid JSON."""
    json.dumps(as_data(record), allow_nan=False)
    return finding.FINDING.section(record, context.fitted, with_rows).blocks


def words(blocks):
    texts = [each.text for each in blocks if isinstance(each, Statement)]
    texts += [each.conclusion for each in blocks if isinstance(each, Plot)]
    texts += [text for each in blocks if isinstance(each, Method) for text in each.paragraphs]
    return " ".join(texts)


def of_kind(blocks, kind):
    return [each for each in blocks if isinstance(each, kind)]
