"""Jobs on three hosts made of namespaces, which share nothing but a folder."""

import functools
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import Report, wait_until
from scenes import Stage, let_pass, outline, rank_pids, rebuilt, signal_all

CLUSTER = Path(__file__).with_name("cluster")
HOSTS = ("n1", "n2", "n3")
SPREAD = {
    "mpich": ["-launcher", "rsh", "-launcher-exec", "/run/rsh", "-hosts", ",".join(HOSTS)],
    "openmpi": ["--oversubscribe", "--bind-to", "none", "--mca", "btl", "self,vader,tcp",
                "--mca", "plm_rsh_agent", "/run/rsh", "--mca", "plm_rsh_no_tree_spawn", "1",
                "-H", ",".join(HOSTS), "--map-by", "node"],
}
SHOW = ["sh", "-c", 'echo "$(hostname) $LD_PRELOAD $MPIGUARD_TIMEOUT $MINE"']
# Open MPI prints this, guarded or not, when its remote shell is executed before fork() has returned
# in the launcher. The child has set its own process group by then, so nothing has gone wrong.
LOST_RACE = re.compile(r"^\S+ plm:rsh: Warning: setpgid\S+ failed in parent .*\(13\)\n", re.M)


@functools.cache
def obstacle():
    trial = subprocess.run([CLUSTER, "/run/rsh", "n1", "true"], stderr=subprocess.PIPE, text=True)
    return trial.returncode and (trial.stderr.strip().splitlines() or ["no reason given"])[-1]


@pytest.fixture(autouse=True)
def namespaces():
    if obstacle():
        pytest.skip(f"no cluster can be made of namespaces here: {obstacle()}")


@pytest.fixture
def stage(jobs, any_mpi):
    return Stage(jobs, any_mpi)


def spread(mpi, ranks, *program, flags=()):
    """Rank r runs on host n<r % 3 + 1>."""
    return [CLUSTER, mpi.mpirun, *SPREAD[mpi.name], *flags, "-n", ranks, *program]


def monitors_of(job):
    """The pids of the hosts' monitors, by host, once all are on the roster."""
    job.wait_for(lambda: len(list(job.report_dir.glob("*/hosts/*"))) == len(HOSTS), "the roster")

    def host(pid):
        return re.search(r"/shm-(n\d) /dev/shm ", Path(f"/proc/{pid}/mountinfo").read_text())[1]
    return {host(pid): pid for pid in job.monitor_pids()}


def assert_one_verdict(job, kind, culprits):
    finding = job.report.first
    assert (finding.kind, finding.culprits) == (kind, culprits)
    assert job.stderr.count(finding.summary) == 1
    assert len(job.report.errors) == 1
    return finding


def test_a_healthy_job_is_guarded_everywhere_and_leaves_nothing(jobs, mpi):
    job = jobs.run(spread(mpi, 4, *Stage(jobs, mpi).scene("healthy")), verbose=1)
    assert job.status == 0 and not list(job.report_dir.iterdir())
    guarded = re.findall(r"guarding ranks? (\S+) of 4 in job (\S+) on (\w+)", job.stderr)
    assert {(ranks, host) for ranks, _, host in guarded} == {("0,3", "n1"), ("1", "n2"),
                                                             ("2", "n3")}
    assert len({name for _, name, _ in guarded}) == 1


@pytest.mark.parametrize("way", ["-x", "--mca", "variable", "file", "tune"])
def test_open_mpi_forwards_the_guard_beside_the_users_variables(jobs, openmpi, way):
    home = jobs.make_dir("home/.openmpi").parent
    (home / "tune").write_text("-x MINE\n")
    if way == "file":
        (home / ".openmpi/mca-params.conf").write_text("mca_base_env_list = MINE\n")
    flags = {"-x": ["-x", "MINE"], "--mca": ["--mca", "mca_base_env_list", "MINE"],
             "tune": ["--tune", home / "tune"]}.get(way, [])
    job = jobs.run(spread(openmpi, 1, *SHOW, flags=flags), timeout=77, env={
        "MINE": "mine", "HOME": home, "LD_PRELOAD": "libmpiguard.so",
        "LD_LIBRARY_PATH": jobs.library.parent,
        "OMPI_MCA_mca_base_env_list": "MINE" if way == "variable" else None})
    assert job.stdout == f"n1 {jobs.library.resolve()} 77 mine\n"
    assert LOST_RACE.sub("", job.stderr) == ""


def test_a_deadlock_is_proven_and_ended_on_all_hosts(jobs, mpi):
    stage = Stage(jobs, mpi)
    job = jobs.run(spread(mpi, 4, *stage.scene("deadlock", 2)), timeout=3, on_hang="abort")
    assert job.status != 0
    assert_one_verdict(job, "deadlock", {2}).site_at(stage.app, "STRAY", world_rank=2)
    assert outline(rebuilt(jobs, job.report.folder)) == outline(job.report)
    assert len(list(job.report.folder.glob("*/*.snapshot"))) == len(HOSTS)


@pytest.mark.slow
def test_a_deadlock_is_proven_with_the_default_timeout(jobs, any_mpi, stage):
    job = jobs.run(spread(any_mpi, 3, *stage.scene("deadlock")), on_hang="abort-deadlock")
    assert_one_verdict(job, "deadlock", {1})


