#!/usr/bin/env python3
"""Replays workloads at three loads, and prints what each policy misses and loses.

Usage: simulate.py WORKLOAD...
"""

import json
import sys
from pathlib import Path

from common import BINARY, measure

LOADS = [0.5, 0.7, 0.9]
SCENARIOS = {"the defaults": [], "every pipeline due": ["--deadline", "2x"]}


def replay(workload: Path, load: float, flags: list[str]) -> list[str]:
    """One row of the table. A cell has a figure for each policy."""
    measured = measure(BINARY, "simulate", workload, "--json", "--load", load, *flags)
    policies = json.loads(measured.output)["policies"]
    cells = [
        [load],
        [policies[0]["runs"]],
        [one["missed"] for one in policies],
        [f"{one['work_lost']:.1%}" for one in policies],
        [round(one["best_effort"]["mean_delay_ms"] / 60_000) for one in policies],
        [f"{measured.seconds:.1f}"],
    ]
    return [" / ".join(map(str, cell)) for cell in cells]


def main() -> None:
    for workload in map(Path, sys.argv[1:]):
        for scenario, flags in SCENARIOS.items():
            print(f"\n{workload.name}, {scenario}")
            print("| Load | Deadlines | Missed | Work lost | Best-effort delay (min) | Seconds |")
            for load in LOADS:
                print("|", " | ".join(replay(workload, load, flags)), "|", flush=True)


if __name__ == "__main__":
    main()
