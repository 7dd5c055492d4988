#!/usr/bin/env python3
"""Measures a recommendation for a long history, and `skyline savings` on a large one.

Usage: right_sizing.py [PIPELINES]    (each with 100 runs; default 10000)
"""

import json
import random
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from common import report, server, skyline
from imports import ORIGIN, write


def history(pipelines: int, runs: int) -> Iterator[str]:
    """Hourly runs. In every other pipeline, the peak follows the size of the input."""
    rng = random.Random(1)
    yield "pipeline,run,user,start,end,memory_mb,vcores,peak_memory_mb,cpu_seconds,input_bytes\n"
    for run in range(runs):
        for number in range(pipelines):
            start, seconds = ORIGIN + 3600 * run + number % 600, rng.randint(500, 700)
            gigabytes = rng.lognormvariate(0, 0.5)
            peak = 2000 * rng.lognormvariate(0, 0.1) * (1 if number % 2 else gigabytes)
            times, used = f"{start},{start + seconds}", f"{peak:.0f},{seconds * 1.5}"
            yield f"job-{number},{run},u{number % 50},{times},32768,8,{used},{gigabytes * 1e9:.0f}\n"


def imported(folder: Path, pipelines: int, runs: int) -> Path:
    log, database = folder / "log.csv", folder / f"{pipelines}-{runs}.db"
    write(log, history(pipelines, runs), float("inf"))
    skyline(database, "import", log)
    return database


def main() -> None:
    pipelines = int(sys.argv[1]) if sys.argv[1:] else 10_000
    with tempfile.TemporaryDirectory() as folder:
        with server(imported(Path(folder), 1, 10_000)) as running:
            route = "pipelines/job-0/recommendation?input_bytes=2e9"
            millis = 1000 * statistics.median(running.get(route)[1] for _ in range(50))
        fast = report(f"a recommendation, with 10,000 runs: {millis:.1f} ms", millis < 20)
        found = skyline(imported(Path(folder), pipelines, 100), "savings")
        jobs = json.loads(found.output)["total"]["jobs"]
        print(f"savings, on {jobs:,} runs: {found.seconds:.1f} s in {found.peak_mb:.0f} MB")
    sys.exit(not fast)


if __name__ == "__main__":
    main()
