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


def espresso(cutoff_ry: int, points: int, cubic: bool = False) -> Workload:
    """The primitive cell has two atoms, and the cubic one eight."""
    corners = [(0, 0, 0), (0, .5, .5), (.5, 0, .5), (.5, .5, 0)] if cubic else [(0, 0, 0)]
    atoms = [[x + shift for x in corner] for corner in corners for shift in (0, .25)]
    atoms[1] = [.26] * 3
    text = Template((INPUTS / "silicon.pw").read_text()).substitute(
        lattice=1 if cubic else 2, atoms=len(atoms), cutoff_ry=cutoff_ry, points=points,
        positions="\n".join("Si {} {} {}".format(*atom) for atom in atoms))
    return Workload(["pw.x", "-in", "silicon.in"], r"^!.*total energy.*|^ +Total force.*",
                    {"silicon.in": text})
