"""The table of calls against the installed MPIs, with a mistaken row, and with a new one."""

import contextlib
import fnmatch
import os
import re
import shutil
import subprocess
import sys
import zlib

import pytest

from harness import BUILD, ROOT, Jobs, compile_program

sys.path.insert(0, str(ROOT / "gen"))
import table  # noqa: E402

CALLS = table.read_calls(ROOT / "gen/calls.txt")
IGNORED = dict(line.split(None, 1) for line in (ROOT / "gen/ignored.txt").read_text().splitlines()
               if line and not line.startswith("#"))
NAME_SOURCES = ["preload/names.c", "fortran_shims/bindings.c", "calls/calls.c"]

SAME_SHAPE = """
#include <mpi.h>
#include <type_traits>
#ifndef MPI_SESSION_NULL
typedef void *MPI_Session;
#endif
#include "function_types.inc"
template <class R, class... A, class... B> constexpr bool same(R (*)(A...), R (*)(B...))
{
    return ((sizeof(A) == sizeof(B) && std::is_pointer_v<A> == std::is_pointer_v<B>) && ...);
}
"""


def functions(library):
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    return set(re.findall(r" [TWi] (\w+)", listing))


def mpi_functions(program):
    """Those of the MPI libraries that a program is linked with."""
    paths = re.findall(r"libmpi\S* => (\S+)", subprocess.check_output(["ldd", program], text=True))
    return set().union(*map(functions, paths))


def declarations(mpi):
    return subprocess.check_output([f"mpicc.{mpi}", "-E", "-P", "-xc", "/dev/stdin"], text=True,
                                   input="#include <mpi.h>")


def recognised(names):
    """Those that the front library would redirect."""
    flags = [f"-I{ROOT / 'src'}", f"-I{BUILD / 'generated'}", "-D_GNU_SOURCE",
             "-ffunction-sections", "-Wl,--gc-sections"]
    program = compile_program("front/recognises.c",
                              *(ROOT / "src" / source for source in NAME_SOURCES), flags=flags)
    return set(subprocess.check_output([program, *names], text=True).split())


def unaccounted(theirs):
    """The C functions that are neither wrapped nor ignored, and Fortran forms that lack a shim."""
    in_c = {name for name in theirs if re.fullmatch(r"MPIX?_[A-Z][a-z_]\w*", name)
            and not re.search(r"_f(08)?$", name) and name != name.upper()}
    assert len(in_c) > 400
    in_c = {name for name in in_c if not any(fnmatch.fnmatchcase(name, each) for each in IGNORED)}
    in_c -= {f"MPI_{call.name}" for call in CALLS if call.call_class == "pass"}
    stems = {f"mpi_{call.name.lower()}" for call in CALLS if call.call_class != "pass"}
    in_fortran = {name for name in theirs if name in (name.lower(), name.upper())
                  and re.sub(r"(_cptr)?(_f08(ts)?(_large)?)?_*$", "", name.lower()) in stems}
    return sorted((in_c | in_fortran) - recognised(in_c | in_fortran))


def test_other_names_are_not_taken_for_calls():
    names = ["MPI_Send", "PMPIX_Bcast_init", "MPI_SEND", "mpi_send_c_f08ts_", "mpi_alloc_mem_cptr_"]
    others = ["MPI_send", "MPI_Send_f", "pmpi_send_", "MPIX_Grequest_start", "MPI_Wtime", "mpi_",
              "mpi_sendx", "MPI_COMM_NULL_COPY_FN", "Pmpi_send", "malloc"]
    assert recognised(names + others) == set(names)


def test_each_export_is_wrapped_or_ignored_with_a_reason(mpi):
    theirs = mpi_functions(mpi.compile("bindings/absolute_bcast.f90", flags=["-Wl,--no-as-needed"]))
    assert {"mpi_bcast_", "mpi_barrier_f08_"} <= theirs
    assert unaccounted(theirs) == []
    assert unaccounted(theirs | {"MPI_Novelty"}) == ["MPI_Novelty"]


def test_wrappers_have_the_prototypes_of_mpi_h(mpi):
    declared = set(re.findall(r"\bMPI_(\w+) ?\(", declarations(mpi)))
    checks = [f"static_assert(same(MPI_{call.name}, (mg_fn_{call.name} *)0));"
              for call in CALLS if call.name in declared]
    assert len(checks) > 300
    subprocess.run([f"mpicxx.{mpi}", "-std=c++17", "-fsyntax-only", "-w", "-xc++",
                    f"-I{BUILD / 'generated'}", "/dev/stdin"], input=SAME_SHAPE + "\n".join(checks),
                   text=True, check=True)


