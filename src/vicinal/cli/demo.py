"""vicinal demo."""

from vicinal.cli.output import text_width

_SHOWN = 10


def demo() -> None:
    """Fit and test a model on handwritten digits. Downloads and writes nothing."""
    import numpy as np
    from sklearn.datasets import load_digits

    from vicinal import api
    from vicinal.render.display import showing_progress
    from vicinal.render.lines import layout

    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    shown, rest = order[:_SHOWN], order[_SHOWN:]
    width = text_width()
    about = "Reading handwritten digits from 8 x 8 pixel scans that come with scikit-learn."
    print(layout([("Demo", about)], width), end="\n\n", flush=True)
    with showing_progress():
        model = api.fit(digits.images[rest], digits.target[rest])
        answers = model.predict(digits.images[shown])
    print(model.summary(width), end="\n\n")
    closing = [
        (
            "Unseen",
            f"{' '.join(map(str, digits.target[shown]))}  ({_SHOWN} more scans, kept apart)",
        ),
        ("Predicted", " ".join(map(str, answers))),
        ("Next", "vicinal fit your.csv --target COLUMN"),
    ]
    print(layout(closing, width))
