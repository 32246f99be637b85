"""Starting Python, importing and answering one query, against scikit-learn."""

import subprocess
import sys
from functools import partial

from benchmarks.timing import race

ROWS = "import numpy as np; X = np.random.default_rng(0).random((1000, 16))"
PROGRAMS = {
    "NumPy alone": "",
    "vicinal.Index": "import vicinal; vicinal.Index(X).query(X[:1], 10)",
    "vicinal.NearestNeighbors": "from vicinal import NearestNeighbors",
    "scikit-learn": "from sklearn.neighbors import NearestNeighbors",
}
SEARCH = "NearestNeighbors(n_neighbors=10).fit(X).kneighbors(X[:1])"


def run(program):
    search = SEARCH if program.endswith("NearestNeighbors") else ""
    subprocess.run([sys.executable, "-c", "\n".join([ROWS, program, search])], check=True)


def main():
    runs = {who: partial(run, program) for who, program in PROGRAMS.items()}
    # One race for each round, since a race gives its slow contenders only one run.
    rounds = [race(runs, 1)[0] for _ in range(7)]
    seconds = {who: min(each[who] for each in rounds) for who in runs}
    for who, taken in seconds.items():
        print(f"{who:26}{taken:6.3f} s  {taken / seconds['scikit-learn']:5.2f} of scikit-learn's")


if __name__ == "__main__":
    main()
