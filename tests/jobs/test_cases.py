"""Runs each program of tests/cases on each MPI, and holds the outcome to expected.tsv.

A faulty program passes when the report's first finding has an expected kind, names the culprits
and no innocent rank, and points at each line marked CULPRIT or ORIGIN. A correct one must print OK
and exit 0: with no word or file from mpiguard (`none`), with resolved stalls at most (`slow`), or
with a notice (`repaired`).
"""

import csv
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import MPIS, OPENMPI, ROOT, compile_program, marked_lines, rank_set

CASES = ROOT / "tests/cases"
CORRECT_KINDS = {"none", "slow", "repaired"}
HANG_KINDS = {"deadlock", "stall"}
MOST_SITES = 8


def source_of(case):
    return next(path for path in CASES.iterdir() if path.stem == case["case"])


def parameters():
    with (CASES / "expected.tsv").open() as table:
        cases = list(csv.DictReader(table, delimiter="\t"))
    for case in cases:
        name = f"{case['area']}-{case['case']}"
        named = [library for library in MPIS if library.name in case["how"].split(",")]
        if source_of(case).suffix == ".py":  # Debian builds mpi4py for Open MPI only
            named = [OPENMPI]
        for library in named or MPIS:
            yield pytest.param(case, library, "-O0", id=f"{name}-{library}")
            if case["area"] == "core":
                yield pytest.param(case, library, "-O2", id=f"{name}-{library}-O2",
                                   marks=pytest.mark.slow)


def build(source, library, optimisation):
    own = [compile_program(path, shared=True, name=f"lib{source.stem}.so")
           for path in CASES.glob(f"{source.stem}.lib.c")]
    if source.suffix == ".py":
        if subprocess.run([sys.executable, "-c", "import mpi4py"]).returncode != 0:
            pytest.skip("mpi4py is not installed")
        return ["env", *(f"--chdir={each.path.parent}" for each in own), sys.executable, source]
    layers = CASES.glob(f"{source.stem}.layer.c")
    return [library.compile(source, *layers, *own, flags=[optimisation])]


def options_for(kinds):
    if kinds == {"slow"}:
        return {"timeout": 2, "on_hang": "abort-deadlock"}
    return {"timeout": 2, "on_hang": "abort"} if kinds & HANG_KINDS else {}


def assert_says(case, text):
    for words in set(case["report_says"].split(",")) - {"-"}:
        assert re.search(rf"(?<![a-z0-9]){re.escape(words)}(?!\d)", text, re.I), f"no '{words}'"


def judge_correct(case, job):
    assert (job.status != 0) == ("fails" in case["how"].split(","))
    assert re.search(r"^OK$", job.stdout, re.M)
    if case["kinds"] == "none":
        assert "mpiguard:" not in job.output
        assert not list(job.cwd.glob("*mpiguard*"))
        assert not list(job.report_dir.iterdir())
    if case["kinds"] == "slow" and job.report_folders():
        for finding in job.report.findings:
            assert finding.kind == "stall" and finding.resolved, finding.summary
    assert_says(case, job.output)


def judge_faulty(case, source, job):
    report = job.report
    finding, *others = report.findings
    assert finding.kind in case["kinds"].split(","), finding.summary

    guilty = rank_set(case["culprits"])
    allowed = guilty | rank_set(case["may_add"])
    assert finding.culprits and guilty <= finding.culprits <= allowed, finding.summary
    for other in others:
        assert other.severity != "error" or other.culprits <= allowed, other.summary

    assert len(finding.sites) <= MOST_SITES
    lines = {site.get("line") for site in finding.sites
             if Path(site.get("file", "")).name == source.name and site.ranks & guilty}
    assert {*marked_lines(source, "CULPRIT"), *marked_lines(source, "ORIGIN")} <= lines

    # A file's name is no diagnosis.
    assert_says(case, re.sub(rf"{re.escape(source.stem)}(?!\.dat)", "", report.text))

    # After a SIGKILL the launcher may be gone before anyone can speak.
    assert job.output.count(finding.summary) in ({0, 1} if finding.kind == "killed" else {1})
    if finding.kind in HANG_KINDS and case["area"] != "strict":
        assert job.status != 0


@pytest.mark.parametrize("case, library, optimisation", parameters())
def test_case(jobs, case, library, optimisation):
    source = source_of(case)
    program = build(source, library.require(), optimisation)
    setup = None if case["setup"] == "-" else case["setup"]
    kinds = set(case["kinds"].split(","))
    job = jobs.run(library.launch(case["ranks"], *program, setup=setup), **options_for(kinds))
    if kinds <= CORRECT_KINDS:
        judge_correct(case, job)
    else:
        judge_faulty(case, source, job)
