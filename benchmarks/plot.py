"""Draws the seconds that `benchmarks.search --json` wrote: plot.py RESULTS.json OUT.png"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

OURS, THEIRS = "#1f6fb2", "#a9adb3"


def best_by_package(seconds):
    """Each package's fastest algorithm, fastest first."""
    best = {}
    for name in sorted(seconds, key=seconds.get):
        best.setdefault(name.split()[0], seconds[name])
    return best


def draw(axes, workload, best):
    colors = [OURS if name == "vicinal" else THEIRS for name in best]
    bars = axes.barh(list(best), list(best.values()), color=colors)
    axes.bar_label(bars, [f"{value:.2f} s" for value in best.values()], padding=3, fontsize=9)
    peer = min(value for name, value in best.items() if name != "vicinal")
    axes.set_title(
        f"{workload}: {peer / best['vicinal']:.1f} times as fast", loc="left", fontsize=11
    )
    axes.set(xlim=(0, 1.22 * max(best.values())), xticks=[], frame_on=False)
    axes.tick_params(length=0)
    axes.invert_yaxis()


def main(source, destination):
    results = json.loads(Path(source).read_text())
    figure = Figure(figsize=(9, 1.8 * -(-len(results) // 2)), layout="constrained")
    figure.suptitle("Build plus query, k = 10. Shorter is faster.")
    for place, (workload, seconds) in enumerate(results.items(), 1):
        axes = figure.add_subplot(-(-len(results) // 2), 2, place)
        draw(axes, workload, best_by_package(seconds))
    figure.savefig(destination, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
