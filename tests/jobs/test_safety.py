"""Whatever goes wrong around mpiguard, a correct job keeps its result and its exit status.

Most of these jobs stall at a gate, so that the monitor has to do its work in the bad conditions.
"""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import time

import pytest

from harness import Report, compile_program, segments
from harness.segments import SHM

STEPS = "safety/steps.c"
STRANGER = 65533
DAY_S = 24 * 3600
SLURM_STEP = {"SLURM_JOB_ID": 81723, "SLURM_STEP_ID": 0, "SLURM_PROCID": 0,
              "SLURM_STEP_NUM_TASKS": 2}

slow = pytest.mark.slow
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can play two users")


def start(jobs, command, env=None, **options):
    """A false proof of deadlock would end the job."""
    options = {"timeout": 1, "on_hang": "abort-deadlock", **options}
    return jobs.start(command, env={"GATES": jobs.folder, **(env or {})}, **options)


def open_gate(jobs, name="stall"):
    (jobs.folder / name).touch()


def finish(job, status=0, **checks):
    job.wait(**checks)
    assert re.search(r"^result 4950$", job.stdout, re.M)
    assert job.status == status
    return job


def finish_after_verdict(jobs, job):
    job.wait_for_output("STALL")
    job.wait_for_output("full report in")
    open_gate(jobs)
    return finish(job)


def warnings(job):
    return re.findall(r"^mpiguard: .*", job.stderr, re.M)


def with_mounts(script, command):
    """Runs the shell script and then the command, in a mount namespace of their own."""
    unshare = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if subprocess.run([*unshare, "true"], stderr=subprocess.DEVNULL).returncode != 0:
        pytest.skip("mount namespaces are not allowed here")
    return [*unshare, "sh", "-ec", f'{script}; exec "$@"', "sh", *command]


def fill(folder):
    return (f"mount -t tmpfs -o size=4k,mode=1777 full {folder}; "
            f"head -c 4096 /dev/zero >{folder}/ballast")


def as_stranger(*command):
    return subprocess.run([str(word) for word in command], user=STRANGER, group=STRANGER,
                          extra_groups=[], cwd="/", capture_output=True, text=True,
                          env={"PATH": os.defpath})


def only_segment():
    (segment,) = segments()
    return segment


SHM_TROUBLES = {
    "full": (fill("/dev/shm"), "No space left on device"),
    "read-only": ("mount -t tmpfs -o ro shm /dev/shm", "Read-only file system"),
    "missing": ("mkdir dev; for name in null zero urandom; do touch dev/$name; "
                "mount --bind /dev/$name dev/$name; done; mount --rbind dev /dev", "No such file"),
}


@pytest.mark.parametrize("trouble", SHM_TROUBLES)
def test_unusable_shared_memory_gives_one_warning(jobs, openmpi, trouble):
    script, reason = SHM_TROUBLES[trouble]
    job = start(jobs, with_mounts(script, openmpi.launch(2, openmpi.compile(STEPS), "init")))
    (warning,) = warnings(finish(job))
    assert "/dev/shm" in warning and reason in warning


def test_full_report_folder_still_gives_the_verdict_and_a_report(jobs, any_mpi):
    app, reports = any_mpi.compile(STEPS), jobs.make_dir("full")
    job = start(jobs, with_mounts(fill(reports), any_mpi.launch(2, app, "init", "gate=stall")),
                dir=reports)
    finish_after_verdict(jobs, job)
    assert "No space left on device" in job.stderr and app.where("GATE") in job.stderr
    elsewhere = re.search(r"full report in (\S+)/report.txt instead", job.stderr)[1]
    assert Report(job.cwd / elsewhere).first.culprits == {1}


def test_report_folder_vanishes_before_and_after_the_report(jobs, any_mpi):
    job = start(jobs, any_mpi.launch(2, any_mpi.compile(STEPS), "init", "gate=stall"))
    job.report_dir.rmdir()
    job.wait_for_report()
    shutil.rmtree(job.report_dir, ignore_errors=True)
    finish_after_verdict(jobs, job)
    assert "resolved" in job.stderr


