"""The harness's own checks must be able to fail, or every other test proves less."""

import os
from pathlib import Path

import pytest

import harness.jobs


def test_a_job_past_its_limit_fails_and_is_killed(jobs):
    job = jobs.start(["sh", "-c", "setsid sleep 1000 & echo $!; wait"], preload=False, limit_s=1)
    with pytest.raises(AssertionError, match="killed after 1 s"):
        job.wait()
    assert job.processes() == {}
    assert not any(Path(f"/proc/{pid}").exists() for pid in job.stdout.split())


def test_a_daemon_that_outlives_the_job_is_noticed(jobs, monkeypatch):
    monkeypatch.setattr(harness.jobs, "GRACE_S", 0.2)
    with pytest.raises(AssertionError, match="outlived the job"):
        jobs.run(["sh", "-c", "setsid env -i sleep 1000 &"], preload=False)


def test_a_segment_left_behind_is_noticed(jobs):
    with pytest.raises(AssertionError, match="segments were left"):
        jobs.run(["touch", f"/dev/shm/mpiguard-harness-{os.getpid()}"], preload=False)


def test_ranks_are_found_by_number(user_jobs, mpi):
    program = user_jobs.copy_in(mpi.compile("harness/hello.c"))
    job = user_jobs.start(mpi.launch(2, program), preload=False)
    pid, user_id = job.wait_for_output(r"^rank 1 pid (\d+) uid (\d+)$").groups()
    assert job.rank_pid(1) == int(pid)
    assert user_id != "0"
    job.stdin.write(b"\n")
    job.wait().assert_silent()
