#!/usr/bin/env python3
"""Sizes a job from its estimate when it is submitted, and from defaults if Skyline cannot say.

orchestrator.py http://127.0.0.1:9998 nightly-etl etl.sh
"""

import http.client
import json
import os
import subprocess
import sys
import urllib.parse
import urllib.request

DEFAULTS = ["--ntasks=16", "--mem-per-cpu=4G", "--time=240"]


def sizing(server: str, pipeline: str, target: str, defaults: list[str]) -> list[str]:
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
        print(f"using the defaults for {pipeline}: {error}", file=sys.stderr)
        return [f"--job-name={pipeline}", *defaults] if target == "slurm" else defaults


if __name__ == "__main__":
    server, pipeline, *job = sys.argv[1:]
    sys.exit(subprocess.call(["sbatch", *sizing(server, pipeline, "slurm", DEFAULTS), *job]))
