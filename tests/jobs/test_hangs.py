"""Every kind of hang and mismatch as a real job, each beside a correct look-alike.

The default run gives each scenario to one MPI, in turns; the slow run gives it to the other.
"""

import shutil
import subprocess
from typing import NamedTuple

import pytest

from harness import MPICH, MPIS, OPENMPI, Report

# Open MPI 4 lacks the first two, and MPICH catches the others itself.
ONLY_WITH = {"partitioned": MPICH, "persistent_collective": MPICH,
             "bytes": OPENMPI, "old_size": OPENMPI}

# Open MPI's shared-memory transport does not reach spawned processes.
OVER_LOOPBACK = ["--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo"]


class Case(NamedTuple):
    source: str
    name: str
    kind: str
    culprits: set
    says: str
    mark: str = ""  # the line that must be among the sites; by default the name in capitals


HANGS = [
    Case("messages", "ssend_cycle", "deadlock", {0, 1, 2}, "cycle of sends"),
    Case("messages", "receive_cycle", "deadlock", {0, 1}, "cycle of receives"),
    Case("messages", "buffered_send", "deadlock", {0, 1}, "rank 1 to receive its message"),
    Case("messages", "hidden_bsend", "deadlock", {0, 2}, "rank 2 to receive its message"),
    Case("messages", "sendrecv_tag", "deadlock", {0, 1},
         "rank 0 sent tag 7; rank 1 waits for tag 8"),
    Case("messages", "probe_comm", "deadlock", {0, 1},
         'on MPI_COMM_WORLD; rank 1 waits for it on communicator "halo"'),
    Case("messages", "matched_probe", "deadlock", {0, 1}, "but rank 0 is in MPI_Finalize"),
    Case("messages", "wrong_source", "deadlock", {0, 1},
         "rank 2 sent tag 6; rank 0 waits for it from rank 1"),
    Case("messages", "wildcard", "deadlock", {0}, "from any rank with any tag"),
    Case("messages", "wildcard_requests", "deadlock", {0, 2}, "rank 2 may be the other end"),
    Case("messages", "waitany", "deadlock", {0, 1, 2}, "MPI_Waitany", "ONE_OF_TWO"),
    Case("messages", "waitsome", "deadlock", {0, 1, 2}, "MPI_Waitsome", "ONE_OF_TWO"),
    Case("messages", "unreceived_isend", "deadlock", {1, 2}, "only while MPI buffers"),
    Case("messages", "persistent", "deadlock", {0, 1}, "MPI_Recv_init"),
    Case("messages", "cancelled", "deadlock", {0, 1}, "tag 14"),
    Case("messages", "partitioned", "deadlock", {0}, "MPI_Pready"),
    Case("messages", "testany", "stall", {0, 1}, "polling with MPI_Testany", "POLLED"),
    Case("messages", "testsome", "stall", {0, 1}, "polling with MPI_Testsome", "POLLED"),
    Case("messages", "testall", "stall", {0, 1}, "polling with MPI_Testall", "POLLED"),
    Case("messages", "iprobe", "stall", {0, 1}, "polling with MPI_Iprobe", "NOT_SENT"),
    Case("messages", "stuck_pair", "deadlock", {1, 2}, "cycle of sends"),
    Case("messages", "repeated_halo", "deadlock", {1, 2}, "but rank 1 is in MPI_Finalize"),
    Case("collectives", "nonblocking", "deadlock", {2}, "missing from MPI_Ibarrier #1"),
    Case("collectives", "persistent_collective", "deadlock", {1},
         "missing from start #1 of MPI_Allreduce_init"),
    Case("collectives", "neighbourhood", "deadlock", {2}, "missing from MPI_Neighbor_allgather"),
    Case("collectives", "gather_skipped", "deadlock", {1}, "missing from MPI_Gather #1"),
    Case("collectives", "own_root", "deadlock", {0, 1, 2}, "neither side is in the majority"),
    Case("collectives", "intercomm", "deadlock", {1}, "is an intercommunicator between"),
    Case("collectives", "leaders_tag", "deadlock", {0, 2}, "to lead the other", "JOIN_HALVES"),
    Case("collectives", "constructors", "deadlock", {0}, "made by MPI_Comm_split_type"),
    Case("collectives", "split_skipped", "deadlock", {0}, "missing from MPI_Comm_split #1"),
    Case("collectives", "group_skipped", "deadlock", {2}, "missing from MPI_Comm_create_group"),
    Case("collectives", "straggler", "deadlock", {0}, "rank 0 is missing from MPI_Barrier #1"),
    Case("collectives", "file_view", "deadlock", {1}, 'on file "field.dat"'),
    Case("collectives", "fence", "deadlock", {2}, 'MPI_Win_fence #2 on window "counters"'),
    Case("collectives", "never_posted", "deadlock", {0, 1}, "to call MPI_Win_post", "WIN_START"),
    Case("collectives", "never_completed", "deadlock", {0, 1}, "to call MPI_Win_complete",
         "WIN_WAIT"),
    Case("collectives", "lock_all", "stall", {1, 2}, "rank 2 has taken and not released a lock"),
    Case("collectives", "callback", "deadlock", {1}, "missing from MPI_Barrier #1"),
    Case("collectives", "old_extra_call", "deadlock", {2}, "differed in MPI_Allreduce #6"),
    Case("threads", "other_call", "deadlock", {1}, "missing from MPI_Allreduce #1"),
    Case("threads", "peer_finalized", "deadlock", {0, 2}, "but rank 2 is in MPI_Finalize"),
    Case("threads", "listeners", "stall", {2}, "missing from MPI_Barrier #1"),
    Case("mismatches", "while_running", "mismatch", {1}, "passes MPI_PROD to MPI_Reduce #5"),
]

