"""`mpiguard report`, and the report that a real job leaves."""

import contextlib
import json
import os
import pty
import re
import shutil
import signal
import subprocess

import pytest

from harness import MPICH, MPIS, OPENMPI, ROOT, Jobs, Report, segments, wait_until
from harness.segments import exclusive_use

SCENES = "report/scenes.c"
HOSTILE_NAME_AS_SHOWN = "\"</script><img src=x>\\x1b[31m\\xff"


def deadlock(jobs, mpi, app, **settings):
    return jobs.run(mpi.launch(3, app, "deadlock"), on_hang="abort", **settings)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """A deadlocked job of each MPI, run on first use."""
    finished = {}

    def run_once(mpi):
        if mpi not in finished:
            with exclusive_use(), contextlib.closing(Jobs(tmp_path_factory.mktemp("job"))) as jobs:
                finished[mpi] = deadlock(jobs, mpi, mpi.require().compile(SCENES))
        return finished[mpi]
    return run_once


@pytest.fixture
def folder(originals, tmp_path):
    """A copy of a deadlocked job's report folder, alone in its directory."""
    original = originals(MPICH).report.folder
    return shutil.copytree(original, tmp_path / "reports" / original.name)


def names_in(value):
    """The names of all members, at any depth."""
    if isinstance(value, dict):
        return set(value).union(*map(names_in, value.values()))
    return set().union(*map(names_in, value)) if isinstance(value, list) else set()


def on_terminal(command, **variables):
    """What a command shows on a terminal."""
    leader, follower = pty.openpty()
    environment = {"PATH": os.environ["PATH"], "TERM": "xterm", **variables}
    with subprocess.Popen(command, stdout=follower, stderr=follower, env=environment):
        os.close(follower)
        shown = b""
        with contextlib.suppress(OSError):  # the end reads as EIO
            while piece := os.read(leader, 65536):
                shown += piece
    os.close(leader)
    return shown.decode()


@pytest.mark.parametrize("mpi", MPIS, ids=str)
def test_a_real_report_has_every_part(originals, mpi):
    job, app = originals(mpi), mpi.compile(SCENES)
    report = job.report
    assert (report.first.kind, report.first.culprits) == ("deadlock", {1})
    assert HOSTILE_NAME_AS_SHOWN in report.first.summary
    assert job.stderr.count(report.first.summary) == report.text.count(report.first.summary) == 1
    assert "\033" not in job.stderr + report.text

    assert {group["ranks"] for group in report.groups} == {"1", "0,2"}
    assert report.waits and report.hosts[0]["ranks"] == "0-2"
    assert any(message["tag"] == 77 and message["line"] == app.line("POSTED")
               for message in report.messages)
    assert {call["line"] for history in report.recent_calls for call in history["calls"]
            if call["diverges"]} == {app.line("WRONG"), app.line("SUM")}
    assert report.memory["ranks_measured"] == 3

    trunk = report.stacks["branches"][0]
    assert (trunk["ranks"], trunk["frames"][0]["function"]) == ("0-2", "main")
    assert [(branch["ranks"], [frame["function"] for frame in branch["frames"]])
            for branch in trunk["branches"]] == [
        ("1", ["deadlock", "MPI_Barrier"]), ("0,2", ["deadlock", "global_sum", "MPI_Allreduce"])]
    for heading in ("Where the ranks are", "Who waits for whom", "Stacks", "Recent calls",
                    "Message queues", "Memory", "MPI and hosts"):
        assert re.search(f"^{heading}", report.text, re.M)


