# Steps for taking checkpoints of phases.c with CRIU. A guest's script reads this file.
# Each scene has a folder in /run. `keep` copies what a test needs from there to the test's folder.
modprobe unix_diag inet_diag tcp_diag udp_diag netlink_diag af_packet_diag veth tun nf_tables
results=$PWD
cp app /run/app
flags=()

await() {
    local until=$((SECONDS + 240))
    until "$@"; do
        ((SECONDS < until)) || { echo "gave up on: $*"; cat err; return 1; }
        sleep 0.2
    done
}

is_unwatched() { ! pgrep -f 'mpiguar[d] monitor' >/dev/null; }
is_over() { ! pgrep -s "$root" >/dev/null; }

# usage: start SCENE COMMAND...
start() {
    mkdir -m 777 "/run/$1"
    cd "/run/$1"
    setsid "${@:2}" >out 2>err </dev/null &
    root=$!
    disown
    await test -e ready
}

criu_or_explain() {
    criu "$@" "${flags[@]}" -o log || { grep -h Error ./*/log; return 1; }
}

# usage: dump IMAGE [FLAG...]. Open MPI needs its own files back, and removes them when a job ends.
dump() {
    mkdir "$1"
    criu_or_explain dump -t "$root" -D "$@"
    find /tmp /dev/shm -maxdepth 1 '(' -name 'ompi.*' -o -name 'vader_*' ')' |
        tar -cPf "$1/files.tar" -T -
}

# The job's output files must have the size that they had at the dump.
restore() {
    await is_over
    tar -xPf "$1/files.tar"
    criu_or_explain restore -d -D "$1"
}

cue() {
    rm -f ready
    echo "$1" >cue
}

step() {
    cue step
    await test -e ready
}

# usage: keep NAME. Waits for the job's end, and leaves the scene ready for another restore.
keep() {
    await is_over
    await is_unwatched
    mkdir "$results/$1"
    ls /dev/shm >"$results/$1/shm"
    cp out err "$results/$1"
    for report in mpiguard-*; do
        [[ ! -d $report ]] || { cp -r "$report" "$results/$1/report" && rm -r "$report"; }
    done
    truncate -s 0 out err
    echo "$1 at $SECONDS s"
}
