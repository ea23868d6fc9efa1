#!/usr/bin/env bash
# A campaign as a Slurm array, in a folder that all nodes share. The arguments go to `check`:
#   job=$(sbatch --parsable examples/nightly.sbatch --time 6h)
#   sbatch --dependency=afterany:$job --wrap "kvproof merge nights/$job --junit junit.xml"
# To run shard 3 of that night again:
#   NIGHT=$job sbatch --array=3 examples/nightly.sbatch --time 6h
#SBATCH --array=0-15
#SBATCH --cpus-per-task=8
#SBATCH --time=6:15:00
set -eu

night=${NIGHT:-$SLURM_ARRAY_JOB_ID}
# Slurm counts only the tasks of this submission, so the night's first one records the count.
if [[ -n ${NIGHT:-} ]]; then
  shards=$(cat "nights/$night/shard-count") || exit 2
elif ((${SLURM_ARRAY_TASK_MAX:-$SLURM_ARRAY_TASK_ID} <= SLURM_ARRAY_TASK_COUNT)); then
  shards=$SLURM_ARRAY_TASK_COUNT
  mkdir -p "nights/$night"
  echo "$shards" >"nights/$night/shard-count"
else
  echo "This array is only a part of a night. Set NIGHT to the job id of that night." >&2
  exit 2
fi

# With exec, Slurm's SIGTERM reaches kvproof, which then writes its report.
exec kvproof check "$@" --seed "$night" --jobs "$SLURM_CPUS_PER_TASK" \
  --shard "$SLURM_ARRAY_TASK_ID/$shards" --corpus corpus --out "nights/$night"
