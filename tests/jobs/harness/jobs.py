"""Runs commands as guarded jobs: each in a folder of its own, under a time limit."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from harness import mpi, sanitizers
from harness.keeper import descendants
from harness.paths import BUILD, HARNESS
from harness.reports import Report
from harness.segments import segments, without_users

# Limits only catch what would never end, so they are generous: tests run on busy machines.
LIMIT_S = 90
GRACE_S = 20
POLL_S = 0.02
RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")

# What the developer's shell, or a batch job around the tests, must not pass on to a job.
FOREIGN = re.compile(r"MPIGUARD_|SLURM_|PMIX?_|LD_PRELOAD$|DEBUGINFOD_URLS$|NO_COLOR$")


def wait_until(condition, what, limit_s=LIMIT_S):
    """Returns the first true result of `condition`."""
    deadline = time.monotonic() + limit_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {limit_s} s for {what}"
        time.sleep(POLL_S)
    return result


def _proc(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace").split("\0")
    except OSError:
        return []


class Job:
    """A command and all that descends from it. Its standard input is open and silent."""

    def __init__(self, folder, spec, cwd):
        self.folder = folder
        self.command = spec["command"]
        self.limit_s = spec["limit_s"]
        self.cwd = Path(cwd or folder / "cwd")
        self.report_dir = self.cwd / spec["environment"].get("MPIGUARD_DIR", ".")
        self._segments_before = segments()
        (folder / "job.json").write_text(json.dumps(spec))
        with open(folder / "stdout", "ab") as out, open(folder / "stderr", "ab") as err:
            self._keeper = subprocess.Popen(
                [sys.executable, "-I", "-S", HARNESS / "keeper.py", folder], cwd=self.cwd,
                stdin=subprocess.PIPE, stdout=out, stderr=err, bufsize=0, start_new_session=True)
        self.stdin = self._keeper.stdin

    @property
    def stdout(self):
        return (self.folder / "stdout").read_text(errors="replace")

    @property
    def stderr(self):
        return (self.folder / "stderr").read_text(errors="replace")

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def status(self):
        """The command's exit status, minus the signal that ended it, or None while it runs."""
        path = self.folder / "status"
        return int(path.read_text()) if path.exists() else None

    @property
    def pid(self):
        """The command's: usually the launcher's."""
        self.wait_for((self.folder / "pid").exists, "the command to start")
        return int((self.folder / "pid").read_text())

    def processes(self):
        """The command line of each live process of the job, by pid."""
        pids = descendants(self._keeper.pid) if self._keeper.poll() is None else []
        return {pid: words[:-1] for pid in pids if len(words := _proc(pid, "cmdline")) > 1}

    def monitor_pids(self):
        """Without the helpers that monitors fork to take stacks."""
        return [pid for pid, words in self.processes().items()
                if words[1:2] == ["monitor"] and _proc(pid, "comm") != ["mpiguard-stacks\n"]]

    def rank_pid(self, world_rank):
        """Waits for the launcher to start this rank."""
        marks = {f"{name}={world_rank}" for name in RANK_VARIABLES}

        def find():
            return [pid for pid, words in self.processes().items()
                    if words[1:2] != ["monitor"] and marks & set(_proc(pid, "environ"))]
        return self.wait_for(find, f"rank {world_rank} to start")[0]

    def report_folders(self):
        return sorted(path.parent for path in self.report_dir.glob("*/report.json"))

    @property
    def report(self):
        """The job's one report, as it is now."""
        folders = self.report_folders()
        assert len(folders) == 1, f"{len(folders)} reports, not 1"
        return Report(folders[0])

    def wait_for(self, condition, what):
        """wait_until, but it fails as soon as the job is gone."""
        def check():
            is_gone = self._keeper.poll() is not None
            result = condition()
            if not result and is_gone:
                self._assert_in_time(f"waiting for {what}")
                raise AssertionError(f"the job ended with status {self.status} before {what}")
            return result
        return wait_until(check, what, self.limit_s + GRACE_S)

    def wait_for_output(self, pattern):
        """Returns the match of a regular expression in either stream."""
        return self.wait_for(lambda: re.search(pattern, self.output, re.M), f"output '{pattern}'")

    def wait_for_report(self, accept=lambda report: True):
        """Returns the first version of the report that has findings and satisfies `accept`."""
        def find():
            reports = [Report(folder) for folder in self.report_folders()
                       if (folder / "report.txt").exists()]
            return next((each for each in reports if each.findings and accept(each)), None)
        return self.wait_for(find, "the report")

    def wait(self, check_segments=True):
        """Waits for the end, and fails if a process or a segment outlives the job."""
        self.wait_for(lambda: self.status is not None, "the end")
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._keeper.wait(GRACE_S)
        assert self._keeper.poll() is not None, f"these outlived the job: {self.processes()}"
        self._assert_in_time("waiting for the end")
        left = without_users(segments() - self._segments_before) if check_segments else None
        assert not left, f"segments were left: {sorted(left)}"
        return self

    def signal(self, number):
        """Signals the command alone."""
        os.kill(self.pid, number)

    def terminate(self):
        """Ends the job as its user would, by SIGTERM to the launcher, and waits."""
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        """Kills every process of the job, its monitors too."""
        self._keeper.terminate()
        self._keeper.wait()
        self.stdin.close()

    def assert_silent(self):
        """The job succeeded, and mpiguard left no word and no file."""
        assert self.status == 0, f"exit status {self.status}"
        assert "mpiguard:" not in self.output, "a healthy job got output"
        files = [*self.report_dir.glob("*mpiguard*"), *self.cwd.glob("*mpiguard*")]
        assert not files, f"a healthy job left {files}"

    def _assert_in_time(self, doing):
        assert not (self.folder / "overdue").exists(), f"killed after {self.limit_s} s, {doing}"