MISMATCHES = [
    Case("mismatches", "reduction", "mismatch", {2}, "passes MPI_MIN to MPI_Allreduce #4"),
    Case("mismatches", "root", "mismatch", {1}, "passes root 1 to MPI_Bcast #1"),
    Case("mismatches", "datatype", "mismatch", {1}, "2 MPI_FLOAT"),
    Case("mismatches", "bytes", "mismatch", {2}, "passes 12 bytes"),
    Case("mismatches", "old_size", "mismatch", {2}, "the amount of data in an earlier MPI_Bcast"),
    Case("mismatches", "pairwise", "mismatch", {0, 1}, "expects in MPI_Gatherv #1 on"),
    Case("mismatches", "root_alone", "mismatch", {0}, "ranks 1-2 finished without calling it"),
    Case("mismatches", "repeated_turn", "mismatch", {1}, "passes MPI_MAX to MPI_Allreduce #21"),
]


def in_turns(items, name=str, slow=()):
    """Each item with both MPIs, of which one is left to the slow run; both, if named in `slow`."""
    params = []
    for number, item in enumerate(items):
        usual = ONLY_WITH.get(name(item), MPIS[number % 2])
        for mpi in [usual] if name(item) in ONLY_WITH else MPIS:
            marks = [] if mpi is usual and name(item) not in slow else [pytest.mark.slow]
            params.append(pytest.param(item, mpi, id=f"{name(item)}-{mpi}", marks=marks))
    return params


def build(mpi, source):
    return mpi.require().compile(f"hangs/{source}.c")


def judge(case, app, report):
    finding = report.first
    assert (finding.kind, finding.culprits) == (case.kind, case.culprits), finding.summary
    assert case.says in report.text
    assert len(report.findings) == 1
    finding.site_at(app, case.mark or case.name.upper())


def until_reported(job):
    """Waits for report.txt too."""
    job.wait_for_output("full report in")
    return job.wait_for_report()


@pytest.mark.parametrize("case, library", in_turns(
    HANGS, lambda case: case.name,
    slow={"testsome", "testall", "waitsome", "wrong_source", "straggler"}))
def test_a_hang_is_traced_to_its_root(jobs, case, library):
    app = build(library, case.source)
    timeout = 2.5 if case.kind == "stall" else "off"
    job = jobs.start(library.launch(3, app, "guilty", case.name), timeout=timeout, limit_s=30)
    judge(case, app, until_reported(job))


@pytest.mark.parametrize("case, library", in_turns(MISMATCHES, lambda case: case.name))
def test_a_mismatch_is_reported_though_the_job_ends_well(jobs, case, library):
    app = build(library, case.source)
    job = jobs.run(library.launch(3, app, "guilty", case.name))
    assert job.status == 0
    judge(case, app, job.report)


