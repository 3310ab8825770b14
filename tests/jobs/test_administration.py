"""What a centre's staff use: who made a report, `list`, MPIGUARD_ON_REPORT and root's access."""

import json
import os
import pwd
import re
import shutil
import signal
import subprocess
import sys
import time
from datetime import datetime, timezone

import pytest

from harness import ROOT, Report, segments, wait_until
from scenes import Stage

HANG = ROOT / "examples/hang.c"
SAMPLES = ROOT / "tests/formats/1"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


def listing(jobs, *arguments):
    job = jobs.mpiguard("list", "--json", *arguments)
    assert job.status == 0
    return json.loads(job.stdout)


def store(folder, **changes):
    """A copy of a stored report, with other values in its job or its finding."""
    report = json.loads((SAMPLES / "deadlock/report.json").read_text())
    for name, value in changes.items():
        (report["job"] if name in ("time", "program") else report["findings"][0])[name] = value
    folder.mkdir(parents=True)
    (folder / "report.json").write_text(json.dumps(report, indent=2) + "\n")
    return folder / "report.json"


def test_a_report_says_when_and_whose_and_keeps_no_secret(user_jobs, mpich):
    app, before = user_jobs.copy_in(mpich.compile(HANG)), int(time.time())
    job = user_jobs.run(mpich.launch(3, app, "secret-argument"), on_hang="abort",
                        env={"TOKEN": "secret-value"})
    facts = json.loads((job.report.folder / "report.json").read_text())["job"]
    made = datetime.strptime(facts["time"], "%Y-%m-%dT%H:%M:%SZ").replace(tzinfo=timezone.utc)
    assert before <= made.timestamp() <= time.time()
    assert facts["user"] == pwd.getpwuid(job.report.folder.stat().st_uid).pw_name
    assert facts["program"] == str(app) and "script" not in facts
    assert f"made at {facts['time']} for user {facts['user']}" in job.report.text
    assert not [path for path in job.report.folder.rglob("*")
                if path.is_file() and b"secret-" in path.read_bytes()]
    (line,) = listing(user_jobs, job.report_dir)["reports"]
    assert (line["user"], line["time"], line["kind"]) == (facts["user"], facts["time"], "deadlock")
    assert line["culprit_hosts"] == [os.uname().nodename]


def test_list_filters_and_adds_up(jobs):
    top = jobs.make_dir("reports")
    store(top / "ann/mpiguard-1", time="2020-01-01T12:00:00Z", kind="crash", culprit_hosts=["n7"])
    store(top / "bo/deep/mpiguard-2", time="2020-02-01T12:00:00Z", culprit_hosts=["n7", "n8"],
          program="/bin/\033[2Jodd")
    shutil.copytree(SAMPLES / "killed", top / "renamed", copy_function=shutil.copy)

    def folders(*flags):
        return [os.path.basename(line["folder"]) for line in listing(jobs, *flags, top)["reports"]]
    assert folders() == folders(f"{top}/") == ["mpiguard-1", "mpiguard-2", "renamed"]
    assert folders("--since", "2020-01-15", "--until", "7d") == ["mpiguard-2"]
    assert folders("--kind", "Crash, killed") == ["mpiguard-1", "renamed"]
    several = listing(jobs, top / "renamed", top / "ann", top / "bo/deep/mpiguard-2")
    assert several == listing(jobs, top)
    totals = several["totals"]
    assert totals["host"] == {"n7": 2, "n8": 1, "node07": 1}
    assert totals["cause"] == {"crash": 1, "deadlock": 1, "killed": 1}
    text = jobs.mpiguard("list", top).stdout
    assert re.search(r"^ +2 +n7$", text, re.M) and "odd" in text and "\033" not in text


