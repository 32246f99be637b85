"""Draws what `benchmarks.approximate --json` wrote: plot_recall.py RESULTS.json OUT.png"""

import json
import sys
from pathlib import Path

from matplotlib.ticker import LogLocator

from vicinal.render.charts import INK, PALETTE, chart, log_scale

RECALLS = (0.8, 0.9, 0.95, 0.99)
MEASURES = {"total": "build and query", "query": "query alone"}


def draw(axes, records, measure, colors):
    for who, color in colors.items():
        points = [(r[measure], 1 - r["recall"]) for r in records if r["who"] == who]
        if points:
            axes.plot(*zip(*points, strict=True), "o-", color=color, markersize=4, label=who)
    exact = next(r[measure] for r in records if r["who"] == "vicinal exact")
    axes.axvline(exact, color=INK, linestyle=":", label="vicinal, exact")
    log_scale(axes, "xy")
    axes.set_yticks([1 - each for each in RECALLS], RECALLS)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.minorticks_off()
    axes.set(ylim=(0.25, 0.0015), xlabel=f"Seconds to {MEASURES[measure]}")


def main(source, destination):
    records = [each for each in json.loads(Path(source).read_text()) if each["job"] == "batch"]
    workloads = sorted({each["workload"] for each in records}, key=lambda n: (n == "million", n))
    peers = dict.fromkeys(each["who"] for each in records if not each["who"].startswith("vicinal"))
    colors = {"vicinal": INK} | dict(zip(peers, PALETTE, strict=False))
    with chart(10, 6.4) as figure:
        grid = figure.subplots(len(MEASURES), len(workloads), sharey=True, squeeze=False)
        for row, measure in zip(grid, MEASURES, strict=True):
            for axes, workload in zip(row, workloads, strict=True):
                draw(axes, [r for r in records if r["workload"] == workload], measure, colors)
                axes.set_title(workload)
            row[0].set_ylabel("Recall")
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.savefig(destination, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
