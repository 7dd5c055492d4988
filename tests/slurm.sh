#!/usr/bin/env bash
# Runs a command beside a one-node Slurm cluster on loopback, and stops the cluster afterwards:
#
#   tests/slurm.sh cargo test slurm -- --include-ignored
#   tests/slurm.sh bash
#
# It installs Debian's slurm-wlm if that is missing, and needs root. The cluster keeps all its files
# in a temporary folder. It has no authentication, so use it only on a machine that you do not share.
set -euo pipefail

if ! command -v slurmctld >/dev/null; then
  apt-get update --quiet
  DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends slurm-wlm
fi

folder=$(mktemp --directory)
host=$(hostname --short)
read -r control worker < <(python3 -c '
import socket
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
print(*(one.getsockname()[1] for one in sockets))')

export SLURM_CONF=$folder/slurm.conf
cat >"$SLURM_CONF" <<EOF
ClusterName=skyline
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$control
SlurmdPort=$worker
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/none
CredType=cred/none
SlurmUser=root
StateSaveLocation=$folder
SlurmdSpoolDir=$folder
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
SlurmdParameters=config_overrides
NodeName=worker NodeHostname=$host NodeAddr=127.0.0.1 Sockets=1 CoresPerSocket=8 RealMemory=16384
PartitionName=batch Nodes=worker Default=YES State=UP
EOF
echo CgroupPlugin=cgroup/v1 >"$folder/cgroup.conf"

slurmctld -D >"$folder/slurmctld.log" 2>&1 &
daemons=$!
slurmd -D -N worker >"$folder/slurmd.log" 2>&1 &
daemons="$daemons $!"
trap 'kill $daemons; wait; rm -r "$folder"' EXIT

for _ in $(seq 60); do
  if [ "$(sinfo --noheader --format=%T 2>/dev/null)" = idle ]; then
    "$@"
    exit
  fi
  sleep 0.5
done
tail "$folder"/*.log >&2
exit 1