def test_every_data_buffer_has_a_role_that_translates_sentinels(mpi):
    by_name = {call.name: call for call in CALLS}
    prototypes = re.findall(r"\bint MPI_(\w+) ?\((.*?)\)", declarations(mpi), re.S)
    buffers = [(by_name[name], index) for name, listed in prototypes
               if name in by_name and "Datatype" in listed and not re.search("attr|Type_", name)
               for index, declared in enumerate(listed.split(",")) if "void" in declared]
    assert len(buffers) > 150
    assert [(call.name, index) for call, index in buffers
            if call.parameters[index].role not in ("sendbuf", "recvbuf", "buffer")] == []


def test_released_calls_keep_their_numbers():
    """Snapshots store them. Rows after these are free to come, and then belong here too."""
    released = " ".join(f"{call.number}={call.name}" for call in CALLS
                        if call.number // table.FORMS <= 338)
    assert zlib.crc32(released.encode()) == 0x3c892f0d


@pytest.mark.parametrize("row, complaint", [
    ("1 Again local - comm", "the number 1 is taken"),
    ("2 Odd guessing - comm", "unknown class guessing"),
    ("2 Odd local x comm", "unknown variants x"),
    ("2 Odd local - thing", "parameter thing has the unknown role thing"),
    ("2 Odd local - comm +thing", "unknown trait thing"),
    ("2 Odd collective - comm", "a collective needs one of the modes barrier, bcast"),
    ("Odd local - comm", "a row needs a number"),
])
def test_a_mistaken_row_is_refused_with_its_line(tmp_path, row, complaint):
    path = tmp_path / "calls.txt"
    path.write_text(f"1 Barrier collective:barrier i\n    comm\n{row}\n")
    with pytest.raises(table.TableError, match=f"calls.txt:3: {complaint}"):
        table.read_calls(path)


def build_with_table(folder, text, mpi):
    """The product from this text of calls.txt: one back end, unoptimised, to save time."""
    source, build = folder / "source", folder / "build"
    shutil.copytree(ROOT / "gen", source / "gen")
    (source / "gen/calls.txt").write_text(text)
    for path in ROOT.iterdir():
        if path.name != "gen":
            (source / path.name).symlink_to(path)
    subprocess.run(["cmake", "-S", source, "-B", build, "-DBUILD_TESTING=OFF",
                    "-DCMAKE_BUILD_TYPE=None", "-DCMAKE_C_FLAGS=-O0 -pipe",
                    f"-DMPIGUARD_MPICC=mpicc.{mpi}"], check=True)
    subprocess.run(["cmake", "--build", build, "-j", str(len(os.sched_getaffinity(0))),
                    "--target", "mpiguard", f"mpiguard_backend_{mpi}"], check=True)
    return build


@pytest.mark.slow
def test_a_new_row_is_treated_as_its_class_says(tmp_path, any_mpi, own_shm):
    """The call must be one that MPI has, so MPI_Gather leaves the table and comes back as new."""
    assert [path for path in (ROOT / "src").rglob("*.[ch]")
            if re.search(r"MG_CALL_I?gather\b", path.read_text(), re.I)] == []
    text, removed = re.subn(r"(?m)^\d+ +Gather .*\n", "", (ROOT / "gen/calls.txt").read_text())
    assert removed == 1
    text += (f"{CALLS[-1].number // table.FORMS + 1} Gather collective:gather - "
             "sendbuf sendcount sendtype recvbuf recvcount recvtype root comm\n")
    app = any_mpi.compile("front/new_row.c")

    with contextlib.closing(Jobs(tmp_path, build_with_table(tmp_path, text, any_mpi))) as jobs:
        jobs.run(any_mpi.launch(3, app, "nothing"), check="strict").assert_silent()

        # Only a collective's members are compared, and only a gather's root expects data.
        finding = jobs.run(any_mpi.launch(3, app, "type"), check="strict").report.first
        assert finding.check == "collective-mismatch" and 2 in finding.culprits
        assert "MPI_Gather" in finding.summary and "MPI_FLOAT" in finding.summary
        finding.site_at(app, "GATHERS")

        # The default mode proves the deadlock only if it knows that the root needs every member.
        job = jobs.start(any_mpi.launch(3, app, "absent"), timeout="off")
        finding = job.wait_for_report().first
        assert finding.kind == "deadlock" and 2 in finding.culprits
        finding.site_at(app, "GATHERS", world_rank=0)
