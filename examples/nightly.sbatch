#!/usr/bin/env bash
# A campaign as a Slurm array, in a folder that all nodes share. The arguments go to `check`:
#   job=$(sbatch --parsable examples/nightly.sbatch --time 6h)
#   sbatch --dependency=afterany:$job --wrap "kvproof merge nights/$job --junit junit.xml"
#SBATCH --array=0-15
#SBATCH --cpus-per-task=8
#SBATCH --time=6:15:00

# With exec, Slurm's SIGTERM reaches kvproof, which then writes its report.
exec kvproof check "$@" --seed "$SLURM_ARRAY_JOB_ID" --jobs "$SLURM_CPUS_PER_TASK" \
  --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" \
  --corpus corpus --out "nights/$SLURM_ARRAY_JOB_ID"
