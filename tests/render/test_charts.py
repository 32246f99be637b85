import subprocess
import sys
import warnings
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from vicinal.render.charts import as_image, chart, label, log_scale, png_bytes, svg_text

AWKWARD = [r"$\frac{$ to $5", "<script>&", "\u65e5\u672c \u0939\u093f", "bell\x07"]


def drawn():
    with chart(3, 2) as figure:
        axes = figure.subplots()
        axes.barh([label(text) for text in AWKWARD], [1, 10, 100, 1000])
        log_scale(axes)
    return figure


def test_labels_stay_text_and_raise_no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        texts = {each.text for each in ElementTree.fromstring(svg_text(drawn())).iter()}
    assert {*AWKWARD[:3], r"bell\x07", "1,000"} <= texts


def test_the_bytes_repeat_whatever_the_user_s_settings_which_stay_as_they_were():
    first = png_bytes(drawn()), svg_text(drawn())
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "red"}):
        before = dict(matplotlib.rcParams.copy())
        assert (png_bytes(drawn()), svg_text(drawn())) == first
        assert dict(matplotlib.rcParams.copy()) == before


@pytest.mark.slow
def test_a_chart_needs_no_pyplot():
    code = (
        "import sys; from vicinal.render.charts import *\n"
        "with chart() as figure: png_bytes(figure)\n"
        "sys.exit('matplotlib.pyplot' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("shape", [(6, 5), (6, 5, 1), (1, 6, 5), (6, 5, 3), (3, 6, 5), (6, 5, 4)])
def test_every_layout_of_a_picture_is_drawn_upright(shape):
    image = as_image(np.full(np.prod(shape), 4), shape, 0, 16)
    assert image.shape == ((6, 5) if np.prod(shape) == 30 else (6, 5, 3))
    assert (image == 0.25).all()
