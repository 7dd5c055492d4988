"""A DAG whose tasks report to Skyline, and one of which is sized by it."""

from datetime import timedelta

import skyline_airflow
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG(
    "nightly_report",
    schedule="0 2 * * *",
    default_args=skyline_airflow.reporting(measure=True),
    user_defined_macros={"size": skyline_airflow.size},
):
    extract = BashOperator(task_id="extract", bash_command="sleep 1")
    transform = BashOperator(
        task_id="transform",
        env={"MEMORY_MB": "{{ size(ti, memory_mb=4096, vcores=2).memory_mb }}"},
        append_env=True,
        bash_command="echo sorting in $MEMORY_MB MB; seq 2000000 | sort -S ${MEMORY_MB}M >/dev/null",
    )
    # It fails the first time, to show a retry.
    check = BashOperator(
        task_id="check",
        bash_command="test {{ ti.try_number }} -gt 1",
        retries=1,
        retry_delay=timedelta(0),
    )
    publish = BashOperator(task_id="publish", bash_command="true")

    extract >> [transform, check] >> publish
