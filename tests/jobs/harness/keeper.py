"""The parent of one job: usage is `keeper.py FOLDER`, where job.json says what to run.

Orphans come to it, so the job's processes are exactly its descendants, and it lives as long as
any of them. It writes the command's pid and status into the folder. It kills them all at the time
limit, on SIGTERM, and when the test runner dies.
"""

import ctypes
import glob
import json
import os
import signal
import sys
import time

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36


def descendants(ancestor):
    children = {}
    for path in glob.glob("/proc/[0-9]*/stat"):
        try:
            with open(path, "rb") as stat:
                parent = int(stat.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
        children.setdefault(parent, []).append(int(path.split("/")[2]))
    found = [ancestor]
    for pid in found:
        found += children.pop(pid, [])
    return found[1:]


def publish(path, value):
    with open(f"{path}.new", "w") as file:
        file.write(str(value))
    os.rename(f"{path}.new", path)


def start(job):
    pid = os.fork()
    if pid:
        return pid
    try:
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT,
                       signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        os.setsid()
        if job["user_id"] is not None:
            os.setgroups([])
            os.setgid(job["user_id"])
            os.setuid(job["user_id"])
        os.execvpe(job["command"][0], job["command"], job["environment"])
    except OSError as error:
        print(f"cannot run {job['command'][0]}: {error}", file=sys.stderr, flush=True)
    os._exit(127)


def reap(command_pid, folder):
    """Collects the dead, and says whether any child is left."""
    try:
        while (dead := os.waitpid(-1, os.WNOHANG))[0]:
            if dead[0] == command_pid:
                publish(f"{folder}/status", os.waitstatus_to_exitcode(dead[1]))
    except ChildProcessError:
        return False
    return True


def main(folder):
    wakers = {signal.SIGCHLD, signal.SIGTERM, signal.SIGALRM}
    signal.pthread_sigmask(signal.SIG_BLOCK, wakers)
    libc = ctypes.CDLL(None)
    libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    libc.prctl(PR_SET_PDEATHSIG, int(signal.SIGTERM), 0, 0, 0)
    with open(f"{folder}/job.json") as file:
        job = json.load(file)
    command_pid = start(job)
    publish(f"{folder}/pid", command_pid)
    signal.setitimer(signal.ITIMER_REAL, job["limit_s"])

    while (woken_by := signal.sigwait(wakers)) == signal.SIGCHLD:
        if not reap(command_pid, folder):
            return
    if woken_by == signal.SIGALRM:
        publish(f"{folder}/overdue", 1)
    while reap(command_pid, folder):
        for pid in descendants(os.getpid()):
            try:
                os.kill(pid, signal.SIGKILL)
            except ProcessLookupError:
                pass
        time.sleep(0.01)


if __name__ == "__main__":
    main(sys.argv[1])
