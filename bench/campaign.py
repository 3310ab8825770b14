"""Plants faults at random moments in real programs, and counts how often the right rank is blamed.

One rank of four spins, crashes, exits, skips a collective or drops a send. The first finding then
blames that rank alone (exact), with others (among), only others (wrong) or none (nobody). A job
that fails without a finding is silent. A fault that does no harm is not counted.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from workloads import ONE_THREAD

RANKS = 4
OUTCOMES = ["exact", "among", "wrong", "nobody", "silent"]

# The column of the file `counts` that says in how many calls each kind of fault can strike.
KINDS = {"spin": 1, "crash": 1, "exit": 1, "skip": 2, "drop": 3}

LAMMPS_INPUTS = {"lammps": "melt/in.melt", "lammps-flow": "flow/in.flow.couette"}
SCALAPACK_TESTS = {"scalapack": ("xdqr", "QR.dat"), "scalapack-lu": ("xdlu", "LU.dat"),
                   "scalapack-hrd": ("xdhrd", "HRD.dat")}
PROGRAMS = [*LAMMPS_INPUTS, "hpcc", *SCALAPACK_TESTS]
USUAL_PROGRAMS = ["lammps", "hpcc", "scalapack"]

# Debian builds the programs for Open MPI. All traffic stays on this machine.
LAUNCHER = ["mpirun.openmpi", "-n", str(RANKS), "--oversubscribe", "--bind-to", "none",
            "--mca", "pml", "ob1", "--mca", "btl", "self,vader",
            "--mca", "oob_tcp_if_include", "lo", "--mca", "mpi_yield_when_idle", "1"]


def packaged_file(package: str, ending: str) -> Path:
    listing = subprocess.run(["dpkg", "-L", package], capture_output=True, text=True, check=False)
    for name in listing.stdout.splitlines():
        if name.endswith(ending):
            return Path(name)
    sys.exit(f"campaign: {ending} is missing; it is in Debian's package {package}")


def prepare(program: str, folder: Path) -> list[str]:
    """Puts the program's input into the folder, and returns its command."""
    if program in LAMMPS_INPUTS:
        script = packaged_file("lammps-examples", LAMMPS_INPUTS[program])
        return ["lmp", "-log", "none", "-in", str(script)]
    if program == "hpcc":
        sample = packaged_file("hpcc", "_hpccinf.txt").read_text()
        (folder / "hpccinf.txt").write_text(re.sub(r"(?m)^\d+(\s+Ns)$", r"200\1", sample))
        return ["hpcc"]
    name, data = SCALAPACK_TESTS[program]
    test = packaged_file("scalapack-mpi-test", f"openmpi-tests/{name}")
    shutil.copy(test.with_name(data), folder)
    return [str(test)]


def ranks_in(text: str) -> set[int]:
    """Reads "0-1,3"."""
    spans = [[int(end) for end in span.split("-")] for span in text.split(",") if span]
    return {rank for span in spans for rank in range(span[0], span[-1] + 1)}


def judge(folder: Path, rank: int, status: int) -> tuple[str, str]:
    """Returns the outcome, and what the first finding says."""
    findings = [finding for path in folder.glob("mpiguard-*/report.json")
                for finding in json.loads(path.read_text())["findings"]
                if finding["kind"] != "terminated" and finding["severity"] == "error"
                and not finding["resolved"]]
    if not (folder / "struck").exists() or (not findings and status == 0):
        return "unharmed", ""
    if not findings:
        return "silent", ""
    blamed = ranks_in(findings[0]["culprits"])
    if rank in blamed:
        outcome = "exact" if len(blamed) == 1 else "among"
    else:
        outcome = "wrong" if blamed else "nobody"
    return outcome, f"{findings[0]['kind']}: {findings[0]['summary']}"