def test_a_damaged_folder_costs_list_one_line(jobs):
    top = jobs.make_dir("reports")
    whole = store(top / "mpiguard-whole")
    text = whole.read_text()
    readable = {"crlf": text.replace("\n", "\r\n"), "compact": json.dumps(json.loads(text)),
                "sorted": json.dumps(json.loads(text), indent=2, sort_keys=True)}
    damaged = {"empty": "", "cut": text[:-100], "noise": "\0\1", "array": "[]", "deep": "[" * 10**6}
    for name, contents in {**readable, **damaged}.items():
        store(top / f"mpiguard-{name}").write_text(contents)
    for name, make in {"pipe": os.mkfifo, "link": lambda path: path.symlink_to(whole)}.items():
        (top / f"mpiguard-{name}").mkdir()
        make(top / f"mpiguard-{name}/report.json")
    (top / "loop").symlink_to(top)
    (top / "mpiguard-healthy/hosts").mkdir(parents=True)
    assert listing(jobs, top)["totals"]["cause"] == {"damaged": len(damaged) + 2,
                                                     "deadlock": len(readable) + 1}


@pytest.mark.parametrize("arguments, words", [
    (["--kind", "crsh"], "the nearest is 'crash'"),
    (["--since", "last week"], "--since takes an age"),
    (["absent"], "cannot read the directory absent"),
])
def test_list_names_a_mistake(jobs, arguments, words):
    job = jobs.mpiguard("list", *arguments)
    assert job.status == 2 and words in job.stderr


def test_the_hook_runs_once_and_nothing_waits_for_it(jobs, mpi):
    calls, gate = jobs.folder / "calls", jobs.folder / "gate"
    hook = script(jobs.folder / "my hook; $x", f"""#!/bin/sh
        test -s "$1" && echo "$# $1" >>{calls}
        until test -e {gate}; do sleep 0.1; done\n""")
    job = jobs.start([jobs.command, "run", "--on-hang=abort", "--on-report", hook, "--",
                      *mpi.launch(3, mpi.compile(HANG))], preload=False)
    job.wait_for(lambda: job.status is not None and calls.exists(), "the end, with the hook held")
    gate.touch()
    assert calls.read_text() == f"1 {job.wait().report.folder}/report.json\n"


@pytest.mark.slow
def test_the_hook_runs_for_each_new_finding_and_is_killed_at_its_deadline(jobs, mpich):
    stage, pids = Stage(jobs, mpich), jobs.folder / "pids"
    hook = script(jobs.folder / "hook", f"#!/bin/sh\nsleep 1000 & echo $! >>{pids}; wait\n")
    job = jobs.start(mpich.launch(3, *stage.scene("stall_then_deadlock")), timeout=2,
                     on_hang="abort-deadlock", on_report=hook, limit_s=200)
    job.wait_for(pids.exists, "the hook of the stall")
    stage.cue("go")
    stage.cue("again")
    job.wait_for(lambda: job.status is not None and not any(
        os.path.exists(f"/proc/{pid}/exe") for pid in pids.read_text().split()), "the deadline")
    assert [finding.kind for finding in job.wait().report.findings] == ["deadlock", "stall"]
    assert len(pids.read_text().split()) == 2


def test_a_hook_that_is_not_there_is_named(jobs, mpich):
    job = jobs.run(mpich.launch(3, mpich.compile(HANG)), on_hang="abort", on_report="no-such-hook")
    assert job.report.first.kind == "deadlock"
    assert "MPIGUARD_ON_REPORT=no-such-hook: No such file" in job.stderr


@pytest.mark.parametrize("number, tool, words", [(0, "logger", "waits for a message"),
                                                 (1, "mail", "deadlock in your job")])
def test_the_hooks_of_the_manual(tmp_path, number, tool, words):
    script(tmp_path / tool, '#!/bin/sh\necho "$@"\n')
    hook = script(tmp_path / "hook", blocks("administration.md", "sh")[number])
    report = store(tmp_path / "mpiguard-1")
    report.with_suffix(".txt").touch()
    assert words in subprocess.check_output([hook, report], text=True, timeout=60,
                                            env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})


