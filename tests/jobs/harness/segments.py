"""Tells which shared-memory segments a test's jobs have left.

A segment does not say whose it is, so a test has /dev/shm to itself. Parallel workers get one each
where namespaces are allowed; otherwise their tests take turns.
"""

import contextlib
import fcntl
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from harness.paths import HARNESS

SHM = Path("/dev/shm")


def segments():
    """All of mpiguard's segments on this host."""
    return set(SHM.glob("mpiguard*"))


def without_users(paths):
    """Those of `paths` that no live process has mapped, which spares jobs outside the tests."""
    unused = set(paths)
    for maps in Path("/proc").glob("[0-9]*/maps") if unused else ():
        with contextlib.suppress(OSError):
            text = maps.read_text(errors="replace")
            unused = {path for path in unused if str(path) not in text}
    return unused


def isolated_python():
    """The command for a Python with a /dev/shm of its own, or None where there can be none."""
    wrapper = str(HARNESS / "private-shm")
    if subprocess.run([wrapper, "true"], stderr=subprocess.DEVNULL).returncode != 0:
        return None
    return shlex.join([wrapper, sys.executable])


_users = []


@contextlib.contextmanager
def exclusive_use():
    """Keeps other tests out of /dev/shm, then removes what killed jobs have left there.

    A test that has it may be the first to need a shared fixture, which must not wait for the test.
    """
    folder = os.open(SHM, os.O_RDONLY | os.O_DIRECTORY)
    if not _users:
        fcntl.flock(folder, fcntl.LOCK_EX)
    _users.append(folder)
    before = segments()
    try:
        yield
    finally:
        for path in without_users(segments() - before):
            with contextlib.suppress(OSError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        _users.remove(folder)
        os.close(folder)
