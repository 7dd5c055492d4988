"""What the benchmarks share: running the release binary, as a command or a server."""

import contextlib
import http.client
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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


@contextlib.contextmanager
def server(database: Path, *arguments: object) -> Iterator[str]:
    """Runs a server, and kills it afterwards. Yields its host and port."""
    command = [BINARY, "--db", database, "serve", "--listen", "127.0.0.1:0", *arguments]
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr is not None
            yield process.stderr.readline().split("//")[1].strip()
        finally:
            process.kill()


@contextlib.contextmanager
def serve(database: Path) -> Iterator[Callable[[str], tuple[Any, float]]]:
    """Runs a server. Yields a function that gets a route's JSON, and the seconds that took."""
    with server(database) as address:
        connection = http.client.HTTPConnection(address)

        def get(route: str) -> tuple[Any, float]:
            started = time.perf_counter()
            connection.request("GET", f"/api/v1/{route}")
            body = connection.getresponse().read()
            return json.loads(body), time.perf_counter() - started

        get("nodes")
        yield get


def report(line: str, holds: bool) -> bool:
    print(f"{'ok    ' if holds else 'MISSED'} {line}", flush=True)
    return holds
