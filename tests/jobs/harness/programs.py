"""Compiles test programs, once for each content and set of flags, and finds their marked lines."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.paths import BUILD, PROGRAMS, ROOT

CACHE = BUILD / "test-programs"
COMPILE_LIMIT_S = 300
LANGUAGES = {".c": "c", ".cc": "c++", ".cpp": "c++", ".f": "fortran", ".f90": "fortran"}
SERIAL_COMPILERS = {"c": "cc", "c++": "c++", "fortran": "gfortran"}
INCLUDED_SUFFIXES = {".h", ".hpp", ".inc"}


def marked_lines(source, mark):
    """The numbers of the lines that hold `mark` as a whole word."""
    pattern = re.compile(rf"(?<![\w-]){re.escape(mark)}(?![\w-])")
    lines = (PROGRAMS / source).read_text().splitlines()
    return [number for number, line in enumerate(lines, 1) if pattern.search(line)]


def marked_line(source, mark):
    numbers = marked_lines(source, mark)
    assert len(numbers) == 1, f"{len(numbers)} lines of {source} are marked {mark}"
    return numbers[0]


@dataclass(frozen=True)
class Program:
    """A compiled file; it stands for its path. The file is cached, so change only a copy."""

    path: Path
    source: Path

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__

    def line(self, mark):
        return marked_line(self.source, mark)

    def where(self, mark):
        """'solver.c:24', as reports write it."""
        return f"{self.source.name}:{self.line(mark)}"


def _language(path):
    return LANGUAGES.get(path.suffix.lower())


def _fingerprint(commands, inputs):
    digest = hashlib.sha256(repr(commands).encode())
    folders = {PROGRAMS, *(path.parent for path in inputs)}
    if any(f"-I{ROOT / 'src'}" in command for command in commands):
        folders.add(ROOT / "src/record")
    included = [path for folder in folders for path in folder.iterdir()
                if path.suffix in INCLUDED_SUFFIXES]
    for path in [*inputs, *sorted(included)]:
        digest.update(path.read_bytes())
    for command in commands:
        digest.update(str(os.stat(shutil.which(command[0])).st_mtime).encode())
    return digest.hexdigest()[:16]


def compile_program(*sources, flags=(), shared=False, name=None, compilers=SERIAL_COMPILERS):
    """Builds a program or a shared library without MPI; Mpi.compile builds one with it.

    A source is absolute or relative to tests/programs, and may be a library built earlier. The
    first gives the name and the linker. `flags` follow `-g -O0 -pthread`, so they can undo them.
    """
    inputs = [PROGRAMS / source for source in sources]
    main = inputs[0]
    name = name or (f"lib{main.stem}.so" if shared else main.stem)
    common = ["-g", "-O0", "-pthread", f"-I{PROGRAMS}", *(["-fPIC"] if shared else [])]
    flags = [str(flag) for flag in flags]

    commands, linked = [], []
    for path in inputs:
        if _language(path) in (None, _language(main)):
            linked.append(str(path))
        else:
            linked.append(f"{path.name}.o")
            commands.append([compilers[_language(path)], *common, *flags, "-c", str(path),
                             "-o", linked[-1]])
    commands.append([compilers[_language(main)], *common, *(["-shared"] if shared else []),
                     *linked, *flags, "-o", name])

    folder = CACHE / _fingerprint(commands, inputs)
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / ".built", "a") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        if os.fstat(stamp.fileno()).st_size == 0:
            for command in commands:
                subprocess.run(command, cwd=folder, check=True, timeout=COMPILE_LIMIT_S)
            stamp.write("built\n")
    return Program(folder / name, main)
