"""MPICH's own tests pass guarded if they pass bare, and only those that are wrong get a finding.

The name keeps this file out of the default tests: scripts/test-mpich-suite runs it.
"""

import fcntl
import json
import os
import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import pytest

from harness import LIBRARY, MPICH, ROOT, Report, compile_program

HERE = ROOT / "tests/mpich-suite"
STORE = Path(os.environ["MG_SUITE_DIR"])
SUITE = STORE / "suite"
BARE_LIMIT_S = float(os.environ.get("MG_SUITE_LIMIT_S", 10))
GUARDED_LIMIT_S = 30 + 6 * BARE_LIMIT_S
CHECKS = {"default": None, "strict": "strict"}


@dataclass
class Run:
    """A line of a testlist: a program, its number of ranks, and settings such as arg=-count=4."""

    program: Path
    ranks: str
    settings: tuple

    def __str__(self):
        return "-".join([str(self.program), self.ranks, *self.values("arg"), *self.values("env")])

    def values(self, key):
        return [word.partition("=")[2] for word in self.settings if word.startswith(f"{key}=")]

    def passed(self, job):
        if self.values("resultTest"):  # it tests that a failure gives an exit status
            return job.status != 0
        return job.status == 0 and bool(re.search(r"^ *No Errors *$", job.output, re.I | re.M))


def rows(path):
    return filter(None, (line.partition("#")[0].split() for line in path.read_text().splitlines()))


def listed_runs(folder):
    """Leaves out the runs that MPICH expects to fail, and those that need gigabytes."""
    for name, *words in rows(SUITE / folder / "testlist"):
        if (SUITE / folder / name).is_dir():
            yield from listed_runs(folder / name)
        elif not any(word.startswith(("xfail=", "mem=")) for word in words):
            yield Run(folder / name, words[0] if words else "2", tuple(words[1:]))


def expected_findings():
    """Maps a program and a mode to the findings that it may have."""
    expected = defaultdict(set)
    for program, modes, findings, *reason in rows(HERE / "expected.txt"):
        assert reason, f"{program} is listed without a reason"
        for mode in CHECKS if modes == "both" else [modes]:
            expected[Path(program), mode] |= set(findings.split(","))
    return expected


RUNS = {str(run): run for run in listed_runs(Path())}
EXPECTED = expected_findings()


def build(folder):
    with open(folder / "build.log", "a") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        if not (folder / "built").exists():
            listed = [row[0] for row in rows(folder / "testlist")]  # not all are among "all-am"
            subprocess.run(["make", "-k", "all-am", *listed, f"LIBTOOL={HERE / 'link'}"],
                           cwd=folder, stdout=log, stderr=log)
            (folder / "built").touch()


@pytest.fixture(scope="session")
def yielding():
    return compile_program(HERE / "yield.c", shared=True)


def start(jobs, run, libraries, **settings):
    """Each run has a folder to write in, with links to the programs that it may spawn."""
    cwd = jobs.make_dir(f"run{len(jobs.started)}")
    for source in (SUITE / run.program.parent).iterdir():
        if not source.suffix and os.access(source, os.X_OK):
            (cwd / source.name).symlink_to(source)
    env = dict(setting.split("=", 1) for setting in run.values("env"))
    env["LD_PRELOAD"] = ":".join(map(os.fspath, libraries))
    command = MPICH.launch(run.ranks, f"./{run.program.name}", *run.values("arg"),
                           flags=run.values("mpiexecarg"))
    return jobs.start(command, cwd=cwd, env=env, **settings)


def bare_outcome(jobs, run, yielding):
    """It is kept for later runs, but a slow test is tried again under a longer limit."""
    path = STORE / "bare" / quote(str(run), safe="")
    if path.exists():
        outcome, limit_s = json.loads(path.read_text())
        if outcome != "is slow" or limit_s >= BARE_LIMIT_S:
            return outcome
    job = start(jobs, run, [yielding], limit_s=BARE_LIMIT_S)
    try:
        outcome = "passes" if run.passed(job.wait(check_segments=False)) else "fails"
    except AssertionError:
        outcome = "is slow"
    job.kill()
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f"draft{os.getpid()}")
    draft.write_text(json.dumps([outcome, BARE_LIMIT_S]))
    draft.replace(path)
    return outcome


@pytest.mark.parametrize("mode", CHECKS)
@pytest.mark.parametrize("name", RUNS)
def test_run(jobs, yielding, name, mode):
    run = RUNS[name]
    expected = EXPECTED[run.program, mode]
    if "unreliable" in expected:
        pytest.skip("it fails now and then without mpiguard")
    build(SUITE / run.program.parent)
    if not (SUITE / run.program).exists():
        pytest.skip("it does not compile")
    if (outcome := bare_outcome(jobs, run, yielding)) != "passes":
        pytest.skip(f"it {outcome} without mpiguard")

    job = start(jobs, run, [LIBRARY, yielding], limit_s=GUARDED_LIMIT_S, check=CHECKS[mode]).wait()
    findings = [finding for folder in job.report_folders() for finding in Report(folder).findings]
    found = {finding.get("check", finding.kind): finding.summary for finding in findings}
    assert run.passed(job), f"it fails only when guarded, with status {job.status}: {found}"
    assert set(found) <= {each.rstrip("?") for each in expected}, f"unexpected findings: {found}"
    assert set(found) >= {each for each in expected if each[-1] != "?"}, "a finding is missing"
    assert expected or "mpiguard:" not in job.output, "a correct job got output"
