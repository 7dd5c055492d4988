#!/usr/bin/env python3
"""Submits a job with Skyline's advice, or just as it is if Skyline cannot give any.

orchestrator.py http://127.0.0.1:9998 nightly-etl etl.sh
"""

import http.client
import json
import os
import subprocess
import sys
import urllib.parse
import urllib.request


def advice(server: str, pipeline: str, target: str) -> list[str]:
    """The arguments for sbatch, or with the target "spark" for spark-submit."""
    query = urllib.parse.urlencode({"target": target, "pipeline": pipeline})
    request = urllib.request.Request(f"{server}/api/v1/export?{query}")
    if token := os.environ.get("SKYLINE_TOKEN"):
        request.add_header("Authorization", f"Bearer {token}")
    try:
        with urllib.request.urlopen(request, timeout=3) as reply:
            return list(json.load(reply)["arguments"])
    except (OSError, http.client.HTTPException, ValueError, KeyError, TypeError) as error:
        # It is down or slow, or the pipeline is too new. The job must run all the same.
        print(f"no advice for {pipeline}: {error}", file=sys.stderr)
        return []


def submit(ours: list[str], job: list[str]) -> int:
    """The job's own options come last, so they win. Ours are dropped if Slurm would refuse them."""
    trial = subprocess.run(["sbatch", "--test-only", *ours, *job], capture_output=True, text=True)
    if trial.returncode:
        print(f"leaving out {ours}: {trial.stderr.strip()}", file=sys.stderr)
        ours = []
    return subprocess.call(["sbatch", *ours, *job])


if __name__ == "__main__":
    server, pipeline, *job = sys.argv[1:]
    sys.exit(submit(advice(server, pipeline, "slurm"), job))
