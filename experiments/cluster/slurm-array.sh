#!/bin/bash
#SBATCH --job-name=lpmsim
#SBATCH --cpus-per-task=2
#SBATCH --mem-per-cpu=1500M
#SBATCH --time=04:00:00
#
# One study as N independent jobs. With lpmsim on the PATH:
#   sbatch --array=1-20 slurm-array.sh study.toml 20 [SWEEP OPTION...]
#   lpmsim merge runs/study-shards/* --out runs/study
# The merge lists any unfinished shards. Submit those again with the same N, as in --array=3,7-9.
#
# Tried on Slurm 22.05, with three hosts on one machine: cut off by its wall time, submitted again, and merged.
set -eu
study=$1 shards=$2
shift 2
exec lpmsim sweep "$study" --shard "$SLURM_ARRAY_TASK_ID/$shards" --ray off "$@"
