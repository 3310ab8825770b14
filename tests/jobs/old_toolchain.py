"""A build by the oldest toolchain, under its glibc. scripts/test-old-toolchain runs this."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, marked_lines

PREFIX = Path(os.environ["MG_OLD_PREFIX"])


def launch(jobs, case, ranks):
    """Only the ranks get the library, since the launcher runs under this machine's own glibc."""
    source, program = ROOT / "tests/cases" / case, jobs.folder / "program"
    subprocess.run([PREFIX / "bin/mpicc", f"-cc={os.environ['CC']}", "-g", "-O0", source, "-o",
                    program, "-pthread", *os.environ["MG_OLD_LINK_FLAGS"].split()], check=True)
    return source, [PREFIX / "bin/mpiexec", "-genv", "LD_PRELOAD", jobs.library, "-n", ranks,
                    program]


def assert_names_the_line(finding, source):
    assert set(marked_lines(source, "CULPRIT")) <= {site.get("line") for site in finding.sites}


def test_a_hang(jobs):
    source, command = launch(jobs, "one_rank_elsewhere.c", 4)
    job = jobs.start(command, preload=False, timeout=2)
    finding = job.wait_for_report().first
    assert (finding.kind, finding.culprits) == ("stall", {2})
    assert_names_the_line(finding, source)
    for pid in job.rank_pid(0), *job.monitor_pids():
        maps = Path(f"/proc/{pid}/maps").read_text()
        assert "/ld-2.28.so" in maps and "/libc-2.28.so" in maps


@pytest.mark.parametrize("case, kind", [("rank_index_overflows.c", "crash"),
                                        ("malloc_null_under_rlimit.c", "out_of_memory")])
def test_a_death(jobs, case, kind):
    source, command = launch(jobs, case, 2)
    finding = jobs.run(command, preload=False).report.first
    assert finding.kind == kind
    assert_names_the_line(finding, source)


@pytest.mark.parametrize("package, version", [("jansson", "2.6"), ("libdw", "0.175")])
def test_an_older_library_is_refused(tmp_path, package, version):
    description = (PREFIX / f"lib/pkgconfig/{package}.pc").read_text()
    older = re.sub(r"Version:.*", f"Version: {version}", description)
    (tmp_path / f"{package}.pc").write_text(older)
    refusal = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path / "build"], capture_output=True, text=True,
        env={**os.environ, "PKG_CONFIG_LIBDIR": f"{tmp_path}:{PREFIX}/lib/pkgconfig"})
    assert refusal.returncode != 0 and version in refusal.stdout + refusal.stderr
