"""Made-up customers, whose true chance of leaving is known."""

import numpy as np
import pandas as pd
from scipy.special import expit


def customers(n, seed=0, offset=-1.5):
    """A frame with the target `churn`, and each row's chance of "Yes"."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "customer": [f"C{seed}-{number}" for number in rng.permutation(n)],
            "contract": rng.choice(["monthly", "yearly", "biennial"], n, p=[0.5, 0.3, 0.2]),
            "tenure": rng.uniform(0, 72, n).round(2),
            "charges": rng.uniform(20, 120, n).round(2),
        }
    )
    effects = 3 * (frame["contract"] == "monthly") - frame["tenure"] / 12 + frame["charges"] / 60
    chances = expit(effects + offset).to_numpy()
    return frame.assign(churn=np.where(rng.random(n) < chances, "Yes", "No")), chances
