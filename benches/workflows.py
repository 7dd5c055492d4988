#!/usr/bin/env python3
"""Times booking a workflow of 500 steps, and backtests the length that is booked for a chain.

Usage: workflows.py [TRACE.csv.gz...]

Each chain joins five pipelines of a trace end to end, so that its steps vary as real jobs do.
"""

import csv
import gzip
import json
import random
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from common import report, skyline
from imports import ORIGIN

HEADER = "pipeline,run,job,start,end,containers,memory_mb,vcores\n"
CLUSTER = 'nodes = [{ name = "n", count = 200, resources = { memory_mb = 262144, vcores = 64 } }]\n'
DAY = 86400
STEPS_IN_A_CHAIN = 5
FIRST_RUNS, LAST_RUN = 10, 30


def large_workflow(steps: int, runs: int) -> Iterator[str]:
    """Each step waits for up to three of the 30 before it, and has one of 24 sizes."""
    rng = random.Random(1)
    after = [rng.sample(range(max(0, step - 30), step), min(step, 3)) for step in range(steps)]
    sizes = [(rng.randint(1, 8), 1024 << rng.randrange(6), 1 << rng.randrange(4)) for _ in after]
    lengths = [rng.randint(30, 300) for _ in after]
    for run in range(runs):
        ends: list[int] = []
        for step, (containers, memory, cores) in enumerate(sizes):
            start = max((ends[one] for one in after[step]), default=ORIGIN + run * DAY) + 2
            ends.append(start + round(lengths[step] * rng.lognormvariate(0, 0.2)))
            yield f"large,{run},s{step},{start},{ends[-1]},{containers},{memory},{cores}\n"


def add(database: Path, rows: Iterator[str]) -> None:
    log = database.with_suffix(".csv")
    log.write_text(HEADER + "".join(rows))
    skyline(database, "import", log)


def book(database: Path, pipeline: str) -> tuple[float, float]:
    """The seconds that it would be booked for, and the seconds that it took to say."""
    cluster = database.with_suffix(".toml")
    cluster.write_text(CLUSTER)
    request = ["--by-step", "--deadline", "300d", "--dry-run", "--config", cluster]
    found = skyline(database, "reserve", pipeline, *request)
    booking = json.loads(found.output)
    start, end = (datetime.fromisoformat(booking[key]) for key in ("start", "end"))
    return (end - start).total_seconds(), found.seconds


def run_lengths(trace: str) -> list[list[int]]:
    """For each pipeline with enough runs, their lengths in order."""
    runs: dict[str, dict[str, tuple[float, float]]] = defaultdict(dict)
    with gzip.open(trace, "rt") as rows:
        for row in csv.DictReader(rows):
            own, start, end = runs[row["pipeline"]], float(row["start"]), float(row["end"])
            first, last = own.get(row["run"], (start, end))
            own[row["run"]] = min(first, start), max(last, end)
    lengths = [[max(1, round(b - a)) for a, b in sorted(own.values())] for own in runs.values()]
    return [own for own in lengths if len(own) >= LAST_RUN]


def night(chains: list[list[list[int]]], run: int, joined: bool) -> Iterator[str]:
    """One run of each chain, or of each of its steps as a pipeline of its own."""
    for number, chain in enumerate(chains):
        start = ORIGIN + run * 7 * DAY
        for step, lengths in enumerate(chain):
            pipeline = f"c{number}" if joined else f"c{number}-{step}"
            yield f"{pipeline},{run},s{step},{start},{start + lengths[run]},1,1024,1\n"
            start += lengths[run]


def backtest(folder: Path, trace: str) -> None:
    lengths = run_lengths(trace)
    firsts = range(0, len(lengths) - STEPS_IN_A_CHAIN + 1, STEPS_IN_A_CHAIN)
    chains = [lengths[first : first + STEPS_IN_A_CHAIN] for first in firsts]
    joined, apart = (folder / f"{Path(trace).stem}-{kind}.db" for kind in ("joined", "apart"))
    results = []
    for run in range(LAST_RUN):
        if run >= FIRST_RUNS:
            estimates = json.loads(skyline(apart, "estimate", "--all").output)
            alone = {one["pipeline"]: one["skyline"][-1]["at_ms"] / 1000 for one in estimates}
            for number, chain in enumerate(chains):
                summed = sum(alone[f"c{number}-{step}"] for step in range(STEPS_IN_A_CHAIN))
                took = sum(step[run] for step in chain)
                results.append((book(joined, f"c{number}")[0] / took, summed / took))
        add(joined, night(chains, run, joined=True))
        add(apart, night(chains, run, joined=False))
    for name, ratios in zip(("as a chain", "summed"), zip(*results, strict=True), strict=True):
        within = statistics.mean(ratio >= 1 for ratio in ratios)
        cost = statistics.geometric_mean(ratios)
        print(f"{Path(trace).name}, {name}: {within:.1%} of {len(ratios)} within, at {cost:.2f}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder) / "large.db"
        add(database, large_workflow(500, 30))
        first, again = (book(database, "large")[1] for _ in range(2))
        line = f"500 steps: {again:.2f} s, and {first:.2f} s with the first calibration"
        fast = report(line, again < 1)
        for trace in sys.argv[1:]:
            backtest(Path(folder), trace)
    sys.exit(not fast)


if __name__ == "__main__":
    main()
