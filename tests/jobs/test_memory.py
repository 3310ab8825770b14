"""The allocator guard, and the explanation of failures for lack of memory."""

import ctypes.util
import platform
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import MPICH, OPENMPI, ROOT, compile_program


def failures(mpi, optimise="-O0"):
    return mpi.compile("memory/failures.c", flags=[optimise, "-w"])


def only_finding(job, kind, world_rank):
    assert job.status != 0
    (finding,) = job.report.findings
    assert (finding.kind, finding.culprits) == (kind, {world_rank})
    return finding


def assert_correct(job):
    assert "OK" in job.stdout
    job.assert_silent()


def preload_after(jobs, library):
    return {"LD_PRELOAD": f"{jobs.library}:{library}"}


@pytest.mark.parametrize("allocator", ["c", "jemalloc", "tcmalloc_minimal"])
def test_family_keeps_its_contract(jobs, any_mpi, allocator):
    library = ctypes.util.find_library(allocator)
    if not library:
        pytest.skip(f"lib{allocator} is not installed")
    app = any_mpi.compile("memory/family.c", flags=["-w", "-fno-builtin"])
    assert_correct(jobs.run(any_mpi.launch(1, app), env=preload_after(jobs, library)))


def test_another_allocator_may_be_preloaded_first(jobs, mpi):
    preload = f"{ctypes.util.find_library('jemalloc')}:{jobs.library}"
    job = jobs.run(mpi.launch(2, mpi.compile("memory/hello.c")), env={"LD_PRELOAD": preload})
    job.assert_silent()


def test_impossible_requests_never_reach_a_faulty_allocator(jobs, mpi):
    app = mpi.compile("memory/family.c", flags=["-w", "-fno-builtin"])
    faulty = compile_program("memory/faulty_allocator.c", shared=True, flags=["-fno-builtin"])
    command = mpi.launch(1, app, setup=f"export LD_PRELOAD=$LD_PRELOAD:{faulty}")
    assert_correct(jobs.run(command))

    unguarded = jobs.run([app], env=preload_after(jobs, faulty), malloc="off", crash="off")
    assert unguarded.status == -signal.SIGSEGV


def test_what_would_succeed_is_not_refused(jobs, any_mpi):
    assert_correct(jobs.run(any_mpi.launch(1, any_mpi.compile("memory/reserve.c"))))


def test_allocation_on_a_fiber_or_a_damaged_stack(jobs, any_mpi):
    flags = ["-O0", "-w", "-fno-builtin", "-fno-omit-frame-pointer"]
    assert_correct(jobs.run([any_mpi.compile("memory/odd_stacks.c", flags=flags)]))


def test_a_process_without_mpi_is_left_alone(jobs):
    assert_correct(jobs.run([compile_program("memory/serial.c")], malloc="abort", mem_limit="1M"))


def test_the_search_for_the_next_allocator_may_itself_allocate(jobs):
    if tuple(map(int, platform.libc_ver()[1].split("."))) < (2, 34):
        pytest.skip("this C library's own dlsym allocates")
    hungry = compile_program("memory/hungry_dlsym.c", shared=True, flags=["-O2", "-fno-builtin"])
    serial = compile_program("memory/serial.c")
    assert_correct(jobs.run([serial], env=preload_after(jobs, hungry)))


@pytest.mark.parametrize("optimise", ["-O0", "-O2"])
def test_unchecked_result_is_blamed_however_late_it_is_used(jobs, any_mpi, optimise):
    app = failures(any_mpi, optimise)
    job = jobs.run(any_mpi.launch(2, app, "unchecked"))
    finding = only_finding(job, "out_of_memory", 1)
    assert finding.site_at(app, "UNCHECKED", 1).role == "origin"
    finding.site_at(app, "USES_NULL", 1)
    assert "3000000000 bytes" in finding.summary and "raise ulimit -v" in job.stderr
    assert f"in unchecked ({app.where('UNCHECKED')}), called from main" in job.report.text
    assert re.search(r"of address space, of which \d+ bytes .* were resident", job.report.text)


