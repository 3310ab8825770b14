"""Launchers that are slow to leave, or never do, after their job has failed."""

import signal

from scenes import let_pass


def run_lingering(jobs, openmpi, app, *arguments, env=None, **settings):
    shim = openmpi.compile("crash/lingering_launcher.c", shared=True)
    return jobs.run(openmpi.launch(3, openmpi.compile(app), *arguments),
                    env={"LD_PRELOAD": f"{jobs.library}:{shim}", **(env or {})}, **settings)


def assert_launcher_killed(job, kind):
    assert job.status == -signal.SIGKILL
    assert "mpiguard: killing the launcher" in job.stderr
    assert [finding.kind for finding in job.report.findings] == [kind]


def test_an_aborted_job_ends_though_its_launcher_deadlocks(jobs, openmpi):
    job = run_lingering(jobs, openmpi, "../cases/skipped_allreduce.c", on_hang="abort")
    assert_launcher_killed(job, "deadlock")


def test_a_crashed_job_ends_though_its_launcher_deadlocks(jobs, openmpi):
    assert_launcher_killed(run_lingering(jobs, openmpi, "crash/faults.c", "null_pointer"), "crash")


def test_a_slow_launcher_is_left_to_finish(jobs, openmpi):
    job = run_lingering(jobs, openmpi, "../cases/skipped_allreduce.c", on_hang="abort",
                        env={"LINGER_S": 8})
    assert job.status == 128 + signal.SIGKILL
    assert "the launcher's last words" in job.stderr and "killing the launcher" not in job.stderr


def test_a_launcher_with_a_living_rank_is_left_alone(jobs, openmpi):
    shim = openmpi.compile("crash/lingering_launcher.c", shared=True)
    job = jobs.start(openmpi.launch(3, openmpi.compile("crash/faults.c"), "null_pointer"),
                     env={"LD_PRELOAD": f"{jobs.library}:{shim}", "LINGER_WITH_CHILD": 1})
    job.wait_for_report()
    let_pass(8)
    assert job.status is None and "killing the launcher" not in job.stderr