def test_the_schema_names_every_field_and_refuses_a_bad_report(folder):
    import jsonschema

    schema = json.loads((ROOT / "schema/report.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    report = json.loads((folder / "report.json").read_text())
    assert names_in(report) <= names_in(schema)

    report["findings"][0]["sites"][0]["ranks"] = "0,2,..."
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(report, schema)


def test_every_way_of_naming_a_job_gives_its_report(jobs, folder):
    stored = Report(folder)
    for arguments, settings in [
        ([folder], {}),
        ([f"{folder}/"], {}),
        ([folder / "report.json"], {}),
        ([folder.parent], {}),
        ([stored.job["id"]], {"dir": folder.parent}),
        ([], {"dir": folder.parent}),
        ([], {"dir": None, "cwd": folder.parent}),
        ([], {"dir": None, "cwd": folder}),
    ]:
        shown = jobs.mpiguard("report", *arguments, **settings)
        assert (shown.status, shown.stdout, shown.stderr) == (1, stored.text, "")
    assert Report(jobs.mpiguard("report", "--format", "JSON", folder).stdout) == stored


def test_of_several_jobs_the_newest_is_shown_and_two_are_not_mixed(jobs, originals, folder):
    other = originals(OPENMPI).report.folder
    older = shutil.copytree(other, folder.parent / other.name)
    os.utime(older / "report.json", (1, 1))

    shown = jobs.mpiguard("report", folder.parent)
    assert shown.stdout == Report(folder).text
    assert f"{folder}, the newest of 2" in shown.stderr

    shown = jobs.mpiguard("report", folder, older)
    assert shown.stdout == Report(folder).text
    assert str(older) in shown.stderr and "job" in shown.stderr


def test_copies_from_several_hosts_are_found_under_any_name(jobs, folder, tmp_path):
    for copy in (f"nested/a/{folder.name}", f"nested/b/{folder.name}", "flat/a", "flat/b"):
        shutil.copytree(folder, tmp_path / copy)
    for parent in (tmp_path / "nested", tmp_path / "flat"):
        for snapshot in (parent / "b").rglob("*.snapshot"):
            snapshot.write_text("cut short")
        shown = jobs.mpiguard("report", parent)
        assert shown.status == 1 and Report(folder).first.summary in shown.stdout
        assert str(parent / "b") in shown.stderr and "newest" not in shown.stderr


def test_unusable_input_is_named(jobs, folder, tmp_path):
    empty = jobs.make_dir("empty")
    foreign = tmp_path / "notes.txt"
    foreign.write_text("not a snapshot, but long enough to have a header\n" * 9)
    for arguments, words in [
        ([tmp_path / "absent"], ["absent", "expected a report folder"]),
        ([empty], [str(empty), "expected a report folder"]),
        ([], ["no report in", "expected a report folder"]),
        ([foreign], [str(foreign)]),
        (["--format", "pdf", folder], ["text, json or html", "'pdf'"]),
        (["--debug-dir", tmp_path / "absent", folder], ["--debug-dir", "absent"]),
        (["--output", tmp_path / "absent/page.html", folder], ["cannot write", "page.html"]),
    ]:
        shown = jobs.mpiguard("report", *arguments)
        assert (shown.status, shown.stdout) == (2, "")
        assert all(word in shown.stderr for word in words), shown.stderr

    snapshots = list(folder.rglob("*.snapshot"))
    for snapshot in snapshots:
        os.truncate(snapshot, snapshot.stat().st_size // 2)
    shown = jobs.mpiguard("report", folder)
    assert shown.status == 2 and "truncated" in shown.stderr
    assert any(str(snapshot) in shown.stderr for snapshot in snapshots)


def test_colour_and_the_page_mind_the_terminal(jobs, folder):
    assert "\033[1;31m" in on_terminal([jobs.command, "report", folder])
    assert "\033[1;31m" not in on_terminal([jobs.command, "report", folder], NO_COLOR="1")
    shown = on_terminal([jobs.command, "report", "--format", "html", folder])
    assert f"wrote {folder}/report.html" in shown and "<html" not in shown
    assert (folder / "report.html").read_text().startswith("<!DOCTYPE html>")


def test_a_debug_dir_adds_lines_and_save_keeps_them(jobs, any_mpi):
    built = any_mpi.compile(SCENES)
    app, debug_dir = jobs.copy_in(built), jobs.make_dir("debug")
    subprocess.run(["objcopy", "--only-keep-debug", app, debug_dir / "scenes.debug"], check=True)
    subprocess.run(["strip", app], check=True)
    stripped = deadlock(jobs, any_mpi, app).report
    assert "line" not in stripped.first.sites[0] and stripped.first.sites[0].offset

    shown = jobs.mpiguard("report", "--debug-dir", debug_dir, stripped.folder)
    assert built.where("WRONG") in shown.stdout
    assert Report(stripped.folder) == stripped
    jobs.mpiguard("report", "--debug-dir", debug_dir, "--save", stripped.folder)
    Report(stripped.folder).first.site_at(built, "WRONG", world_rank=1)


def test_a_resolved_stall_exits_0(jobs, any_mpi, tmp_path):
    job = jobs.start(any_mpi.launch(2, any_mpi.compile(SCENES), "late", tmp_path / "go"), timeout=1)
    summary = job.wait_for_report().first.summary
    assert jobs.mpiguard("report", job.report_dir).status == 1
    (tmp_path / "go").touch()
    assert job.wait().status == 0
    assert job.stderr.count(summary) == 1 and "resolved" in job.stderr

    shown = jobs.mpiguard("report", job.report_dir)
    assert shown.status == 0 and "STALL (resolved)" in shown.stdout


def test_a_job_killed_with_its_monitor_is_recovered(jobs, any_mpi, tmp_path):
    job = jobs.start(any_mpi.launch(2, any_mpi.compile(SCENES), "late", tmp_path / "never"))
    job.wait_for_output("started")
    wait_until(lambda: "holding the others up, for" in jobs.mpiguard("status").stdout, "the wait")
    processes = job.processes()
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in processes:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
    job.wait(check_segments=False)
    assert segments() and not job.report_folders()

    shown = jobs.mpiguard("report", job.report_dir)
    assert "recovered" in shown.stderr and "MPI_Allreduce" in shown.stdout
    assert job.report.hosts[0]["recovered"] and job.report.first.summary in shown.stdout
