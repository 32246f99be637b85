"""A file three times a memory cap, searched under that cap, beside the same rows in memory.

On Linux. Each search is a process of its own. The cap is on the memory that it allocates, and the
peak that is printed also counts the file's pages while they are mapped. To cap the system's cache
of the file too, give the command that starts a process in a control group, such as
--launcher "systemd-run --user --scope -p MemoryMax=1G".
"""

import argparse
import hashlib
import json
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import vicinal
from benchmarks.datasets import shifted_pictures

K, QUERIES, SINGLES, PIECE = 10, 5000, 10, 20_000


def gauss128(rng, count):
    return rng.standard_normal((count, 128), np.float32)


def images(rng, count):
    return shifted_pictures(rng, rng.integers(60_000, size=count)).astype(np.float32)


def uniform3(rng, count):
    return rng.random((count, 3), np.float32)


WORKLOADS = {each.__name__: each for each in (gauss128, images, uniform3)}


def write(folder, draw, size):
    rng = np.random.default_rng(0)
    np.save(folder / "queries.npy", queries := draw(rng, QUERIES))
    shape = -(-size // queries[0].nbytes), queries.shape[1]
    rows = np.lib.format.open_memmap(folder / "rows.npy", "w+", np.float32, shape)
    for start in range(0, len(rows), PIECE):
        rows[start : start + PIECE] = draw(rng, min(PIECE, len(rows) - start))
    rows.flush()
    return shape


def forget(path):
    """Drop a file from the system's cache, so that it is read from the disk."""
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def search(folder, cap, memory):
    """With a cap of 0, the rows are read into memory first, and that is timed too."""
    queries = np.load(folder / "queries.npy")
    if cap:
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    vicinal.Index(queries).query()  # loads the kernels
    forget(folder / "rows.npy")
    start = time.perf_counter()
    index = vicinal.Index(
        np.load(folder / "rows.npy", mmap_mode="r" if cap else None), memory=memory
    )
    distances, indices = index.query(queries, K)
    batch, singles = time.perf_counter() - start, []
    for query in queries[:SINGLES]:
        start = time.perf_counter()
        index.query(query[None], K)
        singles.append(time.perf_counter() - start)
    status = Path("/proc/self/status").read_text()
    peak = 1024 * int(status.partition("VmHWM:")[2].split()[0])
    digest = hashlib.sha256(distances.tobytes() + indices.tobytes()).hexdigest()
    print(json.dumps([batch, np.median(singles), peak, digest]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--cap", type=int, default=2**30, help="in bytes")
    parser.add_argument("--size", type=int, default=3 * 2**30, help="of the file, in bytes")
    parser.add_argument("--memory", help="the index's budget, in place of its default")
    parser.add_argument("--launcher", default="")
    parser.add_argument("--search", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.search:
        return search(options.search, options.cap, options.memory)
    for name in options.workloads:
        with tempfile.TemporaryDirectory(dir=".") as folder:
            rows, columns = write(Path(folder), WORKLOADS[name], options.size)
            print(f"{name}: {rows:,} rows of {columns} columns", flush=True)
            digests = set()
            for cap, launcher in ((0, ""), (options.cap, options.launcher)):
                command = [
                    sys.executable,
                    "-m",
                    __spec__.name,
                    f"--search={folder}",
                    f"--cap={cap}",
                ]
                command += [f"--memory={options.memory}"] if cap and options.memory else []
                batch, single, peak, digest = json.loads(
                    subprocess.check_output(shlex.split(launcher) + command)
                )
                digests.add(digest)
                print(
                    f"  {'under the cap' if cap else 'in memory':14}{QUERIES:,} queries in "
                    f"{batch:.1f} s, then one in {single:.3f} s; peak {peak / 2**20:,.0f} MiB",
                    flush=True,
                )
            if len(digests) > 1:
                sys.exit("The answers differ.")


if __name__ == "__main__":
    main()
