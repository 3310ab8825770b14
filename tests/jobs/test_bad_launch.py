"""A job that was launched badly gets one warning, and one that only looks so gets none."""

import os
import time

import pytest

from harness import MPICH, OPENMPI

CORES = sorted(os.sched_getaffinity(0))
WRAPPER = ["sh", "-c", '"$@"; true', "sh"]


@pytest.mark.parametrize("wrapper", [[], WRAPPER], ids=["direct", "wrapped"])
def test_the_launcher_of_another_mpi(jobs, mpi, wrapper):
    other = (MPICH if mpi == OPENMPI else OPENMPI).require()
    job = jobs.run(other.launch(2, *wrapper, mpi.compile("identity/one_core.c"), "/"))
    assert job.status == 0 and not job.report_folders()
    assert job.output.count("mpiguard:") == 1
    assert "launcher started 2 processes" in job.stderr and "rank 0 of 1" in job.stderr


def test_a_task_farm_under_srun_is_silent(jobs, mpich):
    variables = {"SLURM_JOB_ID": os.getpid(), "SLURM_STEP_ID": 0, "SLURM_PROCID": 0,
                 "SLURM_STEP_NUM_TASKS": 4}
    jobs.run([mpich.compile("identity/one_core.c"), "/"], env=variables).assert_silent()


def test_the_doctor_knows_the_wrong_launcher(jobs, openmpi, mpich):
    app = mpich.compile("harness/hello.c")
    wrong, right = (jobs.mpiguard("doctor", "--no-job", "--launcher", f"{each.mpirun} -v", app)
                    for each in (openmpi, mpich))
    assert wrong.status == 1 and "each process would be rank 0 of 1" in wrong.stdout
    assert right.status == 0 and "rank 0 of 1" not in right.stdout


def start_on_one_core(jobs, mpich, name, ranks, cores):
    """The job sees the file `name` as /proc/stat, so the machine's real load does not matter."""
    (jobs.folder / name).touch()
    script = f'mount --bind {jobs.folder / name} /proc/stat && exec "$@"'
    return jobs.start(["unshare", "-m", "sh", "-c", script, "sh",
                       "taskset", "-c", ",".join(map(str, cores)),
                       *mpich.launch(ranks, mpich.compile("identity/one_core.c"),
                                     jobs.folder / "end")])


def test_ranks_on_one_core(jobs, mpich):
    if os.getuid() != 0 or len(CORES) < 2:
        pytest.skip("needs root and two cores")
    started = {name: start_on_one_core(jobs, mpich, name, ranks, CORES[:cores])
               for name, ranks, cores in [("no-idle-core", 2, 2), ("oversubscribed", 3, 2),
                                          ("confined", 2, 1), ("guilty", 2, 2)]}
    for job in started.values():
        job.wait_for_output("bound")

    def let_time_pass():
        ticks = int(time.monotonic() * 100)
        for name in started:
            idle = 0 if name == "no-idle-core" else ticks
            with open(jobs.folder / name, "r+") as stat:
                stat.write(f"cpu{CORES[0]} {ticks} 0 0 0\n"
                           f"cpu{CORES[1]} {ticks - idle} 0 0 {idle}\n")
        return "mpiguard:" in started["guilty"].stderr

    started["guilty"].wait_for(let_time_pass, "the warning")
    (jobs.folder / "end").touch()
    guilty = started.pop("guilty").wait()
    assert guilty.status == 0 and guilty.output.count("mpiguard:") == 1
    assert f"ranks 0-1 are busy and bound to the same core {CORES[0]}" in guilty.stderr
    for job in started.values():
        job.wait().assert_silent()