@pytest.mark.parametrize("scenario, mark, words", [
    ("data_limit", "DATA_LIMIT", ["3000000000 bytes", "raise ulimit -d"]),
    ("negative_size", "NEGATIVE_SIZE", ["-1294967296", "overflow"]),
    ("null_buffer", "NULL_BUFFER", ["3000000000 bytes", "MPI_Send"]),
    ("thread", "THREAD", ["536870912 bytes", "thread's stack", "raise ulimit -v"]),
    ("map_failed", "MAP_FAILED_USED", ["raise ulimit -v"]),
    ("stack", None, ["for its stack", "raise ulimit -v"]),
])
def test_failure_that_follows_is_out_of_memory(jobs, any_mpi, scenario, mark, words):
    app = failures(any_mpi)
    job = jobs.run(any_mpi.launch(2, app, scenario))
    finding = only_finding(job, "out_of_memory", 1)
    if mark:
        finding.site_at(app, mark, 1)
    assert not [each for each in words if each not in job.report.text]


def test_refusal_before_init(jobs, any_mpi):
    app = failures(any_mpi)
    job = jobs.run(any_mpi.launch(1, app, "before_init"))
    only_finding(job, "out_of_memory", 0).site_at(app, "DATA_LIMIT", 0)


def test_alloc_mem(jobs, mpi):
    app = failures(mpi)
    finding = only_finding(jobs.run(mpi.launch(2, app, "alloc_mem")), "out_of_memory", 1)
    finding.site_at(app, "ALLOC_MEM", 1)
    assert "3000000000 bytes" in finding.summary and "MPI_Alloc_mem" in finding.summary


def test_window_that_cannot_be_mapped(jobs, mpi):
    app = failures(mpi)
    job = jobs.run(mpi.launch(1, app, "window"))
    only_finding(job, "out_of_memory", 0).site_at(app, "WINDOW", 0)
    assert "3000000000 bytes" in job.report.text and "raise ulimit -v" in job.report.text


def test_report_needs_no_room_in_the_rank_and_little_in_the_monitor(jobs, mpi):
    app = failures(mpi)
    job = jobs.run(mpi.launch(2, app, "exhausted", setup="ulimit -v 393216"))
    only_finding(job, "out_of_memory", 1).site_at(app, "EXHAUSTED", 1)
    assert f"{app.where('EXHAUSTED')} holds about" in job.report.text


def test_new_is_traced_to_the_programs_lines(jobs, any_mpi):
    app = any_mpi.compile("memory/vectors.cpp")
    job = jobs.run(any_mpi.launch(1, app))
    finding = only_finding(job, "out_of_memory", 0)
    assert "16777216 bytes" in finding.summary and app.where("REFUSED") in finding.summary
    finding.site_at(app, "KEPT", 0)


@pytest.mark.parametrize("scenario, optimise", [
    ("handled_then_null", "-O0"), ("handled_then_abort", "-O2"),
    ("went_on_then_null", "-O0"), ("went_on_then_null", "-O2"), ("probed_then_null", "-O2"),
])
def test_handled_refusal_is_not_blamed_for_a_crash(jobs, any_mpi, scenario, optimise):
    job = jobs.run(any_mpi.launch(1, failures(any_mpi, optimise), scenario))
    finding = only_finding(job, "crash", 0)
    assert "origin" not in {site.role for site in finding.sites}
    assert "nothing ties that to this failure" in job.report.text


