"""vicinal demo."""

from vicinal.cli.output import print_lines, text_width

_SHOWN = 10


def demo() -> None:
    """Fit and test a model on handwritten digits. Downloads and writes nothing."""
    import numpy as np
    from sklearn.datasets import load_digits

    from vicinal import api
    from vicinal.render.progress import showing_progress

    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    shown, rest = order[:_SHOWN], order[_SHOWN:]
    about = "Reading handwritten digits from 8 x 8 pixel scans that come with scikit-learn."
    print_lines([("Demo", about)], end="\n\n")
    with showing_progress():
        model = api.fit(digits.images[rest], digits.target[rest])
        answers = model.predict(digits.images[shown])
    print(model.summary(text_width()), end="\n\n")
    truth = " ".join(map(str, digits.target[shown]))
    closing = [
        ("Unseen", f"{truth}  ({_SHOWN} more scans, kept apart)"),
        ("Predicted", " ".join(map(str, answers))),
        ("Next", "vicinal fit your.csv --target COLUMN"),
    ]
    print_lines(closing)
