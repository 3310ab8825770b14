"""Times jobs that take short turns on the machine.

A shared machine's speed drifts by tens of percent from one second to the next, which hides a small
difference between jobs that run one after the other. Here all the jobs start together, and all but
one are stopped at any moment, so each meets the same drift. A job's time is the sum of its turns.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import time
from pathlib import Path

TURN_S = 0.02


class Job:
    """A command and all that it starts, in a new folder, which gets `stdout` and `stderr`."""

    def __init__(self, command: list[str], folder: Path, environment: dict[str, str]) -> None:
        self.command = command
        self.folder = folder
        self.elapsed_s = 0.0
        self.status: int | None = None
        # Ranks leave their launcher's process group, and are known by this variable. A monitor does
        # not get it, and runs on: stopping would wake it far more often than its own timer does.
        self._mark = f"BENCH_JOB={folder}".encode()
        self._environment = {**environment, "BENCH_JOB": str(folder), "TMPDIR": str(folder)}
        self._launcher: subprocess.Popen[bytes] | None = None
        self._members: dict[int, int] = {}  # a descriptor for each process id
        self._strangers = set(process_ids())

    def _start(self) -> subprocess.Popen[bytes]:
        with open(self.folder / "stdout", "wb") as out, open(self.folder / "stderr", "wb") as err:
            launcher = subprocess.Popen(self.command, cwd=self.folder, env=self._environment,
                                        stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        self._members[launcher.pid] = os.pidfd_open(launcher.pid)
        return launcher

    def _find_members(self) -> bool:
        known = len(self._members)
        for pid in process_ids() - self._members.keys() - self._strangers:
            with contextlib.suppress(OSError):
                environment = Path(f"/proc/{pid}/environ").read_bytes()
                if self._mark in environment.split(b"\0"):
                    self._members[pid] = os.pidfd_open(pid)
                elif environment:  # it is empty for a moment within exec
                    self._strangers.add(pid)
        return len(self._members) > known

    def _send(self, number: signal.Signals) -> None:
        for descriptor in self._members.values():
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(descriptor, number)

    def take_turn(self) -> None:
        started_s = time.monotonic()
        self._send(signal.SIGCONT)
        self._launcher = self._launcher or self._start()
        select.select([self._members[self._launcher.pid]], [], [], TURN_S)
        self.status = self._launcher.poll()
        if self.status is None:
            self._send(signal.SIGSTOP)
        self.elapsed_s += time.monotonic() - started_s
        while self.status is None and self._find_members():
            self._send(signal.SIGSTOP)

    def close(self) -> None:
        if self._launcher and self.status is None:
            self._find_members()
            self._send(signal.SIGKILL)
            self._launcher.wait()
        for descriptor in self._members.values():
            os.close(descriptor)


def process_ids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def run_in_turns(jobs: list[Job], limit_s: float) -> None:
    """Runs them to their ends. One that passes the limit is killed, and gets no status."""
    try:
        while running := [job for job in jobs if job.status is None and job.elapsed_s < limit_s]:
            for job in running:
                job.take_turn()
    finally:
        for job in jobs:
            job.close()
