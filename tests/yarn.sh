#!/usr/bin/env bash
# Runs a command beside a YARN cluster on loopback, and stops the cluster afterwards:
#
#   tests/yarn.sh cargo test yarn -- --include-ignored
#   tests/yarn.sh bash
#
# The cluster is Apache Hadoop's own: an active ResourceManager, a standby one and a NodeManager. Its
# queue `batch` takes reservations, and `default` does not. The command finds it through these:
#
#   YARN_ACTIVE, YARN_STANDBY          the ResourceManagers' web addresses
#   YARN_FOLDER/run-job -Dkey=value    runs the MapReduce job of tests/yarn/SampleJob.java
#   YARN_FOLDER/rmadmin                `yarn rmadmin`
#   YARN_FOLDER/resourcemanager.log
#   YARN_FOLDER/history/               each job's .jhist and _conf.xml
#
# It installs Debian's Maven and JDK if they are missing, which needs root, and Maven fetches Hadoop.
# HADOOP_VERSION chooses another release than that of tests/yarn/pom.xml.
# The cluster has no authentication, so use it only on a machine that you do not share.
set -euo pipefail

if ! command -v mvn >/dev/null || ! command -v javac >/dev/null; then
  apt-get update --quiet
  DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends \
    maven default-jdk-headless
fi

sources=$(realpath "$(dirname "$0")/yarn")
folder=$(mktemp --directory)
daemons=()
stop() {
  # The NodeManager is first, since it tells the ResourceManager that it is leaving.
  for daemon in "${daemons[@]}"; do
    kill "$daemon" 2>/dev/null && wait "$daemon" || true
  done
  rm -rf "$folder"
}
trap stop EXIT

mkdir "$folder"/{conf,lib,classes,history}
mvn --batch-mode --quiet --file "$sources/pom.xml" -DoutputDirectory="$folder/lib" \
  ${HADOOP_VERSION:+"-Dhadoop.version=$HADOOP_VERSION"} \
  org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies >&2
classpath="$folder/conf:$folder/classes:$folder/lib/*"
javac -proc:none -classpath "$classpath" -d "$folder/classes" "$sources"/*.java
cc -shared -fPIC -o "$folder/loopback.so" "$sources/loopback.c"
cp "$sources/log4j.properties" "$folder/conf"
echo "127.0.0.1 localhost $(hostname)" >"$folder/hosts"

read -r -a ports < <(python3 -c '
import socket
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(10)]
print(*(one.getsockname()[1] for one in sockets))')

# Turns lines of key=value into one of Hadoop's configuration files.
configure() {
  {
    echo "<configuration>"
    sed -E 's|^([^=]*)=(.*)|<property><name>\1</name><value>\2</value></property>|'
    echo "</configuration>"
  } >"$folder/conf/$1.xml"
}

addresses() {
  local id=$1
  shift
  for service in webapp.address address scheduler.address resource-tracker.address admin.address; do
    echo "yarn.resourcemanager.$service.$id=localhost:$1"
    shift
  done
}

configure core-site <<EOF
hadoop.tmp.dir=$folder/tmp
EOF
configure yarn-site <<EOF
yarn.resourcemanager.reservation-system.enable=true
yarn.resourcemanager.ha.enabled=true
yarn.resourcemanager.ha.automatic-failover.enabled=false
yarn.resourcemanager.ha.rm-ids=active,standby
yarn.resourcemanager.cluster-id=skyline
$(addresses active "${ports[@]:0:5}")
$(addresses standby "${ports[@]:5:5}")
yarn.resourcemanager.nodemanagers.heartbeat-interval-ms=200
yarn.resourcemanager.application-timeouts.monitor.interval-ms=500
yarn.client.failover-sleep-base-ms=200
yarn.client.failover-sleep-max-ms=500
yarn.scheduler.minimum-allocation-mb=128
yarn.nodemanager.hostname=localhost
yarn.nodemanager.localizer.address=localhost:0
yarn.nodemanager.webapp.address=localhost:0
yarn.nodemanager.resource.memory-mb=32768
yarn.nodemanager.resource.cpu-vcores=32
yarn.nodemanager.aux-services=mapreduce_shuffle
yarn.nodemanager.log-dirs=$folder/containers
yarn.nodemanager.disk-health-checker.enable=false
yarn.nodemanager.vmem-check-enabled=false
yarn.nodemanager.resource.memory.enforced=false
yarn.nodemanager.container-monitor.interval-ms=500
yarn.nodemanager.env-whitelist=JAVA_HOME,JAVA_TOOL_OPTIONS,LD_PRELOAD,PATH
EOF
configure capacity-scheduler <<EOF
yarn.scheduler.capacity.root.queues=default,batch
yarn.scheduler.capacity.root.default.capacity=50
yarn.scheduler.capacity.root.batch.capacity=50
yarn.scheduler.capacity.root.batch.reservable=true
yarn.scheduler.capacity.root.batch.user-limit-factor=100
yarn.scheduler.capacity.maximum-am-resource-percent=0.5
EOF
configure mapred-site <<EOF
mapreduce.framework.name=yarn
mapreduce.application.classpath=$classpath
mapreduce.jobhistory.address=
mapreduce.jobhistory.intermediate-done-dir=$folder/history
mapreduce.client.completion.pollinterval=200
mapreduce.task.io.sort.mb=8
mapreduce.task.progress-report.interval=500
yarn.app.mapreduce.am.staging-dir=$folder/staging
yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms=200
yarn.app.mapreduce.am.resource.mb=768
yarn.app.mapreduce.am.command-opts=-Xmx384m
EOF

# Every JVM gets these, the containers' too. They make it start quickly and keep it on loopback.
options="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"
options+=" --add-opens=java.base/java.lang=ALL-UNNAMED"
options+=" -Djava.net.preferIPv4Stack=true -Djdk.net.hosts.file=$folder/hosts"
java_home=$(dirname "$(dirname "$(realpath "$(command -v javac)")")")
java=(env JAVA_HOME="$java_home" JAVA_TOOL_OPTIONS="$options" LD_PRELOAD="$folder/loopback.so"
  "$java_home/bin/java" -Xmx512m -classpath "$classpath")

# Makes a script that runs a main class.
script() {
  cat >"$folder/$1" <<EOF
#!/usr/bin/env bash
cd ${folder@Q} && exec ${java[*]@Q} $2 "\$@"
EOF
  chmod +x "$folder/$1"
}
script run-job SampleJob
script rmadmin org.apache.hadoop.yarn.client.cli.RMAdminCLI

start() {
  "${java[@]}" "${@:2}" >"$folder/$1.log" 2>&1 &
  daemons+=($!)
}
server=org.apache.hadoop.yarn.server
start nodemanager $server.nodemanager.NodeManager -Dmapreduce.shuffle.port=0
start resourcemanager ActiveResourceManager "$folder/ready"
start standby $server.resourcemanager.ResourceManager -Dyarn.resourcemanager.ha.id=standby

until [ -e "$folder/ready" ] && grep --quiet "Web app cluster started" "$folder/standby.log"; do
  for daemon in "${daemons[@]}"; do
    if ! kill -0 "$daemon" 2>/dev/null; then
      tail --lines 30 "$folder"/*.log >&2
      exit 1
    fi
  done
  sleep 0.2
done

YARN_FOLDER=$folder YARN_ACTIVE=http://localhost:${ports[0]} YARN_STANDBY=http://localhost:${ports[5]} "$@"
