"""Stacks where Yama lets only a process's ancestors trace it. scripts/test-vm runs this."""

import shutil

from harness import ROOT, Report, marked_line
from harness.vm import X86_64


def test_an_ordinary_user_gets_stacks(tmp_path, mpi):
    source = ROOT / "tests/cases/one_rank_elsewhere.c"
    shutil.copy(mpi.compile(source), tmp_path / "app")
    X86_64.run(tmp_path, f"""
        echo 1 >/proc/sys/kernel/yama/ptrace_scope
        mkdir -m 777 /run/job
        cp -r app "${{GUARD%/lib/*}}"/{{bin,lib}} /run/job
        (cd /run/job && ! setpriv --reuid 65534 --regid 65534 --clear-groups \\
            env HOME=/run/job bin/mpiguard run --timeout 5 --on-hang abort -- \\
            timeout 200 {" ".join(map(str, mpi.launch(4, "./app")))})
        cp -r /run/job/mpiguard-* report
    """)
    finding = Report(tmp_path / "report").first
    assert (finding.kind, finding.culprits) == ("stall", {2})
    assert marked_line(source, "CULPRIT") in {site.get("line") for site in finding.sites}
