"""CI's check of skipped tests, on what pytest and cmocka really write."""

import subprocess
import sys

import pytest

from harness import ROOT, compile_program

LISTED = "test_a_thread_that_is_caught_in_a_linkage_stub_has_its_whole_stack"
REASON = "the stub is x86-64's"


def check(results):
    done = subprocess.run([ROOT / ".ci/check-skips", results], capture_output=True, text=True)
    return done.returncode, [line.split()[0] for line in done.stderr.splitlines()]


@pytest.mark.parametrize("name, body, is_allowed", [
    ("test_other", "pass", True),
    (LISTED, f"pytest.skip({REASON!r})", True),
    (LISTED, "pytest.skip('a package is missing')", False),
    ("test_other", f"pytest.skip({REASON!r})", False),
], ids=["not_skipped", "listed", "other_reason", "other_test"])
def test_a_job_test_needs_its_name_and_reason_listed(tmp_path, name, body, is_allowed):
    (tmp_path / "test_one.py").write_text(
        f"import pytest\n@pytest.mark.parametrize('n', [1])\ndef {name}(n): {body}\n")
    subprocess.run([sys.executable, "-m", "pytest", "--junitxml=results.xml"], cwd=tmp_path,
                   env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, check=True)
    assert check(tmp_path / "results.xml") == ((0, []) if is_allowed else (1, [f"{name}[1]"]))


def test_a_skipped_unit_test_is_named(tmp_path):
    program = compile_program("harness/skips.c", flags=["-lcmocka"])
    with open(tmp_path / "LastTest.log", "w") as log:
        subprocess.run([program], stdout=log, stderr=log, check=True)
    assert check(log.name) == (1, ["is_skipped"])
