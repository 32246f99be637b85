"""Write the generated files that the guides use into the current folder.

python sample_data.py            # all of them
python sample_data.py customers  # or only some
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw
from scipy.special import expit


def customers(rng):
    """Subscribers, of whom about a quarter leave. The later ones come after a rise in prices."""

    def draw(count, first_id, discontent=0.0):
        contract = rng.choice(["monthly", "one year", "two years"], count, p=[0.55, 0.25, 0.2])
        months = rng.integers(1, 73, count)
        fee = rng.uniform(20, 115, count).round(2)
        calls = rng.poisson(1.3, count)
        risk = 2.4 * (contract == "monthly") - 0.055 * months + 0.03 * fee + 0.75 * calls - 4.5
        leaves = rng.random(count) < expit(1.5 * risk + 0.4 + discontent)
        return pd.DataFrame(
            {
                "customer_id": [f"C{first_id + i}" for i in range(count)],
                "contract": contract,
                "months": months,
                "monthly_fee": fee,
                "support_calls": calls,
                "region": rng.choice(["north", "east", "south", "west"], count),
                "churn": np.where(leaves, "Yes", "No"),
            }
        )

    draw(4000, 10_000).to_csv("customers.csv", index=False)
    draw(1000, 20_000).drop(columns="churn").to_csv("current.csv", index=False)
    draw(600, 30_000, discontent=3).to_csv("next_quarter.csv", index=False)


def payments(rng):
    """Card payments, of which 3% are fraud. `chargeback` is filled in only afterward."""
    count = 13_000
    fraud = rng.random(count) < 0.03
    table = pd.DataFrame(
        {
            "amount": np.exp(rng.normal(3.5 + 1.1 * fraud, 0.9)).round(2),
            "km_from_home": np.exp(rng.normal(2 + 2.2 * fraud, 1.2)).round(1),
            "payments_today": rng.poisson(1.5 + 2 * fraud),
            "channel": np.where(rng.random(count) < 0.3 + 0.5 * fraud, "online", "shop"),
            "chargeback": np.where(fraud, "filed", "none filed"),
            "label": np.where(fraud, "fraud", "fine"),
        }
    )
    table[:12_000].to_csv("payments.csv", index=False)
    table[12_000:].drop(columns=["chargeback", "label"]).to_csv("today.csv", index=False)


def houses(rng):
    """Sales whose prices vary more, the higher they are."""
    count, premiums = 3060, {"center": 0.45, "harbor": 0.25, "park": 0.1, "suburb": 0.0}
    table = pd.DataFrame(
        {
            "district": rng.choice(list(premiums), count),
            "area": np.exp(rng.normal(4.6, 0.4, count)).round(1),
            "age": rng.integers(0, 90, count),
            "km_to_station": rng.gamma(2, 0.8, count).round(2),
        }
    )
    level = table["district"].map(premiums) - 0.003 * table["age"] - 0.05 * table["km_to_station"]
    price = 3200 * table["area"] * np.exp(level + rng.normal(0, 0.09, count))
    table["price"] = price.round(-2).astype(int)
    table[:3000].to_csv("houses.csv", index=False)
    table[3000:].to_csv("new_sales.csv", index=False)


def rentals(rng):
    """Hourly bicycle rentals, with daily and weekly cycles and spells of weather."""
    times = pd.date_range("2024-03-04", periods=24 * 7 * 27, freq="h")
    hour, count = times.hour.to_numpy(), len(times)

    def spells():
        return np.convolve(rng.normal(size=count + 47), np.ones(48) / 48**0.5, "valid")

    def peak(at, width):
        return np.exp(-(((hour - at) / width) ** 2))

    temperature = 16 + 4 * spells() + 6 * peak(15, 5)
    rain = spells() > 0.8
    weekday = 130 * peak(8, 1.5) + 150 * peak(17.5, 2) + 50 * peak(13, 5)
    usual = 6 + np.where(times.day_of_week < 5, weekday, 130 * peak(14, 4.5))
    weather = np.exp(0.04 * (temperature - 18) - 0.6 * rain)
    table = pd.DataFrame(
        {
            "time": times,
            "temperature": temperature.round(1),
            "rain": np.where(rain, "yes", "no"),
            "rentals": rng.poisson(usual * weather),
        }
    )
    table[: -24 * 7].to_csv("rentals.csv", index=False)
    table[-24 * 7 :].to_csv("next_week.csv", index=False)


def visits(rng):
    """Six visits of each of 400 patients, whose readings change little between visits."""
    usual = rng.normal(size=(400, 5))
    is_ill = rng.random(400) < expit(1.6 * usual[:, 0] + 1.2 * usual[:, 1] - 0.4)
    readings = usual.repeat(6, axis=0) + rng.normal(0, 0.05, (2400, 5))
    table = pd.DataFrame(
        (readings * [20, 15, 4, 10, 30] + [100, 125, 26, 70, 190]).round(1),
        columns=["glucose", "pressure", "bmi", "pulse", "cholesterol"],
    )
    table["diagnosis"] = np.where(is_ill.repeat(6), "ill", "well")
    table.sample(frac=1, random_state=0).to_csv("visits.csv", index=False)


def faces(rng):
    """Drawings of 20 people, of one newcomer, and of four visitors, two of whom are strangers."""
    people = [*rng.random((22, 10)), np.eye(10)[[1, 2, 3, 4, 9]].sum(axis=0)]

    def save(person, path):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        _face(people[person], rng).save(path)

    for shot in range(1, 16):
        for person in range(20):
            save(person, f"faces/person{person + 1}/{shot}.png")
        save(20, f"newcomers/person21/{shot}.png")
    for name, person in {"a": 2, "b": 11, "c": 21, "d": 22}.items():
        save(person, f"visitors/{name}.png")


def _face(traits, rng):
    width, height, skin, hair, fringe, eyes, nose, lips, beard, glasses = traits
    picture = Image.new("L", (256, 256), int(rng.uniform(195, 250)))
    pen, (x, y) = ImageDraw.Draw(picture), 128 + rng.normal(0, 3, 2)
    w, h, skin, hair = 62 + 28 * width, 84 + 24 * height, int(125 + 95 * skin), int(130 * hair)

    def oval(dx, dy, rx, ry):
        return x + dx - rx, y + dy - ry, x + dx + rx, y + dy + ry

    pen.ellipse(oval(0, -8, w + 6 + 14 * fringe, h + 6), hair)
    pen.ellipse(oval(0, 6, w, h), skin)
    pen.chord(oval(0, 0, w + 2, h + 2), 222 - 22 * fringe, 318 + 22 * fringe, hair)
    if beard > 0.65:
        pen.chord(oval(0, 6, w, h), 20, 160, hair + 25)
    turn, opening, smile = rng.normal(0, 4), rng.uniform(3, 9), rng.uniform(2, 16)
    for dx in turn + np.array([-1, 1]) * (24 + 14 * eyes):
        pen.ellipse(oval(dx, -8, 13, opening), 250)
        pen.ellipse(oval(dx + turn, -8, 5, min(opening, 5)), 20)
        if glasses > 0.6:
            pen.ellipse(oval(dx, -8, 22, 17), outline=20, width=4)
    pen.arc(oval(turn, 14 + 10 * nose, 8 + 7 * nose, 9), 0, 180, skin - 70, 4)
    pen.arc(oval(turn, 52, 18 + 16 * lips, smile), 0, 180, 30, 5)
    pixels = np.asarray(picture.rotate(rng.normal(0, 3), fillcolor=220).reduce(4), float)
    light = rng.uniform(0.85, 1.05) + rng.normal(0, 0.15) * np.linspace(-1, 1, 64)
    return Image.fromarray(np.uint8((pixels * light + rng.normal(0, 4, (64, 64))).clip(0, 255)))


_TOPICS = {
    "billing": "invoice refund charge card receipt fee discount payment overcharged subscription",
    "delivery": "parcel courier tracking address delayed box warehouse pickup driver shipment",
    "login": "password account locked username reset code verification sign-in profile email",
}
_COMMON = (
    "my the order please help still again today since yesterday week problem wrong missing need "
    "cannot new old never received twice about with after before support team urgent thanks why "
    "when check update status question error page app phone website message answer waiting"
)


def tickets(rng):
    """Strings of words on three topics. Some were sent twice, and some come from form letters."""
    words, common = {topic: text.split() for topic, text in _TOPICS.items()}, _COMMON.split()

    def text(topic):
        sources = [topic if rng.random() < 0.8 else rng.choice(list(words)) for _ in range(3)]
        chosen = [*(rng.choice(words[each]) for each in sources), *rng.choice(common, 7, False)]
        return " ".join(rng.permutation(chosen))

    rows = [(text(topic), topic) for topic in rng.choice(list(words), 1400)]
    rows += rows[:40]
    for topic, letter in {
        "billing": "Please send me a copy of invoice {} for our records, as it never arrived",
        "delivery": "Parcel {} was marked as delivered, but nobody left anything at my door",
    }.items():
        rows += [(letter.format(number), topic) for number in rng.integers(1000, 9999, 30)]
    table = pd.DataFrame(rows, columns=["text", "topic"])
    table.sample(frac=1, random_state=0).to_csv("tickets.csv", index=False)


SAMPLES = {
    each.__name__: each for each in (customers, payments, houses, rentals, visits, faces, tickets)
}

if __name__ == "__main__":
    for name in sys.argv[1:] or SAMPLES:
        SAMPLES[name](np.random.default_rng(0))
