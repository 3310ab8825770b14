"""Compiles programs, runs them as real jobs under mpiguard, and reads the reports.

The fixtures are in conftest.py, and docs/testing.md has an example.
"""

from harness.jobs import Job, Jobs, wait_until
from harness.mpi import MPICH, MPIS, OPENMPI, Mpi
from harness.paths import BUILD, COMMAND, LIBRARY, PROGRAMS, ROOT
from harness.programs import Program, compile_program, marked_line, marked_lines
from harness.reports import Finding, Report, Site, rank_set
from harness.segments import segments

__all__ = [
    "BUILD", "COMMAND", "LIBRARY", "MPICH", "MPIS", "OPENMPI", "PROGRAMS", "ROOT",
    "Finding", "Job", "Jobs", "Mpi", "Program", "Report", "Site",
    "compile_program", "marked_line", "marked_lines", "rank_set", "segments", "wait_until",
]
