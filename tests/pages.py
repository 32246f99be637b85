"""Hand-made report pages: an ordinary one, and one with the same text in every place."""

import io

import numpy as np
from PIL import Image

from vicinal.render.charts import INK, PALETTE, chart, label
from vicinal.render.page import Figure, KeyPoint, Page
from vicinal.render.page.content import (
    Gallery,
    Method,
    Picture,
    Plot,
    Section,
    Statement,
    TableBlock,
)

HOSTILE = [
    "<script>document.title='ran'</script>",
    "<img src=x onerror=\"document.title='ran'\">",
    "\"><svg onload=document.title='ran'>",
    "' autofocus onfocus='document.title=1",
    "</text></svg></style></title><!--",
    "<link rel=stylesheet href=other.css>",
    "{{ 7 * 7 }} {% raw %} {# $x^2$",
    "&lt;b&gt; &amp; ]]> &#60;",
    f"fill: {INK}; #ffffff {PALETTE[0]}",
    'id="axes_1" url(#p0123456789) 1.23456',
]


def picture(caption="a face", side=24, kind="PNG"):
    pixels = np.random.default_rng(side).integers(256, size=(side, side), dtype=np.uint8)
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, kind)
    return Picture(stream.getvalue(), caption)


def bars(text="tenure"):
    with chart(5, 3.2) as figure:
        axes = figure.subplots()
        axes.barh([0, 1], [3, 5], color=[PALETTE[0], PALETTE[4]], hatch=["", "//"])
        axes.set_yticks([0, 1], [label(text, 44), "other"])
        axes.plot([1, 2], [0, 1], "o-", color=INK)
        axes.set(xlabel="Weight", ylabel=label(text, 44))
    return figure


def heat_map(colors="Blues"):
    shares = np.linspace(0, 1, 9).reshape(3, 3)
    with chart(5, 3.2) as figure:
        axes = figure.subplots()
        figure.colorbar(axes.imshow(shares, cmap=colors, aspect="auto"))
        for (row, column), share in np.ndenumerate(shares):
            color = "white" if share > 0.65 else INK
            axes.text(column, row, f"{share:.0%}", ha="center", va="center", color=color)
        axes.grid(False)
    return figure


def dots(count=300, rasterized=True):
    with chart(5, 3.2) as figure:
        axes = figure.subplots()
        for seed, color in enumerate([PALETTE[1], PALETTE[4], INK]):
            x, y = np.random.default_rng(seed).normal(seed, 1, (2, count // 3))
            axes.scatter(x, y, 12, color, linewidths=0, rasterized=rasterized, label=f"{seed}")
        axes.legend()
    return figure


def holding(*blocks):
    """A page with nothing but these blocks."""
    return Page("Title", "", [], [], [Section("only", "Section", blocks)], True)


def ordinary():
    columns = [f"column {number}" for number in range(14)]
    weights = [
        Statement("An error of 21.0% or less is achievable.", "Guarantee"),
        Plot(bars(), "Two columns carry the distance."),
        TableBlock("Weights", ["Column", "Weight"], [["tenure", "38%"], ["other", "62%"]], [1]),
        Method(["The weights were learned on the training rows."]),
    ]
    classes = [
        Plot(heat_map(), "Most errors are between two classes."),
        Plot(dots(), "The classes overlap.", "Textbook"),
        TableBlock("Every count", columns, [[*["1,234"] * 13, "folded"]], range(13), folded=True),
        TableBlock(
            "Rows to review", ["Line", "Neighbors"], [["7", [picture(), picture(kind="JPEG")]]]
        ),
        Gallery("Eigenfaces", [picture(f"PC{number}") for number in range(1, 9)]),
    ]
    return Page(
        "churn.csv",
        "Predicting Churn from 19 columns",
        [
            Figure("19.2%", "wrong on 1,408 test rows", "Estimate"),
            Figure("21.0%", "at most, with 95% confidence", "Guarantee"),
        ],
        [
            KeyPoint(
                "Error", ["The model was wrong on 270 rows.", "Guessing does worse."], "classes"
            ),
            KeyPoint("Warning", ["One column gives the answer away."]),
            KeyPoint("Caveat", ["The rows are sorted."], "absent"),
            KeyPoint("Next", ["Drop that column.", "Review 12 rows."], "weights"),
        ],
        [
            Section("weights", "What each column weighs", weights),
            Section("classes", "Classes", classes),
        ],
        with_rows=True,
    )


def saying(texts):
    """A page with each text in each place that a user's text can reach."""
    sections = [
        Section(
            text,
            text,
            [
                Statement(text),
                TableBlock(text, [text, text], [[text, [picture(text)]]]),
                TableBlock(text, [text], [[text]], [0], folded=True),
                Gallery(text, [picture(text)]),
                Method([text]),
                Plot(bars(text), text),
            ],
        )
        for text in texts
    ]
    points = [
        KeyPoint(head, [text, text], text) for text in texts for head in ("Warning", "Next", text)
    ]
    figures = [Figure(text, text, "Estimate") for text in texts]
    return Page(" ".join(texts), " ".join(texts), figures, points, sections, with_rows=True)
