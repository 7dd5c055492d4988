"""Placements over HTTP, in the four shapes of the Kubernetes scheduler benchmark.

Each container is an application of its own, and its reply comes after the commit. The client
shares the machine with the server.
"""

import json
import selectors
import socket
import statistics
import sys
import tempfile
import time
from pathlib import Path

from common import report, server, skyline

CONNECTIONS = 64
TIMED = 1000
ROUNDS = 5
BODY = json.dumps(
    {"name": "pod", "requests": [{"containers": 1, "resources": {"memory_mb": 500, "vcores": 0.1}}]}
)
REQUEST = (
    "POST /api/v1/applications HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    f"Content-Length: {len(BODY)}\r\n\r\n{BODY}"
).encode()


def place(address: str, count: int, connections: int) -> float:
    """Keeps one request open on each connection. Returns placements a second."""
    host, port = address.split(":")
    selector = selectors.DefaultSelector()
    started = time.perf_counter()
    sockets = [socket.create_connection((host, int(port))) for _ in range(min(connections, count))]
    for connection in sockets:
        selector.register(connection, selectors.EVENT_READ, (connection, bytearray()))
        connection.sendall(REQUEST)
    sent, done = len(sockets), 0
    while done < count:
        for key, _ in selector.select():
            connection, reply = key.data
            reply += connection.recv(65536)
            if not reply.endswith(b"}"):
                continue
            assert reply.startswith(b"HTTP/1.1 201") and b'"state":"running"' in reply, reply
            reply.clear()
            done += 1
            if sent < count:
                connection.sendall(REQUEST)
                sent += 1
    seconds = time.perf_counter() - started
    for connection in sockets:
        connection.close()
    return count / seconds


def rate(nodes: int, placed: int, connections: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        database, config = Path(folder, "skyline.db"), Path(folder, "cluster.toml")
        config.write_text(
            f'[[nodes]]\nname = "node"\ncount = {nodes}\n'
            "resources = { memory_mb = 32768, vcores = 4 }\n"
        )
        with server(database, "--config", config) as running:
            place(running.address, placed, CONNECTIONS)
            measured = place(running.address, TIMED, connections)
        # The server was killed, so this reads only what it had committed.
        root = json.loads(skyline(database, "queues", "root").output)
        assert root["allocated"]["containers"] == placed + TIMED
        return measured


def main() -> bool:
    holds = True
    for nodes, placed in [(100, 0), (100, 1000), (1000, 0), (1000, 1000)]:
        median = statistics.median(rate(nodes, placed, CONNECTIONS) for _ in range(ROUNDS))
        holds &= report(f"{nodes} nodes, {placed} placed: {median:.0f} a second", median >= 2500)
    print(f"       one connection, so one commit each: {rate(1000, 1000, 1):.0f} a second")
    return holds


if __name__ == "__main__":
    sys.exit(not main())
