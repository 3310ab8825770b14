#!/usr/bin/python3
"""The processor time of `mpiguard list` on 10,000 reports. Exits 1 if it is over 3 s.

The reports are copies of those in tests/formats/1, in the folders of 100 users.
"""

import argparse
import itertools
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

SAMPLES = Path(__file__).resolve().parents[1] / "tests/formats/1"
REPORTS = 10_000
USERS = 100
MOST_SECONDS = 3


def store_reports(top: Path) -> None:
    samples = [path.read_bytes() for path in sorted(SAMPLES.glob("*/report.json"))]
    for number, sample in zip(range(REPORTS), itertools.cycle(samples)):
        folder = top / f"user{number % USERS}/mpiguard-{number}"
        folder.mkdir(parents=True)
        (folder / "report.json").write_bytes(sample)


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: list[str]) -> tuple[float, str]:
    before = children_seconds()
    output = subprocess.check_output(command, text=True)
    return children_seconds() - before, output


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", required=True, help="the path of bin/mpiguard")
    command = parser.parse_args().command
    with tempfile.TemporaryDirectory() as top:
        store_reports(Path(top))
        table_seconds, table = measure([command, "list", top])
        json_seconds, text = measure([command, "list", "--json", top])
    listed = json.loads(text)
    assert table.count("/mpiguard-") == len(listed["reports"]) == REPORTS
    assert "damaged" not in listed["totals"]["cause"]
    print(f"mpiguard list, {REPORTS:,} reports: {table_seconds:.2f} s of processor time as a "
          f"table, {json_seconds:.2f} s as JSON")
    return max(table_seconds, json_seconds) > MOST_SECONDS


if __name__ == "__main__":
    sys.exit(main())
