"""Compares a strict job's findings with the marks in its program's comments."""

import re
from pathlib import Path

from harness import rank_set

MARK = re.compile(r"(UNOPTIMISED )?(WARNING )?EXPECT ([a-z-]+) ([\d,-]+): (.*?)(?: \*/)?$")


def marks(source):
    """What a program's comments say must be found, by line."""
    lines = enumerate(Path(source).read_text().splitlines(), 1)
    return {number: found for number, line in lines if (found := MARK.search(line))}


def assert_found_as_marked(job, app, optimised=False):
    assert job.status == 0 and "OK" in job.stdout, job.status
    findings = job.report.findings
    found = sorted((each.sites[0].line, each.get("check", each.kind)) for each in findings)
    expected = {line: mark for line, mark in marks(app.source).items()
                if not (optimised and mark[1]) or (line, mark[3]) in found}
    wanted = [(line, mark[3]) for line, mark in expected.items()]
    assert found == wanted, f"unmarked or missing: {sorted(set(found) ^ set(wanted))}"
    for finding in findings:
        _, is_warning, _, culprits, words = expected[finding.sites[0].line].groups()
        assert words in finding.summary, finding.summary
        assert finding.culprits == rank_set(culprits), finding.summary
        assert finding.severity == ("warning" if is_warning else "error"), finding.summary


def finding_at(job, app, mark):
    return next(each for each in job.report.findings if each.sites[0].line == app.line(mark))
