#!/usr/bin/env bash
# Runs a command beside an Airflow API server on loopback, and stops it afterwards:
#
#   tests/airflow.sh cargo test airflow -- --include-ignored
#   tests/airflow.sh bash
#
# It installs Airflow from PyPI, and our package from its path, into target/airflow. There is no
# scheduler: `airflow dags test` runs a DAG. Airflow keeps its files in a temporary folder.
set -euo pipefail

version=3.3.2
root=$(cd "$(dirname "$0")/.." && pwd)
environment=$root/target/airflow

[ -x "$environment/bin/pip" ] || python3 -m venv "$environment"
# With both pinned, pip does not search through older releases.
"$environment/bin/pip" install --quiet --disable-pip-version-check \
  apache-airflow==$version apache-airflow-core==$version "$root/python"

AIRFLOW_HOME=$(mktemp --directory)
server=
stop() {
  [ -z "$server" ] || { kill "$server" && wait "$server"; } || true
  rm -r "$AIRFLOW_HOME"
}
trap stop EXIT

port=$(python3 -c "import socket; print(socket.create_server(('127.0.0.1', 0)).getsockname()[1])")
export AIRFLOW_HOME AIRFLOW_BIN=$environment/bin AIRFLOW_URL=http://127.0.0.1:$port
export AIRFLOW_USERNAME=skyline AIRFLOW_PASSWORD=$RANDOM$RANDOM$RANDOM
export AIRFLOW__CORE__LOAD_EXAMPLES=false AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT=300
export AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS=$AIRFLOW_USERNAME:viewer
export AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE=$AIRFLOW_HOME/passwords.json
# So that every list takes several pages.
export AIRFLOW__API__MAXIMUM_PAGE_LIMIT=3
echo "{\"$AIRFLOW_USERNAME\": \"$AIRFLOW_PASSWORD\"}" >"$AIRFLOW_HOME/passwords.json"
mkdir "$AIRFLOW_HOME/dags"
cp "$root/examples/airflow_dag.py" "$root/tests/airflow_states.py" "$AIRFLOW_HOME/dags"

log=$AIRFLOW_HOME/server.log
give_up() {
  tail -n 40 "$log" >&2
  exit 1
}
"$AIRFLOW_BIN/airflow" db migrate >"$log" 2>&1 || give_up
"$AIRFLOW_BIN/airflow" api-server --host 127.0.0.1 --port "$port" --apps core >"$log" 2>&1 &
server=$!
for attempt in $(seq 600); do
  (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null && break
  kill -0 "$server" && [ "$attempt" -lt 600 ] || give_up
  sleep 0.5
done

"$@"
