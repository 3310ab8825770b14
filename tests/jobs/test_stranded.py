"""Ranks that wait for a dead peer, under a launcher that lets them."""

import pytest

from scenes import Stage, let_pass, rank_pids

LONGER_THAN_A_LOOK_S = 12


def start(jobs, openmpi, stage, scene, **options):
    job = jobs.start(openmpi.launch(2, *stage.scene(scene)),
                     env={"OMPI_MCA_orte_allowed_exit_without_sync": 1}, **options)
    rank_pids(job, 2)
    return job


@pytest.mark.parametrize("scene", ["early_exit", "early_exit_beside_an_idle_thread"])
def test_they_are_ended_on_request(jobs, openmpi, scene):
    job = start(jobs, openmpi, Stage(jobs, openmpi), scene, on_hang="abort-deadlock").wait()
    assert job.status != 0 and "ending the job" in job.stderr
    assert [finding.kind for finding in job.report.findings] == ["early_exit"]


def test_they_live_on_by_default(jobs, openmpi):
    job = start(jobs, openmpi, Stage(jobs, openmpi), "early_exit")
    job.wait_for_report()
    let_pass(LONGER_THAN_A_LOOK_S)
    assert job.status is None and "ending the job" not in job.stderr


@pytest.mark.parametrize("scene", ["early_exit_beside_a_sleeper", "early_exit_beside_a_writer"])
@pytest.mark.slow
def test_a_thread_at_work_may_finish_first(jobs, openmpi, scene):
    stage = Stage(jobs, openmpi)
    job = start(jobs, openmpi, stage, scene, on_hang="abort-deadlock")
    job.wait_for_report()
    let_pass(LONGER_THAN_A_LOOK_S)
    stage.cue("end")
    assert "saved" in job.wait().stdout and "ending the job" in job.stderr
