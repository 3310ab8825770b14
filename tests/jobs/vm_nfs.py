"""The report folder on NFS, with a server that works and one that has died. scripts/test-vm runs
this.

The ranks run on the clients n1 and n2. The client n3 is the login host, and has the launcher.
"""

import shlex
import shutil

import pytest

from harness import MPICH, OPENMPI, PROGRAMS, ROOT, marked_line
from harness.vm import X86_64
from harness.vm_scenes import Scene

SOURCE = PROGRAMS / "monitor/scenes.c"
SPREAD = {
    MPICH: "-launcher rsh -launcher-exec /run/rsh -iface eth0 -hosts",
    OPENMPI: "--allow-run-as-root --bind-to none --mca pml ob1 --mca osc ^ucx --mca btl self,tcp "
             "--mca btl_tcp_if_include eth0 --mca oob_tcp_if_include eth0 --mca routed direct "
             "--mca mpi_yield_when_idle 1 --mca plm_rsh_agent /run/rsh "
             "--mca plm_rsh_no_tree_spawn 1 --oversubscribe --map-by node -H",
}

SCENES = """
    cp exchange scenes /run
    cp scenes /export
    mkdir /run/job /export/job
    login="/run/rsh n3 PATH=$PATH UCX_NET_DEVICES=eth0"
    in_shared="/run/rsh n3 cd /nfs/job; PATH=$PATH UCX_NET_DEVICES=eth0"
    across="$launch n1,n2 -n 3"
    alone="$launch n1 -n 3"
    abort="--on-hang abort-deadlock"
    places=(/export/job /run/shm-n? /run/job /tmp)
    cd /run/job

    start bare $in_shared $across /run/exchange; finish "${places[@]}"
    start correct $in_shared mpiguard run -- $across /run/exchange; finish "${places[@]}"
    start crash $in_shared mpiguard run -- $across /run/scenes . lone_crash; finish "${places[@]}"
    start hang $in_shared mpiguard run $abort --dir new/deep -- $across /run/scenes . deadlock
    finish /export/job/new/deep

    # Each client has cached that the question and the request are absent before they come.
    start late $in_shared mpiguard run $abort -- $across /run/scenes /run/job stall_then_deadlock
    await_ready
    id=$(basename /export/job/mpiguard-[!s]*)
    $in_shared mpiguard status ${id#mpiguard-} >$scene/asked 2>&1 || true
    touch go again
    finish "${places[@]}"
    rm go again

    # The server dies under a job that has its program and its working directory there.
    echo "$alone /nfs/scenes /run/job stall_then_deadlock; true" >/run/script
    start dies /run/rsh n1 "cd /nfs/job; PATH=$PATH" mpiguard run $abort -- sh /run/script
    await_ready
    kill_server
    touch go again
    finish /tmp
    rm go again

    dead="$login mpiguard run --dir /nfs/job $abort"
    start dead_correct $dead -- $across /run/exchange; finish /tmp /run/shm-n?
    start dead_hang $dead --on-report /nfs/hook -- $alone /run/scenes . deadlock; finish /tmp
    start dead_crash $dead -- $across /run/scenes . crash; finish /tmp
    start dead_apart $dead --on-hang abort --timeout 10 -- $across /run/scenes . deadlock
    finish /tmp
"""


@pytest.fixture(scope="module", params=[(MPICH, "3"), (OPENMPI, "4.2")],
                ids=lambda param: f"{param[0]}-nfs{param[1]}")
def scenes(request, tmp_path_factory):
    mpi, version = request.param
    folder = tmp_path_factory.mktemp("nfs")
    shutil.copy(mpi.require().compile("vm/exchange.c"), folder)
    shutil.copy(mpi.compile(SOURCE), folder)
    (folder / "head.sh").write_text(f"""
        source {PROGRAMS}/vm/scenes.sh
        source {PROGRAMS}/vm/nfs.sh
        set_up_nfs {version}
        launch={shlex.quote(f"{mpi.mpirun} {SPREAD[mpi]}")}
        {SCENES}""")
    X86_64.run(folder, f"""
        modprobe nfsd nfsv3 nfsv4 veth bridge
        CLUSTER_APART=/nfs {ROOT}/tests/jobs/cluster bash -eu head.sh
    """, limit_s=3600)
    return lambda name: Scene(folder / name)


@pytest.mark.parametrize("name", ["correct", "dead_correct"])
def test_a_correct_job_is_unchanged_and_leaves_nothing(scenes, name):
    scenes(name).assert_silent()
    assert scenes(name).read("out") == scenes("bare").read("out")
    assert scenes(name).read("out").startswith("checksum")


@pytest.mark.parametrize("name", ["hang", "late"])
def test_a_deadlock_across_two_clients_is_proven(scenes, name):
    finding = scenes(name).assert_one_verdict("deadlock", {1})
    assert finding.site_at(SOURCE, "STRAY", 1).host == "n2"
    assert finding.site_at(SOURCE, "SUM").ranks == {0, 2}


def test_a_crash_shows_the_rank_of_the_other_client(scenes):
    assert scenes("crash").assert_one_verdict("crash", {1}).site_at(SOURCE, "CRASH", 1)
    assert f"{SOURCE.name}:{marked_line(SOURCE, 'AWAY')}" in scenes("crash").report.text


def test_status_reaches_both_clients_from_a_third(scenes):
    assert "2 hosts" in scenes("late").read("asked")


def assert_fell_back(scene):
    assert f"full report in /tmp/{scene.report.folder.name}/report.txt instead" in scene.read("err")


@pytest.mark.parametrize("name", ["dies", "dead_hang"])
def test_a_hang_is_ended_without_the_server(scenes, name):
    scenes(name).assert_one_verdict("deadlock", {1})
    assert_fell_back(scenes(name))


def test_a_crash_is_reported_without_the_server(scenes):
    reports = scenes("dead_crash").reports
    assert scenes("dead_crash").status != 0
    assert reports["n2"].first.kind == "crash" and reports["n2"].first.site_at(SOURCE, "CRASH", 1)
    assert reports["n2"].first.summary in scenes("dead_crash").read("err")


def test_hosts_that_cannot_meet_report_a_stall_by_themselves(scenes):
    scene = scenes("dead_apart")
    assert scene.status != 0
    assert any(report.first.kind == "stall" and report.first.summary in scene.read("err")
               for report in scene.reports.values())


def test_run_hears_of_an_error_without_the_server(scenes):
    assert scenes("dies").status == 1
    assert "exited with 0, but an error was found" in scenes("dies").read("err")
