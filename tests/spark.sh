#!/usr/bin/env bash
# Runs a command beside a standalone Spark cluster on loopback, and stops the cluster afterwards:
#
#   tests/spark.sh cargo test spark -- --include-ignored
#   tests/spark.sh bash
#
# It installs Java and PySpark if they are missing, and needs root only for Java. The command finds
# spark-submit in its PATH, and the cluster's address in $SPARK_CONF_DIR/spark-defaults.conf. The
# cluster has no authentication, so use it only on a machine that you do not share.
set -euo pipefail

if ! command -v java >/dev/null; then
  apt-get update --quiet
  DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends \
    default-jre-headless
fi
if ! command -v spark-class >/dev/null; then
  python=$(cd "$(dirname "$0")/.." && pwd)/target/python
  [ -d "$python" ] || python3 -m venv "$python"
  "$python/bin/pip" install --quiet --disable-pip-version-check pyspark==4.3.0
  export PATH=$python/bin:$PATH
fi

folder=$(mktemp --directory)
port=$(python3 -c '
import socket
print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
master=spark://127.0.0.1:$port
# These JVMs are short-lived, so the optimising compiler would cost more than it saves.
quick=-XX:TieredStopAtLevel=1

export SPARK_CONF_DIR=$folder SPARK_LOCAL_IP=127.0.0.1
cat >"$folder/spark-defaults.conf" <<EOF
spark.master $master
spark.master.rest.enabled false
spark.ui.enabled false
spark.driver.extraJavaOptions $quick
spark.executor.extraJavaOptions $quick
EOF

start() {
  SPARK_DAEMON_MEMORY=200m SPARK_DAEMON_JAVA_OPTS="$quick -XX:+UseSerialGC" \
    spark-class "org.apache.spark.deploy.$1" --host 127.0.0.1 --webui-port 0 "${@:2}" \
    >"$folder/$1.log" 2>&1 &
  daemons="${daemons:-} $!"
}
start master.Master --port "$port"
start worker.Worker --cores 4 --memory 12g --work-dir "$folder/work" "$master"
trap 'kill $daemons; wait; rm -r "$folder"' EXIT

for _ in $(seq 360); do
  if grep --quiet --no-messages 'Successfully registered with master' "$folder/worker.Worker.log"; then
    "$@"
    exit
  fi
  sleep 0.5
done
tail "$folder"/*.log >&2
exit 1
