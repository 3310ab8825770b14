# shellcheck shell=bash
# Runs one job after another in a guest. Each scene has a folder in the test's folder, with the
# job's output and status, and its report.
results=$PWD
PATIENCE_S=600

await() {
    local until=$((SECONDS + PATIENCE_S))
    until "$@"; do
        ((SECONDS < until)) || { echo "gave up on: $*"; return 1; }
        sleep 0.5
    done
}

is_unwatched() { ! pgrep -f 'mpiguard (monitor|steward)' >/dev/null; }

# usage: start SCENE COMMAND...
start() {
    scene=$results/$1
    started=$SECONDS
    mkdir "$scene"
    timeout -k 20 "$PATIENCE_S" "${@:2}" >"$scene/out" 2>"$scene/err" </dev/null &
    job=$!
}

is_ready_or_over() { grep -q ready "$scene/out" || [[ ! -d /proc/$job ]]; }
await_ready() { await is_ready_or_over; }

# usage: finish DIRECTORY... Waits for the job and its monitors, and moves what they have left in
# the directories to the scene's folder.
finish() {
    local status=0
    wait "$job" || status=$?
    ((SECONDS - started < PATIENCE_S)) || status=late
    echo "$status" >"$scene/status"
    echo "${scene##*/}: status $status after $((SECONDS - started)) s"
    await is_unwatched
    mkdir "$scene/left"
    find "$@" -mindepth 1 -maxdepth 1 -name '*mpiguard-*' -exec mv -t "$scene/left" {} +
}