def test_rank_out_of_descriptors_is_still_diagnosed(jobs, any_mpi):
    app = any_mpi.compile(STEPS)
    job = start(jobs, any_mpi.launch(2, app, "init", "hoard", "gate=stall", "release", "finalize",
                                     "hoard", setup="ulimit -n 256"))
    finish_after_verdict(jobs, job).report.first.site_at(app, "GATE", world_rank=1)


def test_guard_holds_no_descriptor_and_needs_no_more_than_the_job(jobs, mpich):
    app = mpich.compile(STEPS)

    def limited(descriptors):
        return ["sh", "-c", f'ulimit -n {descriptors}; exec "$@"', "sh", app, "init", "count"]

    too_few, enough = 3, 64
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        works = jobs.run(limited(middle), preload=False, check_segments=False).status == 0
        too_few, enough = (too_few, middle) if works else (middle, enough)
    bare = jobs.run(limited(enough), preload=False)
    assert finish(start(jobs, limited(enough))).stdout == bare.stdout


def test_no_process_left_for_the_monitor(jobs, any_mpi):
    deny = compile_program("safety/deny.c")
    job = start(jobs, any_mpi.launch(2, deny, "fork", any_mpi.compile(STEPS), "init"))
    (warning,) = warnings(finish(job))
    assert "cannot start the monitor" in warning


@pytest.mark.parametrize("limit", ["nproc", pytest.param("nofile", marks=slow)])
def test_monitor_runs_out_in_mid_job(user_jobs, any_mpi, limit):
    app = user_jobs.copy_in(any_mpi.compile(STEPS))
    job = start(user_jobs, any_mpi.launch(2, app, "init", "gate=start", "gate=stall"), timeout=2)
    job.wait_for_output("at gate start")
    (monitor,) = job.wait_for(job.monitor_pids, "the monitor")
    subprocess.run(["prlimit", f"--pid={monitor}", f"--{limit}=3"], user=user_jobs.user_id,
                   group=user_jobs.user_id, check=True)
    open_gate(user_jobs, "start")
    job.wait_for_output("STALL")
    open_gate(user_jobs)
    finish(job, check_segments=limit == "nproc")


@pytest.mark.parametrize("setup", ["exec 2>&-", pytest.param("exec <&- 2>&-", marks=slow)])
def test_closed_standard_error(jobs, any_mpi, setup):
    app = any_mpi.compile(STEPS)
    job = start(jobs, any_mpi.launch(2, app, "init", "gate=stall", setup=setup), verbose=1,
                env={"MPIGUARD_TIMOUT": 1})
    job.wait_for_report().first.site_at(app, "GATE", world_rank=1)
    open_gate(jobs)
    assert finish(job).report.first.resolved


def test_standard_error_that_nobody_reads(jobs, any_mpi):
    setup = "mkfifo p$$; exec 9<>p$$ 2>p$$ 9<&-"
    job = start(jobs, any_mpi.launch(2, any_mpi.compile(STEPS), "init", "gate=stall", setup=setup),
                verbose=1)
    job.wait_for_report()
    open_gate(jobs)
    assert finish(job).report.first.resolved


def test_denied_ptrace_leaves_the_recorded_sites(jobs, openmpi):
    app, deny = openmpi.compile(STEPS), compile_program("safety/deny.c")
    job = start(jobs, openmpi.launch(2, deny, "ptrace", app, "init", "gate=stall"),
                env={"OMPI_MCA_btl_vader_single_copy_mechanism": "none"})
    report = finish_after_verdict(jobs, job).report
    assert report.first.culprits == {1}
    assert any(site.get("function") == "communicate" for site in report.first.sites)
    assert "ptrace is denied" in report.text