PASSED_OVER = {
    "missing_input": "mpi_error", "bad_count": "mpi_error", "gives_up_anyway": "crash",
    "exits_on_bad_count": "early_exit", "optional_in_helper": "mpi_error",
    "aborts_in_next_stage": "mpi_error", "filled_if_there": "crash", "other_null": "crash",
    "other_null_in_callee": "crash", "aligned_cache": "mpi_error",
}
DIED_OF = ["says_so", "either_of_two", "flag_tested_later", "status_returned", "status_by_pointer",
           "checked_by_helper", "warns_and_uses", "only_rank_0_speaks", "shared_way_out",
           "exits_either_way", "aligned_grid", "returns_from_main"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only its code is read")
@pytest.mark.parametrize("optimise", ["-O0", "-O2"])
@pytest.mark.parametrize("scenario", [*PASSED_OVER, *DIED_OF])
def test_refusal_is_blamed_only_if_it_led_to_the_end(jobs, any_mpi, scenario, optimise):
    job = jobs.run([any_mpi.compile("memory/sequels.c", flags=[optimise, "-w"]), scenario])
    only_finding(job, PASSED_OVER.get(scenario, "out_of_memory"), 0)


@pytest.mark.parametrize("source", ["sequels.f90", "sequels.cpp"])
@pytest.mark.parametrize("scenario, kind", [("cache", "mpi_error"), ("grid", "out_of_memory")])
def test_refusal_that_a_language_reports(jobs, any_mpi, source, scenario, kind):
    only_finding(jobs.run([any_mpi.compile(f"memory/{source}"), scenario]), kind, 0)


@pytest.mark.parametrize("scenario, kind", [("bad_count", "mpi_error"),
                                            ("nothrow", "out_of_memory")])
def test_refusal_whose_exception_was_caught(jobs, any_mpi, scenario, kind):
    only_finding(jobs.run([any_mpi.compile("memory/sequels.cpp"), scenario]), kind, 0)


def test_warn_speaks_at_once_and_changes_nothing(jobs, any_mpi):
    job = jobs.run(any_mpi.launch(2, failures(any_mpi), "handled"), malloc="warn")
    assert job.status == 0 and not job.report_folders()
    (line,) = job.stderr.splitlines()
    assert line.startswith("mpiguard: rank 1 was refused 3000000000 bytes")
    assert "failures+0x" in line and "ulimit -v" in line


@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc_minimal"])
def test_refused_new_is_seen_under_an_allocator_that_has_its_own(jobs, any_mpi, allocator):
    library = ctypes.util.find_library(allocator)
    if not library:
        pytest.skip(f"lib{allocator} is not installed")
    job = jobs.run([any_mpi.compile("memory/sequels.cpp"), "grid"], malloc="warn",
                   env=preload_after(jobs, library))
    assert f"was refused {1 << 60} bytes" in job.stderr
    only_finding(job, "out_of_memory", 0)


def test_abort_ends_the_job_at_a_refusal_that_would_be_handled(jobs, any_mpi):
    app = failures(any_mpi)
    job = jobs.run(any_mpi.launch(2, app, "handled"), malloc="abort")
    only_finding(job, "out_of_memory", 1).site_at(app, "HANDLED", 1)
    assert "MPIGUARD_MALLOC=abort" in job.report.text


def test_off_records_nothing(jobs, any_mpi):
    job = jobs.run(any_mpi.launch(1, failures(any_mpi), "unchecked"), malloc="off")
    only_finding(job, "crash", 0)
    assert "refused" not in job.report.text


def test_budget(jobs, any_mpi):
    app = failures(any_mpi)
    job = jobs.run(any_mpi.launch(2, app, "budget"), mem_limit="200MiB")
    assert "WRONG" not in job.stdout
    only_finding(job, "out_of_memory", 1).site_at(app, "BUDGET", 1)
    assert "raise MPIGUARD_MEM_LIMIT" in job.stderr and "209715200 bytes" in job.report.text


@pytest.mark.parametrize("allocator, ways", [
    ("c", "new"), ("jemalloc", "sdallocx mallocx new"),
    ("tcmalloc_minimal", "tc_malloc tc_free_sized new"),
    (None, "free_sized free_aligned_sized new"),
])
def test_no_function_of_the_allocator_escapes_the_budget(jobs, any_mpi, allocator, ways):
    library = ctypes.util.find_library(allocator) if allocator else compile_program(
        "memory/sized_allocator.c", shared=True, flags=["-fno-builtin"])
    if not library:
        pytest.skip(f"lib{allocator} is not installed")
    job = jobs.run([any_mpi.compile("memory/extras.cpp")], env=preload_after(jobs, library),
                   mem_limit="200MiB")
    job.assert_silent()
    assert "WRONG" not in job.stdout and set(job.stdout.split()) >= set(ways.split())


@pytest.mark.parametrize("order", ["{guard}:{checker}", "{checker}:{guard}"])
def test_glibcs_own_checks_work(jobs, any_mpi, order):
    checker = ctypes.util.find_library("c_malloc_debug")
    if not checker:
        pytest.skip("this C library has no libc_malloc_debug.so")
    app = any_mpi.compile("memory/checked.c", flags=["-w", "-fno-builtin"])
    env = {"LD_PRELOAD": order.format(guard=jobs.library, checker=checker),
           "MALLOC_CHECK_": "3", "MALLOC_PERTURB_": "1"}
    job = jobs.run([app, "overrun"], env=env)
    assert job.status == -signal.SIGABRT and "free(): invalid pointer" in job.stderr

    job = jobs.run([app, "leak"], env={**env, "MALLOC_TRACE": "trace"})
    assert job.status == 0 and "fresh: 0xfe" in job.stdout
    assert re.search(r"^@ \S*/checked:\S* \+ \w+ 0x4d2$", (job.cwd / "trace").read_text(), re.M)


@pytest.mark.parametrize("sanitizer, status", [("address", 77), ("leak", 23)])
def test_leaks_are_not_taken_for_those_of_mpi(jobs, any_mpi, tmp_path, sanitizer, status):
    app = any_mpi.compile("memory/checked.c",
                          flags=["-w", "-fno-builtin", "-DOWN_OPTIONS", f"-fsanitize={sanitizer}"])
    (tmp_path / "known").write_text("leak:libmpi\n")
    job = jobs.run([app, "leak"], env={"LSAN_OPTIONS": f"suppressions={tmp_path / 'known'}"})
    assert job.status == status
    assert "leak of 1234 byte" in job.stderr and "leak of 4321 byte" in job.stderr


def test_killed_rank_shows_its_growth_and_holders(jobs, any_mpi):
    app = failures(any_mpi)
    job = jobs.run(any_mpi.launch(2, app, "leak"))
    finding = only_finding(job, "killed", 1)
    for mark in ("LARGE_LEAK", "SMALL_LEAK", "EARLY_LEAK"):
        finding.site_at(app, mark, 1)
    text = " ".join(job.report.text.split())
    assert f"{app.where('LARGE_LEAK')} holds 125829120 bytes (120.0 MiB) in 30 blocks" in text
    estimate = re.search(rf"{app.where('SMALL_LEAK')} holds about (\d+) MiB in small blocks", text)
    assert 45 <= int(estimate[1]) <= 70
    assert "growing by" in text and "resident size over time" in text


def test_temporaries_do_not_cost_later_blocks_their_stacks(jobs, any_mpi):
    app = any_mpi.compile("memory/below_peak.cpp")
    job = jobs.run(any_mpi.launch(2, app))
    only_finding(job, "killed", 1).site_at(app, "KEPT", 1)
    text = " ".join(job.report.text.split())
    assert int(re.search(rf"{app.where('KEPT')} holds .*? in (\d+) blocks", text)[1]) >= 58


def memory_cgroup_files():
    """Where this process's cgroup keeps its count of kills and its limit."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    if "memory" in groups:
        folder = f"/sys/fs/cgroup/memory{groups['memory']}"
        return folder, f"{folder}/memory.oom_control", f"{folder}/memory.limit_in_bytes"
    folder = f"/sys/fs/cgroup{groups['']}"
    return folder, f"{folder}/memory.events", f"{folder}/memory.max"


def test_kill_with_the_cgroups_evidence_is_out_of_memory(jobs, any_mpi):
    if " /sys/fs/cgroup" not in Path("/proc/self/mounts").read_text():
        pytest.skip("no cgroup is mounted")
    folder, counter, limit = memory_cgroup_files()
    mock = ["unshare", "--map-root-user", "--mount", "sh", "-ec",
            'mount -t tmpfs mock /sys/fs/cgroup; mkdir -p "$1"; echo oom_kill 0 >"$2"; '
            'echo 2147483648 >"$3"; shift 3; exec "$@"', "sh", folder, counter, limit]
    if jobs.run([*mock, "true"], preload=False).status != 0:
        pytest.skip("namespaces are not allowed here")
    app = failures(any_mpi)
    job = jobs.run([*mock, *any_mpi.launch(2, app, "oom_killer")], env={"OOM_COUNTER": counter})
    only_finding(job, "out_of_memory", 1).site_at(app, "OVERSIZED", 1)
    assert "oom_kill count rose by 1" in job.report.text and "2147483648 bytes" in job.report.text


def test_mpi_that_retries_for_ever_is_out_of_memory_and_is_ended(jobs, any_mpi):
    retrying = compile_program("memory/retrying_recv.c", shared=True)
    app = failures(any_mpi)
    job = jobs.run(any_mpi.launch(2, app, "receive"), env=preload_after(jobs, retrying),
                   on_hang="abort-deadlock")
    only_finding(job, "out_of_memory", 1).site_at(app, "RECEIVE", 1)
    assert "ending the job" in job.stderr


def test_hang_that_follows_a_refusal_mentions_it(jobs, any_mpi):
    app = failures(any_mpi)
    report = jobs.start(any_mpi.launch(2, app, "skips_barrier"), timeout=2).wait_for_report()
    assert report.first.kind == "deadlock"
    report.first.site_at(app, "GIVES_UP", 1)
    assert "since it was refused 3000000000 bytes" in report.text


@pytest.mark.parametrize("scenario, call", [
    ("requests", "MPI_Irecv"), ("datatypes", "MPI_Type_vector"),
])
def test_leaked_objects_are_grouped_by_line(jobs, mpi, scenario, call):
    app = failures(mpi)
    job = jobs.run(mpi.launch(1, app, scenario))
    only_finding(job, "out_of_memory", 0).site_at(app, scenario.upper(), 0)
    pattern = rf"has \d{{4,}} {scenario} from {call} at {app.where(scenario.upper())}"
    assert re.search(pattern, job.report.text)


@pytest.mark.parametrize("check, found", [("strict", 500), ("basic", 0)])
def test_blocks_are_indexed_in_strict_mode_only(jobs, any_mpi, check, found):
    app = any_mpi.compile("memory/find_block.c", flags=["-w", f"-I{ROOT / 'src'}"])
    job = jobs.run(any_mpi.launch(1, app), check=check)
    assert f"found {found} of 500" in job.stdout
    job.assert_silent()


@pytest.mark.parametrize("arguments, mark", [
    ("64", "OVERRUN_BLOCK"), ("1048576", "OVERRUN_BLOCK"), ("64 aligned", "OVERRUN_ALIGNED"),
])
def test_address_sanitizer_still_names_the_allocation(jobs, any_mpi, arguments, mark):
    app = any_mpi.compile("memory/overrun.c", flags=["-fsanitize=address"])
    job = jobs.run(any_mpi.launch(1, app, *arguments.split()))
    assert "heap-buffer-overflow" in job.stderr and app.where(mark) in job.stderr


@pytest.mark.slow
def test_valgrind_still_names_the_allocation(jobs, any_mpi):
    if not shutil.which("valgrind"):
        pytest.skip("valgrind is not installed")
    app = any_mpi.compile("memory/overrun.c")
    job = jobs.run(any_mpi.launch(1, "valgrind", "-q", app, "1048576"), limit_s=300)
    assert "Invalid read of size 1" in job.stderr and app.where("OVERRUN_BLOCK") in job.stderr


@pytest.mark.slow
def test_hello_starts_under_every_limit_at_which_it_starts_unguarded(jobs, mpi):
    app = mpi.compile("memory/hello.c")

    def starts(limit_mib, preload):
        command = mpi.launch(2, app, setup=f"ulimit -v {limit_mib * 1024}")
        job = jobs.run(command, preload=preload)
        return job.status == 0 and job.stdout.count("OK") == 2 and "mpiguard:" not in job.output

    limits_mib = range({OPENMPI: 224, MPICH: 112}[mpi], 1024 + 1, 16)
    failed_mib = [limit for limit in limits_mib if not starts(limit, True)]
    assert len(failed_mib) < len(limits_mib) // 2
    assert not [limit for limit in failed_mib if starts(limit, False)]
