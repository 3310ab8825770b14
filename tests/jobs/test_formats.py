"""Reports are rebuilt from the stored samples of each snapshot format, and bad files are named."""

import json
import shutil

import pytest

from harness import ROOT, Report

SAMPLES = sorted(path.parent for path in (ROOT / "tests/formats").glob("*/*/report.json"))
DEADLOCK = ROOT / "tests/formats/1/deadlock"


def facts(report):
    """What the snapshot decides. Later releases may word things better, and show more."""
    first = report["findings"][0]
    places = {(site["ranks"], site["function"], site["file"], site["line"], site["module"],
               site["offset"]) for site in first["sites"]}
    return (report["job"]["id"], report["job"]["ranks"], first["kind"], first["culprits"]), places


def copy_without_reports(jobs, sample):
    return shutil.copytree(sample, jobs.folder / "copy", ignore=shutil.ignore_patterns("report.*"))


def assert_rebuilt(command, sample):
    verdict, places = facts(Report(command.stdout))
    stored_verdict, stored_places = facts(json.loads((sample / "report.json").read_text()))
    assert verdict == stored_verdict and places >= stored_places
    assert command.status == 1


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_stored_sample_gives_its_report(jobs, sample):
    command = jobs.mpiguard("report", "--format", "json", copy_without_reports(jobs, sample))
    assert_rebuilt(command, sample)
    assert command.stderr == ""


def test_bad_files_are_named_and_the_good_one_is_still_used(jobs):
    folder = copy_without_reports(jobs, DEADLOCK)
    (good,) = folder.glob("*/*.snapshot")
    (other_job,) = (DEADLOCK.parent / "out_of_memory").glob("*/*.snapshot")
    data = good.read_bytes()
    bad = {
        "a": (b"", "is empty"),
        "b": (data[:-1], "is truncated"),
        "c": (data[:-1] + bytes([data[-1] ^ 1]), "is damaged"),
        "d": (data[:8] + b"\2" + data[9:], "has snapshot format 2, from a newer mpiguard"),
        "e": (b"\x7fELF" + data, "is not an mpiguard snapshot"),
        "z": (other_job.read_bytes(), "belongs to job"),
    }
    for name, (contents, _) in bad.items():
        good.with_name(f"{name}.snapshot").write_bytes(contents)
    command = jobs.mpiguard("report", "--format", "json", folder)
    assert_rebuilt(command, DEADLOCK)
    for name, (_, reason) in bad.items():
        assert f"/{name}.snapshot {reason}" in command.stderr