def test_ordinary_user_gets_stacks_and_the_jobs_exit_status(user_jobs, mpich):
    app = mpich.compile(STEPS)
    job = start(user_jobs, mpich.launch(2, user_jobs.copy_in(app), "init", "gate=stall"),
                env={"STATUS": 7})
    job.wait_for_report().first.site_at(app, "GATE", world_rank=1)
    open_gate(user_jobs)
    finish(job, status=7)


@pytest.mark.parametrize("moment", ["at birth", "while idle", "while it reports",
                                    pytest.param("afterwards", marks=slow)])
def test_monitor_is_killed(jobs, any_mpi, moment):
    job = start(jobs, any_mpi.launch(2, any_mpi.compile(STEPS), "init", "gate=stall"),
                timeout="off" if moment == "while idle" else 1)
    signs = {"at birth": lambda: True,
             "while idle": lambda: "at gate" in job.stdout,
             "while it reports": lambda: any(job.report_dir.iterdir()) or "STALL" in job.stderr,
             "afterwards": job.report_folders}
    job.wait_for(signs[moment], moment)
    for pid in job.wait_for(job.monitor_pids, "the monitor"):
        os.kill(pid, signal.SIGKILL)
    open_gate(jobs)
    finish(job)


@slow
def test_monitor_is_killed_while_it_takes_stacks_over_and_over(jobs, any_mpi):
    app = any_mpi.compile(STEPS)
    for attempt in range(8):
        job = start(jobs, any_mpi.launch(3, app, "init", f"gate={attempt}"), timeout="off")
        job.wait_for_output("at gate")
        (monitor,) = job.monitor_pids()
        asker = jobs.start([jobs.command, "status", "--stacks"], preload=False)
        children = f"/proc/{monitor}/task/{monitor}/children"
        while asker.status is None and not open(children).read():
            pass
        time.sleep(attempt / 1000)
        os.kill(monitor, signal.SIGKILL)
        open_gate(jobs, str(attempt))
        finish(job)
        asker.kill()


def test_rank_scribbles_over_its_record(jobs, mpi):
    app = mpi.compile(STEPS)
    started = [start(jobs, mpi.launch(2, app, "init", "sleep=1", f"scribble={word}", "sleep=2",
                                      f"scribble={word}"), timeout="5m")
               for word in ("0", "1", "0xffffffff", "random")]
    for job in started:
        finish(job, check_segments=False)
        assert not [error.summary for folder in job.report_folders()
                    for error in Report(folder).errors]
    assert not segments()


def test_program_closes_all_descriptors(jobs, mpich):
    """MPI itself survives that only before and after its time, and without a launcher. That the
    guard holds no descriptor in between is tested above."""
    job = start(jobs, [mpich.compile(STEPS), "close", "init", "finalize", "close"])
    finish(job).assert_silent()


def test_report_goes_where_the_job_started_though_the_program_leaves(jobs, any_mpi):
    app = jobs.copy_in(any_mpi.compile(STEPS))
    command = any_mpi.launch(2, f"./{app.name}", "chdir=/", "init", "chdir=/usr", "gate=stall")
    job = start(jobs, command, cwd=jobs.folder, dir=None,
                env={"LD_PRELOAD": os.path.relpath(jobs.library, jobs.folder)})
    finish_after_verdict(jobs, job).report.first.site_at(STEPS, "GATE", world_rank=1)


def test_segment_of_a_killed_job_waits_for_a_report_and_is_then_swept(jobs, any_mpi):
    app = any_mpi.compile(STEPS)
    killed = start(jobs, any_mpi.launch(2, app, "init", "gate=never"), timeout="off")
    killed.wait_for_output("at gate")
    for pid in killed.wait_for(killed.monitor_pids, "the monitor"):
        os.kill(pid, signal.SIGKILL)
    killed.kill()
    abandoned = only_segment()

    def age_and_run_another_job(age_s):
        os.utime(abandoned, (time.time() - age_s,) * 2)
        finish(start(jobs, [app, "init"])).assert_silent()

    age_and_run_another_job(DAY_S - 600)
    assert "MPI_Barrier" in jobs.mpiguard("report", abandoned).stdout
    age_and_run_another_job(DAY_S + 600)
    assert not segments()


