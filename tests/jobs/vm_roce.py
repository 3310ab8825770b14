"""Jobs whose messages go through UCX and the kernel's soft-RoCE. scripts/test-vm runs this."""

import shlex
import shutil

import pytest

from harness import MPIS, PROGRAMS
from harness.vm import X86_64
from harness.vm_scenes import Scene

SOURCE = PROGRAMS / "monitor/scenes.c"
PAYLOAD_BYTES = 10 << 20  # exchange.c sends a little more
PACKET_BYTES = 1024

SET_UP = """
    modprobe crc32_generic rdma_rxe ib_uverbs dummy
    ip link add wire up type dummy
    ip address add 10.79.0.1/24 dev wire
    rdma link add rxe0 type rxe netdev wire
    ulimit -l unlimited
    export UCX_TLS=self,rc_verbs,ud_verbs UCX_NET_DEVICES=rxe0:1 UCX_IB_GID_INDEX=0
    export UCX_{RC,UD}_VERBS_{TX_INLINE_RESP,RX_INLINE,TX_MIN_INLINE}=0
    export OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any OMPI_MCA_btl=self
    export MPIR_CVAR_NOLOCAL=1
    cp exchange scenes /run
    mkdir /run/job
    cd /run/job

    packets() { cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts; }
    play() {
        local before=$(packets)
        start "$@"
        finish . /dev/shm
        echo $(($(packets) - before)) >$scene/packets
    }
"""


@pytest.fixture(scope="module", params=MPIS, ids=str)
def scenes(request, tmp_path_factory):
    mpi, folder = request.param.require(), tmp_path_factory.mktemp("roce")
    shutil.copy(mpi.compile("vm/exchange.c"), folder)
    shutil.copy(mpi.compile(SOURCE), folder)
    launch = shlex.join(map(str, mpi.launch(3)))
    X86_64.run(folder, f"""
        source {PROGRAMS}/vm/scenes.sh
        {SET_UP}
        play bare {launch} /run/exchange
        play guarded mpiguard run -- {launch} /run/exchange
        play strict mpiguard run --check strict -- {launch} /run/exchange
        play hang mpiguard run --on-hang abort-deadlock -- {launch} /run/scenes . deadlock
        play crash mpiguard run -- {launch} /run/scenes . crash
    """, limit_s=3600)
    return lambda name: Scene(folder / name)


@pytest.mark.parametrize("name", ["guarded", "strict"])
def test_a_correct_job_is_unchanged_and_uses_the_device(scenes, name):
    scenes(name).assert_silent()
    assert scenes(name).read("out") == scenes("bare").read("out")
    assert scenes(name).read("out").startswith("checksum")
    assert int(scenes(name).read("packets")) >= PAYLOAD_BYTES / PACKET_BYTES


def test_a_hang_is_proven(scenes):
    finding = scenes("hang").assert_one_verdict("deadlock", {1})
    assert finding.site_at(SOURCE, "STRAY", 1) and finding.site_at(SOURCE, "SUM", 0)
    assert int(scenes("hang").read("packets")) > 0


def test_a_crash_gets_its_verdict(scenes):
    assert scenes("crash").assert_one_verdict("crash", {1}).site_at(SOURCE, "CRASH", 1)
    assert int(scenes("crash").read("packets")) > 0
