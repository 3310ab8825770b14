"""Real out-of-memory kills in a cgroup. scripts/test-vm runs this."""

import shutil

from harness import Report
from harness.vm import X86_64

SCRIPT = """
    cd /run && cp "$OLDPWD/app" . && results=$OLDPWD
    echo +memory >/sys/fs/cgroup/cgroup.subtree_control
    group=/sys/fs/cgroup/job

    # usage: scene NAME OOM-GROUP ARGUMENT AFTERWARDS
    scene() {
        mkdir $1 $group
        echo 300M >$group/memory.max
        echo $2 >$group/memory.oom.group
        (cd $1 && echo $BASHPID >$group/cgroup.procs &&
            exec env LD_PRELOAD=$GUARD timeout 200 mpirun.mpich -n 2 ../app $3) >$1.out 2>&1 &
        if [[ $3 == modest ]]; then
            until grep -q ready $1.out; do sleep 1; done
            echo 1 >$group/cgroup.kill
        fi
        wait || true
        while grep -q . $group/cgroup.procs; do sleep 1; done
        $4
        (cd $1 && mpiguard report --format json) >$results/$1.json || true
        [[ ! -d $group ]] || rmdir $group
    }
    scene one_rank 0 greedy true
    scene whole_group 1 greedy true
    scene group_removed 1 greedy "rmdir $group"
    scene time_limit 1 modest true
"""


def test_the_kernels_kill_is_out_of_memory_and_no_other_is(tmp_path, mpich):
    shutil.copy(mpich.compile("memory/outgrows_cgroup.c"), tmp_path / "app")
    X86_64.run(tmp_path, SCRIPT, limit_s=1200)
    found = {path.stem: Report(path.read_text()).first for path in tmp_path.glob("*.json")}
    assert found.pop("time_limit").kind == "terminated"
    assert {name: (finding.kind, finding.culprits) for name, finding in found.items()} == {
        name: ("out_of_memory", {1}) for name in ("one_rank", "whole_group", "group_removed")}
