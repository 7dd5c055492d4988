"""A DAG that ends with a task in each state. Only those that fail for a known cause report."""

import time
from datetime import timedelta

import skyline_airflow
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import BranchPythonOperator, PythonOperator
from airflow.sdk import DAG

with DAG("states"):
    choose = BranchPythonOperator(task_id="choose", python_callable=lambda: "load")
    load = BashOperator.partial(task_id="load").expand(bash_command=["true", "true", "false"])
    choose >> BashOperator(task_id="not_chosen", bash_command="true")
    choose >> load >> BashOperator(task_id="publish", bash_command="true")
    for name, work, limit in [
        ("slow", lambda: time.sleep(600), timedelta(seconds=1)),
        ("hungry", lambda: bytearray(1 << 60), None),
    ]:
        PythonOperator(
            task_id=name,
            python_callable=work,
            execution_timeout=limit,
            **skyline_airflow.reporting(),
        )
