#!/usr/bin/env python3
"""Estimates many shaped pipelines on a server, while it imports and serves a stored estimate.

Usage: estimates.py [PIPELINES]    (default 5000, of 30 runs each)
"""

import json
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from common import report, server, skyline

RUNS = 30
ORIGIN = 1_772_400_000
PAUSE_S = 0.005


def write_history(path: Path, prefix: str, pipelines: int, runs: range) -> None:
    """Daily runs of five overlapping stages, in two container sizes, whose times vary by 10%."""
    with path.open("w") as file:
        file.write("pipeline,run,start,end,containers,memory_mb,vcores\n")
        for pipeline in range(pipelines):
            rng = random.Random(pipeline)
            stages = [
                (rng.randint(60, 900), rng.randint(1, 60), rng.choice(["2048,1", "8192,2"]))
                for _ in range(5)
            ]
            for run in runs:
                start = ORIGIN + run * 86_400.0
                for seconds, containers, size in stages:
                    length = seconds * rng.lognormvariate(0, 0.1)
                    file.write(
                        f"{prefix}{pipeline},{run},{start:.0f},{start + length:.0f},{containers},{size}\n"
                    )
                    start += 0.8 * length


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 5000
    with tempfile.TemporaryDirectory() as folder:
        database, log = Path(folder) / "history.db", Path(folder) / "log.csv"
        write_history(log, "first-", 1, range(RUNS))
        skyline(database, "import", log)
        skyline(database, "estimate", "first-0")
        write_history(log, "pipeline-", count, range(RUNS))
        skyline(database, "import", log)
        # Single runs get no estimate, so importing them adds load and no work to be timed.
        write_history(log, "other-", 2 * count, range(1))

        with server(database) as running:
            results = measure(database, log, running.get, count)
    sys.exit(not all(results))


def measure(
    database: Path, more_runs: Path, get: Callable[[str], tuple[Any, float]], count: int
) -> list[bool]:
    latencies = []
    with ThreadPoolExecutor() as pool:
        batch = pool.submit(skyline, database, "estimate", "--all")
        imported = pool.submit(skyline, database, "import", more_runs)
        time.sleep(0.1)
        while not (batch.done() and imported.done()):
            estimate, seconds = get("pipelines/first-0/estimate")
            assert estimate["skyline"]
            latencies.append(1000 * seconds)
            time.sleep(PAUSE_S)
    made = sum(entry["skyline"] is not None for entry in json.loads(batch.result().output))
    seconds, cuts = batch.result().seconds, statistics.quantiles(latencies, n=100)

    write_history(more_runs, "pipeline-", 1, range(RUNS, RUNS + 1))
    skyline(database, "import", more_runs)
    again = skyline(database, "estimate", "--all").seconds
    return [
        report(
            f"{made} pipelines of {RUNS} runs in {seconds:.1f} s", made > count and seconds < 120
        ),
        report(
            f"a stored estimate meanwhile, {len(latencies)} times: "
            f"median {cuts[49]:.1f} ms, p99 {cuts[98]:.1f} ms",
            cuts[98] < 10,
        ),
        report(f"all of them again, after one new run: {again:.1f} s", again < seconds / 10),
    ]


if __name__ == "__main__":
    main()
