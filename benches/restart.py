"""How soon a server is ready again with 100,000 reservations in its plan."""

import http.client
import json
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from common import report, server

RESERVATIONS = 100_000
CONNECTIONS = 40
CONFIG = '[[nodes]]\nname = "node"\ncount = 5000\nresources = { memory_mb = 20480, vcores = 20 }\n'


def book(address: str, seed: int) -> None:
    """The workload of benches/engine/reservations.rs, from tomorrow on."""
    chance, connection = random.Random(seed), http.client.HTTPConnection(address)
    for _ in range(RESERVATIONS // CONNECTIONS):
        seconds = chance.randint(60, 600)
        arrival = int(time.time()) + 86_400 + chance.randrange(86_400)
        stage = {
            "containers": chance.randint(1, 20),
            "resources": {"memory_mb": 1024, "vcores": 1},
            "duration_ms": seconds * 1000,
        }
        body = {
            "user": f"user-{chance.randrange(50)}",
            "arrival": datetime.fromtimestamp(arrival, UTC).isoformat(),
            "deadline": datetime.fromtimestamp(arrival + 3 * seconds, UTC).isoformat(),
            "stages": [stage],
        }
        connection.request("POST", "/api/v1/reservations", json.dumps(body))
        response = connection.getresponse()
        assert response.read() and response.status == 201


def main() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        database, config = Path(folder, "skyline.db"), Path(folder, "cluster.toml")
        config.write_text(CONFIG)
        with server(database, "--config", config) as running:
            started = time.perf_counter()
            with ThreadPoolExecutor(CONNECTIONS) as pool:
                list(pool.map(lambda seed: book(running.address, seed), range(CONNECTIONS)))
            rate = RESERVATIONS / (time.perf_counter() - started)
            print(f"       booked over HTTP at {rate:.0f} a second")

        started = time.perf_counter()
        with server(database, "--config", config) as running:
            count = running.get("plan?to=2999-01-01T00:00:00Z")[0]["booking_count"]
            seconds = time.perf_counter() - started
        assert count == RESERVATIONS
        return report(f"after kill -9, it showed all {count} in {seconds:.2f} s", seconds <= 5)


if __name__ == "__main__":
    sys.exit(not main())
