"""Installed copies: from the packages, and from a fresh clone."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, MPIS, ROOT

MODULE_SYSTEMS = [Path("/usr/share/modules/init/bash"), Path("/usr/share/lmod/lmod/init/bash")]


def run(*command, **settings):
    return subprocess.run(command, check=True, timeout=900, text=True, stdout=subprocess.PIPE,
                          **settings).stdout


def require(*tools):
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")


def make_package(build, generator, folder):
    run("cpack", "-G", generator, "-B", folder, "--config", build / "CPackConfig.cmake")
    (package,) = folder.glob("mpiguard*")
    return package


def install_deb(package, root):
    """Into a folder of the test's, so that the machine stays as it was."""
    run("dpkg-deb", "--extract", package, root)
    return root / "usr"


def assert_diagnoses_a_hang(user_jobs, prefix):
    """On both MPIs: once through the command, and once with the library found by its bare name."""
    shutil.rmtree(user_jobs.library.parents[1], ignore_errors=True)
    for mpi, by_bare_name in zip(MPIS, (True, False)):
        program = user_jobs.copy_in(mpi.require().compile(ROOT / "examples/hang.c"))
        if by_bare_name:
            job = user_jobs.start(mpi.launch(3, program), env={
                "LD_PRELOAD": "libmpiguard.so", "LD_LIBRARY_PATH": prefix / "lib"})
        else:
            job = user_jobs.start([prefix / "bin/mpiguard", "run", "--", *mpi.launch(3, program)],
                                  preload=False)
        report = job.wait_for_report()
        assert (report.first.kind, report.first.culprits) == ("deadlock", {2})
        assert report.first.sites[0].file.endswith("examples/hang.c")
        assert report.folder.stat().st_uid != 0

        # Nothing of the build tree is in use, whether or not that still exists.
        maps = "".join(Path(f"/proc/{pid}/maps").read_text()
                       for pid in [job.rank_pid(2), *job.monitor_pids()])
        assert {path for path in re.findall(r" (/\S+)$", maps, re.M)
                if re.search(r"/(libmpiguard\.so|backend-\w+\.so|bin/mpiguard)$", path)} == {
            f"{prefix}/lib/libmpiguard.so", f"{prefix}/lib/mpiguard/backend-{mpi}.so",
            f"{prefix}/bin/mpiguard"}
        job.kill()


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """The prefix from the tarball."""
    folder = tmp_path_factory.mktemp("tarball")
    run("tar", "-xf", make_package(BUILD, "TGZ", folder / "package"), "-C", folder)
    return next(folder.glob("mpiguard-*"))


def test_the_debian_package_diagnoses_a_hang(user_jobs, tmp_path):
    require("dpkg-deb", "dpkg-shlibdeps")
    package = make_package(BUILD, "DEB", tmp_path / "package")
    depends = run("dpkg-deb", "--field", package, "Depends")
    assert all(name in depends for name in ("libdw", "libjansson"))
    assert "mpi" not in depends
    assert_diagnoses_a_hang(user_jobs, install_deb(package, user_jobs.folder / "root"))


def test_the_rpm_holds_a_working_prefix(user_jobs, tmp_path):
    require("rpmbuild", "rpm2cpio", "cpio")
    package = make_package(BUILD, "RPM", tmp_path / "package")
    needs = run("rpm", "--query", "--package", "--requires", package)
    assert all(name in needs for name in ("libdw", "libjansson", "libz"))
    assert not re.search(r"libmpi(ch)?\.so", needs)
    root = user_jobs.make_dir("root")
    run("sh", "-c", 'rpm2cpio "$0" | cpio --quiet -id --no-preserve-owner', package, cwd=root)
    run("chmod", "-R", "a+rX", root)
    assert_diagnoses_a_hang(user_jobs, root / "usr")


