"""AArch64, with and without pointer authentication. scripts/test-vm runs this."""

import re
import signal

import pytest

from harness import PROGRAMS, aarch64, marked_line
from harness.aarch64 import MPICH, OPENMPI
from test_memory import DIED_OF, PASSED_OVER
from test_recorder import RECORD_HEADERS, assert_all_ok


@pytest.fixture(scope="class")
def guest(request, tmp_path_factory):
    aarch64.cross_build()
    with aarch64.boot(request.cls.machine, tmp_path_factory.mktemp("guest")) as booted:
        yield booted


@pytest.fixture
def mpi(request):
    return request.param


def pytest_generate_tests(metafunc):
    if "mpi" in metafunc.fixturenames:
        metafunc.parametrize("mpi", metafunc.cls.mpis, ids=str, indirect=True)


def tree_of(job):
    return job.report.text.partition("Stacks of all threads")[2].partition("\n\n")[0]


def assert_shows(tree, app, *calls):
    """The stack tree has these functions at their marked lines."""
    for function, mark in calls:
        assert re.search(rf"\b{function} .*{app.where(mark)}\b", tree), tree


class OnEachProcessor:
    def test_only_one_processor_signs_return_addresses(self, guest):
        assert ("paca" in guest.run(["cat", "/proc/cpuinfo"]).stdout.split()) == guest.signs

    @pytest.mark.parametrize("check", ["default", "strict"])
    @pytest.mark.parametrize("source", ["strict/correct.c", "../cases/ok_fortran_sentinels.f90"],
                             ids=["c", "fortran"])
    def test_a_correct_job_is_unchanged(self, guest, mpi, source, check):
        command = mpi.launch(2, mpi.compile(source, flags=["-O2", "-w"]))
        job = guest.run(command, **({"check": check} if check == "strict" else {}))
        job.assert_silent()
        assert job.stdout.split() == ["OK"]

    def test_a_deadlock_is_proven_among_threads(self, guest, mpi):
        app = mpi.compile("threads/cycle.c", flags=["-fopenmp"])
        job = guest.run(mpi.launch(2, app, "mutex", "join", "pool"), on_hang="abort")
        finding = job.report.first
        assert (finding.kind, finding.culprits) == ("deadlock", {0, 1})
        finding.site_at(app, "RECEIVE", world_rank=1)
        finding.site_at(app, "MUTEX", world_rank=0)

    def test_a_call_that_a_rank_has_skipped_is_traced_to_its_caller(self, guest, mpi):
        app = mpi.compile("callers/helpers.c", flags=["-O2"])
        job = guest.run(mpi.launch(3, app, "skipped", 1, 45), on_hang="abort")
        finding = job.report.first
        assert (finding.kind, finding.culprits) == ("deadlock", {1})
        assert finding.site_at(app, "SKIPPED", world_rank=1).role == "origin"
        waiting = finding.site_at(app, "HELPER", world_rank=0)
        assert waiting.callers[-1]["function"] == "main"
        assert_shows(tree_of(job), app, ("reduce", "HELPER"))

    def test_a_crash_has_its_whole_stack(self, guest, mpi):
        app = mpi.compile("crash/faults.c")
        job = guest.run(mpi.launch(2, app, "null_pointer"))
        finding = job.report.first
        assert (finding.kind, finding.culprits, finding.victims) == ("crash", {1}, {0})
        assert "null pointer" in finding.summary and "wrote to address 0x8" in job.report.text
        assert finding.site_at(app, "null_pointer_LINE").callers[-1]["function"] == "main"
        assert_shows(tree_of(job), app,
                     ("null_pointer", "null_pointer_LINE"))

    def test_a_stack_overflow(self, guest, mpi):
        app = mpi.compile("crash/faults.c")
        finding = guest.run(mpi.launch(1, app, "recursion")).report.first
        assert finding.kind == "crash" and "stack overflow" in finding.summary
        finding.site_at(app, "recursion_LINE")

    @pytest.mark.parametrize("level, sampling", [("-O0", "allowed"), ("-O2", "denied")])
    def test_taking_stacks_finds_each_line_and_ends_no_wait(self, guest, level, sampling):
        app = MPICH.compile("aarch64/waits.c", flags=[level])
        deny = [MPICH.compile("safety/deny.c"), "perf"] if sampling == "denied" else []
        job = guest.run([app], meanwhile=f"""
            until grep -q ready stdout; do sleep 1; done
            for round in 1 2; do
                {" ".join(map(str, deny))} mpiguard status --stacks >stacks
            done
            touch gate""")
        job.assert_silent()
        tree = (job.folder / "stacks").read_text()
        assert_shows(tree, app, ("wait_long", "EPOLL"), ("wait_for_signal", "SIGNAL"),
                     ("update", "LOCK"), ("lock_in_helper", "UPDATE"), ("lock_directly", "SHARE"),
                     ("lock_ambiguously", "TWICE"), ("read_clock", "CLOCK"))
        assert app.where("NOT_YET") not in tree

    def test_handlers_have_the_stacks_and_masks_that_they_have_unguarded(self, guest):
        command = [MPICH.compile("crash/ok_handler_stacks.c")]
        job = guest.run(command)
        job.assert_silent()
        assert "alternate stack" in job.stdout
        assert job.stdout == guest.run(command, preload=False).stdout


