"""`mpiguard status`, on real jobs."""

import json
import re
from pathlib import Path

from harness import Report, wait_until

SCENES = "report/scenes.c"


def start(jobs, mpi, ranks, scene, go):
    job = jobs.start(mpi.launch(ranks, mpi.compile(SCENES), scene, go))
    job.wait_for_output("started")
    return job


def status_once(jobs, pattern, *arguments):
    """The first answer that matches; the monitor needs a moment to see what the ranks do."""
    def ask():
        shown = jobs.mpiguard("status", *arguments).stdout
        return re.search(pattern, shown) and shown
    return wait_until(ask, f"a status with '{pattern}'")


def test_it_shows_who_holds_the_others_up_and_leaves_no_trace(jobs, mpi, tmp_path):
    app, job = mpi.compile(SCENES), start(jobs, mpi, 3, "late", tmp_path / "go")
    shown = status_once(jobs, "rank 1 is holding the others up")
    row = rf"ranks 0,2 +in MPI_Allreduce.*{app.where('SUM')} .*[\d.]+ s +\d+ .*MiB"
    assert re.search(row, shown) and "outside MPI" in shown and "after the call at" in shown
    assert "Stacks" not in shown
    assert app.where("LATE") in jobs.mpiguard("status", "--stacks").stdout

    state = Report(jobs.mpiguard("status", "--json").stdout)
    assert not state.findings and [entry["id"] for entry in state.jobs] == [state.job["id"]]
    assert {group["ranks"]: group["culprit"] for group in state.groups} == {"1": True, "0,2": False}

    (tmp_path / "go").touch()
    job.wait().assert_silent()


def test_watch_follows_a_busy_job_to_its_end(jobs, any_mpi, tmp_path):
    job = start(jobs, any_mpi, 2, "busy", tmp_path / "go")
    watch = jobs.start([jobs.command, "status", "--json", "--interval", "0.2"], preload=False)
    watch.wait_for_output(r'"mean_calls_per_s":[1-9].*\n.*\n')
    (tmp_path / "go").touch()
    job.wait().assert_silent()

    assert watch.wait().status == 0 and "has ended" in watch.stderr
    states = [Report(line) for line in watch.stdout.splitlines()]
    assert len(states) >= 2 and not any(state.findings for state in states)


def test_several_jobs_are_listed_and_one_is_chosen(jobs, any_mpi, tmp_path):
    for ranks in (1, 2):
        start(jobs, any_mpi, ranks, "busy", tmp_path / "go")
    listed = json.loads(jobs.mpiguard("status", "--json").stdout)["jobs"]
    assert sorted(entry["ranks"] for entry in listed) == [1, 2]

    table = jobs.mpiguard("status").stdout
    for entry in listed:
        assert re.search(rf"{re.escape(entry['id'])} +{entry['ranks']} +1 .*scenes", table)
        for name in (entry["id"], entry["folder"], Path(entry["folder"]).parent):
            shown = jobs.mpiguard("status", name)
            assert shown.stdout.startswith(f"job {entry['id']}: {entry['ranks']} rank")


def test_mistakes_are_explained(jobs):
    for arguments, words in [
        (["81723"], "no job 81723"),
        (["1", "2"], "one job at a time"),
        (["--interval", "soon"], "'soon'"),
        (["--dir", "absent"], "absent is not a directory"),
        (["--stack=all"], "takes no value"),
    ]:
        shown = jobs.mpiguard("status", *arguments)
        assert shown.status == 2 and words in shown.stderr

    shown = jobs.mpiguard("status")
    assert shown.status == 0 and "No guarded job" in shown.stdout
