"""What the benchmarks share: running the release binary, as a command or a server."""

import contextlib
import http.client
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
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


class Server:
    def __init__(self, address: str, pid: int) -> None:
        self.address, self.pid = address, pid

    def page(self, path: str) -> tuple[bytes, float]:
        """Its body, and the seconds that took."""
        with contextlib.closing(http.client.HTTPConnection(self.address)) as connection:
            started = time.perf_counter()
            connection.request("GET", path)
            return connection.getresponse().read(), time.perf_counter() - started

    def get(self, route: str) -> tuple[Any, float]:
        body, seconds = self.page(f"/api/v1/{route}")
        return json.loads(body), seconds

    def peak_mb(self) -> float:
        """On Linux."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024


@contextlib.contextmanager
def server(database: Path, *arguments: object) -> Iterator[Server]:
    """Runs a server, and kills it afterwards."""
    command = [BINARY, "--db", database, "serve", "--listen", "127.0.0.1:0", *arguments]
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr is not None
            serving = next(line for line in process.stderr if line.startswith("Serving on"))
            running = Server(serving.split("//")[1].strip(), process.pid)
            running.get("nodes")
            yield running
        finally:
            process.kill()


def report(line: str, holds: bool) -> bool:
    print(f"{'ok    ' if holds else 'MISSED'} {line}", flush=True)
    return holds
