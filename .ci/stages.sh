# shellcheck shell=bash
# Runs commands as timed stages, some beside others. The script ends when it meets a stage that has
# failed, and lists the seconds of all in any case.

stage_logs=$(mktemp -d)
declare -A stage_jobs

# In the foreground. With `set -e`, it must not be called as a condition.
stage() {
  local began=$SECONDS
  say "[$SECONDS s] $1"
  "$1"
  printf '%6d %6d %8d  %s\n' "$began" "$SECONDS" $((SECONDS - began)) "$1" >>"$stage_logs/seconds"
}

# In the background, in a process group of its own so that all of it can be ended.
start() {
  set -m
  stage "$1" </dev/null &>"$stage_logs/$1.log" &
  set +m
  stage_jobs[$1]=$!
}

# Waits for stages that were started, and prints what they wrote.
finish() {
  local name status=0
  for name; do
    wait "${stage_jobs[$name]}" || status=$?
    unset "stage_jobs[$name]"
    cat "$stage_logs/$name.log"
    ((status == 0)) || { say "$name failed" && exit "$status"; }
  done
}

end_stages() {
  local job
  for job in "${stage_jobs[@]}"; do kill -- "-$job" 2>/dev/null || true; done
  {
    printf '%6s %6s %8s  %s\n' from to seconds stage
    [[ ! -f $stage_logs/seconds ]] || sort -n "$stage_logs/seconds"
    printf '%6d %6d %8d  all\n' 0 "$SECONDS" "$SECONDS"
  } >&2
  rm -rf "$stage_logs"
}
trap end_stages EXIT
