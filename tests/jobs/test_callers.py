"""Reports name the program's own lines, although every call goes through one helper."""

import pytest

from harness import LIBRARY, PROGRAMS, marked_line, sanitizers


def run(jobs, mpi, scenario, faulty, level="-O2", **settings):
    app = mpi.compile("callers/helpers.c", flags=[level])
    steps = 2500 if str(mpi) == "openmpi" else 45  # MPICH spins, which is slow on few cores
    command = mpi.launch(3, app, scenario, str(faulty), str(steps))
    return app, jobs.run(command, on_hang="abort", **settings)


def caller_lines(place):
    return [frame["line"] for frame in place["callers"]]


@pytest.mark.parametrize("scenario, faulty, mark, function, level", [
    ("extra", 1, "EXTRA", "debug_norm", "-O2"),
    ("skipped", 1, "SKIPPED", "total_mass", "-O2"),
    ("roles", 0, "COMMANDS_EXTRA", "debug_norm", "-O2"),
    pytest.param("master", 2, "WORKERS_EXTRA", "debug_norm", "-O0", marks=pytest.mark.slow),
    pytest.param("master", 0, "WORKERS_EXTRA", "debug_norm", "-O2", marks=pytest.mark.slow),
])
def test_an_old_fault_is_traced_to_its_caller(jobs, mpi, scenario, faulty, mark, function, level):
    app, job = run(jobs, mpi, scenario, faulty, level)
    finding = job.report.first
    assert (finding.kind, finding.culprits) == ("deadlock", {faulty})
    origin = finding.site_at(app, mark, world_rank=faulty)
    assert origin.role == "origin" and origin.callees[0]["function"] == function
    assert job.stderr.count(f"via {function} from {app.where(mark)}") == 1
    assert "through" not in job.stderr, "a row repeats the note"
    waiting = next(site for site in finding.sites if site.state.startswith("in MPI_Allreduce"))
    assert waiting.line == app.line("HELPER") and waiting.callers[-1]["function"] == "main"


@pytest.mark.parametrize("order, flags", [
    ("before", []),
    pytest.param("after", [], marks=pytest.mark.slow),
    pytest.param("before", ["-DSYNCHRONIZES"], marks=pytest.mark.slow),
])
def test_paths_lead_through_another_tool(jobs, mpi, order, flags):
    app = mpi.compile("callers/helpers.c", flags=["-O2"])
    tools = [mpi.compile("callers/tool.c", shared=True, flags=["-O2", *flags]), LIBRARY]
    preload = "LD_PRELOAD=" + sanitizers.preload(*(tools if order == "before" else tools[::-1]))
    job = jobs.run(mpi.launch(3, "env", preload, app, "extra", "1", "20"), on_hang="abort",
                   preload=False)
    assert job.report.first.culprits == {1}
    job.report.first.site_at(app, "HELPER", world_rank=1)
    assert f"via debug_norm from {app.where('EXTRA')}" in job.stderr
    assert "tool.c" not in job.stderr and "skipped" not in job.stderr


@pytest.mark.parametrize("level", ["-O2", pytest.param("-O0", marks=pytest.mark.slow)])
def test_a_route_names_no_function_of_the_standard_library(jobs, any_mpi, level):
    app = any_mpi.compile("callers/hooks.cc", flags=[level])
    job = jobs.run(any_mpi.launch(3, app), on_hang="abort")
    assert job.report.first.culprits == {1}
    assert f"via Solver::log from {app.where('HOOK')}" in job.stderr and "std::" not in job.stderr


@pytest.mark.slow
def test_copies_of_a_call_are_no_extra_call(jobs, mpi):
    app = mpi.compile("callers/copied.f90", flags=["-O2"])
    job = jobs.run(mpi.launch(3, app), on_hang="abort")
    assert job.report.first.culprits == {2}
    assert f"via physics::courant from {app.where('SKIPS')}" in job.stderr
    assert "extra" not in job.stderr


def test_an_extra_call_is_traced_on_the_private_communicator_of_mpi4py(jobs, openmpi):
    pytest.importorskip("mpi4py")
    script = PROGRAMS / "callers/objects.py"
    job = jobs.run(openmpi.launch(3, "/usr/bin/python3", script), on_hang="abort")
    assert job.report.first.culprits == {1}
    assert f"via check from objects.py:{marked_line(script, 'EXTRA')}" in job.stderr


def test_different_paths_are_no_fault(jobs, mpi):
    run(jobs, mpi, "master", -1)[1].assert_silent()


def test_a_mismatch_shows_the_callers_that_differ(jobs, any_mpi):
    app, job = run(jobs, any_mpi, "mismatch", 2)
    few, many = job.report.first.sites
    assert few.line == many.line == app.line("HELPER")
    assert (caller_lines(few)[0], caller_lines(many)[0]) == (app.line("MAXIMUM"), app.line("MASS"))
    assert f"from {app.where('MAXIMUM')}" in job.stderr and "via total_mass" in job.stderr
    assert caller_lines(many)[1] == app.line("TAIL_CALL")


def test_a_request_and_a_communicator_have_their_callers(jobs, any_mpi):
    app, job = run(jobs, any_mpi, "pending", 2)
    posted = job.report.first.site_at(app, "POST", world_rank=2)
    assert caller_lines(posted)[0] == caller_lines(job.report.messages[0])[0] \
        == app.line("NEVER_SENT")
    meaning = (f"ranks 0,2, made by MPI_Comm_split at {app.where('SPLIT')} "
               f"from {app.where('MAKE_GRID')}")
    assert job.report.labels == {"comm 1": f"{meaning} (pending)"}
    assert "on comm 1" in job.report.first.summary and job.stderr.count(meaning) == 1


def test_paths_survive_a_kill(jobs, any_mpi):
    app, job = run(jobs, any_mpi, "killed", 1)
    last_seen = job.report.first.site_at(app, "HELPER", world_rank=1)
    assert caller_lines(last_seen)[:2] == [app.line("MASS"), app.line("BEFORE_KILL")]


def test_a_rule_silences_only_the_paths_through_its_function(jobs, any_mpi):
    app, job = run(jobs, any_mpi, "strict", 1, check="strict", suppress="invalid-tag@vendor_code")
    (finding,) = job.report.findings
    assert finding.culprits == {1}
    assert caller_lines(finding.site_at(app, "BAD_TAG"))[0] == app.line("OWN_MISUSE")


def test_a_rule_matches_the_callers_of_the_other_rank(jobs, any_mpi):
    app, job = run(jobs, any_mpi, "peers", 1, check="strict", suppress="all@vendor_*")
    (finding,) = job.report.findings
    assert "with tag 2" in finding.summary
    finding.site_at(app, "PUT", world_rank=1)
