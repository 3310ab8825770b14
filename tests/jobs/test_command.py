"""The command's help and refusals, `mpiguard options`, and the manual's table of variables."""

import json
import re
import sys

import pytest

from harness import ROOT

VERBS = ["run", "report", "list", "status", "doctor", "options"]


def test_help_lists_the_verbs_and_each_has_its_own(jobs):
    assert re.findall(r"^  (\w+)  ", jobs.mpiguard("--help").stdout, re.M) == VERBS
    for verb in VERBS:
        job = jobs.mpiguard(verb, "--help", timeout="nonsense")
        assert (job.status, job.stderr) == (0, "")
        assert f"mpiguard {verb}" in job.stdout.splitlines()[0]
    assert jobs.mpiguard("help", "run").stdout == jobs.mpiguard("run", "-h").stdout


def test_version(jobs):
    assert re.fullmatch(r"mpiguard \d+\.\d+\.\d+\n", jobs.mpiguard("--version").stdout)


@pytest.mark.parametrize("arguments, advice", [
    ("", "Usage: mpiguard COMMAND"),
    ("repot", "did you mean 'report'?"),
    ("mpirun -n 2 app", "write 'mpiguard run mpirun ...'"),
    ("run", "run needs a command"),
    ("run --timout 5 echo", "did you mean --timeout?"),
    ("run --on_hang=abort echo", "did you mean --on-hang?"),
    ("run --on abort echo", "--on could mean"),
    ("run --timeout", "--timeout needs a value"),
    ("run --dir -- echo", "--dir needs a value"),
    ("run --timeout 5x echo", "--timeout='5x' is not valid"),
    ("run --on-hang abrt echo", "did you mean 'abort'?"),
    ("run -np 4 echo", "no option -n"),
    ("run --suppress nonsense echo", "names no check"),
    ("options --json=yes", "--json takes no value"),
    ("options extra", "takes no argument"),
])
def test_mistakes_are_refused_with_advice(jobs, arguments, advice):
    job = jobs.mpiguard(*arguments.split())
    assert (job.status, job.stdout) == (2, "")
    assert advice in job.stderr


@pytest.mark.parametrize("arguments", ["run echo started", "options", "doctor"])
def test_mistaken_variables_are_refused(jobs, arguments):
    job = jobs.mpiguard(*arguments.split(), timout="2", on_hang="abrt")
    assert job.status == 2 and "started" not in job.stdout
    assert "did you mean MPIGUARD_TIMEOUT?" in job.stderr
    assert "did you mean 'abort'?" in job.stderr


def test_a_job_with_mistaken_variables_warns_once_and_runs(jobs, mpi):
    program = mpi.compile("command/late_rank.c")
    job = jobs.run(mpi.launch(2, program, "/"), timout="2", on_hang="abrt")
    assert job.status == 0
    assert job.stderr.count("MPIGUARD_TIMOUT") == job.stderr.count("'abrt'") == 1


def test_options_shows_defaults_and_current_values(jobs):
    text = jobs.mpiguard("options", timeout="1.5h").stdout
    assert re.search(r"^\* MPIGUARD_TIMEOUT +90m +5m ", text, re.M)
    assert re.search(r"^  MPIGUARD_CHECK +basic +basic ", text, re.M)

    listed = json.loads(jobs.mpiguard("options", "--json", dir='a"\n\udcff').stdout)
    assert [option["current"] for option in listed if option["set"]] == ['a"??']


def test_output_that_cannot_be_written_is_an_error(jobs):
    job = jobs.run(["sh", "-c", '"$0" options >/dev/full', jobs.command], preload=False)
    assert job.status == 2 and "No space left" in job.stderr


def test_the_manual_lists_the_variables_as_they_are(jobs):
    script = ROOT / "scripts/update-docs"
    job = jobs.run([sys.executable, script, "--check", "--command", jobs.command], preload=False)
    assert job.status == 0
