"""Sources of rows that depend on each other.

Each takes a generator and a number of rows, and gives a table to fit on and fresh rows that are
unrelated to it. The target is the column "y".
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.spatial import KDTree

FRESH = 3000


def draw(rng, n, columns=8, shift=0.0):
    """Independent rows. With no shift, no model can do better than 22.4% wrong."""
    X = rng.normal(size=(n, columns))
    return X, X[:, 0] + X[:, 1] + 1.2 * rng.normal(size=n) > shift


def table(X, y, **more):
    return pd.DataFrame(X.round(4)).add_prefix("x").assign(**more, y=np.where(y, "yes", "no"))


def shuffled(rng, frame):
    return frame.iloc[rng.permutation(len(frame))].reset_index(drop=True)


def independent(rng, n):
    return table(*draw(rng, n)), table(*draw(rng, FRESH))


def copies(rng, n, change, each=3):
    X, y = draw(rng, n // each)
    versions = [X, *(change(X, rng) for _ in range(each - 1))]
    return shuffled(rng, table(np.vstack(versions), np.tile(y, each))), table(*draw(rng, FRESH))


def subjects(rng, n, *, each=10, count=None, spread=0.3, columns=8, heading=None, write=int):
    """The rows of a subject lie around its center, and share its label."""

    def visits(count, each, first):
        centers, y = draw(rng, count, columns)
        who = np.repeat(np.arange(count), each)
        ids = {heading: [write(first + i) for i in rng.permutation(count)[who]]} if heading else {}
        X = centers[who] + spread * rng.normal(size=(len(who), columns))
        return shuffled(rng, table(X, y[who], **ids))

    count = count or n // each
    return visits(count, n // count, 1), visits(FRESH, 1, count + 1)


def mixed_subjects(rng, n):
    """Uneven numbers of visits, with categories, skewed amounts, gaps and labels that vary."""

    def visits(count, sizes):
        centers, y = draw(rng, count, 12)
        who = np.repeat(np.arange(count), sizes)
        X = centers[who] + 0.25 * rng.normal(size=(len(who), 12))
        X[:, 2:5] = np.exp(X[:, 2:5])
        X[:, 5:][rng.random((len(who), 7)) < 0.02] = np.nan
        more = {
            "sex": rng.choice(["f", "m"], count)[who],
            "ward": rng.choice(list("ABCD"), len(who)),
        }
        return shuffled(rng, table(X, y[who] ^ (rng.random(len(who)) < 0.05), **more))

    return visits(n // 10, 1 + rng.poisson(9, n // 10)), visits(FRESH, 1)


def subjects_behind_noise(rng, n):
    """Twelve of twenty columns vary freely from row to row."""
    return tuple(
        frame.assign(**{f"z{j}": rng.normal(size=len(frame)).round(3) for j in range(12)})
        for frame in subjects(rng, n)
    )


def copied_subjects(rng, n):
    old, new = subjects(rng, n // 2, spread=0.2)
    return shuffled(rng, pd.concat([old, old.round(2)])), new


def fixed_attributes(rng, n):
    """Only age, height and weight tell a subject's rows from the others."""

    def visits(count, each):
        X, y = draw(rng, count, 3)
        who = np.repeat(np.arange(count), each)
        age, height, weight = (X * [15, 9, 12] + [50, 170, 75]).T
        fixed = {"age": age.round(), "height": height.round(1), "weight": weight.round(1)}
        more = {name: values[who] for name, values in fixed.items()}
        return shuffled(rng, table(rng.normal(size=(len(who), 5)), y[who], **more))

    return visits(n // 10, 10), visits(FRESH, 1)


def measured_subjects(rng, n):
    """The target is a quantity, most of which is the subject's own."""

    def visits(count, each):
        centers, who = rng.normal(size=(count, 8)), np.repeat(np.arange(count), each)
        y = (centers[:, 0] + rng.normal(size=count))[who] + 0.2 * rng.normal(size=len(who))
        X = centers[who] + 0.15 * rng.normal(size=(len(who), 8))
        return shuffled(rng, table(X, y > 0).assign(y=y))

    return visits(n // 5, 5), visits(FRESH, 1)


def series(rng, n, stamp=lambda _: {}, shuffle=False):
    length = 300 + n + FRESH
    noise = lfilter([np.sqrt(1 - 0.97**2)], [1, -0.97], rng.normal(size=(length, 9)), axis=0)[300:]
    X, days = noise[:, :8], pd.date_range("2002-01-01", periods=n + FRESH)
    frame = table(X, X[:, 0] + X[:, 1] + 1.2 * noise[:, 8] > 0, **stamp(days))
    return shuffled(rng, frame[:n]) if shuffle else frame[:n], frame[n:]


def unix_seconds(days):
    return {"t": 1_600_000_000 + 3600 * np.arange(len(days))}


def date_parts(days):
    return {"year": days.year, "month": days.month, "day": days.day}


def years(rng, n):
    shocks = 1.5 * rng.normal(size=20)

    def of(year):
        X = rng.normal(size=(len(year), 8))
        score = X[:, 0] + X[:, 1] + shocks[year - 2008] + 0.5 * rng.normal(size=len(year))
        return table(X, score > 0, year=year)

    return of(rng.integers(2008, 2020, n)), of(rng.integers(2020, 2025, FRESH))


def daily_cycle(rng, n):
    """Three readings a day, whose cycle hides a slow drift from adjacent rows."""
    steps = np.arange(n + FRESH)
    X = rng.normal(size=(len(steps), 4))
    score = X[:, 0] + 1.5 * np.cos(2 * np.pi * steps / 3) + 3 * (steps / n - 0.5)
    when = pd.date_range("2005-01-01", periods=len(steps), freq="8h").strftime("%Y-%m-%d %H:%M")
    frame = table(X, score + 0.5 * rng.normal(size=len(X)) > 0, when=when)
    return frame[:n], frame[n:]


def sites(rng, n, names=("lat", "lon")):
    count = round(40 * (n / 600) ** 0.5)
    waves, phases = 2 * count**0.5 * rng.normal(size=(2, 200)), 2 * np.pi * rng.random(200)

    def at(places):
        X, field = rng.normal(size=(len(places), 2)), 0.1 * np.cos(places @ waves + phases).sum(1)
        y = field + 0.4 * X[:, 0] + 0.2 * rng.normal(size=len(X)) > 0
        return table(X, y, **dict(zip(names, (np.add(places, [40, -5])).round(5).T, strict=True)))

    centers = rng.random((count, 2))[np.arange(n) % count]
    visited = centers + 0.03 / count**0.5 * rng.normal(size=(n, 2))
    return shuffled(rng, at(visited)), at(rng.random((FRESH, 2)))


def templates(rng, n):
    """A message is twelve words of its template, which hint at its label, and three of its own."""
    words = np.array(["".join(each) for each in rng.choice(list("abcdefghiklmnoprstu"), (4000, 4))])

    def messages(count, each):
        y = rng.random(count) < 0.5
        skeletons = rng.integers(len(words), size=(count, 12))
        skeletons[:, 0] = rng.integers(10, size=count) + 10 * (y ^ (rng.random(count) < 0.25))
        who = np.repeat(np.arange(count), each)
        texts = words[np.c_[skeletons[who], rng.integers(len(words), size=(len(who), 3))]]
        frame = table(np.empty((len(who), 0)), y[who], message=[" ".join(t) for t in texts])
        return shuffled(rng, frame)

    return messages(n // 10, 10), messages(FRESH, 1)


def oversampled(rng, n):
    """SMOTE has made the rare class as common as the other. The fresh rows are balanced too."""
    X, y = draw(rng, round(n / 1.8), shift=2.3)
    rare, missing = X[y], (~y).sum() - y.sum()
    nearest, start = KDTree(rare).query(rare, 6)[1], rng.integers(len(rare), size=missing)
    end = nearest[start, rng.integers(1, 6, missing)]
    made = rare[start] + rng.random((missing, 1)) * (rare[end] - rare[start])
    old = shuffled(rng, table(np.r_[X, made], np.r_[y, [True] * missing]))
    return old, table(*draw(rng, 10 * FRESH, shift=2.3)).groupby("y").head(FRESH // 2)


def leaks(rng, n, count=4):
    """Refunds are entered after the outcome, so they are still 0 in fresh rows."""
    old, new = independent(rng, n)
    for j in range(count):
        old[f"refund{j}"] = np.where(old.y == "yes", rng.gamma(3, 20, n).round(2), 0.0)
        new[f"refund{j}"] = 0.0
    return old, new


def serial_numbers(rng, n):
    """The rows were sorted by class, and then numbered."""
    old, new = independent(rng, n)
    old = old.sort_values("y", kind="stable")
    return old.assign(ref=1001 + np.arange(n)), new.assign(ref=1001 + n + np.arange(FRESH))


SOURCES = {
    "independent rows": independent,
    "rounded copies": partial(copies, change=lambda X, _: X.round(2), each=2),
    "jittered copies": partial(copies, change=lambda X, rng: rng.normal(X, 0.05)),
    "subjects with no id": subjects,
    "subjects with 40 columns": partial(subjects, columns=40, spread=0.6),
    "overlapping subjects": partial(subjects, spread=0.5),
    "30 large subjects": partial(subjects, count=30),
    "subjects with mixed columns": mixed_subjects,
    "subjects behind noisy columns": subjects_behind_noise,
    "subjects with rounded copies": copied_subjects,
    "subjects with fixed attributes": fixed_attributes,
    "subjects with a quantity": measured_subjects,
    "an id of numbers": partial(subjects, spread=0.7, heading="mrn", write=lambda i: 4000 + 37 * i),
    "an id of codes": partial(subjects, spread=0.7, heading="speaker", write="S{:04d}".format),
    "an id with eight values": partial(subjects, count=8, heading="patient_id"),
    "sites by latitude and longitude": sites,
    "sites under other headings": partial(sites, names=("u", "v")),
    "a series with no date": series,
    "Unix seconds": partial(series, stamp=unix_seconds, shuffle=True),
    "year, month and day": partial(series, stamp=date_parts, shuffle=True),
    "a year": years,
    "drift under a daily cycle": daily_cycle,
    "templates of text": templates,
    "SMOTE": oversampled,
    "four leaks": leaks,
    "serial numbers in a sorted file": serial_numbers,
}


def bound_and_error(model, fresh):
    """The model's bound, and what it bounds as measured on the fresh rows."""
    answers, truth = model.predict(fresh.drop(columns="y")), fresh["y"].to_numpy()
    if model.task == "regression":
        return model.guarantee.bound, np.quantile(np.abs(answers - truth), model.guarantee.coverage)
    return model.guarantee.bound, np.mean(answers != truth)
