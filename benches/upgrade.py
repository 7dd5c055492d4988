#!/usr/bin/env python3
"""Upgrades a large database of format 1, and kills that at ever later moments.

Usage: upgrade.py [RUNS]    (default 1000000)
"""

import contextlib
import gzip
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import BINARY, ROOT, report, skyline

KILLS = 20

# Copies of one job, in 10,000 pipelines. A tenth have a peak that the upgrade has to move.
FILL = """
CREATE TEMP TABLE numbers AS
WITH RECURSIVE up(n) AS (SELECT 100000 UNION ALL SELECT n + 1 FROM up LIMIT {runs}) SELECT n FROM up;
INSERT INTO pipelines (id, name, revision) SELECT n, 'job-' || n, 1 FROM numbers LIMIT 10000;
INSERT INTO runs SELECT n, 100000 + n % 10000, n, 0, n, 1 FROM numbers;
INSERT INTO jobs
SELECT n, n, NULL, 1, 'job', NULL, NULL, NULL, NULL, iif(n % 10, 'csv', 'scheduler'), 'succeeded',
       n, n, n + 9, NULL, 0, 0, iif(n % 10, '{{}}', '{{"peak_memory_mb":"900"}}'),
       '[{{"size":{{"memory_mb":1024,"vcores":1}},"counts":[[0,2],[9,0]]}}]', '[]'
FROM numbers;
"""


def state(database: Path) -> tuple[int, int, int]:
    """Its format, and how many tables and jobs it has."""
    with contextlib.closing(sqlite3.connect(database)) as connection:
        query = """SELECT user_version, (SELECT count(*) FROM sqlite_schema WHERE type = 'table'),
                          (SELECT count(*) FROM jobs) FROM pragma_user_version"""
        version, tables, jobs = connection.execute(query).fetchone()
        return version, tables, jobs


def main() -> None:
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        old, copy = Path(folder) / "old.db", Path(folder) / "copy.db"
        old.write_bytes(gzip.decompress((ROOT / "fixtures/formats/database-1.db.gz").read_bytes()))
        with contextlib.closing(sqlite3.connect(old)) as connection:
            connection.executescript("PRAGMA journal_mode = WAL;" + FILL.format(runs=runs))
        shutil.copy(old, copy)
        seconds = skyline(copy, "rules").seconds
        before, after = state(old), state(copy)
        quick = report(f"{runs} runs upgraded in {seconds:.2f} s", seconds < 10)

        states = []
        for kill in range(1, KILLS + 1):
            shutil.copy(old, copy)
            command = [BINARY, "--db", str(copy), "rules"]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
                time.sleep(seconds * kill / KILLS)
                process.kill()
            states.append(state(copy))
        line = (
            f"{KILLS} kills: {states.count(before)} left format 1, {states.count(after)} the newest"
        )
        whole = report(line, set(states) <= {before, after})
    sys.exit(not (quick and whole))


if __name__ == "__main__":
    main()
