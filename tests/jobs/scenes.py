"""Starts and steers the jobs of tests/programs/monitor/scenes.c."""

import contextlib
import os
import re
import time

from harness import Report


class Stage:
    """The program, built for one MPI, and the folder through which a test cues it."""

    def __init__(self, jobs, mpi):
        self.jobs = jobs
        self.app = mpi.compile("monitor/scenes.c")
        self.cues = jobs.make_dir(f"cues{len(list(jobs.folder.glob('cues*')))}")

    def scene(self, name, actor=1):
        return [self.app, self.cues, name, actor]

    def cue(self, name):
        (self.cues / name).touch()


def rank_pids(job, ranks):
    """Waits until all ranks are past MPI_Init, and returns their pids in order."""
    def find():
        found = dict(re.findall(r"^rank (\d+) pid (\d+)", job.stdout, re.M))
        return len(found) == ranks and "ready" in job.stdout and found
    found = job.wait_for(find, "the ranks to start")
    return [int(found[str(world_rank)]) for world_rank in range(ranks)]


def signal_all(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def let_pass(seconds):
    """For tests of what must not happen in a given time."""
    time.sleep(seconds)


def rebuilt(jobs, *paths):
    """What `mpiguard report` makes of these folders."""
    return Report(jobs.mpiguard("report", "--format", "json", *paths).stdout)


def outline(report):
    return [(each.kind, each.resolved, each.summary, each.culprits) for each in report.findings]


def with_criu(jobs):
    """The environment of a job that finds CRIU installed, and so gets an anchor."""
    folder = jobs.make_dir("criu")
    (folder / "criu").touch(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}
