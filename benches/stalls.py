"""How long a server keeps its callers waiting while it repairs, imports and takes in agents.

The first argument, by default 1, multiplies the nodes and reservations of the repair.
"""

import http.client
import json
import random
import re
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from common import Server, report, server

SLOT = {"memory_mb": 1024, "vcores": 1}
AGENTS = 5000
REPAIRING = b"\nskyline_engine_repairing 1"


class Client:
    def __init__(self, running: Server, database: Path) -> None:
        self.connection = http.client.HTTPConnection(running.address)
        token = Path(f"{database}.token").read_text().strip()
        self.headers = {"Authorization": f"Bearer {token}"}

    def send(self, method: str, route: str, body: object = None) -> tuple[Any, float]:
        """Its reply, and the seconds that took. A refusal for want of room is None."""
        data = body if isinstance(body, bytes) or body is None else json.dumps(body)
        started = time.perf_counter()
        self.connection.request(method, f"/api/v1/{route}", data, self.headers)
        response = self.connection.getresponse()
        reply = response.read()
        assert response.status < 300 or response.status == 409, reply
        seconds = time.perf_counter() - started
        return json.loads(reply or "{}") if response.status < 300 else None, seconds

    def heartbeat(self, name: str) -> float:
        node = {"name": name, "rack": f"/rack-{name[-2:]}", "capacity": SLOT}
        body = {"agent": name, "node": node, "output": [], "ended": []}
        return self.send("POST", "heartbeats", body)[1]


def waits_while(client: Client, is_busy: Callable[[], bool]) -> list[float]:
    work = {"name": "x", "requests": [{"containers": 1, "resources": SLOT, "duration_ms": 10}]}
    waits = [client.send("POST", "applications", work)[1]]
    while is_busy():
        time.sleep(0.2)
        waits.append(client.send("POST", "applications", work)[1])
    return waits


def repair(database: Path, scale: int) -> bool:
    config, chance = database.with_suffix(".toml"), random.Random(1)
    resources = "resources = { memory_mb = 8192, vcores = 8 }"
    config.write_text(f'[[nodes]]\nname = "node"\ncount = {12 * scale}\n{resources}\n')
    with server(database, "--config", config) as running:
        client, booking, full = Client(running, database), list[float](), 0.0
        while len(booking) < 85 * scale:
            count, seconds = chance.randint(2, 4), chance.randrange(600, 1680)
            stage = {"containers": count, "resources": SLOT, "duration_ms": seconds * 1000}
            body = {"stages": [stage], "repeat": {"cron": "0 * * * *"}}
            accepted, took = client.send("POST", "reservations", body)
            if accepted:
                booking.append(took)
                full += count * seconds / (96 * scale * 3600)
        print(f"       booked {full:.0%} in {sum(booking):.1f} s, at worst {max(booking):.3f} s")

        # A larger plan is flatter, so it has to lose a larger share before anything must move.
        started, nodes = time.perf_counter(), range(1, 2 * scale)
        waits = [client.send("PATCH", f"nodes/node-{n}", {"draining": True})[1] for n in nodes]
        waits += waits_while(client, lambda: REPAIRING in running.page("/metrics")[0])
        repaired = time.perf_counter() - started
        metrics = running.page("/metrics")[0].decode()
        changed = re.findall(r'events_total.kind="(moved|dropped)". (\d+)', metrics)
        print("       the repair", ", ".join(f"{kind} {count}" for kind, count in changed))
        cancel = client.send("DELETE", "reservations/1")[1]
        worst = max(waits + waits_while(client, lambda: False))
        print(f"       cancelled in {cancel:.3f} s; the peak was {running.peak_mb():.0f} MB")
    quick = report(f"repaired in {repaired:.1f} s", repaired <= sum(booking))
    brief = report("no booking or cancellation took over 0.1 s", max(cancel, *booking) <= 0.1)
    prompt = report(f"the worst of {len(waits)} waits was {worst:.3f} s", worst <= 0.1)
    return quick and brief and prompt


def imports(database: Path) -> bool:
    config = database.with_suffix(".toml")
    config.write_text('scheduler.node_timeout = "10s"')
    with server(database, "--config", config) as running, ThreadPoolExecutor(2) as pool:
        client, noticed, worst = Client(running, database), 0.0, 0.0
        imported: list[float] = []

        def upload(thread: int) -> None:
            uploader, number = Client(running, database), 0
            while not noticed:
                number += 1
                rows = (
                    f"p{thread}-{number}-{n % 1000},{n},{n}000,{n}100,1024,1\n"
                    for n in range(150_000)
                )
                log = "pipeline,run,start,end,memory_mb,vcores\n" + "".join(rows)
                imported.append(uploader.send("POST", "logs", log.encode())[1])

        client.heartbeat("alive")
        client.heartbeat("dead")
        died, uploads = time.perf_counter(), [pool.submit(upload, n) for n in range(2)]
        while not noticed:
            time.sleep(0.2)
            worst = max(worst, client.heartbeat("alive"))
            # It dies only once an import is in, when the next is being stored.
            if not imported:
                client.heartbeat("dead")
                died = time.perf_counter()
            elif client.send("GET", "nodes/dead")[0]["state"] == "lost":
                noticed = time.perf_counter() - died
        assert client.send("GET", "nodes/alive")[0]["state"] == "active"
        for one in uploads:
            one.result()
    print(f"       {len(imported)} uploads took {min(imported):.1f} to {max(imported):.1f} s each")
    print(f"       with a timeout of 10 s, the dead node was lost after {noticed:.1f} s")
    return report(f"during imports, the slowest heartbeat took {worst:.3f} s", worst <= 0.5)


def agents(database: Path) -> bool:
    with server(database) as running, ThreadPoolExecutor(50) as pool:

        def join(first: int) -> None:
            own = Client(running, database)
            for number in range(first, AGENTS, 50):
                own.heartbeat(f"agent-{number:04}")

        started = time.perf_counter()
        list(pool.map(join, range(50)))
        joined, client, added = time.perf_counter() - started, Client(running, database), []
        for number in range(1000):
            times = (time.time() + 3600 * (number + n) for n in (1, 2))
            start, end = (datetime.fromtimestamp(int(at), UTC).isoformat() for at in times)
            window = {"start": start, "end": end, "nodes": [f"agent-{number:04}"]}
            added.append(client.send("POST", "maintenance", window)[1])
        first, last = (sum(hundred) * 10 for hundred in (added[:100], added[-100:]))
        print(f"       a maintenance window took {first:.1f} ms at first, {last:.1f} ms at last")
    started = time.perf_counter()
    with server(database):
        restart = time.perf_counter() - started
    quick = report(f"{AGENTS} agents joined in {joined:.1f} s", joined <= 10)
    return report(f"a restart with them took {restart:.2f} s", restart <= 5) and quick


def main() -> bool:
    scale = int(sys.argv[1]) if len(sys.argv) > 1 else 1
    with tempfile.TemporaryDirectory() as folder:
        first, second, third = (Path(folder, f"{n}.db") for n in range(3))
        return all([repair(first, scale), imports(second), agents(third)])


if __name__ == "__main__":
    sys.exit(not main())