def test_segment_of_a_living_job_is_never_swept(jobs, any_mpi):
    app = any_mpi.compile(STEPS)
    living = start(jobs, [app, "init", "gate=stall"], timeout="off")
    living.wait_for_output("at gate")
    for pid in living.wait_for(living.monitor_pids, "the monitor"):
        os.kill(pid, signal.SIGKILL)
    segment = only_segment()
    os.utime(segment, (time.time() - 30 * DAY_S,) * 2)
    finish(start(jobs, [app, "init"]))
    assert list(segment.glob("rank-*"))
    open_gate(jobs)
    finish(living)


@needs_root
def test_another_user_can_neither_read_nor_plant(user_jobs, any_mpi):
    app = user_jobs.copy_in(any_mpi.compile(STEPS))
    job = start(user_jobs, any_mpi.launch(2, app, "init", "gate=stall", setup="umask 0"))
    folders = [job.wait_for_report().folder, only_segment()]
    assert as_stranger("ls", job.report_dir, "/dev/shm").returncode == 0
    for folder in folders:
        files = [path for path in folder.rglob("*") if path.is_file()]
        assert files and not [path for path in files if path.stat().st_mode & 0o077]
        for command in (["ls", folder], ["cat", files[0]], ["touch", folder / "rank-1-1-1"]):
            assert "Permission denied" in as_stranger(*command).stderr
    assert folders[0].name.partition("-")[2] not in as_stranger(user_jobs.command, "status").stdout
    open_gate(user_jobs)
    finish(job)


@contextlib.contextmanager
def planted(kind, path, target):
    """Another user gets there first, with a link to `target` or an open folder of their own."""
    command = ["ln", "-s", target, path] if kind == "link" else ["mkdir", "-m", "777", path]
    assert as_stranger(*command).returncode == 0
    try:
        yield
        assert not list(target.iterdir()) and not list(path.iterdir())
    finally:
        as_stranger("rm", "-rf", path)


def private_dir(jobs):
    folder = jobs.make_dir("private")
    folder.chmod(0o700)
    return folder


@needs_root
@pytest.mark.parametrize("kind", ["link", "folder"])
def test_planted_segment_is_not_used_and_the_job_is_guarded(user_jobs, mpich, kind):
    app = user_jobs.copy_in(mpich.compile(STEPS))
    segment = SHM / f"mpiguard-{user_jobs.user_id}-81723.0"
    private = private_dir(user_jobs)
    with planted(kind, segment, private), planted(kind, SHM / f"{segment.name}~1", private):
        job = start(user_jobs, [app, "init", "gate=stall"], env=SLURM_STEP)
        job.wait_for(lambda: "81723.0" in user_jobs.mpiguard("status", "81723",
                                                             check_segments=False).stdout,
                     "its status")
        os.kill(job.pid, signal.SIGSEGV)
        assert job.wait(check_segments=False).report.first.kind == "crash"
    assert not segments()


@needs_root
@pytest.mark.parametrize("kind", ["link", pytest.param("folder", marks=slow)])
def test_planted_report_folder_is_not_used(user_jobs, any_mpi, kind):
    app, shared = user_jobs.copy_in(any_mpi.compile(STEPS)), user_jobs.make_dir("shared")
    shared.chmod(0o777)
    job = start(user_jobs, any_mpi.launch(2, app, "init", "gate=stall"), dir=shared, timeout=3)
    job_id = job.wait_for(segments, "the segment").pop().name.split("-", 2)[2]
    with planted(kind, shared / f"mpiguard-{job_id}", private_dir(user_jobs)):
        finish_after_verdict(user_jobs, job)
    assert "instead" in job.stderr
