"""Real programs give the same results guarded as bare, and mpiguard says nothing.

The name keeps this file out of the default tests: scripts/test-applications runs it.
"""

import os
import signal
from pathlib import Path

import pytest

from harness import ROOT
from workloads import ONE_THREAD, Workload, espresso, lammps

INPUTS = ROOT / "tests/applications"
CHECK = os.environ.get("MG_APPLICATIONS_CHECK", "basic")
LIMIT_S = 600


def inputs(name):
    return {name: (INPUTS / name).read_text()}


def start(jobs, mpi, ranks, workload, **settings):
    folder = jobs.make_dir(f"run{len(jobs.started)}")
    workload.prepare(folder)
    return jobs.start(mpi.launch(ranks, *workload.command), cwd=folder, env=ONE_THREAD,
                      limit_s=LIMIT_S, check=CHECK, **settings)


def compare(jobs, mpi, ranks, workload, known_faults=()):
    """Returns the results that both runs gave. `known_faults` are strict checks that it fails."""
    bare = start(jobs, mpi, ranks, workload, preload=False).wait()
    assert bare.status == 0, "the program fails even without mpiguard"
    guarded = start(jobs, mpi, ranks, workload).wait()
    if known_faults and CHECK == "strict":
        assert guarded.status == 0
        assert {finding.get("check") for finding in guarded.report.findings} <= set(known_faults)
    else:
        guarded.assert_silent()
    results = workload.results(bare.cwd, bare.stdout)
    assert results and workload.results(guarded.cwd, guarded.stdout) == results
    return results


@pytest.mark.parametrize("ranks", [2, 4])
def test_lammps(jobs, openmpi, ranks):
    assert len(compare(jobs, openmpi, ranks, lammps(cells=8, steps=300))) == 7


def test_stopped_lammps_rank_is_named(jobs, openmpi):
    job = start(jobs, openmpi, 4, lammps(cells=8, steps=10**8), timeout=3)
    job.wait_for_output(r"^ *100 ")
    os.kill(job.rank_pid(2), signal.SIGSTOP)
    finding = job.wait_for_report().first
    assert (finding.kind, finding.culprits) == ("stall", {2})
    assert "stopped" in finding.summary


@pytest.mark.parametrize("ranks, pools", [(2, 1), (4, 2)])
def test_quantum_espresso(jobs, openmpi, ranks, pools):
    workload = espresso(cutoff_ry=16, points=2)
    workload.command.extend(["-npool", str(pools)])
    # Version 6.7 never frees eight of its communicators, half of them in its BLACS grid.
    energy, force = compare(jobs, openmpi, ranks, workload, known_faults=["handle-leak"])
    assert "total energy = -15." in energy and "Total force" in force


def test_hpcc(jobs, openmpi):
    pattern = r"^(Success|HPL_[RX]normI|PTRANS_residual|MPIFFT_maxErr|MPIRandomAccess\w*_Errors)=.*"
    workload = Workload(["hpcc"], pattern, inputs("hpccinf.txt"), "hpccoutf.txt")
    # cross_ping_pong_set sends a token before an MPI_Bcast, and receives it after.
    known_faults = ["send-buffering", "collective-order"]
    assert "Success=1" in compare(jobs, openmpi, 2, workload, known_faults)


def grid_problem(side):
    """The five-point Laplacian, with the right-hand side for which the solution is all ones."""
    entries = []
    for row in range(side * side):
        entries.append((row, row, 4))
        entries += [(row, row + step, -1) for step in (-side, side) if 0 <= row + step < side**2]
        entries += [(row, row + step, -1) for step in (-1, 1) if 0 <= row % side + step < side]
    sums = [0] * side**2
    for row, _, value in entries:
        sums[row] += value
    lines = [side**2, len(entries), *(f"{i + 1} {j + 1} {value}" for i, j, value in entries), *sums]
    return "".join(f"{line}\n" for line in lines)


@pytest.mark.parametrize("ranks", [2, 4])
def test_mumps(jobs, openmpi, ranks):
    # It schedules its work as the messages come, so the last digits differ from run to run.
    command = ["sh", "-c", "exec /usr/lib/mumps/dsimpletest <matrix"]
    workload = Workload(command, "", {"matrix": grid_problem(60)})
    for preload in (False, True):
        job = start(jobs, openmpi, ranks, workload, preload=preload).wait()
        job.assert_silent()
        solution = [float(word) for word in job.stdout.partition("Solution is")[2].split()[:3600]]
        assert solution == pytest.approx([1] * 3600, abs=1e-10)


@pytest.mark.parametrize("program, data", [
    ("xdlu", "LU.dat"), ("xzlu", "LU.dat"), ("xdllt", "LLT.dat"), ("xdqr", "QR.dat"),
    ("xdinv", "INV.dat"),
])
def test_scalapack(jobs, mpi, program, data):
    # The inputs leave iterative refinement off. In version 2.2.1, pdlacon branches on a variable
    # that pdgerfs and pdporfs have not set, so the ranks can part ways, with or without mpiguard.
    (path,) = Path("/usr/lib").glob(f"*/scalapack/{mpi}-tests/{program}")
    workload = Workload([str(path)], r"^ *\d+ tests .*", inputs(data))
    passed, failed, skipped = compare(jobs, mpi, 2, workload)
    assert int(passed.split()[0]) > 0 and failed.startswith("0 ") and skipped.startswith("0 ")
