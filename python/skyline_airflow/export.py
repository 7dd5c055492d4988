"""Prints the task instances of Airflow 3's DAG runs for `skyline import`, one run to a line.

It signs in with AIRFLOW_USERNAME and AIRFLOW_PASSWORD, or uses the token in AIRFLOW_TOKEN.
"""

import argparse
import http.client
import json
import os
import sys
import urllib.error
import urllib.parse
import urllib.request
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from .client import Json

TIMEOUT_SECONDS = 60
PAGE_SIZE = 100

# All that is printed of an instance. The rest has rendered templates, which may hold passwords.
KEPT = (
    "dag_id dag_run_id task_id map_index try_number state scheduled_when queued_when start_date "
    "end_date duration unixname pool operator"
).split()


class Airflow:
    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")
        self._token = os.environ.get("AIRFLOW_TOKEN", "").strip()
        self._upstream: dict[str, dict[str, list[str]]] = {}
        if not self._token:
            login = {
                "username": os.environ.get("AIRFLOW_USERNAME"),
                "password": os.environ.get("AIRFLOW_PASSWORD"),
            }
            if not all(login.values()):
                raise ValueError("set AIRFLOW_USERNAME and AIRFLOW_PASSWORD, or AIRFLOW_TOKEN")
            self._token = self._call("auth/token", login)["access_token"]

    def runs(self, dag: str, since: str | None) -> Iterator[tuple[str, str]]:
        """The DAG and the id of each run that is under way, or has ended since some time."""
        path = _path("dags", dag, "dagRuns")
        ended = {"end_date_gte": since} if since else {}
        # In this order, a run that ends between the two lists is in the second.
        queries = [{"state": "running"}, ended]
        found = (run for query in queries for run in self._list(path, "dag_runs", query))
        return iter(dict.fromkeys((run["dag_id"], run["dag_run_id"]) for run in found))

    def instances(self, dag: str, run: str) -> Iterator[Json]:
        """Every try of every task of a run."""
        path = _path("dags", dag, "dagRuns", run, "taskInstances")
        for current in self._list(path, "task_instances", {}):
            task, tries = current["task_id"], []
            # A task that was cleared has no state, and its last try is already history.
            if current["try_number"] > (1 if current["state"] else 0):
                history = _path(task, str(current["map_index"]), "tries")
                tries = self._call(f"api/v2/{path}/{history}")["task_instances"]
            more = {
                "upstream": self._upstream_of(dag).get(task),
                "seen": datetime.now(UTC).isoformat(),
            }
            for record in [*tries, current]:
                yield {key: record.get(key) for key in KEPT} | {"skyline": more}

    def _upstream_of(self, dag: str) -> dict[str, list[str]]:
        if dag not in self._upstream:
            try:
                tasks = self._call(f"api/v2/{_path('dags', dag, 'tasks')}")["tasks"]
            except urllib.error.HTTPError as refusal:
                if refusal.code != 404:
                    raise
                tasks = []  # The DAG is gone, and its runs are left.
            upstream = defaultdict(list)
            for task in tasks:
                for later in task["downstream_task_ids"] or []:
                    upstream[later].append(task["task_id"])
            self._upstream[dag] = {task["task_id"]: upstream[task["task_id"]] for task in tasks}
        return self._upstream[dag]

    def _list(self, path: str, key: str, query: dict[str, str]) -> Iterator[Json]:
        """The server may give fewer to a page than it is asked for."""
        offset = 0
        while True:
            page = query | {"order_by": "id", "limit": PAGE_SIZE, "offset": offset}
            reply = self._call(f"api/v2/{path}?{urllib.parse.urlencode(page)}")
            yield from reply[key]
            offset += len(reply[key])
            if not reply[key] or offset >= reply["total_entries"]:
                return

    def _call(self, path: str, body: Json | None = None) -> Any:
        request = urllib.request.Request(f"{self._url}/{path}")
        if body:
            request.data = json.dumps(body).encode()
            request.add_header("Content-Type", "application/json")
        else:
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as reply:
            return json.load(reply)


def _path(*segments: str) -> str:
    return "/".join(urllib.parse.quote(segment, safe="") for segment in segments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="Airflow's API server, like http://localhost:8080")
    parser.add_argument("--since", metavar="TIME", help="leave out runs that ended before this")
    parser.add_argument("--dag", action="append", help="only this DAG; may be repeated")
    arguments = parser.parse_args()
    try:
        airflow = Airflow(arguments.url)
        for wanted in arguments.dag or ["~"]:
            for dag, run in airflow.runs(wanted, arguments.since):
                print(json.dumps({"task_instances": list(airflow.instances(dag, run))}))
    except urllib.error.HTTPError as refusal:
        path = urllib.parse.urlsplit(refusal.url).path
        sys.exit(f"error: Airflow answered {refusal.code} {refusal.reason} for {path}")
    except (KeyError, TypeError, json.JSONDecodeError):
        sys.exit("error: the reply is not one of Airflow 3's API")
    except (OSError, http.client.HTTPException, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