class Jobs:
    """Starts the jobs of one test, and ends what is left of them after it."""

    def __init__(self, folder, prefix=BUILD, user_id=None):
        self.folder = folder
        self.library = prefix / "lib/libmpiguard.so"
        self.command = prefix / "bin/mpiguard"
        self.user_id = user_id
        self.started = []

    def make_dir(self, name):
        """A new folder that belongs to the jobs' user."""
        path = self.folder / name
        path.mkdir(parents=True)
        if self.user_id is not None:
            os.chown(path, self.user_id, self.user_id)
        return path

    def copy_in(self, path):
        """A copy of a file that the jobs' user can reach, and that the test may change."""
        return Path(shutil.copy(path, self.folder))

    def start(self, command, *, preload=True, env=None, cwd=None, limit_s=LIMIT_S, **options):
        """Starts a job in the background.

        `timeout=2` sets MPIGUARD_TIMEOUT, and so on; MPIGUARD_DIR is a new folder unless given.
        None, there or in `env`, unsets a variable.
        """
        name = f"job{len(self.started)}"
        folder = self.make_dir(name)
        scratch = self.make_dir(f"{name}/tmp")
        self.make_dir(f"{name}/cwd")
        options = {"dir": self.make_dir(f"{name}/reports"), **options}
        environment = {
            **{key: value for key, value in os.environ.items() if not FOREIGN.match(key)},
            **mpi.ENVIRONMENT,
            # A job that is killed cannot remove its MPI's files.
            "OMPI_MCA_orte_tmpdir_base": scratch,
            "OMPI_MCA_btl_vader_backing_directory": scratch,
            "TMPDIR": scratch,
            "LD_PRELOAD": sanitizers.preload(self.library if preload else None),
            **sanitizers.environment(folder),
            **({} if self.user_id is None else {"HOME": scratch}),
            **{f"MPIGUARD_{key.upper()}": value for key, value in options.items()},
            **(env or {}),
        }
        spec = {
            "command": [str(word) for word in command],
            "environment": {key: str(value) for key, value in environment.items()
                            if value is not None},
            "limit_s": limit_s,
            "user_id": self.user_id,
        }
        self.started.append(Job(folder, spec, cwd))
        return self.started[-1]

    def run(self, command, *, check_segments=True, **settings):
        """Starts a job and waits for its end."""
        return self.start(command, **settings).wait(check_segments)

    def mpiguard(self, *arguments, **settings):
        """Runs the command to its end, with nothing preloaded."""
        return self.run([self.command, *arguments], preload=False, **settings)

    def close(self):
        """Fails on a sanitizer's report. Prints each job's output, for pytest to show then."""
        for job in self.started:
            status = job.status
            job.kill()
            print(f"--- {job.folder}: {' '.join(job.command)}\n--- status {status}")
            print(job.stdout[-4000:], job.stderr[-8000:], sep="")
        reports = "".join(sanitizers.take_reports(job.folder) for job in self.started)
        if reports:
            raise AssertionError(f"a sanitizer has reported:\n{reports}")
