"""Stacks where Yama lets only a process's ancestors trace it. scripts/test-vm runs this."""

import os
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from harness import MPICH, OPENMPI, PROGRAMS, compile_program, marked_line
from harness.vm import X86_64
from harness.vm_scenes import Scene

SOURCE = PROGRAMS / "monitor/scenes.c"
AWAY = f"{SOURCE.name}:{marked_line(SOURCE, 'AWAY')}"  # only a stack has this line
INTEL = Path(os.environ["MG_MPIS_DIR"]).resolve() / "impi_rt"
# Intel MPI needs a newer processor than the usual guest has.
MACHINE = replace(X86_64, emulator=("qemu-system-x86_64", "-cpu", "max,la57=off"))
LAUNCHERS = {
    "openmpi": OPENMPI.launch(2),
    "mpich": MPICH.launch(2),
    "intel": ["env", f"PATH={INTEL}/bin:/usr/bin", "I_MPI_FABRICS=shm", "FI_PROVIDER=shm",
              "mpiexec", "-launcher", "fork", "-localhost", "127.0.0.1", "-n", 2],
}

SET_UP = """
    mkdir -m 777 /run/job
    cp -r programs/* "${GUARD%/lib/*}"/{bin,lib} /run/job
    cd /run/job

    as_user="setpriv --reuid 65534 --regid 65534 --clear-groups env HOME=/run/job"

    # An emulated guest may be too slow at first.
    take_stacks() {
        $as_user bin/mpiguard status --stacks >$scene/stacks 2>&1
        ! grep -q 'time ran out' $scene/stacks
    }

    # usage: play SCENE SCOPE COMMAND...
    play() {
        echo $2 >/proc/sys/kernel/yama/ptrace_scope
        start $1 $as_user bin/mpiguard run --timeout off -- "${@:3}" . stall
        await_ready
        await take_stacks
        touch go
        finish .
        rm go
    }
"""


def compile_for_intel(source):
    """Intel's runtime has no headers, but it has MPICH's ABI."""
    shown = subprocess.check_output(["mpicc.mpich", "-show"], text=True).split()
    return compile_program(source, flags=[*(word for word in shown if word.startswith("-I")),
                                          f"-L{INTEL}/lib", f"-Wl,-rpath,{INTEL}/lib", "-lmpi"])


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yama")
    (folder / "programs").mkdir()
    for name, program in {"openmpi": OPENMPI.compile(SOURCE), "mpich": MPICH.compile(SOURCE),
                          "intel": compile_for_intel(SOURCE),
                          "exchange": compile_for_intel("vm/exchange.c")}.items():
        shutil.copy(program, folder / "programs" / name)
    launch = {name: shlex.join(map(str, words)) for name, words in LAUNCHERS.items()}
    MACHINE.run(folder, f"""
        source {PROGRAMS}/vm/scenes.sh
        {SET_UP}
        play intel 1 {launch["intel"]} ./intel
        start exchange $as_user bin/mpiguard run -- {launch["intel"]} ./exchange; finish .
        play openmpi 1 {launch["openmpi"]} ./openmpi
        play mpich 1 {launch["mpich"]} ./mpich
        play denied 2 {launch["mpich"]} ./mpich
    """, limit_s=3600, also_sees=[INTEL])
    return lambda name: Scene(folder / name)


@pytest.mark.parametrize("name", LAUNCHERS)
def test_an_ordinary_user_gets_stacks(scenes, name):
    assert AWAY in scenes(name).read("stacks")
    scenes(name).assert_silent()


def test_intel_mpi_which_names_a_tracer_of_its_own_still_sends_large_messages(scenes):
    scenes("exchange").assert_silent()
    assert scenes("exchange").read("out").startswith("checksum")


def test_a_stricter_scope_costs_only_the_stacks(scenes):
    stacks = scenes("denied").read("stacks")
    assert AWAY not in stacks and "ptrace is denied" in stacks
    assert scenes("denied").status == 0
