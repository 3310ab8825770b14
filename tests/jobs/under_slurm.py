"""Jobs under real Slurm daemons. scripts/test-slurm starts those and runs this file."""

import os
import re
import subprocess

import pytest

from harness import ROOT, Report, segments, wait_until
from scenes import Stage, let_pass, rank_pids

PLUGINS = {"openmpi": "pmix", "mpich": "pmi2"}
SLURM = {"SLURM_CONF": os.environ.get("SLURM_CONF")}


@pytest.fixture(autouse=True)
def empty_queue():
    assert SLURM["SLURM_CONF"], "run this through scripts/test-slurm"
    yield
    for job_id in queue():
        subprocess.run(["scancel", job_id], check=False)
    wait_until(lambda: not queue(), "the queue to drain")


def queue():
    return subprocess.check_output(["squeue", "-h", "-o", "%i"], text=True).split()


def srun(mpi, ranks, *program, flags=()):
    return ["srun", f"--mpi={PLUGINS[mpi.name]}", *flags, "-n", ranks, *program]


def settled_report(job):
    """The monitor descends from slurmd and not from the job, so its end shows in /dev/shm."""
    job.wait(check_segments=False)
    wait_until(lambda: not segments(), "the monitor to leave")
    assert re.fullmatch(r"mpiguard-\d+\.0", job.report.folder.name)
    return job.report


def test_a_healthy_job_leaves_nothing(jobs, mpi):
    jobs.run(srun(mpi, 3, *Stage(jobs, mpi).scene("healthy")), env=SLURM).assert_silent()


def test_a_hang(jobs, mpi):
    stage = Stage(jobs, mpi)
    job = jobs.start(srun(mpi, 3, *stage.scene("deadlock")), env=SLURM, on_hang="abort")
    finding = settled_report(job).first
    assert (finding.kind, finding.culprits) == ("deadlock", {1})
    finding.site_at(stage.app, "STRAY", world_rank=1)
    assert job.status != 0 and job.stderr.count(finding.summary) == 1


def test_the_recipe_for_sbatch(jobs, mpich):
    recipe = re.search(r"```sh\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.S)[1]
    folder = jobs.make_dir("submitted")
    (folder / "job.sh").write_text(recipe)
    (folder / "app").symlink_to(mpich.compile(ROOT / "examples/hang.c").path)
    job = jobs.run(["sbatch", "--wait", "job.sh"], cwd=folder, preload=False, check_segments=False,
                   env={**SLURM, "SLURM_MPI_TYPE": "pmi2",
                        "PATH": f"{jobs.command.parent}:{os.environ['PATH']}"})
    assert job.status != 0 and job.report.first.kind == "deadlock"
    assert job.report.first.summary in next(folder.glob("slurm-*.out")).read_text()


def test_a_crash(jobs, mpi):
    """Under pmi2 Slurm leaves the other ranks waiting, and MPIGUARD_ON_HANG ends them."""
    stage = Stage(jobs, mpi)
    job = jobs.start(srun(mpi, 3, *stage.scene("crash")), env=SLURM, timeout=2, on_hang="abort")
    (finding,) = settled_report(job).findings
    assert (finding.kind, finding.culprits) == ("crash", {1})
    finding.site_at(stage.app, "CRASH", world_rank=1)
    assert job.status != 0 and job.stderr.count(finding.summary) == 1


def test_a_cancelled_job(jobs, mpi):
    stage = Stage(jobs, mpi)
    job = jobs.start(srun(mpi, 3, *stage.scene("busy")), env=SLURM)
    rank_pids(job, 3)
    subprocess.run(["scancel", *queue()], check=True)
    finding = settled_report(job).first
    assert finding.kind == "terminated"
    finding.site_at(stage.app, "STEP")


def test_the_time_limit(jobs, openmpi):
    stage = Stage(jobs, openmpi)
    job = jobs.start(srun(openmpi, 2, *stage.scene("stall"), flags=["-t", "1"]), env=SLURM,
                     limit_s=200)
    report = settled_report(job)
    assert "TIME LIMIT" in job.stderr
    assert report.first.kind in ("terminated", "stall")
    report.first.site_at(stage.app, "SUM", world_rank=0)


def test_steps_of_one_allocation_are_kept_apart(jobs, mpich):
    stage = Stage(jobs, mpich)
    steps = [" ".join(map(str, srun(mpich, 3, *stage.scene("deadlock", actor), flags=["--exact"])))
             for actor in (1, 2)]
    job = jobs.run(["salloc", "-n", 6, "sh", "-c", " & ".join([*steps, "wait"])], env=SLURM,
                   on_hang="abort")
    reports = [Report(folder) for folder in job.report_folders()]
    assert [report.job["id"].partition(".")[2] for report in reports] == ["0", "1"]
    assert sorted(report.first["culprits"] for report in reports) == ["1", "2"]


def test_mpirun_inside_an_allocation(jobs, mpi):
    job = jobs.run(["salloc", "-n", 3, *mpi.launch(3, *Stage(jobs, mpi).scene("deadlock"))],
                   env=SLURM, on_hang="abort")
    allocation = re.search(r"Granted job allocation (\d+)", job.stderr)[1]
    assert job.report.job["id"].startswith(f"{allocation}-") and job.report.first.culprits == {1}


def test_a_suspended_job_is_not_hung(jobs, mpich):
    stage = Stage(jobs, mpich)
    job = jobs.start(srun(mpich, 2, *stage.scene("stall")), env=SLURM, timeout=6, on_hang="abort")
    rank_pids(job, 2)
    subprocess.run(["scontrol", "suspend", *queue()], check=True)
    let_pass(9)
    subprocess.run(["scontrol", "resume", *queue()], check=True)
    let_pass(1)
    stage.cue("go")
    job.wait().assert_silent()
