"""Time and memory as the rows grow tenfold, with the queries fixed."""

import time
import tracemalloc

from benchmarks.workloads import drawn
from vicinal import Index

MEGABYTE = 1e6
SIZES = {
    "uniform3": (1_000_000, 3, 200_000, "euclidean", "random"),
    "gauss8": (200_000, 8, 20_000),
    "gauss128": (200_000, 128, 5_000),
    "cosine384": (100_000, 384, 2_000, "cosine"),
}


def timed(rows, queries, metric):
    start = time.perf_counter()
    Index(rows, metric).query(queries)
    return time.perf_counter() - start


def traced(rows, queries, metric):
    """Bytes beyond the input, the output and one copy of the rows: kept, and passing."""
    tracemalloc.start()
    index = Index(rows, metric)
    answer = index.query(queries)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return kept - rows.nbytes - sum(part.nbytes for part in answer), peak - kept


def main():
    print(f"{'':10}{'rows':>12}{'seconds':>9}{'rows MB':>9}{'sketches MB':>13}{'scratch MB':>12}")
    for name, (size, *rest) in SIZES.items():
        for count in (size, 10 * size):
            job = drawn(count, *rest)()
            seconds = min(timed(*job) for _ in range(2))
            rows, sketches, scratch = (part / MEGABYTE for part in (job[0].nbytes, *traced(*job)))
            print(
                f"{name:10}{count:12,}{seconds:9.2f}{rows:9.0f}{sketches:13.0f}{scratch:12.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
