#!/usr/bin/env python3
"""Times imports of generated logs against grep, and checks a CSV's time and memory.

Usage: imports.py [GB]    (the size of each log; default 2)
"""

import json
import random
import sys
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from common import ROOT, Measured, measure, report, skyline

ORIGIN = 1_772_400_000
PACKAGE = "org.apache.hadoop.yarn.server.resourcemanager"
REPEATS = 3


def resource_manager_log() -> Iterator[str]:
    """Applications of 2 to 40 containers, with the 12 lines that Hadoop logs for each container."""
    rng = random.Random(1)
    number = 0
    while number := number + 1:
        start, count = ORIGIN + 60 * number, rng.randint(2, 40)
        key = f"{ORIGIN}000_{number:04}"
        app = f"application_{key}"
        events = [(0, f"rmapp.RMAppImpl: Storing application with id {app}")]
        events += [
            (0, f"rmapp.RMAppImpl: {app} State change from NEW to NEW_SAVING on event = START")
        ] * 30
        area = 0
        for index in range(1, count + 1):
            container = f"container_{key}_01_{index:06}"
            begin, end = (1, 58) if index == 1 else (rng.randint(2, 20), rng.randint(21, 57))
            area += 2048 * (end - begin)
            moved = f"rmcontainer.RMContainerImpl: {container} Container Transitioned from"
            audit = f"TARGET=SchedulerApp\tRESULT=SUCCESS\tAPPID={app}\tCONTAINERID={container}"
            size = "<memory:2048, vCores:1>"
            events += [
                (begin, f"{moved} NEW to ALLOCATED"),
                (
                    begin,
                    f"RMAuditLogger: USER=etl\tOPERATION=AM Allocated Container\t{audit}\tRESOURCE={size}",
                ),
                (
                    begin,
                    f"scheduler.SchedulerNode: Assigned container {container} of capacity {size} on host n7:8041",
                ),
                *[
                    (
                        begin,
                        f"scheduler.capacity.ParentQueue: assignedContainer queue=root used={size}",
                    )
                ]
                * 5,
                (begin, f"{moved} ALLOCATED to ACQUIRED"),
                (begin, f"{moved} ACQUIRED to RUNNING"),
                (end, f"{moved} RUNNING to COMPLETED"),
                (end, f"RMAuditLogger: USER=etl\tOPERATION=AM Released Container\t{audit}"),
            ]
        summary = (
            f"appId={app},name=report{number % 500}_{number},user=etl,queue=default,state=FINISHED,"
            f"startTime={start}000,finishTime={start + 52}000,finalStatus=SUCCEEDED,memorySeconds={area}"
        )
        events.append((59, f"RMAppManager$ApplicationSummary: {summary}"))
        minute = f"{datetime.fromtimestamp(start, UTC):%Y-%m-%d %H:%M}"
        events.sort(key=lambda event: event[0])
        yield "".join(
            f"{minute}:{second:02},000 INFO {PACKAGE}.{text}\n" for second, text in events
        )


def spark_log() -> Iterator[str]:
    """One application that repeats the task events of our PySpark fixture, on changing executors."""
    lines = (ROOT / "fixtures/spark/events").read_text().splitlines(keepends=True)
    tasks = "".join(line for line in lines if "SparkListenerTask" in line) * 10
    yield "".join(
        line for line in lines if "ApplicationStart" in line or "EnvironmentUpdate" in line
    )
    started = next(json.loads(line)["Timestamp"] for line in lines if "ApplicationStart" in line)
    number = 0
    while number := number + 1:
        for kind, executor in (("Added", number), ("Removed", number - 50)):
            event = {"Event": f"SparkListenerExecutor{kind}", "Timestamp": started + 1000 * number}
            yield (
                json.dumps(
                    {**event, "Executor ID": str(executor), "Executor Info": {"Total Cores": 4}}
                )
                + "\n"
            )
        yield tasks


def csv_rows(count: int, per_run: int = 4) -> Iterator[str]:
    """Runs of a few rows each, spread over 1,000 pipelines."""
    yield "pipeline,run,start,end,containers,memory_mb,vcores\n"
    for row in range(count):
        start = ORIGIN + row * 15
        run = row // per_run
        yield f"pipeline-{run % 1000},{run},{start},{start + 40},{1 + row % 7},2048,1\n"


def write(path: Path, pieces: Iterator[str], most_bytes: float) -> None:
    with path.open("w") as file:
        for piece in pieces:
            most_bytes -= file.write(piece)
            if most_bytes <= 0:
                return


def fastest_import(log: Path) -> Measured:
    def once() -> Measured:
        with tempfile.TemporaryDirectory() as folder:
            return skyline(Path(folder) / "history.db", "import", log)

    return min((once() for _ in range(REPEATS)), key=lambda measured: measured.seconds)


def main() -> None:
    gigabytes = float(sys.argv[1]) if len(sys.argv) > 1 else 2
    results = []
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log"
        for name, pieces, needle in (
            ("ResourceManager", resource_manager_log(), "Container Transitioned"),
            ("Spark", spark_log(), "ExecutorAdded"),
        ):
            write(log, pieces, gigabytes * 1e9)
            grep = min(measure("grep", "-c", needle, log).seconds for _ in range(REPEATS))
            ours = fastest_import(log)
            line = (
                f"{name}, {gigabytes:g} GB, {json.loads(ours.output)['added']} jobs: {ours.seconds:.2f} s, "
                f"{ours.seconds / grep:.1f} times grep's {grep:.2f} s, in {ours.peak_mb:.0f} MB"
            )
            results.append(report(line, ours.seconds <= 4 * grep and ours.peak_mb < 200))

        timings = []
        for count in (100_000, 1_000_000):
            write(log, csv_rows(count), float("inf"))
            timings.append(fastest_import(log))
        small, large = timings
        line = (
            f"CSV: 100,000 rows in {small.seconds:.2f} s, a million in {large.seconds:.2f} s "
            f"({large.seconds / small.seconds:.1f} times) and {large.peak_mb:.0f} MB"
        )
        results.append(report(line, large.seconds <= 12 * small.seconds))

        write(log, csv_rows(1_000_000, per_run=1), float("inf"))
        runs = fastest_import(log)
        line = f"CSV: a million runs in {runs.seconds:.2f} s and {runs.peak_mb:.0f} MB"
        results.append(report(line, runs.peak_mb < 200))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
