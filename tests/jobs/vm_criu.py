"""Checkpoints and restarts under CRIU. scripts/test-vm runs this.

A boot is slow, so one guest plays all the scenes of a job, and the tests read what it has kept.
"""

import shutil

import pytest

from harness import MPICH, OPENMPI, PROGRAMS, Report, compile_program
from harness.vm import X86_64

SOURCE = PROGRAMS / "checkpoint/phases.c"
GUARDED = "env LD_PRELOAD=$GUARD MPIGUARD_ON_HANG=abort"
JOB = f"{GUARDED} UCX_TLS=self /run/app"
ENCLOSURES = {"run": "start job env UCX_TLS=self mpiguard run --on-hang abort -- /run/app",
              "namespace": f"make_box; start_in_namespace job /run/reaper {JOB}",
              "pid-1": f"make_box; start_in_namespace job {JOB}",
              "freezer": f"use_hook; start_in_cgroup job {JOB}",
              "freezer-subreaper": f"use_hook; start_in_cgroup job /run/reaper {JOB}",
              "hidden-criu": f"use_hook; hide_criu; start job /run/reaper {JOB}",
              "runc": f"make_box; use_runc job /run/reaper {JOB}",
              "runc-privileged": f"make_box; PRIVILEGED=1 use_runc job /run/reaper {JOB}",
              "runc-pid-1": f"make_box; use_runc job {JOB}"}


def play(folder, mpi, script):
    shutil.copy(mpi.require().compile(SOURCE), folder / "app")
    shutil.copy(compile_program("checkpoint/reaper.c"), folder / "reaper")
    X86_64.run(folder, f"source {PROGRAMS}/checkpoint/scenes.sh\n{script}", limit_s=1800)
    return folder


@pytest.fixture(scope="module", params=["", "/run/reaper"], ids=["rank", "subreaper"])
def alone(request, tmp_path_factory):
    """CRIU gets no option. Each restore finds /dev/shm empty, as on another host."""
    return play(tmp_path_factory.mktemp("alone"), MPICH, f"""
        start job {request.param} {JOB}
        dump first; keep dumped
        for word in end hang crash pipe; do restore first; cue $word; keep $word; done

        restore first; step
        dump running --leave-running; dump again --leave-running; step
        dump moved; restore moved
        dump unmoved; restore unmoved; step
        cue end; keep chain
        restore running; cue end; keep running
        restore again; cue hang; keep again
    """)


@pytest.fixture(scope="module", params=ENCLOSURES)
def enclosed(request, tmp_path_factory):
    return play(tmp_path_factory.mktemp("enclosed"), MPICH, f"""
        {ENCLOSURES[request.param]}
        dump running --leave-running; step
        dump first; keep dumped
        restore first; step; dump second
        restore second; cue end; keep end
        restore first; cue hang
        await grep -q 'ending the job' err
        kill -KILL $root || true  # pid 1 can be killed only from outside its namespace
        keep hang
    """)


@pytest.fixture(scope="module", params=[(MPICH, ""), (OPENMPI, ""), (MPICH, "/run/reaper")],
                ids=["mpich", "openmpi", "mpich-reaped"])
def launched(request, tmp_path_factory):
    """The launcher is dumped with its ranks, which belong to an ordinary user."""
    mpi, root = request.param
    command = " ".join(map(str, mpi.launch(3, "/run/app")))
    return play(tmp_path_factory.mktemp("launched"), mpi, f"""
        echo 0 >/proc/sys/kernel/yama/ptrace_scope
        flags=(--tcp-established --network-lock nftables --ghost-limit 64M --file-locks)
        start job {root} setpriv --reuid 65534 --regid 65534 --clear-groups \\
            {GUARDED} HOME=/run/job UCX_TLS=self,posix {command}
        dump running --leave-running; step
        dump first; keep dumped
        for word in hang crash end; do restore first; cue $word; keep $word; done
        echo 1 >/proc/sys/kernel/yama/ptrace_scope
        restore first; step; cue hang; keep yama
    """)