@pytest.mark.slow
def test_installations_from_a_clone_outlive_their_build_tree(user_jobs, tmp_path):
    require("git", "dpkg-deb", "dpkg-shlibdeps")
    source, build = tmp_path / "source", tmp_path / "source/build"
    run("git", "clone", "--quiet", ROOT.as_uri(), source)
    run("cmake", "-S", source, "-B", build)
    run("cmake", "--build", build, "--parallel", str(os.cpu_count()))
    run("cmake", "--install", build, "--prefix", tmp_path / "first-place")
    package = make_package(build, "DEB", tmp_path / "package")
    shutil.rmtree(source)

    moved = Path(shutil.move(tmp_path / "first-place", user_jobs.folder / "prefix"))
    assert_diagnoses_a_hang(user_jobs, moved)
    assert_diagnoses_a_hang(user_jobs, install_deb(package, user_jobs.folder / "root"))


def test_the_manual_and_the_spack_recipe_name_each_library_that_the_command_needs():
    packages = {"libjansson": "jansson", "libdw": "elfutils", "libelf": "elfutils", "libz": "zlib"}
    needed = set(re.findall(r"NEEDED.*\[(lib\w+)", run("readelf", "-d", BUILD / "bin/mpiguard")))
    assert "libdw" in needed
    recipe = (ROOT / "packaging/spack/package.py").read_text()
    for library in needed - {"libc", "libm", "libdl", "librt", "libpthread"}:
        assert f"\n| {packages[library]} " in (ROOT / "docs/install.md").read_text()
        assert f'depends_on("{packages[library]}' in recipe


def test_the_tarball_has_the_schema_and_the_manual(unpacked):
    for path in ("mpiguard/schema/report.schema.json", "doc/mpiguard/docs/getting-started.md",
                 "doc/mpiguard/LICENSE", "mpiguard/examples/hang.c"):
        assert (unpacked / "share" / path).stat().st_size > 0


@pytest.mark.parametrize("page, words", [
    ("man1/mpiguard.1", "doctor check this machine"),
    ("man1/mpiguard-run.1", "--on-hang report|abort-deadlock|abort whether to end"),
    ("man1/mpiguard-report.1", "--format"),
    ("man1/mpiguard-status.1", "--watch"),
    ("man7/libmpiguard.7", "MPIGUARD_MEM_LIMIT"),
])
def test_the_man_pages_render(unpacked, page, words):
    require("groff")
    text = run("groff", "-man", "-Tascii", "-P-cbou", "-ww", unpacked / "share/man" / page,
               stderr=subprocess.STDOUT)
    assert words in " ".join(text.split()) and "troff:" not in text


@pytest.mark.parametrize("typed, offered", [
    ("r", "run report"),
    ("run --on", "--on-hang --on-crash --on-report"),
    ("run --verbose --on-hang ab", "abort-deadlock abort"),
    ("run --check = s", "strict"),
    ("run --timeout 5 --mem", "--mem-limit"),
    ("run -- mpirun --ti", ""),
    ("report --form", "--format"),
])
def test_completion(unpacked, typed, offered):
    script = """source "$1/share/bash-completion/completions/mpiguard"
                COMP_WORDS=(mpiguard "${@:2}") COMP_CWORD=$(($# - 1))
                _mpiguard "$1/bin/mpiguard"; echo "${COMPREPLY[*]}" """
    assert run("bash", "-c", script, "bash", unpacked, *typed.split()).strip() == offered


def test_the_modules_find_their_prefix_through_a_link(jobs, unpacked):
    init = next((path for path in MODULE_SYSTEMS if path.exists()), None)
    if not init:
        pytest.skip("neither Environment Modules nor Lmod is installed")
    site = jobs.make_dir("site")
    for name in ("mpiguard", "mpiguard-always"):
        (site / name).symlink_to(unpacked / "share/mpiguard/modulefiles" / name)
    job = jobs.run(["bash", "-c", f"""
        source {init}; module use {site}
        module load mpiguard; command -v mpiguard; echo "[$LD_PRELOAD]"
        module load mpiguard-always; echo "[$LD_PRELOAD]"
        module unload mpiguard-always; echo "[$LD_PRELOAD]" """], preload=False)
    assert job.stdout.split() == [
        f"{unpacked}/bin/mpiguard", "[]", f"[{unpacked}/lib/libmpiguard.so]", "[]"]