@needs_root
def test_root_sees_a_users_job_but_lends_it_no_rights(jobs, user_jobs, mpich):
    job = user_jobs.start(mpich.launch(3, user_jobs.copy_in(mpich.compile(HANG))))
    folder = job.wait_for_report().folder
    status = jobs.mpiguard("status", "--stacks", folder.name)
    assert status.status == 0 and "MPI_Allreduce" in status.stdout

    precious, page = jobs.folder / "precious", jobs.folder / "page.json"
    precious.write_text("root's")
    (folder / "report.txt").unlink()
    (folder / "report.txt").symlink_to(precious)
    assert jobs.mpiguard("report", "--save", "--output", page, folder).status == 1
    assert Report(page.read_text()).first.kind == "deadlock" and precious.read_text() == "root's"
    assert {path.lstat().st_uid for path in folder.rglob("*")} == {user_jobs.user_id}

    subprocess.run(["cp", "-a", folder, jobs.folder / "copy"], check=True)
    assert "deadlock" in jobs.mpiguard("report", jobs.folder / "copy").stdout.lower()


@needs_root
def test_root_recovers_a_users_job_that_was_killed_whole(jobs, user_jobs, mpich):
    job = user_jobs.start(mpich.launch(3, user_jobs.copy_in(mpich.compile(HANG))))
    folder = job.wait_for_report().folder
    for pid in job.monitor_pids():
        os.kill(pid, signal.SIGKILL)
    job.kill()
    shutil.rmtree(folder)
    wait_until(lambda: "monitor is gone" in jobs.mpiguard("status").stdout, "the monitor to go")
    assert jobs.mpiguard("report", folder.name.removeprefix("mpiguard-")).status == 1
    assert (folder / "report.json").stat().st_uid == user_jobs.user_id
    for segment in segments():
        if segment.stat().st_uid == user_jobs.user_id:
            shutil.rmtree(segment)


def test_run_names_the_report_that_made_it_fail(jobs, mpich):
    command = " ".join(map(str, mpich.launch(3, mpich.compile(HANG))))
    job = jobs.mpiguard("run", "--on-hang=abort", "--", "sh", "-c", f"{command}; true")
    assert job.status == 1 and f"had an error: see {job.report.folder}/report.txt" in job.stderr


def run_recipe(jobs, text, mpi, folder):
    tools = jobs.make_dir(f"tools{len(jobs.started)}")
    script(tools / "mpirun", f'#!/bin/sh\nexec {mpi.mpirun} {" ".join(mpi.launcher_flags)} "$@"\n')
    (tools / "python3").symlink_to(os.path.realpath(sys.executable))
    job = jobs.run(["sh", "-c", f"cd {folder}\n{text}"], preload=False,
                   env={"PATH": f"{jobs.command.parent}:{tools}:{os.environ['PATH']}"})
    assert job.status != 0 and "DEADLOCK" in job.output
    return job


def test_the_recipe_for_pytest(jobs, openmpi):
    folder = jobs.make_dir("project")
    (folder / "test_it.py").write_text(
        "from mpi4py import MPI\ndef test_it():\n    MPI.COMM_WORLD.recv()\n")
    job = run_recipe(jobs, blocks("recipes.md", "sh")[1], openmpi, folder)
    facts = json.loads((job.report.folder / "report.json").read_text())["job"]
    assert "pytest" in facts["script"] and "python3" in facts["interpreter"]


@pytest.mark.slow
@pytest.mark.parametrize("guarded_by", ["cmake", "run"])
def test_the_recipes_for_ctest(jobs, mpich, guarded_by):
    folder = jobs.make_dir("project")
    plain = "add_test(NAME solver COMMAND ${MPIEXEC_EXECUTABLE} -n 3 $<TARGET_FILE:app>)"
    (folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.18)
        project(solver NONE)
        enable_testing()
        set(MPIEXEC_EXECUTABLE mpirun)
        add_executable(app IMPORTED)
        set_target_properties(app PROPERTIES IMPORTED_LOCATION {mpich.compile(HANG)})
        {blocks("recipes.md", "cmake")[0] if guarded_by == "cmake" else plain}""")
    command = "ctest -V" if guarded_by == "cmake" else blocks("recipes.md", "sh")[2]
    run_recipe(jobs, f"cmake . && {command}", mpich, folder)
