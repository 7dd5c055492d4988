"""Measures what this process and its descendants use."""

import resource
import sys
import threading

import psutil  # Airflow depends on it.

PERIOD_SECONDS = 0.25


class Meter:
    """It runs from when it is made until `stop`."""

    def __init__(self) -> None:
        self._cpu_before = _cpu_seconds()
        self._sampled_bytes = 0
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._sample, daemon=True)
        self._thread.start()

    def stop(self) -> tuple[int, int]:
        """The peak memory in MB, and the CPU time in milliseconds."""
        self._stopped.set()
        self._thread.join()
        # The kernel's figures miss no spike, but are each of one process. Samples add processes up.
        unit = 1 if sys.platform == "darwin" else 1024
        largest = max(usage.ru_maxrss for usage in _usages()) * unit
        peak_mb = -(-max(largest, self._sampled_bytes) // 2**20)
        return peak_mb, round((_cpu_seconds() - self._cpu_before) * 1000)

    def _sample(self) -> None:
        own = psutil.Process()
        while not self._stopped.wait(PERIOD_SECONDS):
            total = sum(map(_resident_bytes, [own, *own.children(recursive=True)]))
            self._sampled_bytes = max(self._sampled_bytes, total)


def _resident_bytes(process: psutil.Process) -> int:
    try:
        return int(process.memory_info().rss)
    except psutil.Error:
        return 0  # It has just ended.


def _usages() -> list[resource.struct_rusage]:
    return [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]


def _cpu_seconds() -> float:
    return sum(usage.ru_utime + usage.ru_stime for usage in _usages())
