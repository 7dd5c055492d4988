"""What the benchmarks share: running the release binary, and measuring a process."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("SKYLINE", str(ROOT / "target/release/skyline"))


@dataclass
class Measured:
    seconds: float
    peak_mb: float
    output: bytes


def measure(*command: object) -> Measured:
    """Runs a command that must succeed."""
    started = time.perf_counter()
    process = subprocess.Popen([str(part) for part in command], stdout=subprocess.PIPE)
    assert process.stdout is not None
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit(f"failed: {command}")
    return Measured(seconds, usage.ru_maxrss / 1024, output)


def skyline(database: Path, *arguments: object) -> Measured:
    return measure(BINARY, "--db", database, "--json", *arguments)


def report(line: str, holds: bool) -> bool:
    print(f"{'ok    ' if holds else 'MISSED'} {line}", flush=True)
    return holds
