"""Runs jobs on a build whose rank libraries have a sanitizer, and collects its reports.

scripts/test-sanitizers makes such a build, and names the sanitizer's library in MG_SANITIZER.
"""

import os

from harness.paths import ROOT

RUNTIME = os.environ.get("MG_SANITIZER")
LOG = "sanitizer"
SUPPRESSIONS = ROOT / "tests/sanitizers"

# Many jobs crash on purpose, and mpiguard must be the one to see that.
SIGNALS = "handle_segv=0:handle_sigbus=0:handle_sigfpe=0:use_sigaltstack=0"


def preload(*libraries):
    """The value of LD_PRELOAD. The programs are not linked with the sanitizer, so it is added."""
    return ":".join(str(each) for each in (*libraries, RUNTIME) if each) or None


def environment(folder):
    """Each process reports to a file of its own, since a dying job's output may be lost."""
    if not RUNTIME:
        return {}
    common = f"log_path={folder / LOG}:allocator_may_return_null=1:{SIGNALS}"
    return {
        "ASAN_OPTIONS": f"{common}:suppressions={SUPPRESSIONS}/asan.supp:detect_leaks=0:"
                        "verify_asan_link_order=0",
        "UBSAN_OPTIONS": f"{common}:print_stacktrace=1",
        "TSAN_OPTIONS": f"{common}:suppressions={SUPPRESSIONS}/tsan.supp",
        # Without a limit, the malloc guard leaves every allocation to the sanitizer.
        "MPIGUARD_MEM_LIMIT": "1024G",
    }


def take_reports(folder):
    """Returns what the processes of a job have reported, and removes it."""
    paths = sorted(folder.glob(f"{LOG}.*"))
    text = "".join(path.read_text(errors="replace") for path in paths)
    for path in paths:
        path.unlink()
    return text