@pytest.fixture(scope="module")
def unprepared(tmp_path_factory):
    """The dump freezes the monitor too, and CRIU has no action script."""
    return play(tmp_path_factory.mktemp("unprepared"), MPICH, f"""
        echo 3 >/proc/sys/fs/lease-break-time
        start_in_cgroup job {JOB}
        dump refused && exit 1
        step
        await grep -q action-script err
        cp err $results/warning
        dump_flags+=(--link-remap)
        dump linked
        await is_over; await is_unwatched
        cp err $results/dumped
        restore linked; cue hang; keep hang
    """)


@pytest.fixture(scope="module")
def orphaned(tmp_path_factory):
    """The monitor has been killed, so nobody prepares the dump."""
    return play(tmp_path_factory.mktemp("orphaned"), MPICH, f"""
        echo 3 >/proc/sys/fs/lease-break-time
        start job {JOB}
        await compgen -G '/dev/shm/mpiguard-*/gate-*'
        kill -KILL $(pgrep -f 'mpiguar[d] monitor')
        await is_unwatched
        dump refused && exit 1
        step; cue end; keep end
    """)


def assert_silent(scene, output):
    assert (scene / "out").read_text() == output
    assert (scene / "err").read_text() == ""
    assert "mpiguard" not in (scene / "shm").read_text()
    assert not (scene / "report").exists()


def verdict(scene):
    assert "mpiguard: full report in" in (scene / "err").read_text()
    return Report(scene / "report").first


def test_the_dump_leaves_no_word_and_no_file(alone):
    assert_silent(alone / "dumped", "")


@pytest.mark.parametrize("scene, steps", [("end", 1), ("chain", 4), ("running", 2)])
def test_a_restored_job_ends_well(alone, scene, steps):
    assert_silent(alone / scene, f"ended after {steps} steps\n")


@pytest.mark.parametrize("scene", ["hang", "again"])
def test_a_later_hang_is_proven(alone, scene):
    finding = verdict(alone / scene)
    assert finding.kind == "deadlock" and finding.site_at(SOURCE, "HANG")


def test_the_report_has_the_calls_from_before_the_dump(alone):
    assert "MPI_Barrier #4" in Report(alone / "hang/report").text


def test_a_later_crash_gets_its_verdict(alone):
    assert verdict(alone / "crash").site_at(SOURCE, "CRASH")


def test_a_later_sigpipe_gets_its_verdict(alone):
    assert "SIGPIPE" in verdict(alone / "pipe").summary


def test_a_job_is_restored_with_what_encloses_it(enclosed):
    assert_silent(enclosed / "dumped", "")
    assert_silent(enclosed / "end", "ended after 3 steps\n")
    assert verdict(enclosed / "hang").site_at(SOURCE, "HANG")
    assert "MPI_Barrier #4" in Report(enclosed / "hang/report").text


def test_a_dump_that_could_not_be_restored_fails_and_is_explained(unprepared):
    assert (unprepared / "warning").read_text().count("mpiguard: warning: a checkpoint") == 1


def test_an_image_that_needs_the_records_files_keeps_them(unprepared):
    assert (unprepared / "dumped").read_text() == (unprepared / "warning").read_text()
    assert verdict(unprepared / "hang").site_at(SOURCE, "HANG")


def test_a_job_without_its_monitor_outlives_a_dump_that_could_not_be_restored(orphaned):
    assert_silent(orphaned / "end", "ended after 2 steps\n")


def test_several_ranks_are_dumped_and_restored_in_silence(launched):
    assert_silent(launched / "dumped", "")
    assert_silent(launched / "end", "ended after 2 steps\n")


def test_several_ranks_are_guarded_again(launched):
    assert verdict(launched / "crash").site_at(SOURCE, "CRASH", 0)
    for scene in "hang", "yama":
        finding = verdict(launched / scene)
        assert finding.kind == "deadlock" and finding.site_at(SOURCE, "HANG", 2)
