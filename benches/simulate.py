#!/usr/bin/env python3
"""Replays workloads at loads from 0.5 to 0.9, prints the misses, and draws them.

Usage: simulate.py OUTPUT.svg WORKLOAD...    (needs matplotlib)
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from common import BINARY, measure
from matplotlib import pyplot, rcParams

LOADS = [0.5, 0.6, 0.7, 0.8, 0.9]
FAIR = 'queues.default = { capacity = 100, reservable = true, order = "fair" }'


def replay(workload: Path, *flags: object) -> tuple[Any, float]:
    measured = measure(BINARY, "simulate", workload, "--json", *flags)
    return json.loads(measured.output), measured.seconds


def curve(workload: Path, flags: list[object]) -> dict[str, list[float]]:
    """For each policy, the percentage of deadlines that it misses at each load."""
    shares: dict[str, list[float]] = {}
    print("| Load | Nodes | Runs | Missed | Refused | Booked/used | Lost | Delay (min) | Seconds |")
    for load in LOADS:
        found, seconds = replay(workload, "--load", load, *flags)
        policies = found["policies"]
        cells = [
            [f"{found['cluster']['load']:.2f}"],
            [found["cluster"]["nodes"]],
            [policies[0]["runs"]],
            [one["missed"] for one in policies],
            [one["refused"] for one in policies[1:]],
            [f"{one['reserved_over_used'] or 0:.2f}" for one in policies[1:]],
            [f"{one['work_lost']:.1%}" for one in policies[1:]],
            [round(one["best_effort"]["mean_delay_ms"] / 60_000) for one in policies],
            [f"{seconds:.1f}"],
        ]
        print("|", " | ".join(" / ".join(map(str, cell)) for cell in cells), "|", flush=True)
        for one in policies:
            shares.setdefault(one["policy"], []).append(100 * one["missed"] / max(one["runs"], 1))
    return shares


def main() -> None:
    output, *workloads = map(Path, sys.argv[1:])
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    size = (10, 2.8 * len(workloads))
    figure, rows = pyplot.subplots(len(workloads), 3, figsize=size, squeeze=False, sharey="row")
    with tempfile.NamedTemporaryFile("w") as fair:
        print(FAIR, file=fair, flush=True)
        scenarios: dict[str, list[object]] = {
            "defaults": [],
            "fair queue": ["--config", fair.name],
            "every pipeline due": ["--deadline", "2x"],
        }
        for workload, row in zip(workloads, rows, strict=True):
            name = workload.name.split(".")[0]
            for (scenario, flags), axes in zip(scenarios.items(), row, strict=True):
                print(f"\n{name}, {scenario}")
                styles = ["s-", "x--", "o-"]
                for (policy, shares), style in zip(
                    curve(workload, flags).items(), styles, strict=True
                ):
                    axes.plot(LOADS, shares, style, label=policy, fillstyle="none")
                axes.set(title=f"{name}: {scenario}", xlabel="load", xticks=LOADS)
            row[0].set(ylabel="deadlines missed (%)")
    rows[0][1].legend()
    figure.tight_layout()
    figure.savefig(output, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
