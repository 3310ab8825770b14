"""Strict mode: declared buffers, pending buffers, one-sided calls, wildcards and threads.

Each program has its faults beside correct look-alikes, and only the marked lines may be reported.
"""

from itertools import product

import pytest

from strict_marks import assert_found_as_marked, finding_at

FORTRAN = ["-ffree-line-length-none"]
MPIF_H = [*FORTRAN, "-DMPIF_H", "-fallow-argument-mismatch"]


@pytest.mark.parametrize("source, flags", [
    ("declared.c", []), ("declared.F90", FORTRAN),
    pytest.param("declared.F90", [*FORTRAN, "-DF08"], marks=pytest.mark.slow),
], ids=["c", "mpi", "mpi_f08"])
def test_declared_buffers(jobs, mpi, source, flags):
    app = mpi.compile(f"strict/{source}", flags=["-w", *flags])
    assert_found_as_marked(jobs.run(mpi.launch(2, app), check="strict"), app)


@pytest.mark.parametrize("source, flags", [
    ("declared.cc", []), ("declared.c", ["-O2"]), ("declared.F90", ["-O2", *FORTRAN]),
    pytest.param("declared.cc", ["-O2"], marks=pytest.mark.slow),
    pytest.param("declared.c", ["-gdwarf-4", "-fstack-protector-all"], marks=pytest.mark.slow),
], ids=["c++", "c-O2", "fortran-O2", "c++-O2", "protected"])
def test_declared_buffers_in_other_builds(jobs, any_mpi, source, flags):
    app = any_mpi.compile(f"strict/{source}", flags=["-w", *flags])
    job = jobs.run(any_mpi.launch(2, app), check="strict")
    assert_found_as_marked(job, app, optimised="-O2" in flags)


def test_stripped_program_gets_no_guess(jobs, any_mpi):
    app = any_mpi.compile("strict/declared.c", flags=["-w", "-s"])
    job = jobs.run(any_mpi.launch(2, app, "overruns", "types", "legal"), check="strict")
    job.assert_silent()
    assert "OK" in job.stdout


def test_pending_buffers_arguments_and_nan(jobs, mpi):
    app = mpi.compile("strict/pending.c", flags=["-w", "-lm"])
    job = jobs.run(mpi.launch(2, app), check="strict")
    assert_found_as_marked(job, app)
    finding_at(job, app, "SENDS_ON").site_at(app, "STILL_PENDING")
    finding_at(job, app, "CHANGES_GHOST").site_at(app, "COMPLETES_GHOST")
    assert finding_at(job, app, "THREE_TYPES")["count"] == 6


def test_one_sided_communication(jobs, mpi):
    app = mpi.compile("strict/one_sided.c", flags=["-w"])
    job = jobs.run(mpi.launch(3, app), check="strict", limit_s=300)
    assert_found_as_marked(job, app)
    conflict = finding_at(job, app, "SECOND_OF_TWO")
    conflict.site_at(app, "SECOND_OF_TWO", world_rank=2)
    conflict.site_at(app, "FIRST_OF_TWO", world_rank=1)
    finding_at(job, app, "EXPOSES").site_at(app, "FREES_MEMORY")


@pytest.mark.parametrize("level", ["-O0", pytest.param("-O2", marks=pytest.mark.slow)])
def test_wildcard_races(jobs, mpi, level):
    app = mpi.compile("strict/wildcards.c", flags=[level])
    job = jobs.run(mpi.launch(3, app), check="strict")
    assert_found_as_marked(job, app)
    finding_at(job, app, "WILD").site_at(app, "LOSES")


@pytest.mark.parametrize("level", ["-O0", pytest.param("-O2", marks=pytest.mark.slow)])
def test_wildcards_that_cannot_lose(jobs, any_mpi, level):
    app = any_mpi.compile("strict/adaptive.c", flags=[level])
    job = jobs.run(any_mpi.launch(3, app), check="strict")
    job.assert_silent()
    assert "OK" in job.stdout


@pytest.mark.slow
def test_wildcard_race_in_fixed_form(jobs, any_mpi):
    app = any_mpi.compile("strict/wildcards.f", flags=["-w"])
    assert_found_as_marked(jobs.run(any_mpi.launch(3, app), check="strict"), app)


def builds(stem, quick):
    """Each MPI, binding and level of optimisation. All but those in `quick` are slow."""
    languages = {"c++": (f"{stem}.cc", []), "mpif.h": (f"{stem}.F90", MPIF_H),
                 "mpi": (f"{stem}.F90", FORTRAN), "mpi_f08": (f"{stem}.F90", [*FORTRAN, "-DF08"])}
    for mpi, language, level in product(["openmpi", "mpich"], languages, ["-O0", "-O2"]):
        name, (source, flags) = f"{mpi}-{language}{level}", languages[language]
        yield pytest.param(mpi, f"strict/{source}", ["-w", level, *flags], id=name,
                           marks=[] if name in quick else pytest.mark.slow)


@pytest.mark.parametrize("mpi_name, source, flags",
                         builds("races", ["mpich-c++-O2", "openmpi-mpi_f08-O0", "mpich-mpif.h-O2"]))
def test_races_in_other_languages(jobs, request, mpi_name, source, flags):
    mpi = request.getfixturevalue(mpi_name)
    app = mpi.compile(source, flags=flags)
    job = jobs.run(mpi.launch(3, app), check="strict", limit_s=300)
    assert_found_as_marked(job, app, optimised="-O2" in flags)


@pytest.mark.parametrize("mpi_name, source, flags", [
    ("openmpi", "strict/thread_rules.c", []),
    *builds("thread_rules", ["mpich-mpi-O2"]),
])
def test_rules_for_threads(jobs, request, mpi_name, source, flags):
    mpi = request.getfixturevalue(mpi_name)
    app = mpi.compile(source, flags=["-fopenmp", *flags])
    assert_found_as_marked(jobs.run(mpi.launch(2, app), check="strict"), app)
    finding = jobs.start(mpi.launch(2, app, "at_once"), check="strict").wait_for_report().first
    assert finding.check == "concurrent-collectives" and finding.culprits == {0}
    finding.site_at(app, "AT_ONCE")
