# Steps for taking checkpoints of phases.c with CRIU. A guest's script reads this file.
# Each scene has a folder in /run. `keep` copies what a test needs from there to the test's folder.
modprobe unix_diag inet_diag tcp_diag udp_diag netlink_diag af_packet_diag veth tun nf_tables
results=$PWD
cp app reaper /run
cp -r "${GUARD%/lib/*}"/{bin,lib} /run
GUARD=/run/lib/libmpiguard.so
PATH=/run/bin:$PATH
flags=()
dump_flags=()

await() {
    local until=$((SECONDS + 240))
    until "$@"; do
        ((SECONDS < until)) || { echo "gave up on: $*"; cat err; return 1; }
        sleep 0.2
    done
}

is_unwatched() { ! pgrep -f 'mpiguar[d] (monitor|steward)' >/dev/null; }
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

# Makes the root file system of a container, which shares /usr and /run with the guest.
make_box() {
    mkdir -p /box/{usr,run,dev,sys,proc,tmp,old}
    cp -a /{bin,sbin,lib,lib64,etc} /box
    mount --bind /box /box
}

# usage: start_in_namespace SCENE COMMAND...   The command is pid 1. /dev/shm is the guest's.
start_in_namespace() {
    start "$1" sh -c 'exec "$@" >setup 2>&1' sh unshare --pid --mount --fork setsid bash -ec '
        for path in /usr /run /sys /dev /dev/shm; do mount --bind $path /box$path; done
        mount -t proc proc /box/proc
        pivot_root /box /box/old
        cd "$PWD"
        umount -l /old
        exec "$@" >out 2>err </dev/null' bash "${@:2}"
    root=$(pgrep -P "$root")
    flags+=(--root /box --external 'mnt[]')
}

# usage: start_in_cgroup SCENE COMMAND...   Makes `dump` freeze the cgroup.
start_in_cgroup() {
    mkdir /sys/fs/cgroup/job
    start "$1" sh -c 'echo $$ >/sys/fs/cgroup/job/cgroup.procs && exec "$@"' sh "${@:2}"
    dump_flags+=(--freeze-cgroup /sys/fs/cgroup/job)
}

use_hook() {
    mkdir -p /etc/criu
    echo "action-script /run/bin/mpiguard" >/etc/criu/default.conf
}

# The job cannot see the program then.
hide_criu() {
    cp /usr/sbin/criu /run/hidden
    mount --bind /dev/null /usr/sbin/criu
    criu() { /run/hidden "$@"; }
}

criu_or_explain() {
    criu "$@" "${flags[@]}" -o log || { grep -h Error ./*/log; return 1; }
}

# usage: dump IMAGE [FLAG...]. Open MPI needs its own files back, and removes them when a job ends.
dump() {
    mkdir "$1"
    criu_or_explain dump -t "$root" -D "$@" "${dump_flags[@]}" || return
    find /tmp /dev/shm -maxdepth 1 '(' -name 'ompi.*' -o -name 'vader_*' ')' |
        tar -cPf "$1/files.tar" -T -
}

# The job's output files must have the size that they had at the dump.
restore() {
    await is_over
    tar -xPf "$1/files.tar"
    rm -f /run/root
    criu_or_explain restore -d -D "$1" --pidfile /run/root
    root=$(</run/root)
}

# usage: use_runc SCENE COMMAND...   Starts a container with runc, and makes
# `dump` and `restore` use runc. That freezes the container's cgroup for CRIU.
# If PRIVILEGED is set, the container has the capability to run CRIU, but not the program.
use_runc() {
    mkdir -m 777 "/run/$1"
    cd "/run/$1"
    runc spec
    python3 -S - "${@:2}" <<'END'
import json, os, sys
spec = json.load(open("config.json"))
spec["root"] = {"path": "/box"}
spec["process"].update(terminal=False, cwd=os.getcwd(),
                       args=["sh", "-c", 'exec "$@" >out 2>err </dev/null', "sh", *sys.argv[1:]])
spec["mounts"] += [{"destination": path, "source": path, "type": "bind", "options": ["bind"]}
                   for path in ("/usr", "/run")]
spec["linux"]["namespaces"].remove({"type": "network"})  # CRIU would need iptables for it
if "PRIVILEGED" in os.environ:
    spec["process"]["capabilities"]["bounding"].append("CAP_SYS_ADMIN")
    spec["linux"]["maskedPaths"].append("/usr/sbin/criu")
json.dump(spec, open("config.json", "w"))
END
    runc() { command runc --root /tmp/runc "$@" </dev/null &>/dev/null; }
    runc_or_explain() { runc "$@" box || { grep -h Error ./*/*.log; return 1; }; }
    find_root() { root=$(</tmp/root); }
    dump() { runc_or_explain checkpoint --image-path "$1" --work-path "$1" "${@:2}"; }
    restore() {
        await is_over
        runc delete box || true
        runc_or_explain restore -d --image-path "$1" --work-path "$1" --pid-file /tmp/root
        find_root
    }
    runc run -d --pid-file /tmp/root box
    find_root
    await test -e ready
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