def run_look_alikes(jobs, mpi, source, names, **settings):
    job = jobs.run(mpi.launch(3, build(mpi, source), "correct", *names), limit_s=120, **settings)
    job.assert_silent()
    assert all(f"done {name}\n" in job.stdout for name in names)


def look_alikes(mpi, source):
    return [case.name for case in HANGS + MISMATCHES
            if case.source == source
            and (mpi is MPICH or ONLY_WITH.get(case.name) is not MPICH)]


# One of each mechanism; every look-alike takes a second and a half.
SAMPLE = {"messages": ["ssend_cycle", "wildcard", "waitany", "unreceived_isend", "testall"],
          "collectives": ["gather_skipped", "intercomm", "constructors", "lock_all"],
          "threads": ["other_call"]}


@pytest.mark.parametrize("source", SAMPLE)
def test_a_sample_of_the_look_alikes_stays_silent(jobs, any_mpi, source):
    run_look_alikes(jobs, any_mpi, source, SAMPLE[source], on_hang="abort-deadlock")


@pytest.mark.slow
@pytest.mark.parametrize("source", SAMPLE)
def test_all_look_alikes_stay_silent(jobs, mpi, source):
    run_look_alikes(jobs, mpi, source, look_alikes(mpi, source), on_hang="abort-deadlock")


def test_arguments_that_may_differ_are_no_mismatch(jobs, mpi):
    run_look_alikes(jobs, mpi, "mismatches", look_alikes(mpi, "mismatches") + ["packed"])


@pytest.mark.parametrize("name", ["hidden_bsend", "undriven_bsend"])
def test_a_detach_that_waits_for_a_late_rank_is_no_deadlock(jobs, mpi, name):
    run_look_alikes(jobs, mpi, "messages", [name], on_hang="abort-deadlock")


@pytest.mark.parametrize("check", ["basic", "strict"])
def test_a_file_access_at_an_offset_matches_one_at_the_pointer(jobs, mpi, check):
    run_look_alikes(jobs, mpi, "collectives", ["file_offsets"], check=check)


def test_a_collective_read_does_not_match_a_write(jobs, mpi):
    app = build(mpi, "collectives")
    report = until_reported(jobs.start(mpi.launch(3, app, "guilty", "file_offsets")))
    assert report.first.culprits == {2}
    report.first.site_at(app, "FILE_OFFSETS", world_rank=2)


def test_waiting_for_a_rank_that_makes_progress_is_no_stall(jobs, any_mpi):
    run_look_alikes(jobs, any_mpi, "messages", ["stuck_pair"], timeout=1.5)


def test_the_report_lists_the_message_queues(jobs, any_mpi):
    app = build(any_mpi, "messages")
    report = until_reported(jobs.start(any_mpi.launch(3, app, "guilty", "sendrecv_tag")))
    rows = {(row["state"], row["rank"], row["peer"], row["tag"], row["bytes"])
            for row in report["messages"]}
    assert rows == {("pending_receive", 1, 0, 8, 4), ("unreceived", 0, 1, 7, 4)}
    assert {(row["communicator"], row["line"]) for row in report["messages"]} == {
        ("MPI_COMM_WORLD", app.line("SENDRECV_TAG"))}


def launch_over_stalling_layer(mpi):
    layer = mpi.compile("hangs/stalling_layer.c", shared=True)
    app = mpi.compile("hangs/reduce_loop.c")
    return app, mpi.launch(3, app, setup=f'export LD_PRELOAD="$LD_PRELOAD:{layer}"')


def test_a_stall_inside_the_library_blames_no_rank(jobs, mpi):
    app, command = launch_over_stalling_layer(mpi)
    finding = until_reported(jobs.start(command, timeout=1)).first
    assert (finding.kind, finding.culprits, finding.victims) == ("stall", set(), {0, 1, 2})
    assert "MPI_Allreduce #3" in finding.summary
    assert "the MPI library or the network" in finding.summary
    finding.site_at(app, "REDUCE")


def test_a_slow_library_is_no_deadlock(jobs, any_mpi):
    _, command = launch_over_stalling_layer(any_mpi)
    job = jobs.run(command, env={"STALL_S": "2"}, on_hang="abort-deadlock")
    job.assert_silent()
    assert job.stdout == "sum 3\n" * 3


