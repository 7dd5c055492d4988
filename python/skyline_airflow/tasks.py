"""Sizes an Airflow task from its recommendation, and reports its start and its end.

Nothing here may fail a task. Whatever goes wrong is logged, and the task goes on with its own
settings. Templates and callbacks run in the task's process, which is how they share what they know.
"""

import json
import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from .client import Client, Json, SkylineError

if TYPE_CHECKING:
    from .meter import Meter

log = logging.getLogger(__name__)

Context = Mapping[str, Any]
TryKey = tuple[str, str, str, int | None, int]


class TaskInstance(Protocol):
    """What is needed of Airflow's `ti`."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int | None
    try_number: int


@dataclass(frozen=True)
class Size:
    memory_mb: int
    vcores: float


_sizes: dict[TryKey, Size] = {}
_meters: dict[TryKey, "Meter"] = {}


def size(
    ti: TaskInstance,
    memory_mb: int,
    vcores: float,
    input_bytes: int | None = None,
    client: Client | None = None,
) -> Size:
    """The size to run with, given the task's own. The result is reported as its allocation.

    An amount changes only where its use has been measured. A retry gets no less than its own.
    """
    if _key(ti) not in _sizes:
        own = chosen = Size(memory_mb, vcores)
        try:
            advice = (client or Client()).recommendation(ti.dag_id, input_bytes)
            chosen = _advised(advice, ti.task_id, own)
        except Exception as error:
            is_new = isinstance(error, SkylineError) and error.code == "unknown_pipeline"
            log.log(logging.INFO if is_new else logging.WARNING, "No size from Skyline: %s", error)
        if ti.try_number > 1:
            chosen = Size(max(chosen.memory_mb, memory_mb), max(chosen.vcores, vcores))
        log.info("Running with %s; the task's own is %s", chosen, own)
        _sizes[_key(ti)] = chosen
    return _sizes[_key(ti)]


def _advised(recommendation: Json, step: str, own: Size) -> Size:
    for advice in recommendation["containers"]:
        # Without a size to start from, a recommendation only repeats Skyline's stand-in for one.
        if advice["step"] == step and advice["requested"]["memory_mb"]:
            used, recommended = advice["used"], advice["recommended"]
            return Size(
                int(recommended["memory_mb"]) if used["memory_mb"] else own.memory_mb,
                recommended["vcores"] if used["vcores"] is not None else own.vcores,
            )
    return own


def reporting(
    measure: bool = False, client: Client | None = None
) -> dict[str, Callable[[Context], None]]:
    """Callbacks for a DAG's `default_args`, or for one operator's arguments.

    With `measure`, the end's report has the memory and CPU time of the task's process and its
    descendants. Never set it for a task whose work runs elsewhere, as in a pod or on a cluster.
    """
    states = {
        "execute": "running",
        "success": "success",
        "skipped": "skipped",
        "retry": "up_for_retry",
        "failure": "failed",
    }
    return {
        f"on_{event}_callback": partial(_report, state, measure, client)
        for event, state in states.items()
    }


def _report(state: str, measure: bool, client: Client | None, context: Context) -> None:
    try:
        body = json.dumps({"task_instances": [_describe(state, measure, context)]})
        outcome = (client or Client()).upload(body.encode(), "airflow")
        for problem in outcome["reasons"]:
            log.warning("Skyline left this task out: %s", problem["reason"])
    except Exception as error:
        log.warning("Not reported to Skyline: %s", error)


def _describe(state: str, measure: bool, context: Context) -> Json:
    """A task instance as Airflow's API gives it, with what Airflow does not know under `skyline`."""
    ti, now = context["ti"], datetime.now(UTC)
    key, ended = _key(ti), state != "running"
    more: Json = {"upstream": sorted(ti.task.upstream_task_ids), "seen": now.isoformat()}
    if given := _sizes.pop(key, None) if ended else _sizes.get(key):
        more |= asdict(given)
    if ended:
        more["cause"] = _cause(context.get("exception"))
        if meter := _meters.pop(key, None):
            more["peak_memory_mb"], more["cpu_ms"] = meter.stop()
    elif measure and key not in _meters:
        from .meter import Meter

        _meters[key] = Meter()
    return {
        "dag_id": ti.dag_id,
        "dag_run_id": ti.run_id,
        "task_id": ti.task_id,
        "map_index": ti.map_index,
        "try_number": ti.try_number,
        "state": state,
        "start_date": (ti.start_date or now).isoformat(),
        "end_date": (ti.end_date or now).isoformat() if ended else None,
        "skyline": more,
    }


def _cause(error: object) -> str | None:
    if isinstance(error, MemoryError):
        return "out_of_memory"
    return "timeout" if type(error).__name__ == "AirflowTaskTimeout" else None


def _key(ti: TaskInstance) -> TryKey:
    return ti.dag_id, ti.run_id, ti.task_id, ti.map_index, ti.try_number
