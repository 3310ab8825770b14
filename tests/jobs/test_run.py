"""`mpiguard run`: what the command sees, and what its caller sees."""

import json
import os
import shutil
import signal
import sys

import pytest

from harness import BUILD, ROOT, compile_program, wait_until

ON_A_TERMINAL = """
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], sys.argv[1:])
seen = b""
for awaited, act in [(b"ready", lambda: os.write(terminal, b"\\x03")),
                     (b"signal 2", lambda: os.kill(pid, 15)), (b"signal 15", lambda: None)]:
    while awaited not in seen:
        seen += os.read(terminal, 1000)
    act()
os.waitpid(pid, 0)
print(seen.decode())
"""


def environment_of(job):
    assert job.status == 0
    return dict(line.split("=", 1) for line in job.stdout.split("\0") if line)


def test_each_variable_has_a_flag_that_overrides_it(jobs):
    options = json.loads(jobs.mpiguard("options", "--json").stdout)
    wanted = {option["variable"]: (option["values"] or ["/tmp"])[-1] for option in options}
    wanted["MPIGUARD_SUPPRESS"] = ""
    flags = [f"{option['flag']}={wanted[option['variable']]}" for option in options]
    job = jobs.mpiguard("run", *flags, "env", "-0", timeout="nonsense", suppress="nonsense")
    assert wanted.items() <= environment_of(job).items()


def test_the_commands_own_flags_are_left_alone(jobs):
    job = jobs.mpiguard("run", "--timeout", "9", "printf", "[%s]", "--help", "--", "a b")
    assert job.stdout == "[--help][--][a b]"


def test_a_relative_folder_is_anchored_and_other_preloads_are_kept(jobs):
    job = jobs.mpiguard("run", "--dir", "out", "env", "-0",
                        env={"LD_PRELOAD": f"libm.so.6 {jobs.library}"})
    environment = environment_of(job)
    assert environment["MPIGUARD_DIR"] == str(job.cwd / "out")
    assert environment["LD_PRELOAD"] == f"{jobs.library}:libm.so.6"


@pytest.mark.parametrize("command, status", [
    (["sh", "-c", "exit 42"], 42),
    (["sh", "-c", "kill -USR1 $$"], -signal.SIGUSR1),
    (["no-such-launcher"], 127),
    (["/dev/null"], 126),
])
def test_the_status_is_the_commands(jobs, command, status):
    assert jobs.mpiguard("run", "--", *command).status == status


def test_signals_are_passed_on(jobs):
    job = jobs.start([jobs.command, "run", compile_program("command/signals.c")], preload=False)
    job.wait_for_output("ready")
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        job.signal(number)
        job.wait_for_output(f"^signal {int(number)}$")
    assert job.terminate().status == 7


def test_killing_it_ends_the_command(jobs):
    job = jobs.start([jobs.command, "run", compile_program("command/signals.c")], preload=False)
    job.wait_for_output("ready")
    job.signal(signal.SIGKILL)
    assert "signal 15" in job.wait().stdout


def test_ctrl_c_arrives_once(jobs):
    program = compile_program("command/signals.c")
    job = jobs.run([sys.executable, "-c", ON_A_TERMINAL, jobs.command, "run", program],
                   preload=False)
    assert job.stdout.count("signal 2") == 1


def test_a_healthy_job_is_left_alone(jobs, mpi):
    program = mpi.compile("command/late_rank.c")
    jobs.mpiguard("run", "--", *mpi.launch(2, program, "/"), dir=None).assert_silent()


def test_an_error_fails_a_script_that_ignores_it(jobs, any_mpi):
    """The faulty job runs in another folder, and a healthy one follows it."""
    faulty, healthy = [" ".join(map(str, any_mpi.launch(2, *program))) for program in (
        [any_mpi.compile(ROOT / "examples/crash.c")],
        [any_mpi.compile("command/late_rank.c"), "/"])]
    job = jobs.mpiguard("run", "sh", "-c", f"mkdir sub; cd sub; {faulty}; {healthy}", dir=None)
    assert job.status == 1 and "an error was found" in job.stderr
    assert os.listdir(job.cwd) == ["sub"]


def test_strict_mode_fails_a_job_that_exits_with_zero(jobs, mpi):
    program = mpi.compile(ROOT / "tests/cases/send_buffer_changed.c")
    job = jobs.mpiguard("run", "--check", "strict", "--", *mpi.launch(2, program))
    assert job.status == 1 and job.report.first.kind == "usage"


def test_a_stall_that_clears_is_no_failure(jobs, any_mpi):
    release = jobs.folder / "release"
    launch = any_mpi.launch(2, any_mpi.compile("command/late_rank.c"), release)
    job = jobs.start([jobs.command, "run", "--timeout", "1", "--", *launch], preload=False)
    assert job.wait_for_report().first.kind == "stall"
    release.touch()
    assert job.wait().status == 0


def test_it_waits_for_the_report_of_a_job_without_a_launcher(jobs, any_mpi):
    job = jobs.start([jobs.command, "run", any_mpi.compile(ROOT / "examples/crash.c")],
                     preload=False)
    wait_until(lambda: job.status is not None, "the command to end")
    assert job.status == -signal.SIGSEGV
    assert job.report.first.kind == "crash" and job.monitor_pids() == []


def test_it_works_through_a_link_to_a_path_with_spaces(jobs, mpi):
    prefix = jobs.folder / "my tools"
    for part in ("bin", "lib"):
        shutil.copytree(BUILD / part, prefix / part)
    link = jobs.folder / "mpiguard"
    link.symlink_to(prefix / "bin/mpiguard")
    launch = mpi.launch(2, mpi.compile(ROOT / "examples/crash.c"))
    job = jobs.run([link, "run", "--", *launch], preload=False)
    assert job.report.first.culprits == {1} and "ld.so" not in job.stderr


def test_it_refuses_to_run_unguarded(jobs):
    job = jobs.run([jobs.copy_in(jobs.command), "run", "echo", "started"], preload=False)
    assert (job.status, job.stdout) == (2, "") and "libmpiguard.so" in job.stderr
