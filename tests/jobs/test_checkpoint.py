"""Checkpoints, with a stand-in for CRIU that saves nothing. vm_criu.py has real ones."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import COMMAND, compile_program, segments, wait_until
from scenes import signal_all, with_criu

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, as CRIU does")


class Phases:
    """A job of phases.c with two ranks, which is waiting for its first cue."""

    def __init__(self, jobs, mpi, *arguments, **options):
        self.program = mpi.compile("checkpoint/phases.c")
        self.job = jobs.start(mpi.launch(2, self.program, *arguments), **options)
        self.job.wait_for((self.job.cwd / "ready").exists, "the first steps")
        self.pids = [self.job.rank_pid(0), self.job.rank_pid(1)]

    def cue(self, word):
        (self.job.cwd / "ready").unlink()
        (self.job.cwd / "cue").write_text(word)

    def step(self):
        self.cue("step")
        self.job.wait_for((self.job.cwd / "ready").exists, "a step")

    def dump(self, ending, pids=None):
        subprocess.run([compile_program("checkpoint/fake_dump.c"), ending,
                        *map(str, pids or self.pids)], check=True, timeout=30)

    @property
    def anchor(self):
        """The job's keeper is a subreaper, so a dump of that would include the monitor."""
        self.job.wait_for(self.job.monitor_pids, "the monitor")
        for pid in self.job.processes():
            if Path(f"/proc/{pid}/comm").read_text() == "mpiguard-anchor\n":
                return pid
        pytest.skip("in this container the monitor would be saved too")

    def lose_monitor(self):
        """After a dump, this leaves the ranks as they are when restored on another host."""
        signal_all(self.job.monitor_pids(), signal.SIGKILL)
        wait_until(lambda: not self.job.monitor_pids(), "the monitor to die")
        for segment in self.segments:
            shutil.rmtree(segment)

    @property
    def segments(self):
        return [segment for segment in segments() if list(segment.glob(f"seen-*-{self.pids[0]}-*"))]


def test_a_dump_that_ends_the_job_gets_no_verdict(jobs, mpi):
    phases = Phases(jobs, mpi, summary=1)
    phases.dump("kill")
    job = phases.job.wait()
    assert "mpiguard:" not in job.output and not job.report_folders()


def test_as_an_action_script_the_command_has_only_that_jobs_monitor_leave(jobs, any_mpi):
    dumped, other = Phases(jobs, any_mpi), Phases(jobs, any_mpi)
    monitors = dumped.job.monitor_pids(), other.job.monitor_pids()

    def run_script(action):
        variables = {"CRTOOLS_SCRIPT_ACTION": action, "CRTOOLS_INIT_PID": str(dumped.pids[0])}
        script = subprocess.run([COMMAND], env=variables, capture_output=True, timeout=30)
        assert (script.returncode, script.stdout, script.stderr) == (0, b"", b"")
        return dumped.job.monitor_pids(), other.job.monitor_pids()

    assert all(monitors) and run_script("post-dump") == monitors
    assert run_script("pre-dump") == ([], monitors[1])
    other.cue("end")
    other.job.wait().assert_silent()
    dumped.step()
    os.kill(dumped.pids[1], signal.SIGKILL)
    assert dumped.job.wait().report.first.culprits == {1}


def test_a_kill_after_a_dump_gets_its_verdict(jobs, any_mpi):
    phases = Phases(jobs, any_mpi)
    phases.dump("leave")
    assert jobs.mpiguard("status", check_segments=False).status == 0
    os.kill(phases.pids[1], signal.SIGKILL)
    assert phases.job.wait().report.first.culprits == {1}


def test_dumps_do_not_disturb_a_job_with_threads(jobs, mpi):
    phases = Phases(jobs, mpi, "threads")
    (monitor,) = phases.job.monitor_pids()
    for _ in range(3):
        phases.dump("leave")
        phases.step()
    assert monitor in phases.job.monitor_pids()
    phases.cue("end")
    phases.job.wait().assert_silent()


def test_a_job_that_has_rejoined_can_be_recovered_without_its_monitor(jobs, any_mpi):
    phases = Phases(jobs, any_mpi)
    phases.dump("leave")
    phases.dump("leave")
    phases.step()
    (segment,) = phases.segments
    signal_all([*phases.job.monitor_pids(), *phases.pids], signal.SIGKILL)
    phases.job.wait(check_segments=False)
    assert "TERMINATED" in jobs.mpiguard("report", segment, check_segments=False).stdout
    shutil.rmtree(segment, ignore_errors=True)


@pytest.mark.parametrize("restored", [False, True])
def test_a_deadlock_with_a_rank_that_has_made_no_call_since_is_proven(jobs, mpi, restored):
    phases = Phases(jobs, mpi, on_hang="abort")
    phases.dump("leave")
    if restored:
        phases.lose_monitor()
    phases.cue("hang")
    finding = phases.job.wait().report.first
    assert finding.kind == "deadlock"
    assert finding.site_at(phases.program, "HANG", 0) and finding.site_at(phases.program, "HANG", 1)


def test_a_restored_rank_that_crashes_before_any_call_gets_its_verdict(jobs, any_mpi):
    phases = Phases(jobs, any_mpi)
    phases.dump("leave")
    phases.lose_monitor()
    phases.cue("crash")
    assert phases.job.wait().report.first.site_at(phases.program, "CRASH", 0)


def test_a_restored_job_that_is_correct_stays_silent(jobs, mpi):
    phases = Phases(jobs, mpi, check="strict")
    phases.dump("leave")
    phases.lose_monitor()
    phases.step()
    assert phases.job.monitor_pids()
    phases.cue("end")
    phases.job.wait().assert_silent()


def test_a_monitor_in_the_dumped_tree_steps_aside_and_another_takes_over(jobs, any_mpi):
    phases = Phases(jobs, any_mpi, on_hang="abort", env=with_criu(jobs))
    anchor, monitors = phases.anchor, phases.job.monitor_pids()
    assert not os.listdir(f"/proc/{anchor}/fd")
    phases.dump("leave", [*phases.pids, anchor])
    assert not set(monitors) & set(phases.job.monitor_pids())
    assert "mpiguard:" not in phases.job.output
    phases.cue("hang")
    finding = phases.job.wait().report.first
    assert finding.kind == "deadlock" and finding.site_at(phases.program, "HANG", 1)


@pytest.mark.slow
def test_a_dump_may_come_to_the_monitor_before_the_ranks(jobs, any_mpi):
    phases = Phases(jobs, any_mpi, "threads", env=with_criu(jobs))
    phases.dump("leave", [phases.anchor, *phases.pids])
    phases.cue("end")
    phases.job.wait().assert_silent()


def test_whoever_reads_a_running_ranks_mappings_is_let_through(jobs, any_mpi):
    phases = Phases(jobs, any_mpi)
    (gate,) = [link for link in Path(f"/proc/{phases.pids[0]}/map_files").iterdir()
               if os.readlink(link).startswith("/dev/shm/#")]
    subprocess.run(["cat", gate], check=True, timeout=30)
    lease = rf"LEASE +ACTIVE +WRITE .*:{gate.stat().st_ino} "
    wait_until(lambda: re.search(lease, Path("/proc/locks").read_text()), "the lease")
    assert len(list(phases.segments[0].glob("rank-*"))) == 2
    phases.dump("leave")
    phases.cue("end")
    phases.job.wait().assert_silent()
