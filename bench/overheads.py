#!/usr/bin/python3
"""What mpiguard adds to a call, to a job's start and end, to a process without MPI, and to a host.

Calls are timed by call_cost.c, which alternates bare and guarded batches within one job. Starts are
timed in pairs, bare and guarded in turns, and the figure is the median difference.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

BENCH = Path(__file__).resolve().parent
LIMIT_S = 600
LAUNCHERS = {
    "openmpi": ["mpirun.openmpi", "--allow-run-as-root", "--mca", "pml", "ob1", "--mca", "btl",
                "self,vader", "--mca", "oob_tcp_if_include", "lo"],
    "mpich": ["mpirun.mpich"],
}
ALL_THREADS = {"OMPI_MPI_THREAD_LEVEL": "3",
               "MPIR_CVAR_DEFAULT_THREAD_LEVEL": "MPI_THREAD_MULTIPLE"}
PARTS = ("calls", "starts", "monitor")

Settings = dict[str, str]


def environment(settings: Settings) -> Settings:
    inherited = {name: value for name, value in os.environ.items()
                 if name != "LD_PRELOAD" and not name.startswith("MPIGUARD_")}
    return {**inherited, "UCX_TLS": "self,sm", **settings}


def run(command: list[str], settings: Settings) -> str:
    return subprocess.run(command, env=environment(settings), stdin=subprocess.DEVNULL, text=True,
                          capture_output=True, timeout=LIMIT_S, check=True).stdout


def build(mpi: str, source: str) -> str:
    program = f"./{Path(source).stem}.{mpi}"
    run([f"mpicc.{mpi}", "-O2", "-g", "-pthread", str(BENCH / source), "-o", program], {})
    return program


def two_ranks(mpi: str) -> list[str]:
    return [*LAUNCHERS[mpi], "--bind-to", "core", "-n", "2"]


def measure_calls(title: str, command: list[str], settings: Settings, runs: int) -> None:
    rows: dict[str, list[tuple[float, float, float]]] = {}
    for index in range(runs):
        # The size of the environment decides where the stack lies, which can double the added time.
        padded = {**settings, "PADDING": "x" * (272 * index)}
        for words in map(str.split, run(command, padded).splitlines()):
            if len(words) == 6 and words[2] == "ns":
                rows.setdefault(words[0], []).append(
                    (float(words[1]), float(words[3]), float(words[5])))
    print(f"\n{title}: bare, added, ratio (lowest and highest of {runs} runs)")
    for name, samples in rows.items():
        bare_ns, added_ns, ratios = zip(*samples)
        bare, added, ratio = map(statistics.median, (bare_ns, added_ns, ratios))
        print(f"  {name:12} {bare:7.1f} ns {added:+8.1f} ns  {ratio:6.3f} "
              f"({min(ratios):.3f}-{max(ratios):.3f})", flush=True)


def measure_start(title: str, command: list[str], guarded: Settings, pairs: int) -> None:
    bare_ms, added_ms = [], []
    for pair in range(pairs):
        took_ms = [0.0, 0.0]
        for side in (pair % 2, 1 - pair % 2):
            started = time.perf_counter()
            run(command, guarded if side else {})
            took_ms[side] = 1000 * (time.perf_counter() - started)
        bare_ms.append(took_ms[0])
        added_ms.append(took_ms[1] - took_ms[0])
    bare, added = statistics.median(bare_ms), statistics.median(added_ms)
    print(f"  {title:22} {bare:7.2f} ms {added:+7.2f} ms  {1 + added / bare:6.3f}", flush=True)


def find_monitor(mark: str) -> Path:
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if ((process / "cmdline").read_bytes().split(b"\0")[1:2] == [b"monitor"]
                    and mark.encode() in (process / "environ").read_bytes()):
                return process
        except OSError:
            continue
    raise SystemExit("the job has no monitor")


def processor_s(process: Path) -> float:
    tasks = (process / "task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def measure_monitor(guarded: Settings, ranks: int, seconds: int) -> None:
    command = ["timeout", str(LIMIT_S), *LAUNCHERS["openmpi"], "--oversubscribe", "-n", str(ranks),
               build("openmpi", "idle.c"), str(seconds + 5)]
    with subprocess.Popen(command, env=environment({**guarded, "MPIGUARD_DIR": os.getcwd()}),
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as job:
        assert job.stdout is not None
        job.stdout.readline()
        monitor = find_monitor(os.getcwd())
        before_s = processor_s(monitor)
        time.sleep(seconds)
        share = (processor_s(monitor) - before_s) / seconds
        peak_kib = int((monitor / "status").read_text().split("VmHWM:")[1].split()[0])
    print(f"\nThe monitor of {ranks} healthy ranks, over {seconds} s: "
          f"{100 * share:.2f}% of a core, at most {peak_kib / 1024:.1f} MiB resident")


def measure(parts: list[str], guarded: Settings, runs: int) -> None:
    mpis = [mpi for mpi, launcher in LAUNCHERS.items() if shutil.which(launcher[0])]
    for mpi in mpis if "calls" in parts else ():
        program = build(mpi, "call_cost.c")
        command = [*two_ranks(mpi), program]
        measure_calls(f"{mpi}, mpiguard", command, guarded, runs)
        measure_calls(f"{mpi}, MPI_THREAD_MULTIPLE", command, {**guarded, **ALL_THREADS}, runs)
        two_threads = [*LAUNCHERS[mpi], "--bind-to", "none", "-n", "1", program, "threads"]
        measure_calls(f"{mpi}, two threads", two_threads, guarded, runs)
        if mpi == "openmpi":  # Debian builds mpi4py for this MPI only
            script = [*two_ranks(mpi), "/usr/bin/python3", str(BENCH / "python_cost.py")]
            measure_calls(f"{mpi}, mpi4py", script, guarded, runs)
        measure_calls(f"{mpi}, strict", command, {**guarded, "MPIGUARD_CHECK": "strict"}, 5)
        if shutil.which("eztrace"):
            traced = [*two_ranks(mpi), "eztrace", "-t", mpi, program]
            measure_calls(f"{mpi}, eztrace", traced, {}, 1)
            for trace in Path().glob("*_trace"):
                shutil.rmtree(trace)
    if "starts" in parts:
        print("\nFrom start to end: bare, added, ratio")
        measure_start("a process without MPI", ["/bin/true"], guarded, 1000)
        for mpi in mpis:
            measure_start(f"{mpi}, 2 ranks", [*two_ranks(mpi), build(mpi, "idle.c")], guarded, 40)
    if "monitor" in parts and "openmpi" in mpis:
        measure_monitor(guarded, ranks=128, seconds=20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--library", type=Path, default=BENCH.parent / "build/lib/libmpiguard.so")
    parser.add_argument("--runs", type=int, default=15, help="of the benchmark of calls")
    options = parser.parse_args()
    if not options.library.is_file():
        parser.error(f"{options.library} is not built")
    guarded = {"LD_PRELOAD": str(options.library.resolve())}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            measure(options.only or list(PARTS), guarded, options.runs)
        except subprocess.CalledProcessError as error:
            raise SystemExit(f"{error}\n{error.stderr}") from None


if __name__ == "__main__":
    main()
