"""Reads what tests/programs/vm/scenes.sh has kept of a job in a guest."""

from dataclasses import dataclass
from pathlib import Path

from harness.reports import Report


@dataclass(frozen=True)
class Scene:
    folder: Path

    def read(self, name):
        return (self.folder / name).read_text()

    @property
    def status(self):
        assert self.read("status") != "late\n", f"the job did not end: {self.read('err')}"
        return int(self.read("status"))

    @property
    def report(self):
        (folder,) = (self.folder / "left").glob("mpiguard-*")
        return Report(folder)

    @property
    def reports(self):
        """By host, where each host has fallen back to a folder of its own."""
        return {folder.name.rpartition("-")[2]: Report(folder)
                for folder in (self.folder / "left").glob("mpiguard-*")}

    def assert_silent(self):
        assert (self.status, self.read("err")) == (0, "")
        assert not list((self.folder / "left").iterdir())

    def assert_one_verdict(self, kind, culprits):
        (finding,) = self.report.findings
        assert (finding.kind, finding.culprits) == (kind, culprits)
        assert self.status != 0 and self.read("err").count(finding.summary) == 1
        return finding
