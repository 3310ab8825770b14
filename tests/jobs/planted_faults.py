"""Each sanitizer catches a fault in one rank's back end, and its report fails the test.

scripts/test-sanitizers runs these, on the build that has tests/sanitizers/planted_faults.c.
"""

import pytest

from harness import BUILD


def assert_caught(jobs, mpi, fault, words):
    back_end = BUILD / f"lib/mpiguard/backend-{mpi}.so"
    app = mpi.compile("sanitizers/commits_fault.c", flags=["-ldl"])
    jobs.run(mpi.launch(2, app, back_end, f"mg_planted_{fault}"))
    with pytest.raises(AssertionError, match=rf"(?s){words}.*mg_planted_{fault}"):
        jobs.close()


@pytest.mark.parametrize("fault, words", [
    ("heap_overrun", "heap-buffer-overflow"),
    ("pool_overrun", "heap-buffer-overflow"),
    ("pool_reuse", "heap-use-after-free"),
    ("overflow", "signed integer overflow"),
])
def test_asan_catches(jobs, mpi, fault, words):
    assert_caught(jobs, mpi, fault, words)


def test_tsan_catches(jobs, mpi):
    assert_caught(jobs, mpi, "race", "data race")
