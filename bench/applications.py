#!/usr/bin/python3
"""What mpiguard costs LAMMPS and Quantum ESPRESSO, on two ranks of Open MPI.

In each round two bare jobs and the guarded ones take short turns on the machine; see turns.py. A
figure is the mean, over the rounds, of a job's time over that of the round's bare jobs, with twice
its standard error. The ratio of the two bare jobs to each other shows the noise.

Then shorter jobs run under callgrind, for the ratio of instructions; see instructions.py.
"""

import argparse
import os
import random
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import instructions
from turns import Job, run_in_turns
from workloads import ONE_THREAD, Workload, espresso, lammps

ROOT = Path(__file__).resolve().parent.parent
LIMIT_S = 600
RANKS = 2
LAUNCHER = ["mpirun.openmpi", "--allow-run-as-root", "--bind-to", "core", "--mca", "pml", "ob1",
            "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo", "-n", str(RANKS)]
BARE = ("bare", "bare again")

Modes = dict[str, dict[str, str]]  # the variables that each sets
BARE_MODES: Modes = {mode: {} for mode in BARE}


def check(workload: Workload, jobs: list[Job]) -> None:
    results = []
    for job in jobs:
        errors = (job.folder / "stderr").read_text()
        if job.status != 0 or "mpiguard:" in errors:
            ending = "ran out of time" if job.status is None else f"ended with status {job.status}"
            sys.exit(f"{' '.join(job.command)} {ending}:\n{errors}")
        results.append(workload.results(job.folder, (job.folder / "stdout").read_text()))
    if not results[0] or any(other != results[0] for other in results):
        sys.exit(f"{' '.join(workload.command)}: the results are missing or differ")


@contextmanager
def run_round(workload: Workload, modes: Modes, tool: list[str]) -> Iterator[dict[str, Job]]:
    """One job in each mode, in a random order. Their folders last as long as the context."""
    inherited = {name: value for name, value in os.environ.items()
                 if name != "LD_PRELOAD" and not name.startswith("MPIGUARD_")}
    with tempfile.TemporaryDirectory() as top:
        jobs: dict[str, Job] = {}
        for mode in random.sample(list(modes), len(modes)):
            folder = Path(top, str(len(jobs)))
            folder.mkdir()
            workload.prepare(folder)
            jobs[mode] = Job([*LAUNCHER, *tool, *workload.command], folder,
                             {**inherited, **ONE_THREAD, **modes[mode]})
        run_in_turns(list(jobs.values()), LIMIT_S)
        check(workload, list(jobs.values()))
        yield jobs


def print_ratios(name: str, mode: str, bare_s: float, ratios: list[float]) -> None:
    error = 2 * statistics.stdev(ratios) / len(ratios) ** 0.5
    print(f"{name:16} {mode:11} {len(ratios):6} {bare_s:6.2f} s  "
          f"{statistics.mean(ratios):.4f} ± {error:.4f}", flush=True)


def measure_time(name: str, workload: Workload, modes: Modes, rounds: int) -> None:
    times_s = []
    with run_round(workload, modes, []):
        pass  # warms the page cache
    for _ in range(rounds):
        with run_round(workload, {**BARE_MODES, **modes}, []) as jobs:
            times_s.append({mode: job.elapsed_s for mode, job in jobs.items()})

    bases_s = [statistics.mean(each[mode] for mode in BARE) for each in times_s]
    bare_s = statistics.median(bases_s)
    print_ratios(name, BARE[1], bare_s, [each[BARE[1]] / each[BARE[0]] for each in times_s])
    for mode in modes:
        print_ratios(name, mode, bare_s,
                     [each[mode] / base_s for each, base_s in zip(times_s, bases_s)])


def measure_instructions(name: str, workload: Workload, modes: Modes) -> None:
    with run_round(workload, {**BARE_MODES, **modes}, instructions.COUNTER) as jobs:
        counts = {mode: instructions.count(job.folder, RANKS) for mode, job in jobs.items()}
    for mode in (BARE[1], *modes):
        print(f"{name:16} {mode:11} {counts[BARE[0]]:15,}  {counts[mode] / counts[BARE[0]]:.4f}",
              flush=True)


def measure_times(guarded: Modes, rounds: int) -> None:
    strict = {"strict": {**guarded["guarded"], "MPIGUARD_CHECK": "strict"}}
    print(f"{'program':16} {'mode':11} rounds {'bare':>8}  time")
    measure_time("LAMMPS", lammps(cells=12, steps=800), {**guarded, **strict}, rounds)
    measure_time("pw.x, 2 atoms", espresso(cutoff_ry=40, points=5), guarded, rounds)
    measure_time("pw.x, 8 atoms", espresso(cutoff_ry=40, points=2, cubic=True), guarded, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--library", type=Path, default=ROOT / "build/lib/libmpiguard.so")
    parser.add_argument("--rounds", type=int, default=12, help="(default: %(default)s)")
    parser.add_argument("--only-instructions", action="store_true",
                        help="measure no time, for a machine that is not quiet")
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("--rounds must be 2 or more")
    if not options.library.is_file():
        parser.error(f"{options.library} is not built")
    for program in (LAUNCHER[0], "lmp", "pw.x", "valgrind"):
        if not shutil.which(program):
            parser.error(f"{program} is not installed; bench/run installs it")

    guarded = {"guarded": {"LD_PRELOAD": str(options.library.resolve())}}
    if not options.only_instructions:
        measure_times(guarded, options.rounds)
    print(f"\n{'program':16} {'mode':11} {'bare':>15}  instructions")
    measure_instructions("LAMMPS", lammps(cells=12, steps=100), guarded)
    measure_instructions("pw.x, 2 atoms", espresso(cutoff_ry=40, points=2), guarded)


if __name__ == "__main__":
    main()
