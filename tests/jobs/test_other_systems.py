"""Mocks of what cannot be installed here: Open MPI 6, Cray MPICH and Intel's mpi_f08."""

import re
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, compile_program, marked_line

HANG = ROOT / "tests/cases/skipped_allreduce.c"


def library_of(mpi):
    shown = subprocess.check_output(["ldd", mpi.compile(HANG)], text=True)
    return Path(re.search(r"=> (\S+/libmpi(ch)?\.so\S+)", shown)[1])


def altered_copy(library, path, old, new):
    """Renames one string of the library."""
    path.write_bytes(library.read_bytes().replace(old + b"\0", new.ljust(len(old) + 1, b"\0")))
    return path


def link(mpi, folder, *libraries):
    shown = subprocess.check_output([f"mpicc.{mpi}", "-show"], text=True).split()
    subprocess.run(["gcc", "-g", *(word for word in shown if word.startswith("-I")), HANG,
                    *libraries, f"-Wl,-rpath,{folder}", "-o", folder / "app"], check=True)
    return folder / "app"


def assert_diagnosed(jobs, mpi, app):
    report = jobs.start(mpi.launch(4, app)).wait_for_report()
    assert (report.first.kind, report.first.culprits) == ("deadlock", {2})
    assert marked_line(HANG, "CULPRIT") in {site.get("line") for site in report.first.sites}
    return report


def test_a_library_that_is_split_as_in_open_mpi_6(jobs, openmpi):
    """The real library is the core, and no longer looks like an MPI. The front only jumps to it."""
    folder, real = jobs.make_dir("mock"), library_of(openmpi)
    core = altered_copy(real, folder / "libopen_mpi.so.0", b"MPI_Group_compare",
                        b"MPI_Group_hidden")
    (folder / real.name).symlink_to(core)  # its soname
    names = re.findall(r" [TW] P(MPI_\w+)", subprocess.check_output(["nm", "-D", real], text=True))
    jumps = "".join(f"""
        __attribute__((used)) static void *to_{name};
        __asm__(".text; .globl {name}, P{name}; .type {name}, @function; .type P{name}, @function;"
                "{name}: P{name}: jmp *to_{name}(%rip)");""" for name in names)
    binds = "".join(f'to_{name} = dlsym(RTLD_NEXT, "P{name}");' for name in names)
    (folder / "front.c").write_text(f"""#define _GNU_SOURCE\n#include <dlfcn.h>{jumps}
        __attribute__((constructor)) static void bind(void) {{ {binds} }}""")
    front = folder / "libmpi.so.80"
    subprocess.run(["gcc", "-shared", "-fPIC", folder / "front.c", "-Wl,--no-as-needed", core,
                    f"-Wl,-soname,{front.name},-rpath,{folder}", "-o", front], check=True)
    report = assert_diagnosed(jobs, openmpi, link(openmpi, folder, front, core))
    assert "libopen_mpi" in (report.folder / "report.json").read_text()
    assert "MPI_Allreduce  (inside MPI)" in report.text and "libopen_mpi" not in report.text


def test_cray_mpich_is_mpi_in_stacks(jobs, mpich):
    folder = jobs.make_dir("mock")
    library = altered_copy(library_of(mpich), folder / "libmpi_amd.so", b"libmpich.so.12",
                           b"libmpi_amd.so")
    report = assert_diagnosed(jobs, mpich, link(mpich, folder, library))
    assert "libmpi_amd" in (report.folder / "report.json").read_text()
    assert "MPI_Allreduce  (inside MPI)" in report.text and "libmpi_amd" not in report.text


@pytest.mark.parametrize("name, title", [("libopen_mpi.so.0", "Open MPI"),
                                         ("libmpi_gnu_123.so.12", "the MPICH family"),
                                         ("libmpi_nvidia.so.12", "the MPICH family")])
def test_the_doctor_knows_their_names(jobs, name, title):
    library = compile_program("front/strange_mpi.c", shared=True, name=name)
    app = compile_program("front/uses_strange_mpi.c", flags=[library])
    assert f"it uses {title}" in jobs.mpiguard("doctor", "--no-job", app).stdout


def test_a_sentinel_of_intels_mpi_f08_is_repaired(jobs, mpich):
    job = jobs.run(mpich.launch(1, mpich.compile("bindings/intel_sentinel.c", flags=["-rdynamic"])))
    assert job.stdout == "weighted 0\n" and "MPI_UNWEIGHTED" in job.report.first.summary
