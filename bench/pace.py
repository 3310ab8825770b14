#!/usr/bin/python3
"""How true the monitor's samples are, on real programs. Exits 1 if a share or a straggler is wrong.

shares  Compares the summary's share of time in MPI with mpi_timer.c in the same run of LAMMPS:
        once balanced, and once with all atoms on rank 0.
auto    Counts the stalls that MPIGUARD_TIMEOUT=auto reports in healthy runs: of LAMMPS and Quantum
        ESPRESSO as they are, and of LAMMPS with checkpoints that keep rank 0 away for a long time.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from overheads import BENCH, LIMIT_S, Settings, environment, two_ranks
from workloads import INPUTS, ONE_THREAD, Workload, espresso, lammps

PARTS = ("shares", "auto")
MOST_POINTS = 3
CHECKPOINTS = 3


def edited_lammps(cells: int, steps: int, old: str, new: str) -> Workload:
    text = (INPUTS / "melt.lammps").read_text()
    assert old in text
    workload = lammps(cells, steps)
    command = ["edited" if word.endswith("melt.lammps") else word for word in workload.command]
    return replace(workload, command=command, files={"edited": text.replace(old, new)})


def run(workload: Workload, folder: Path, settings: Settings) -> str:
    """Returns the job's standard error."""
    folder.mkdir()
    workload.prepare(folder)
    return subprocess.run([*two_ranks("openmpi"), *workload.command], cwd=folder, check=True,
                          env=environment({**ONE_THREAD, **settings}), stdin=subprocess.DEVNULL,
                          capture_output=True, text=True, timeout=LIMIT_S).stderr


def compare_shares(library: Path, root: Path) -> bool:
    timer = root / "mpi_timer.so"
    subprocess.run(["mpicc.openmpi", "-O2", "-g", "-shared", "-fPIC", str(BENCH / "mpi_timer.c"),
                    "-o", str(timer)], check=True)
    settings = {"LD_PRELOAD": f"{timer}:{library}", "MPIGUARD_SUMMARY": "1"}
    uneven = edited_lammps(10, 3000, "mass  ", "change_box all x final 0 400 units box\n"
                           "fix walls all wall/reflect xlo EDGE xhi 18 units box\nmass  ")
    uneven.files["edited"] = "boundary f p p\nprocessors 2 1 1\n" + uneven.files["edited"]
    passed = True
    for name, workload, stragglers in (("balanced", lammps(10, 6000), []),
                                       ("unbalanced", uneven, ["0"])):
        print(run(workload, root / name, settings))
        summary = json.loads(next((root / name).glob("*/summary.json")).read_text())
        sampled = 100 * summary["pace"]["mpi_ms"] / summary["pace"]["duration_ms"]
        timed = 100 * statistics.mean(map(float, (root / name / "shares").read_text().split()))
        found = [finding["culprits"] for finding in summary["findings"]]
        print(f"LAMMPS, {name}: sampled {sampled:.1f}%, timed {timed:.1f}%, stragglers {found}\n")
        passed &= abs(sampled - timed) <= MOST_POINTS and found == stragglers
    return passed


def count_false_stalls(library: Path, root: Path) -> None:
    def with_checkpoints(seconds: int) -> Workload:
        return edited_lammps(10, 500 * (CHECKPOINTS), "${steps}",
                             f'${{steps}} pre no post no every 500 "shell sleep {seconds}"')

    settings = {"LD_PRELOAD": str(library), "MPIGUARD_TIMEOUT": "auto"}
    workloads = {"LAMMPS": lammps(16, 3000), "Quantum ESPRESSO": espresso(30, 4, cubic=True),
                 "LAMMPS with checkpoints of 5 s": with_checkpoints(5),
                 "LAMMPS with checkpoints of 20 s": with_checkpoints(20)}
    for name, workload in workloads.items():
        errors = run(workload, root / name, settings)
        print(f"{name}: {errors.count('mpiguard: STALL')} stalls, "
              f"{errors.count('is resolved')} resolved", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--library", type=Path, default=BENCH.parent / "build/lib/libmpiguard.so")
    options = parser.parse_args()
    if not options.library.is_file():
        parser.error(f"{options.library} is not built")
    parts, library = options.only or PARTS, options.library.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        passed = "shares" not in parts or compare_shares(library, Path(scratch))
        if "auto" in parts:
            count_false_stalls(library, Path(scratch))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
