"""Cross-compiles programs for AArch64, and runs them as guarded jobs in a guest that stays up."""

import contextlib
import shlex
import subprocess
import threading

from harness import mpi
from harness.jobs import Job, wait_until
from harness.paths import ROOT
from harness.programs import compile_program
from harness.vm import Machine

# Emulation is slow, and more so on a busy machine.
JOB_LIMIT_S = 600
GUEST_LIMIT_S = 4 * 3600


def _machine(processor):
    return Machine("arm64", ("qemu-system-aarch64", "-M", "virt", "-cpu", processor), "ttyAMA0")


PLAIN = _machine("cortex-a72")
SIGNING = _machine("max,pauth-impdef=on,sve=off")  # has pointer authentication

# Runs the scripts that appear in job0, job1 and so on. A job is over when its monitor is, too.
SERVER = """
    results=$PWD
    ulimit -c 0 -s 8192
    mkfifo /run/silent # to sleep without starting a process
    await() { until "$@"; do read -rt 0.3 <>/run/silent || true; done; }
    has_work() { [[ -e $results/job$number/script || -e $results/stop ]]; }
    is_quiet() { ! /busybox pidof mpiguard >/dev/null; }
    for ((number = 0; ; number++)); do
        await has_work
        [[ ! -e $results/stop ]] || exit 0
        job=$results/job$number status=0
        mkdir /run/job$number && cd /run/job$number
        (source $job/script) >stdout 2>stderr || status=$?
        await is_quiet
        cp -R . $job/files
        echo $status >$job/ended && mv $job/ended $job/files/status
    done
"""


def cross_build():
    subprocess.run([ROOT / "scripts/cross-build", PLAIN.system], check=True)


class CrossMpi(mpi.Mpi):
    def compile(self, *sources, **settings):
        names = {"c": "mpicc", "c++": "mpicxx", "fortran": "mpif90"}
        compilers = {language: str(PLAIN.build / f"wrappers/{name}.{self.name}")
                     for language, name in names.items()}
        return compile_program(*sources, compilers=compilers, **settings)


OPENMPI, MPICH = (CrossMpi(each.name, each.launcher_flags) for each in (mpi.OPENMPI, mpi.MPICH))


class EndedJob(Job):
    """The output, the status and the reports of a job, as the guest has left them in a folder."""

    def __init__(self, folder):
        self.folder = self.cwd = self.report_dir = folder


class Guest:
    def __init__(self, machine, folder):
        self.folder = folder
        self.signs = machine is SIGNING
        self._jobs = 0
        self._thread = threading.Thread(target=machine.run, args=(folder, SERVER, GUEST_LIMIT_S))
        self._thread.start()

    def run(self, command, *, meanwhile="", preload=True, **options):
        """Runs a job to its end. `timeout=2` sets MPIGUARD_TIMEOUT, and so on.

        `meanwhile` is shell text that runs in the job's folder, where `stdout` is its output.
        """
        folder = self.folder / f"job{self._jobs}"
        self._jobs += 1
        folder.mkdir()
        settings = [f"MPIGUARD_{name.upper()}={value}" for name, value in options.items()]
        settings += [f"LD_PRELOAD={PLAIN.build}/lib/libmpiguard.so"] if preload else []
        words = ["timeout", "-k", 10, JOB_LIMIT_S, "env", *settings, *command]
        script = (f"{shlex.join(map(str, words))} &\nlauncher=$!\n"
                  f"timeout {JOB_LIMIT_S} bash -c {shlex.quote(meanwhile)}\nwait $launcher\n")
        (folder / "draft").write_text(script)
        (folder / "draft").rename(folder / "script")

        job = EndedJob(folder / "files")
        wait_until(lambda: job.status is not None or not self._thread.is_alive(), "the job",
                   2 * JOB_LIMIT_S)
        assert job.status is not None, f"the guest has ended; see {self.folder}"
        print(f"--- {job.folder}: {script}--- status {job.status}\n{job.output[-8000:]}")
        return job

    def close(self):
        (self.folder / "stop").touch()
        self._thread.join()


def boot(machine, folder):
    return contextlib.closing(Guest(machine, folder))
