#!/usr/bin/env python3
"""Measures one server as its history grows, and how far `skyline extract` shrinks logs.

Usage: scale.py [PIPELINES...]    (each with 100 runs; default 1000 10000)
"""

import json
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from common import Server, server, skyline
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
    with server(database) as running:
        print(f"  start: {time.perf_counter() - started:.2f} s")
        ask(running, pipelines)
        print(f"  backup: {skyline(database, 'backup', folder / f'{pipelines}.bak').seconds:.1f} s")
        print(f"  the server's peak: {running.peak_mb():.0f} MB")
    half = int(time.time()) - ORIGIN - 86_400 * RUNS // 2
    pruned = skyline(database, "prune", "--runs", f"{half}s")
    print(f"  pruning {json.loads(pruned.output)['runs']:,} runs: {pruned.seconds:.1f} s")


def ask(running: Server, pipelines: int) -> None:
    names = [f"job-{number}" for number in random.Random(1).sample(range(pipelines), SAMPLES)]

    def show(what: str, path: str) -> None:
        median = statistics.median(running.page(path.format(name))[1] for name in names)
        print(f"  {what}: {median * 1000:.1f} ms", flush=True)

    print(f"  first estimate, with calibration: {running.get('pipelines/job-0/estimate')[1]:.2f} s")
    show("a new estimate", "/api/v1/pipelines/{}/estimate")
    show("a stored estimate", "/api/v1/pipelines/{}/estimate")
    show("a pipeline's runs", "/api/v1/pipelines/{}/runs")
    show("500 pipelines", "/api/v1/pipelines")
    started = time.perf_counter()
    while b"<progress" in running.page("/")[0]:
        time.sleep(1)
    print(f"  filling the console's list: {time.perf_counter() - started:.0f} s")
    show("that list", "/")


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
