"""The text formats of LIBSVM and Weka, through scikit-learn and SciPy."""

import io
import re
from dataclasses import replace

import numpy as np

from vicinal.base.errors import InputError
from vicinal.base.wording import option
from vicinal.data.columns.numbers import are_whole
from vicinal.data.formats.frames import wrap_frame, wrap_labels
from vicinal.data.formats.input_file import InputFile
from vicinal.data.table import RawArray, Table

_ARFF_START = re.compile(rb"(?i)(?:\s*%.*\n)*\s*@relation\b")
_LIBSVM_START = re.compile(
    rb"(?:[ \t]*(?:#.*|[-+\d.]+ *)?\n)*[ \t]*[-+\d.,eE]+(?:[ \t]+qid:\d+)?"
    rb"(?:[ \t]+\d+:[-+\d.eE]+)+[ \t]*(?:#|\n|$)"
)


def is_libsvm(file: InputFile) -> bool:
    """Recognize index:value pairs. If no line has two, they are more likely clock times."""
    is_expected = file.expected.file_format.zero_based is not None
    has_pairs = is_expected or re.search(rb":\S+[ \t]+\d+:", file.head)
    return bool(not file.file_format.separator and _LIBSVM_START.match(file.head) and has_pairs)


def read_libsvm(file: InputFile) -> RawArray:
    """Read a sparse matrix with its labels. New rows are numbered as the training rows were."""
    from sklearn.datasets import load_svmlight_file

    content, name, expected = file.text, file.name, file.expected
    try:
        rows, labels = load_svmlight_file(io.BytesIO(content), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{name} starts as a LIBSVM file, but is not a valid one ({error}). Write one "
            f"label and rising indices on each line, or name the {option('separator')} of a table."
        ) from None
    has_zero = bool((rows.indices == 0).any())
    zero_based = expected.file_format.zero_based
    if has_zero and zero_based is False:
        raise InputError(f"{name} has the index 0, but the first file counted from 1.")
    zero_based = has_zero or bool(zero_based)
    rows = rows if zero_based else rows[:, 1:]
    if rows.shape[1] > expected.width > 0:
        if expected.sparse:  # Every distance of a search would be too short without them.
            raise InputError(
                f"{name} has features beyond the {expected.width:,} of the first file. "
                "Remove them, or name the last one in that file too."
            )
        file.notes.append(f"Left out the features of {name} beyond the first {expected.width:,}.")
    rows.resize(len(labels), expected.width or rows.shape[1])
    lines = [at for at, line in enumerate(io.BytesIO(content), 1) if line.split(b"#")[0].strip()]
    origin = replace(file.origin("line"), lines=np.array(lines)).with_format(zero_based=zero_based)
    are_integers = are_whole(labels) and np.abs(labels).max() < 2**53
    labels = labels.astype(np.int64) if are_integers else labels
    return RawArray(rows, origin, wrap_labels(labels, name))


def is_arff(file: InputFile) -> bool:
    return bool(_ARFF_START.match(file.head))


def read_arff(file: InputFile) -> Table:
    import pandas as pd
    from scipy.io import arff

    try:
        rows, attributes = arff.loadarff(io.StringIO(file.text.decode()))
    except (OSError, ValueError, NotImplementedError, LookupError, StopIteration) as error:
        raise InputError(
            f"{file.name} is an ARFF file that SciPy cannot read ({error}). It takes dense rows "
            "of numeric, nominal and date attributes, in ASCII. Save the data as CSV."
        ) from None
    frame = pd.DataFrame({name: rows[name] for name in attributes.names()})
    for name, kind in zip(attributes.names(), attributes.types(), strict=True):
        if kind == "nominal":
            frame[name] = pd.Categorical(np.strings.decode(rows[name]))
    return wrap_frame(frame.rename(columns=lambda name: name.strip("'\"")), file.name)
