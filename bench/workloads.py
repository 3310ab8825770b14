"""Real programs from Debian with inputs of ours, for the benchmark and the application tests."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

INPUTS = Path(__file__).resolve().parent / "inputs"

# A threaded BLAS would fight the ranks for cores, and add up in a different order each time.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Workload:
    """One run of a program. The matches of `result_pattern` are what it computed."""

    command: list[str]
    result_pattern: str
    files: dict[str, str] = field(default_factory=dict)
    result_file: str = ""  # standard output if empty

    def prepare(self, folder: Path) -> None:
        for name, text in self.files.items():
            (folder / name).write_text(text)

    def results(self, folder: Path, stdout: str) -> list[str]:
        text = (folder / self.result_file).read_text() if self.result_file else stdout
        matches = re.finditer(self.result_pattern, text, re.M)
        return [" ".join(match[0].split()) for match in matches]


def lammps(cells: int, steps: int) -> Workload:
    return Workload(
        ["lmp", "-in", str(INPUTS / "melt.lammps"), "-log", "none", "-nocite",
         "-var", "cells", str(cells), "-var", "steps", str(steps)],
        r"^ *\d+( +-?\d+\.?[\de+-]*){4} *$")


def espresso(cutoff_ry: int, points: int) -> Workload:
    template = Template((INPUTS / "silicon.pw").read_text())
    return Workload(
        ["pw.x", "-in", "silicon.in"], r"^!.*total energy.*|^ +Total force.*",
        {"silicon.in": template.substitute(cutoff_ry=cutoff_ry, points=points)})
