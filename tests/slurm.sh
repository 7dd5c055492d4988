#!/usr/bin/env bash
# Runs a command beside a Slurm cluster with accounting, on loopback, and stops it afterwards:
#
#   tests/slurm.sh cargo test slurm -- --include-ignored
#   tests/slurm.sh bash
#
# It installs Debian's Slurm and MariaDB if they are missing, and needs root. The cluster keeps all
# its files in a temporary folder. It has no authentication, so use it only on a machine that you do
# not share.
#
# Every node claims four cores of two threads and 8 GB. Tests that make reservations each have a
# partition of two nodes, so that they can run side by side. Memory is sampled every second and
# enforced by OverMemoryKill, which unlike cgroups works in a container.
set -euo pipefail
PATH=$PATH:/usr/sbin

install_packages() (
  # Debian starts a service when it installs one, unless this file forbids it.
  policy=/usr/sbin/policy-rc.d
  if [ ! -e $policy ]; then
    trap 'rm $policy' EXIT
    printf '#!/bin/sh\nexit 101\n' >$policy
    chmod +x $policy
  fi
  apt-get update --quiet
  DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends \
    slurm-wlm slurmdbd mariadb-server
)
hash slurmctld slurmdbd mariadb-install-db 2>/dev/null || install_packages

folder=$(mktemp --directory)
daemons=()

start() {
  "${@:2}" >"$folder/$1.log" 2>&1 &
  daemons=($! "${daemons[@]}")
}

# Each daemon is stopped before those that it depends on.
stop() {
  if [ -e "$folder/ready" ]; then
    scancel --me --quiet || true
    (wait_for no_jobs) || true
  fi
  for daemon in "${daemons[@]}"; do
    kill "$daemon" && wait "$daemon" || true
  done
  rm -r "$folder"
}
trap stop EXIT

wait_for() {
  for _ in $(seq 600); do
    "$@" >/dev/null 2>&1 && return
    sleep 0.2
  done
  echo "Gave up waiting for: $*" >&2
  tail "$folder"/*.log >&2
  exit 1
}
no_jobs() { [ -z "$(squeue --noheader)" ]; }
all_idle() { [ "$(sinfo --noheader --format=%T | sort --unique)" = idle ]; }

nodes=10 number=0
host=$(hostname --short)
read -r database accounting control workers < <(python3 -c "
import socket
sockets = [socket.create_server(('127.0.0.1', 0)) for _ in range(3 + $nodes)]
print(*(one.getsockname()[1] for one in sockets))")

export SLURM_CONF=$folder/slurm.conf
cat >"$SLURM_CONF" <<EOF
ClusterName=skyline
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$control
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/none
CredType=cred/none
SlurmUser=root
StateSaveLocation=$folder
SlurmdSpoolDir=$folder/%n
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MessageTimeout=60
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=256
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
SlurmdParameters=config_overrides
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort=$accounting
AccountingStoreFlags=job_comment
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=1
JobAcctGatherParams=OverMemoryKill
NodeName=DEFAULT Sockets=1 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=8192
$(for port in $workers; do
  echo "NodeName=node$((++number)) NodeHostname=$host NodeAddr=127.0.0.1 Port=$port"
done)
PartitionName=DEFAULT State=UP MaxTime=1-0
PartitionName=batch Nodes=node[1-2] Default=YES
PartitionName=first Nodes=node[3-4]
PartitionName=second Nodes=node[5-6]
PartitionName=third Nodes=node[7-8]
PartitionName=open Nodes=node[9-10]
EOF
echo CgroupPlugin=cgroup/v1 >"$folder/cgroup.conf"
install --mode=600 /dev/stdin "$folder/slurmdbd.conf" <<EOF
AuthType=auth/none
CommunicationParameters=NoInAddrAny
DbdHost=localhost
DbdAddr=127.0.0.1
DbdPort=$accounting
SlurmUser=root
PidFile=$folder/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort=$database
StorageUser=root
EOF

storage=(--no-defaults --user=root --datadir="$folder/mariadb" --innodb-log-file-size=8M
  --innodb-flush-log-at-trx-commit=0)
mariadb-install-db "${storage[@]}" --skip-test-db >"$folder/install.log"
start mariadb mariadbd "${storage[@]}" --skip-grant-tables --socket="$folder/mariadb.socket" \
  --bind-address=127.0.0.1 --port="$database"
wait_for mariadb-admin --no-defaults --socket="$folder/mariadb.socket" ping

start slurmdbd slurmdbd -D
wait_for sacctmgr show cluster

start slurmctld slurmctld -D
for number in $(seq $nodes); do
  mkdir "$folder/node$number"
  start "node$number" slurmd -D -N "node$number"
done
wait_for all_idle
touch "$folder/ready"

"$@"
