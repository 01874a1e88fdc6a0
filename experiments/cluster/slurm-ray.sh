#!/bin/bash
#SBATCH --job-name=lpmsim
#SBATCH --nodes=3
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=04:00:00
#
# One sweep on a Ray cluster that lasts as long as the job. With lpmsim and ray on the PATH:
#   sbatch --nodes=10 slurm-ray.sh study.toml [SWEEP OPTION...]
# If the wall time ends first, submit it again.
#
# Tried on Slurm 22.05, with three hosts on one machine: cut off by its wall time, and submitted again.
set -eu
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n') # srun hands it to the other nodes
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN

# Ray would size itself from the whole node, whatever the job has been given.
start_ray() {
    local megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_ON_NODE))}
    [ "$megabytes" = 0 ] || set -- "$@" --memory $((megabytes * 800000))
    exec ray start --block --num-cpus "$SLURM_CPUS_ON_NODE" --object-store-memory 500000000 "$@"
}
export -f start_ray

# A head whose home has this file does not ask the cloud metadata addresses where it is.
home=$(mktemp -d)
echo '{}' >"$home/ray_bootstrap_config.yaml"
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$home"' EXIT

ip=$(getent ahostsv4 "$SLURMD_NODENAME" | awk '$1 !~ /^127\./ { print $1; exit }')
ip=${ip:-$(hostname -I | awk '{ print $1 }')} port=$((6400 + SLURM_JOB_ID % 1000))
(HOME=$home start_ray --head --node-ip-address "$ip" --port "$port" --include-dashboard false) >/dev/null &
head=$!
until (: <"/dev/tcp/$ip/$port") 2>/dev/null; do
    kill -0 "$head"
    sleep 1
done
if [ "$SLURM_JOB_NUM_NODES" -gt 1 ]; then
    others=$((SLURM_JOB_NUM_NODES - 1))
    srun --nodes "$others" --ntasks "$others" --ntasks-per-node 1 --whole --exclude "$SLURMD_NODENAME" \
        --kill-on-bad-exit=0 bash -c 'start_ray --address "$0"' "$ip:$port" >/dev/null &
fi
lpmsim sweep "$@" --ray "$ip:$port"
