"""The fixtures of the job tests."""

import contextlib
import os
import resource
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import BUILD, MPICH, MPIS, OPENMPI, Jobs  # noqa: E402
from harness.segments import exclusive_use, isolated_python  # noqa: E402

NOBODY = 65534


def pytest_configure():
    # Many jobs crash on purpose. A test that wants a core file raises the limit again.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(specs):
    python = isolated_python()
    if python is None:
        print("Namespaces are not allowed here, so the job tests take turns with /dev/shm.")
    for spec in specs if python else ():
        spec.python = python


@pytest.fixture(params=MPIS, ids=str)
def mpi(request):
    """Runs the test once for each MPI."""
    return request.param.require()


@pytest.fixture
def openmpi():
    return OPENMPI.require()


@pytest.fixture
def mpich():
    return MPICH.require()


@pytest.fixture
def any_mpi():
    """One MPI, for a test that does not depend on which: MPICH starts sooner."""
    return next((each for each in (MPICH, OPENMPI) if shutil.which(each.mpirun)), MPICH).require()


@pytest.fixture
def own_shm():
    with exclusive_use():
        yield


@pytest.fixture
def jobs(tmp_path, own_shm):
    with contextlib.closing(Jobs(tmp_path)) as started:
        yield started


@pytest.fixture
def user_jobs(own_shm):
    """Jobs of an ordinary user: `nobody` when the tests run as root, and otherwise the tester.

    That user may be unable to read the checkout, so these jobs use a copy of the build, and their
    programs must come from `user_jobs.copy_in`.
    """
    with tempfile.TemporaryDirectory(prefix="mg-user-", dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        for part in ("bin", "lib"):
            shutil.copytree(BUILD / part, folder / "build" / part, symlinks=True)
        user_id = NOBODY if os.geteuid() == 0 else None
        with contextlib.closing(Jobs(folder, folder / "build", user_id)) as started:
            yield started