@pytest.fixture
def hdf5_app(openmpi):
    query = ["pkg-config", "--cflags", "--libs", "hdf5-openmpi"]
    found = shutil.which("pkg-config") and subprocess.run(query, capture_output=True, text=True)
    if not found or found.returncode:
        pytest.skip("parallel HDF5 is not installed")
    return openmpi.compile("hangs/hdf5_write.c", flags=found.stdout.split())


def test_a_skipped_hdf5_write_is_traced_to_the_application(jobs, hdf5_app):
    finding = until_reported(jobs.start(OPENMPI.launch(3, hdf5_app, "guilty"))).first
    assert (finding.kind, finding.culprits) == ("deadlock", {1})
    finding.site_at(hdf5_app, "CLOSE", world_rank=1)
    finding.site_at(hdf5_app, "WRITE", world_rank=0)


def test_an_empty_hdf5_write_is_silent(jobs, hdf5_app):
    jobs.run(OPENMPI.launch(3, hdf5_app, "correct"), on_hang="abort-deadlock").assert_silent()


def test_spawned_processes_get_their_own_verdict(jobs, openmpi):
    app = build(openmpi, "spawn")
    job = jobs.start(openmpi.launch(1, app, "guilty", flags=OVER_LOOPBACK), timeout=2)
    job.wait_for(lambda: job.output.count("full report in") == 2, "two verdicts")
    found = {report.first.kind: report.first for report in map(Report, job.report_folders())}
    assert found["deadlock"].culprits == {0, 1}
    found["deadlock"].site_at(app, "CHILD")
    assert not found["stall"].culprits and "of another job" in found["stall"].summary
    found["stall"].site_at(app, "PARENT")


def test_waiting_for_spawned_processes_is_no_deadlock(jobs, openmpi):
    command = openmpi.launch(1, build(openmpi, "spawn"), "correct", flags=OVER_LOOPBACK)
    job = jobs.run(command, on_hang="abort-deadlock")
    job.assert_silent()
    assert job.stdout == "sum 1\n"


def room_for_requests(mpi):
    """MPICH itself gives up at about a quarter of a million."""
    return {"REQUESTS": "200000"} if mpi is MPICH else {}


@pytest.mark.parametrize("name, library", in_turns(["requests", "communicators", "threads"]))
def test_a_job_beyond_the_limits_of_the_record_runs_unharmed(jobs, name, library):
    run_look_alikes(jobs, library, "limits", [name], env=room_for_requests(library),
                    on_hang="abort-deadlock")


@pytest.mark.parametrize("case, library", in_turns([
    Case("limits", "requests", "stall", {0, 1}, "is incomplete", "UNSEEN_RECEIVE"),
    Case("limits", "communicators", "deadlock", {0, 1, 2}, "cycle of receives", "RING"),
    Case("limits", "threads", "stall", {0, 1, 2}, "threads", "RING"),
], lambda case: case.name, slow={"requests", "communicators"}))
def test_what_the_record_lacks_weakens_the_verdict(jobs, case, library):
    app = build(library, case.source)
    job = jobs.start(library.launch(3, app, "guilty", case.name), env=room_for_requests(library),
                     timeout=2 if case.kind == "stall" else "off", limit_s=120)
    job.wait_for_report(lambda report: report.first.culprits == case.culprits)
    judge(case, app, until_reported(job))


def interpreter(mpi):
    return mpi.require().compile("hangs/interpreter.c", "../unit/random_program.c")


@pytest.mark.parametrize("first_seed, library", in_turns([0, 100]))
def test_random_correct_programs_stay_silent(jobs, first_seed, library):
    job = jobs.run(library.launch(3, interpreter(library), "correct", first_seed, 18),
                   on_hang="abort-deadlock", limit_s=120)
    job.assert_silent()
    assert job.stdout == "ran 18 programs\n"


@pytest.mark.parametrize("seed", [1, 2] + [pytest.param(seed, marks=pytest.mark.slow)
                                           for seed in range(3, 25)])
def test_a_random_program_without_one_send_is_found_hung(jobs, seed):
    mpi = MPIS[seed % 2]
    job = jobs.start(mpi.launch(3 + seed % 4 // 2, interpreter(mpi), "broken", seed), timeout=2)
    finding = until_reported(job).first
    assert finding.kind in ("deadlock", "stall") and finding.culprits