class TestPlain(OnEachProcessor):
    machine, mpis = aarch64.PLAIN, [MPICH]


class TestSigning(OnEachProcessor):
    machine, mpis = aarch64.SIGNING, [OPENMPI, MPICH]

    def test_a_crash_in_code_without_tables_has_its_whole_stack(self, guest):
        app = MPICH.compile("aarch64/bad_clock.c")
        job = guest.run([app])
        assert job.report.first.site_at(app, "CLOCK").callers[0]["line"] == app.line("MAIN")
        assert_shows(tree_of(job), app, ("read_clock", "CLOCK"), ("main", "MAIN"))

    @pytest.mark.parametrize("scenario, mark, number, words", [
        ("null_function", None, signal.SIGSEGV, "jumped to address 0x0"),
        ("assertion", None, signal.SIGABRT, "failed assertion"),
        ("broken_socket", None, signal.SIGPIPE, "descriptor 77 (socket:"),
        ("thread_overflow", "recursion", signal.SIGSEGV, "stack overflow"),
    ])
    def test_other_signals(self, guest, scenario, mark, number, words):
        app = MPICH.compile("crash/faults.c")
        job = guest.run([app, scenario])
        assert job.status == 128 + number and words in job.report.text
        job.report.first.site_at(app, f"{mark or scenario}_LINE")

    @pytest.mark.parametrize("level", ["-O0", "-O2"])
    def test_a_recorded_path_is_the_backtrace_of_its_call(self, guest, level):
        app = MPICH.compile("recorder/call_paths.c", flags=[*RECORD_HEADERS, level, "-rdynamic"])
        plugins = [MPICH.compile("recorder/path_plugin.c", shared=True, flags=["-O2", *flags])
                   for flags in (["-DROOM=1000"], ["-DROOM=2000"],
                                 ["-DROOM=8", "-g0", "-fno-asynchronous-unwind-tables",
                                  "-fno-unwind-tables"])]
        assert_all_ok(guest.run([app, *plugins]), 1)

    @pytest.mark.parametrize("sources, flags, arguments", [
        (["recorder/callbacks.cc", "recorder/expect.c"], ["-O2"], []),
        (["recorder/repeat_interrupted.c"], [], ["callback"]),
        (["bindings/counted_once.F90", "recorder/expect.c"], ["-DBINDING=2"], []),
    ], ids=["callbacks", "fast_wrappers", "mpi_f08"])
    def test_the_record_follows_the_program(self, guest, mpi, sources, flags, arguments):
        app = mpi.compile(*sources, flags=[*RECORD_HEADERS, *flags])
        assert_all_ok(guest.run(mpi.launch(1, app, *arguments)), 1)

    def test_strict_mode_knows_declared_buffers(self, guest):
        app = MPICH.compile("strict/declared.c", flags=["-w"])
        job = guest.run(MPICH.launch(2, app, "overruns"), check="strict")
        assert "16 bytes past the variable 'edge' of 32 bytes" in job.report.text

    def test_a_dump_is_noticed(self, guest):
        """With the stand-in for CRIU. A kill that is not taken for a dump gets a verdict."""
        app, dump = MPICH.compile("checkpoint/phases.c"), MPICH.compile("checkpoint/fake_dump.c")
        job = guest.run(MPICH.launch(2, app), meanwhile=f"""
            until [ -e ready ]; do sleep 1; done
            {dump} kill $(/busybox pidof phases)""")
        assert job.status not in (0, 124)
        assert "mpiguard:" not in job.output and not job.report_folders()

    def test_python_ranks_are_shown_at_their_lines(self, guest):
        script = PROGRAMS / "threads/cycle.py"
        job = guest.run(OPENMPI.launch(2, "python3", script), on_hang="abort")
        assert job.report.first.kind == "deadlock"
        line = marked_line(script, "COMM_WORLD.recv")
        assert (str(script), line) in {(site.file, site.line) for site in job.report.first.sites}
        stacks = tree_of(job)
        assert f"cycle.py:{line}" in stacks

    @pytest.mark.parametrize("level", ["-O0", "-O2"])
    def test_a_refusal_that_was_never_tested_is_blamed_later(self, guest, level):
        app = MPICH.compile("memory/failures.c", flags=[level, "-w"])
        finding = guest.run([app, "unchecked"]).report.first
        assert finding.kind == "out_of_memory"
        assert finding.site_at(app, "UNCHECKED").role == "origin"

    @pytest.mark.parametrize("level", ["-O0", "-O2"])
    @pytest.mark.parametrize("scenario", [*PASSED_OVER, *DIED_OF])
    def test_a_refusal_is_blamed_only_if_it_led_to_the_end(self, guest, scenario, level):
        job = guest.run([MPICH.compile("memory/sequels.c", flags=[level, "-w"]), scenario])
        assert job.report.first.kind == PASSED_OVER.get(scenario, "out_of_memory")