@dataclass(frozen=True)
class Campaign:
    options: argparse.Namespace
    planter: Path
    folder: Path

    def run(self, program: str, fault: str, name: str, preload: str) -> int:
        folder = self.folder / name
        folder.mkdir(parents=True)
        environment = {**os.environ, **ONE_THREAD, "FAULT": fault, "LD_PRELOAD": preload,
                       "MPIGUARD_ON_HANG": "abort", "MPIGUARD_TIMEOUT": self.options.timeout,
                       "OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        command = ["timeout", "-k", "5", str(self.options.limit), *LAUNCHER,
                   *prepare(program, folder)]
        with open(folder / "output.txt", "wb") as output:
            return subprocess.run(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL,
                                  stdout=output, stderr=output, check=False).returncode

    def count_calls(self, program: str) -> list[list[int]]:
        """Runs the program without a fault. Returns a row of `counts` for each rank."""
        counts = self.folder / program / "counts"
        if self.run(program, "count 0 0", program, str(self.planter)) != 0 or not counts.exists():
            sys.exit(f"campaign: {program} fails without a fault:\n"
                     + counts.with_name("output.txt").read_text(errors="replace")[-2000:])
        return sorted([int(word) for word in row.split()]
                      for row in counts.read_text().splitlines())

    def try_faults(self, program: str, kind: str, counts: list[list[int]]) -> Counter[str]:
        dice = random.Random(f"{self.options.seed} {program} {kind}")
        preload = f"{self.planter}:{self.options.library.resolve()}"
        outcomes: Counter[str] = Counter()
        for trial in range(self.options.trials):
            rank = dice.randrange(RANKS)
            call = 1 + int(dice.uniform(0.05, 0.95) * counts[rank][KINDS[kind]])
            fault, name = f"{kind} {rank} {call}", f"{program}.{kind}.{trial}"
            status = self.run(program, fault, name, preload)
            outcome, summary = judge(self.folder / name, rank, status)
            outcomes[outcome] += 1
            print(f"{outcome:8} {name} ({fault}) {summary}", flush=True)
        return outcomes


def print_table(rows: dict[str, Counter[str]]) -> None:
    print("\n| Program | Fault | Faults |", " | ".join(name.title() for name in OUTCOMES), "|")
    print("| --- " * (3 + len(OUTCOMES)) + "|")
    for label, outcomes in rows.items():
        numbers = [outcomes[name] for name in OUTCOMES]
        print(f"| {label} | {sum(numbers)} |", " | ".join(map(str, numbers)), "|")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/campaign", description=__doc__)
    parser.add_argument("kinds", nargs="+", choices=KINDS)
    parser.add_argument("--library", type=Path, required=True, help="libmpiguard.so")
    parser.add_argument("--program", action="append", choices=PROGRAMS,
                        help=f"may be repeated; by default {', '.join(USUAL_PROGRAMS)}")
    parser.add_argument("--trials", type=int, default=10, help="for each program and kind")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--need", type=float, default=0.9,
                        help="fail if a smaller share is exact, or if any is wrong")
    parser.add_argument("--timeout", default="3", help="MPIGUARD_TIMEOUT")
    parser.add_argument("--limit", type=int, default=40, help="seconds for one job")
    parser.add_argument("--keep", type=Path, help="a new folder for all outputs and reports")
    options = parser.parse_args()
    if not options.library.is_file():
        parser.error(f"{options.library} is not a file")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists already")
    return options


def main() -> int:
    options = parse_options()
    rows: dict[str, Counter[str]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        campaign = Campaign(options, Path(scratch, "plant_fault.so"),
                            (options.keep or Path(scratch)).resolve())
        subprocess.run(["mpicc.openmpi", "-O2", "-g", "-shared", "-fPIC", "-o", campaign.planter,
                        Path(__file__).with_name("plant_fault.c")], check=True)
        for program in dict.fromkeys(options.program or USUAL_PROGRAMS):
            counts = campaign.count_calls(program)
            for kind in dict.fromkeys(options.kinds):
                rows[f"{program} | {kind}"] = campaign.try_faults(program, kind, counts)
    total = sum(rows.values(), Counter[str]())
    print_table({**rows, "All |": total})
    faults = sum(total[name] for name in OUTCOMES)
    return 0 if faults and total["exact"] >= options.need * faults and not total["wrong"] else 1


if __name__ == "__main__":
    sys.exit(main())
