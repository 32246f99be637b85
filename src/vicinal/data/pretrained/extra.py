"""The libraries of the `embed` extra, imported on first use."""

import importlib
import os
from typing import Any

from vicinal.base.errors import InputError


def library(name: str) -> Any:
    # onnxruntime reads this as it loads. Its own switch comes too late for the first report.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"Embeddings need {name}, which cannot be imported ({error}). Run "
            'pip install ".[embed]" in the clone of vicinal.'
        ) from None