def test_a_stall_names_a_rank_whose_own_host_sees_nothing_and_is_resolved(jobs, any_mpi, stage):
    job = jobs.start(spread(any_mpi, 3, *stage.scene("stall")), timeout=1)
    job.wait_for_report()
    assert_one_verdict(job, "stall", {1}).site_at(stage.app, "AWAY", world_rank=1)
    stage.cue("go")
    assert job.wait().status == 0
    assert job.report.first.resolved and job.stderr.count("is resolved") == 1


def test_a_crash_shows_the_ranks_of_hosts_that_see_nothing(jobs, any_mpi, stage):
    job = jobs.run(spread(any_mpi, 3, *stage.scene("lone_crash", 2)))
    assert_one_verdict(job, "crash", {2}).site_at(stage.app, "CRASH", world_rank=2)
    assert stage.app.where("AWAY") in job.report.text


@pytest.mark.slow
def test_only_ranks_that_an_overlooked_exit_has_stranded_are_ended(jobs, mpich):
    stage = Stage(jobs, mpich)
    working = jobs.start(spread(mpich, 3, *stage.scene("early_exit_of_all")),
                         on_hang="abort-deadlock")
    working.wait_for_report()
    stranded = jobs.run(spread(mpich, 3, *stage.scene("early_exit")), on_hang="abort-deadlock")
    assert stranded.status != 0
    assert_one_verdict(stranded, "early_exit", {1})
    stage.cue("end")
    assert working.wait().stdout.count("done") == 2 and "ending the job" not in working.stderr


def test_a_frozen_host_is_named_as_silent(jobs, any_mpi, stage):
    job = jobs.start(spread(any_mpi, 3, *stage.scene("busy")), timeout=1)
    signal_all([monitors_of(job)["n2"], rank_pids(job, 3)[1]], signal.SIGSTOP)
    report = job.wait_for_report()
    assert report.first.kind == "stall" and not report.first.culprits & {0, 2}
    assert re.search(r"n2.*(silent|answer)|(silent|answer).*n2", report.text)
    assert outline(rebuilt(jobs, report.folder)) == outline(report)


def test_an_unguarded_rank_is_unknown_and_not_missing(jobs, any_mpi, stage):
    only_two = f'[ "$(hostname)" = n2 ] || export LD_PRELOAD={jobs.library}; ' \
               f'MPIGUARD_TIMEOUT=1 MPIGUARD_DIR={stage.cues} exec "$@"'
    job = jobs.start(spread(any_mpi, 3, "sh", "-c", only_two, "sh", *stage.scene("deadlock")),
                     preload=False, dir=stage.cues)
    report = job.wait_for_report()
    assert report.first.kind == "stall" and report.first.victims == {0, 2}
    assert "missing" not in report.first.summary and "unguarded" in report.text


def test_folders_that_are_not_shared_merge_into_one_verdict(jobs, any_mpi, stage):
    apart = jobs.make_dir("apart")
    job = jobs.start(spread(any_mpi, 3, *stage.scene("deadlock")), timeout=1, dir=apart,
                     env={"CLUSTER_APART": apart})
    job.wait_for(lambda: len(list(apart.glob("n?/*/ledger.json"))) == len(HOSTS), "all reports")
    folders = sorted(apart.glob("n?/mpiguard-*"))
    assert all(Report(folder).first.kind == "stall" for folder in folders)
    merged = rebuilt(jobs, *folders).first
    assert (merged.kind, merged.culprits) == ("deadlock", {1})


def test_a_suspended_job_is_not_hung(jobs, any_mpi, stage):
    job = jobs.start(spread(any_mpi, 3, *stage.scene("busy")), timeout=2, on_hang="abort")
    monitors_of(job)
    pids = rank_pids(job, 3)
    signal_all(pids, signal.SIGSTOP)
    let_pass(3)
    signal_all(pids, signal.SIGCONT)
    let_pass(0.5)
    stage.cue("end")
    job.wait().assert_silent()


def test_term_to_all_and_then_kill_leaves_every_hosts_snapshot(jobs, any_mpi, stage):
    job = jobs.start(spread(any_mpi, 3, *stage.scene("survive_term")))
    pids = [*monitors_of(job).values(), *rank_pids(job, 3)]
    signal_all(pids, signal.SIGTERM)
    job.wait_for_report()
    wait_until(lambda: len(list(job.report_dir.glob("*/last/*.snapshot"))) == len(HOSTS),
               "the snapshots")
    job.kill()
    finding = rebuilt(jobs, job.report.folder).first
    assert finding.kind == "terminated"
    assert finding.site_at(stage.app, "STEP").ranks


def test_strict_mode_compares_hosts_at_the_end(jobs, any_mpi, stage):
    job = jobs.run(spread(any_mpi, 3, *stage.scene("mismatch", 2)), check="strict")
    assert job.report.first.kind == "mismatch" and 2 in job.report.first.culprits
    assert job.stderr.count(job.report.first.summary) == 1
    jobs.run(spread(any_mpi, 3, *stage.scene("healthy")), check="strict").assert_silent()


def test_status_reaches_the_job_from_a_login_host(jobs, any_mpi, stage):
    job = jobs.start(spread(any_mpi, 3, *stage.scene("stall")))
    monitors_of(job)
    rank_pids(job, 3)
    (folder,) = job.report_dir.iterdir()
    status = jobs.mpiguard("status", "--stacks", folder.name.removeprefix("mpiguard-"),
                           dir=job.report_dir)
    assert status.status == 0 and "3 hosts" in status.stdout
    assert stage.app.where("AWAY") in status.stdout and stage.app.where("SUM") in status.stdout
    stage.cue("go")
    job.wait().assert_silent()
