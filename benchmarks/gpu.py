"""A million rows on a GPU, beside `torch.cdist` with `topk`.

    python -m benchmarks.gpu
    python -m benchmarks.gpu --device torch:cpu --rows 50000 --queries 1000

Each contender takes float32 queries from the host and returns its answers there. Each is timed with
its rows on the device already, and again from rows on the host.
"""

import argparse

import numpy as np
import torch

from benchmarks.timing import race
from vicinal import Index, InputError
from vicinal.search.gpu.card import torch_device, workspace_bytes
from vicinal.search.gpu.devices import checked_device

QUERIES_IN_A_TILE = (256, 1024, 4096)  # the rival gets whichever is fastest
CHECKED = 1000


def cdist_topk(rows, queries, k, step):
    """In tiles as large as vicinal's whole workspace, with PyTorch's default precision."""
    queries = torch.from_numpy(queries).to(rows.device)
    size, answers = max(k, workspace_bytes(rows.device) // (4 * step)), []
    for some in queries.split(step):
        tiles = [
            torch.cdist(some, tile).topk(min(k, len(tile)), largest=False, sorted=False)
            for tile in rows.split(size)
        ]
        ids = torch.cat([tile.indices + i * size for i, tile in enumerate(tiles)], 1)
        distances, places = torch.cat([tile.values for tile in tiles], 1).topk(k, largest=False)
        answers.append((distances, ids.gather(1, places)))
    return [torch.cat(parts).cpu().numpy() for parts in zip(*answers, strict=True)]


def compare(rows, queries, k, device, rounds):
    def upload():
        return torch.from_numpy(rows).to(torch_device(device))

    index, resident = Index(rows, device=device), upload()
    index.query(queries, k)  # sends the rows
    cdist_topk(resident, queries[:256], k, 256)
    steps = {
        step: lambda step=step: cdist_topk(resident, queries, k, step) for step in QUERIES_IN_A_TILE
    }
    trials = race(steps, 1)[0]
    step = min(trials, key=trials.get)
    starts = {
        "device": (lambda: index.query(queries, k), steps[step]),
        "host": (
            lambda: Index(rows, device=device).query(queries, k),
            lambda: cdist_topk(upload(), queries, k, step),
        ),
    }
    expected = Index(rows).query(queries[:CHECKED], k)
    for start, (ours, theirs) in starts.items():
        seconds, answers = race({"ours": ours, "theirs": theirs}, rounds)
        for part, exact in zip(answers["ours"], expected, strict=True):
            np.testing.assert_array_equal(part[:CHECKED], exact)
        wrong = (answers["theirs"][1] != answers["ours"][1]).any(axis=1).mean()
        print(
            f"| {rows.shape[1]} | {start} | {seconds['ours']:.3f} | {seconds['theirs']:.3f} "
            f"| {seconds['theirs'] / seconds['ours']:.1f} | {wrong:.2%} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--queries", type=int, default=10_000)
    parser.add_argument("--widths", type=int, nargs="+", default=[32, 128, 768])
    parser.add_argument("-k", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    try:
        device = checked_device(options.device)
    except InputError as error:
        parser.error(str(error))
    name = torch.cuda.get_device_name(device) if device.startswith("cuda") else "no GPU"
    print(f"{device} ({name}), PyTorch {torch.__version__}")
    print(f"{options.rows:,} normal rows, {options.queries:,} queries, k = {options.k}\n")
    print(
        "| Columns | Rows start on | vicinal, s | cdist + topk, s | Ratio | cdist's wrong lists |"
    )
    print("|---|---|---|---|---|---|")
    rng = np.random.default_rng(0)
    for width in options.widths:
        points = rng.standard_normal((options.rows + options.queries, width), np.float32)
        compare(*np.split(points, [options.rows]), options.k, device, options.rounds)


if __name__ == "__main__":
    main()
