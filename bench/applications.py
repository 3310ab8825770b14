#!/usr/bin/python3
"""What mpiguard costs LAMMPS and Quantum ESPRESSO, on two ranks of Open MPI.

Whole jobs run bare and guarded in turns, in a different order each round, so that a drifting
machine slows all alike. Each figure is the median, over the rounds, of a guarded job's ratio to
the bare job of its round, followed by the quartiles. A second bare job shows the noise.

On a shared machine that noise hides a cost of 1%. So a few more jobs run under perf, where that is
installed, for the share of the processor's time that falls in mpiguard's own code and monitor.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from workloads import ONE_THREAD, Workload, espresso, lammps

ROOT = Path(__file__).resolve().parent.parent
LIMIT_S = 600
SAMPLED_RUNS = 5
LAUNCHER = ["mpirun.openmpi", "--allow-run-as-root", "--bind-to", "core", "--mca", "pml", "ob1",
            "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo", "-n", "2"]
PERF = ["perf", "record", "-q", "-e", "cpu-clock", "-F", "5000", "-o", "samples"]
OWN_CODE = re.compile(r"^ *mpiguard |/libmpiguard\.so|/backend-\w+\.so")

Settings = dict[str, str]


@dataclass(frozen=True)
class Run:
    wall_s: float
    own_share: float  # 0 without perf
    results: list[str]


def own_share(samples: Path) -> float:
    lines = subprocess.run(["perf", "script", "-i", str(samples), "-F", "comm,ip,dso"], check=True,
                           capture_output=True, text=True).stdout.splitlines()
    return sum(bool(OWN_CODE.search(line)) for line in lines) / len(lines)


def run(workload: Workload, settings: Settings, use_perf: bool = False) -> Run:
    inherited = {name: value for name, value in os.environ.items()
                 if name != "LD_PRELOAD" and not name.startswith("MPIGUARD_")}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        workload.prepare(folder)
        command = ["env", *(f"{key}={value}" for key, value in settings.items()),
                   *LAUNCHER, *workload.command]
        started_s = time.monotonic()
        job = subprocess.run([*PERF, *command] if use_perf else command, cwd=folder,
                             env={**inherited, **ONE_THREAD}, stdin=subprocess.DEVNULL,
                             capture_output=True, text=True, timeout=LIMIT_S)
        wall_s = time.monotonic() - started_s
        if job.returncode != 0 or "mpiguard:" in job.stderr:
            sys.exit(f"{' '.join(command)} ended with status {job.returncode}:\n{job.stderr}")
        return Run(wall_s, own_share(folder / "samples") if use_perf else 0,
                   workload.results(folder, job.stdout))


def median_share(workload: Workload, settings: Settings) -> float:
    return statistics.median(run(workload, settings, use_perf=True).own_share
                             for _ in range(SAMPLED_RUNS))


def spread(ratios: list[float]) -> str:
    low, _, high = statistics.quantiles(ratios, method="inclusive") if ratios[1:] else ratios * 3
    return f"{statistics.median(ratios):.3f} ({low:.3f}-{high:.3f})"


def measure(name: str, workload: Workload, modes: dict[str, Settings], budget_s: float) -> None:
    modes = {"bare": {}, "bare again": {}, **modes}
    runs: dict[str, list[Run]] = {mode: [] for mode in modes}
    deadline_s = time.monotonic() + budget_s
    expected = run(workload, {}).results  # also warms the page cache
    order = list(modes)
    while not runs["bare"] or time.monotonic() < deadline_s:
        for mode in order:
            runs[mode].append(run(workload, modes[mode]))
            if not expected or runs[mode][-1].results != expected:
                sys.exit(f"{name}, {mode}: the results are missing or differ")
        order.append(order.pop(0))

    bare = runs.pop("bare")
    bare_s = statistics.median(each.wall_s for each in bare)
    for mode, others in runs.items():
        pairs = list(zip(others, bare))
        walls = [other.wall_s / base.wall_s for other, base in pairs]
        sampled = modes[mode] and shutil.which("perf")
        share = f"{median_share(workload, modes[mode]):.2%}" if sampled else ""
        print(f"{name:8} {mode:11} {len(pairs):6} {bare_s:6.2f} s  {spread(walls):21} {share}",
              flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--library", type=Path, default=ROOT / "build/lib/libmpiguard.so")
    parser.add_argument("--seconds", type=float, default=110,
                        help="time after which no new round starts (default: %(default)s)")
    options = parser.parse_args()
    if not options.library.is_file():
        parser.error(f"{options.library} is not built")
    for program in (LAUNCHER[0], "lmp", "pw.x"):
        if not shutil.which(program):
            parser.error(f"{program} is not installed; scripts/test-applications installs it")

    guarded = {"LD_PRELOAD": str(options.library.resolve())}
    strict = {**guarded, "MPIGUARD_CHECK": "strict"}
    print(f"{'program':8} {'mode':11} rounds {'bare':>8}  {'wall time':21} own code")
    measure("LAMMPS", lammps(cells=12, steps=800), {"guarded": guarded, "strict": strict},
            options.seconds * 4 / 7)
    measure("pw.x", espresso(cutoff_ry=40, points=5), {"guarded": guarded},
            options.seconds * 3 / 7)


if __name__ == "__main__":
    main()
