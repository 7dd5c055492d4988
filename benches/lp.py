#!/usr/bin/env python3
"""Times the bare LP against HiGHS on its plain form, and checks that both reach one optimum.

Usage: lp.py [RUNSxINTERVALS...]    (default 30x360 100x720; needs `pip install highspy`)
Our time is a whole request: reading the history, solving, and storing. HiGHS's is its solve alone.
"""

import itertools
import math
import random
import sys
import tempfile
import time
from pathlib import Path

import highspy
from common import report, server, skyline

ALPHA = BETA = 0.1
INTERVAL_MS = 5000
REPEATS = 5


def generate(runs: int, intervals: int) -> list[list[int]]:
    """Containers over time: a ramp, a noisy plateau and a tail, of varying length and height."""
    rng = random.Random(1)

    def run(length: int) -> list[int]:
        height = rng.uniform(400, 600)
        shape = (
            min(1, (k + 1) / length / 0.15, math.exp(12 * (0.65 - k / length)))
            for k in range(length)
        )
        return [max(1, round(height * share * rng.gauss(1, 0.02))) for share in shape] + [0] * (
            intervals - length
        )

    return [run(intervals)] + [run(round(intervals * rng.uniform(0.7, 1))) for _ in range(runs - 1)]


def objective(demand: list[list[int]], levels: list[float]) -> float:
    def cost(run: list[int]) -> float:
        gaps = [wanted - level for wanted, level in zip(run, levels, strict=True)]
        debt = max(itertools.accumulate(reversed(gaps), initial=0.0))
        unused, short = sum(max(0, -gap) for gap in gaps), sum(max(0, gap) for gap in gaps)
        return ALPHA * unused + (1 - ALPHA) * debt + BETA * short / sum(run)

    return sum(map(cost, demand))


def with_highs(demand: list[list[int]]) -> tuple[float, float]:
    """Three variables and three rows for each run and interval. Returns optimum and seconds."""
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    columns = itertools.count()

    def variable(cost: float) -> int:
        highs.addCol(cost, 0, math.inf, 0, [], [])
        return next(columns)

    def at_least(bound: float, terms: dict[int, float]) -> None:
        highs.addRow(bound, math.inf, len(terms), list(terms), list(terms.values()))

    levels = [variable(0) for _ in demand[0]]
    for run in demand:
        carried: dict[int, float] = {}
        weight = BETA / sum(run)
        for k, (wanted, level) in enumerate(zip(run, levels, strict=True)):
            debt = variable(1 - ALPHA if k + 1 == len(run) else 0)
            at_least(-wanted, {variable(ALPHA): 1, level: -1})
            at_least(wanted, {variable(weight): 1, level: 1})
            at_least(wanted, {debt: 1, level: 1, **carried})
            carried = {debt: -1}
    started = time.perf_counter()
    highs.run()
    return highs.getObjectiveValue(), time.perf_counter() - started


def with_skyline(demand: list[list[int]]) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        log, database = Path(folder) / "log", Path(folder) / "history.db"
        series = (
            "".join(f"{n}:{k * INTERVAL_MS // 1000}|" for k, n in enumerate(run)) for run in demand
        )
        log.write_text(
            "".join(f"bench 0 {i} {i} {i} {i} 0:0| {text}\n" for i, text in enumerate(series))
        )
        skyline(database, "import", log)
        with server(database) as running:
            options = f"model=lp&interval={INTERVAL_MS}ms&last={len(demand)}"
            estimate, seconds = running.get(f"pipelines/bench/estimate?{options}")
    points = {point["at_ms"]: point["resources"]["vcores"] for point in estimate["skyline"]}
    times = range(0, len(demand[0]) * INTERVAL_MS, INTERVAL_MS)
    levels = list(itertools.accumulate(times, lambda level, at: points.get(at, level), initial=0))
    return objective(demand, [float(level) for level in levels[1:]]), seconds


def main() -> None:
    results = []
    for size in sys.argv[1:] or ["30x360", "100x720"]:
        demand = generate(*map(int, size.split("x")))
        ours, seconds = min(
            (with_skyline(demand) for _ in range(REPEATS)), key=lambda pair: pair[1]
        )
        theirs, highs_seconds = with_highs(demand)
        line = (
            f"{size}: {seconds:.3f} s against HiGHS's {highs_seconds:.1f} s, "
            f"{highs_seconds / seconds:.0f} times faster; optima {ours:.4f} and {theirs:.4f}"
        )
        results.append(
            report(
                line, highs_seconds >= 100 * seconds and math.isclose(ours, theirs, rel_tol=1e-6)
            )
        )
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
