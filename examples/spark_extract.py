"""Runs `skyline extract` over a folder of logs, on Spark's executors.

spark-submit spark_extract.py --skyline ./skyline hdfs:///logs hdfs:///extracts -- --timezone CET
"""

import argparse
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pyspark import SparkFiles
from pyspark.sql import SparkSession

# A rolled Spark log is read as one, and so is a .jhist with its conf. The parts of a
# ResourceManager's log need not be: the import puts their applications together.
ROLLED = re.compile(r"(.*/)(?:events_|eventlog)[^/]*")
MAPREDUCE = re.compile(r"(.*job_\d+_\d+)[^/]*")


def log_of(uri: str) -> str:
    together = ROLLED.fullmatch(uri) or MAPREDUCE.fullmatch(uri)
    return together[1] if together else uri


def extract(options: argparse.Namespace, logs: Iterable[Iterable[str]]) -> Iterator[str]:
    """Fetches one log at a time, so an executor needs disk for only that much."""
    binary = SparkFiles.get(os.path.basename(options.skyline))
    for uris in logs:
        with tempfile.TemporaryDirectory() as folder:
            # Under their own paths, so that messages name them.
            paths = []
            for uri in uris:
                path = unquote(urlsplit(uri).path)
                copy = Path(folder + path)
                copy.parent.mkdir(parents=True, exist_ok=True)
                if uri.startswith("file:"):
                    copy.symlink_to(path)
                else:
                    subprocess.run([*shlex.split(options.fetch), unquote(uri), copy], check=True)
                paths.append("." + path)
            command = [binary, "extract", *options.flags, "--", *paths]
            with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as reader:
                yield from (line.decode().rstrip("\n") for line in reader.stdout or ())
            if reader.returncode:
                raise subprocess.CalledProcessError(reader.returncode, command)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", help="a folder, on any file system that Spark reads")
    parser.add_argument("output", help="a new folder for the extracts")
    parser.add_argument("flags", nargs="*", help="for `skyline extract`, after --")
    parser.add_argument("--skyline", required=True, help="a binary that runs on the executors")
    parser.add_argument("--fetch", default="hadoop fs -get", help="copies a remote file")
    options = parser.parse_args()

    spark = SparkSession.builder.appName("skyline-extract").getOrCreate()
    spark.sparkContext.addFile(options.skyline)
    files = spark.read.format("binaryFile").option("recursiveFileLookup", "true")
    # Only names are shuffled. Each log is read once, by the task that extracts it.
    uris = files.load(options.logs).select("path").rdd.map(lambda row: row.path)
    logs = uris.groupBy(log_of, 4 * spark.sparkContext.defaultParallelism).values()
    lines = logs.mapPartitions(partial(extract, options))
    # A lazy output format writes no file for a task that found nothing.
    output = "org.apache.hadoop.mapreduce.lib.output"
    lines.map(lambda line: (None, line)).saveAsNewAPIHadoopFile(
        options.output,
        f"{output}.LazyOutputFormat",
        conf={
            "mapreduce.output.lazyoutputformat.outputformat": f"{output}.TextOutputFormat",
            "mapreduce.output.fileoutputformat.compress": "true",
            "mapreduce.output.fileoutputformat.compress.codec": "org.apache.hadoop.io.compress.GzipCodec",
        },
    )


if __name__ == "__main__":
    main()
