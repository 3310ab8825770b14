"""Jobs that crawl, or that are ended while they are stuck: stragglers, rhythm and the summary."""

import os
import signal
import subprocess
import time

import pytest

from harness import BUILD, Report, wait_until
from test_cluster import obstacle, spread
from test_report_page import draw, needs_browser, page_of

CRAWL = "pace/crawl.c"


def start(jobs, mpi, mode, ranks=3, launch=None, **settings):
    command = (mpi.compile(CRAWL), mode, jobs.folder / "cue")
    job = jobs.start(launch(mpi, ranks, *command) if launch else mpi.launch(ranks, *command),
                     **settings)
    job.wait_for_output("started")
    return job


def finish(jobs, job):
    (jobs.folder / "cue").touch()
    return job.wait()


def state_once(jobs, job, accept):
    """The first answer of `mpiguard status` that satisfies `accept`."""
    def ask():
        time.sleep(0.3)
        answer = jobs.mpiguard("status", "--json", dir=job.report_dir).stdout
        state = '"pace"' in answer and Report(answer)
        return state and accept(state) and state
    return wait_until(ask, "the monitor's samples")


def names_chemistry(state):
    return state.findings and state.first.sites[0].get("function") == "chemistry"


def quiet_for(duration_ms):
    return lambda state: min(group["still_ms"] for group in state.groups) >= duration_ms


def skip_without_cluster():
    if obstacle():
        pytest.skip(f"no cluster can be made of namespaces here: {obstacle()}")


def summary_of(job):
    (path,) = job.report_dir.glob("*/summary.json")
    return path.parent, Report(path.read_text())


def test_a_straggler_is_in_status_and_first_in_the_report(jobs, mpi):
    job = start(jobs, mpi, "slow")
    state_once(jobs, job, names_chemistry)
    shown = jobs.mpiguard("status").stdout
    assert "STRAGGLER (warning)" in shown and "Where the time went" in shown
    assert "mpiguard:" not in job.output

    straggler, ending = job.terminate().report.findings
    assert (straggler.kind, straggler.culprits, straggler.victims) == ("straggler", {1}, {0, 2})
    straggler.site_at(mpi.compile(CRAWL), "CHEMISTRY", world_rank=1)
    assert job.stderr.count(straggler.summary) == 1
    assert ending.kind == "terminated" and "still moving" in ending.notes[0]
    rebuilt = Report(jobs.mpiguard("report", "--format", "json", job.report.folder).stdout)
    assert rebuilt.first.summary == straggler.summary


@pytest.mark.slow
def test_the_straggler_of_a_job_on_other_hosts_reaches_the_user(jobs, mpi):
    skip_without_cluster()
    job = start(jobs, mpi, "slow", launch=spread)
    state_once(jobs, job, names_chemistry)
    (launcher,) = [pid for pid, words in job.processes().items() if words[0] == str(mpi.mpirun)]
    os.kill(launcher, signal.SIGTERM)
    straggler = job.wait().report.first
    assert (straggler.kind, straggler.culprits) == ("straggler", {1})
    assert job.stderr.count(straggler.summary) == 1
    assert not list(job.report.folder.glob("verdict-*"))


@pytest.mark.slow
def test_an_uneven_job_that_finishes_leaves_nothing(jobs, mpi):
    job = start(jobs, mpi, "slow")
    state_once(jobs, job, names_chemistry)
    finish(jobs, job).assert_silent()


@pytest.mark.slow
def test_an_even_job_that_is_ended_says_how_it_moved(jobs, mpi):
    job = start(jobs, mpi, "even", ranks=2)
    state_once(jobs, job, lambda state: state.pace["duration_ms"] > 5000)
    (ending,) = job.terminate().report.findings
    assert ending.kind == "terminated" and "repeat the same 2: " in ending.notes[1]


@pytest.mark.parametrize("hosts", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_the_summary(jobs, any_mpi, hosts):
    if hosts > 1:
        skip_without_cluster()
    job = start(jobs, any_mpi, "slow", launch=spread if hosts > 1 else None, summary=1)
    state_once(jobs, job, names_chemistry)
    assert finish(jobs, job).status == 0

    folder, summary = summary_of(job)
    lines = job.stderr[job.stderr.index("mpiguard: summary"):].splitlines()
    assert len(lines) <= 10 and job.stderr.count("mpiguard: summary") == 1
    assert "sampling error" in lines[1] and summary.first.summary in job.stderr
    assert summary.pace["waited_for"][0]["ranks"] == "1" and len(summary.hosts) == hosts
    assert [row["waited_for"] for row in summary.pace["rows"]] == [False, True, False]
    assert summary.pace["sites"][0]["function"] == "main"
    assert sorted(os.listdir(folder)) == ["summary", "summary.html", "summary.json", "summary.txt"]
    rebuilt = jobs.mpiguard("report", "--format", "json", dir=job.report_dir)
    assert rebuilt.status == 0 and Report(rebuilt.stdout).pace == summary.pace


def test_a_job_that_is_ended_far_outside_its_rhythm_has_a_stall(jobs, any_mpi):
    job = start(jobs, any_mpi, "stuck", ranks=2)
    state_once(jobs, job, quiet_for(5500))
    (stall,) = job.terminate().report.findings
    assert (stall.kind, stall.culprits) == ("stall", {1})
    stall.site_at(any_mpi.compile(CRAWL), "STUCK", world_rank=1)


def test_ranks_that_were_all_outside_mpi_are_shown_where_they_were(jobs, any_mpi):
    os.mkfifo(jobs.folder / "cue")
    job = start(jobs, any_mpi, "fifo", ranks=2)
    state_once(jobs, job, quiet_for(3500))
    (ending,) = job.terminate().report.findings
    site = ending.site_at(any_mpi.compile(CRAWL), "MESH")
    assert (ending.kind, site.ranks) == ("terminated", {0, 1}) and "cue" in site.state
    assert not job.report.stacks["ranks_without_stack"]


@pytest.mark.slow
def test_the_automatic_timeout_finds_a_stall(jobs, mpi):
    job = start(jobs, mpi, "stuck", ranks=2, timeout="auto")
    report = job.wait_for_report()
    assert (report.first.kind, report.first.culprits) == ("stall", {1})
    assert report.job["timeout_ms"] < 60000
    assert finish(jobs, job).status == 0 and job.report.first.resolved


@needs_browser
@pytest.mark.parametrize("ranks, rows", [(4, 4), pytest.param(100000, 33, marks=pytest.mark.slow)])
def test_the_timeline_marks_the_straggler(jobs, tmp_path, ranks, rows):
    writer = BUILD / "tests/write_slow_job"
    if not writer.exists():
        pytest.skip("the unit_tests target is not built")
    subprocess.run([writer, str(ranks), tmp_path / "job.snapshot"], check=True)
    page = page_of(jobs, tmp_path / "job.snapshot")
    drawn = draw(page)

    assert page.stat().st_size < 500_000 and list(drawn.sections)[:2] == ["verdict", "time"]
    assert f"rank {ranks * 2 // 3}" in drawn.text("time") and drawn.count("awaited") == 3
    assert "[object" not in drawn.text("time") and " 50 " in drawn.text("time")  # the pace's scale
    assert drawn.text("time").count("% in MPI") == rows * 60
