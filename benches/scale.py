#!/usr/bin/env python3
"""Measures one server as its history grows, and how far `skyline extract` shrinks logs.

Usage: scale.py [PIPELINES...]    (each with 100 runs; default 1000 10000)
"""

import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from common import serve, skyline
from imports import ORIGIN, resource_manager_log, spark_log, write

RUNS = 100
SAMPLES = 20


def history(pipelines: int, days: range) -> Iterator[str]:
    """Daily runs with a wide stage and a narrow one."""
    rng = random.Random(days.start)
    yield "pipeline,run,start,end,containers,memory_mb,vcores\n"
    for day in days:
        for number in range(pipelines):
            start = ORIGIN + 86_400 * day + 7 * number
            middle = start + rng.randint(280, 340)
            yield f"job-{number},{day},{start},{middle},{8 + number % 9},2048,1\n"
            yield f"job-{number},{day},{middle},{middle + rng.randint(500, 640)},2,2048,1\n"


def grow(folder: Path, pipelines: int) -> None:
    log, database = folder / "log.csv", folder / f"{pipelines}.db"
    write(log, history(pipelines, range(RUNS)), float("inf"))
    whole = skyline(database, "import", log)
    write(log, history(pipelines, range(RUNS, RUNS + 1)), float("inf"))
    day = skyline(database, "import", log)
    print(f"{pipelines:,} pipelines, {pipelines * RUNS:,} runs")
    print(f"  import: {whole.seconds:.1f} s in {whole.peak_mb:.0f} MB")
    print(f"  one more day: {day.seconds:.2f} s")
    print(f"  file: {database.stat().st_size / 1e6:.0f} MB")
    started = time.perf_counter()
    with serve(database) as get:
        print(f"  start: {time.perf_counter() - started:.2f} s")
        print(f"  first estimate, with calibration: {get('pipelines/job-0/estimate')[1]:.2f} s")
        names = [f"job-{number}" for number in random.Random(1).sample(range(pipelines), SAMPLES)]
        for what, route in [
            ("a new estimate", "pipelines/{}/estimate"),
            ("a stored estimate", "pipelines/{}/estimate"),
            ("a pipeline's runs", "pipelines/{}/runs"),
            ("500 pipelines", "pipelines"),
        ]:
            median = statistics.median(get(route.format(name))[1] for name in names)
            print(f"  {what}: {median * 1000:.1f} ms", flush=True)


def shrink(folder: Path) -> None:
    log, extract = folder / "log", folder / "extract.gz"
    for name, pieces in (("ResourceManager", resource_manager_log()), ("Spark", spark_log())):
        write(log, pieces, 1e9)
        made = skyline(folder / "unused.db", "extract", log, "--output", extract)
        read = skyline(folder / f"{name}.db", "import", extract)
        print(
            f"{name}, 1 GB: extracted in {made.seconds:.2f} s to {extract.stat().st_size / 1e6:.2f} MB, "
            f"which imports in {read.seconds:.2f} s"
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for pipelines in map(int, sys.argv[1:] or ["1000", "10000"]):
            grow(Path(folder), pipelines)
        shrink(Path(folder))


if __name__ == "__main__":
    main()
