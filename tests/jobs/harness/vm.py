"""Boots Debian's kernel under QEMU, with no network device, and runs a shell script in it.

The guest sees this machine's /usr, or for AArch64 that of a sysroot, and the build, all read-only.
It can write only in the test's folder. scripts/test-vm unpacks what is needed into $MG_VM_DIR.
"""

import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import mpi
from harness.paths import BUILD, ROOT

BOOT_MODULES = ("virtio_pci", "9pnet_virtio", "9p")
# On a busy machine the emulated timer is late, and the kernel would take it to be broken.
KERNEL_FLAGS = "quiet panic=-1 mitigations=off no_timer_check"

INIT = """#!/busybox sh
for module in {modules}; do /busybox insmod /modules/$module; done
/busybox mkdir /new
/busybox mount -t tmpfs -o mode=755 tmpfs /new
/busybox mkdir -m 1777 /new/tmp
share() {{
    /busybox mkdir -p "/new$2"
    /busybox mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,$3 $1 "/new$2"
}}
{shares}
/busybox cp /busybox /boot.sh /new
for name in bin sbin lib lib64; do /busybox ln -s usr/$name /new/$name; done
exec /busybox switch_root /new /busybox sh /boot.sh
"""

BOOT = """
B=/busybox
$B mkdir -p /proc /sys /dev /run /root /var/tmp /etc
$B mount -t proc proc /proc
$B mount -t sysfs sysfs /sys
$B mount -t cgroup2 cgroup2 /sys/fs/cgroup
$B mount -t devtmpfs devtmpfs /dev
$B mkdir /dev/shm /dev/pts
$B mount -t tmpfs tmpfs /dev/shm
$B mount -t devpts devpts /dev/pts
$B ln -s /proc/self/fd /dev/fd
$B ln -s /run /var/run
for name in alternatives ld.so.cache libibverbs.d openmpi netconfig protocols services; do
    [ -e /system-etc/$name ] && $B ln -s /system-etc/$name /etc/$name
done
printf '%s\\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/:/bin/sh >/etc/passwd
printf '%s\\n' root:x:0: nogroup:x:65534: >/etc/group
echo '127.0.0.1 localhost guest' >/etc/hosts
$B hostname guest
$B ip link set lo up
cd {folder}
$B env -i {environment} /bin/bash -eu script.sh >output 2>&1 </dev/null
echo $? >status
$B sync
$B poweroff -f
"""


@dataclass(frozen=True)
class Machine:
    architecture: str  # by Debian's name
    emulator: tuple
    console: str

    @property
    def unpacked(self):
        """Holds the kernel, its modules and busybox; for AArch64, a whole system."""
        return Path(os.environ["MG_VM_DIR"]) / self.architecture

    @property
    def system(self):
        return Path("/") if self.architecture == "amd64" else self.unpacked

    @property
    def build(self):
        return BUILD if self.architecture == "amd64" else BUILD / self.architecture

    def run(self, folder, script, limit_s=600, memory="2G", also_sees=()):
        """Runs Bash with -eu as root in `folder`, and returns what it printed.

        $GUARD is the library, `mpiguard` is on PATH, and `modprobe` finds this kernel's modules.
        The folders in `also_sees` have the same path in the guest.
        """
        (kernel,) = self.unpacked.glob("boot/vmlinuz-*")
        (folder / "script.sh").write_text('modprobe() { command modprobe -d /kernel -a "$@"; }\n'
                                          + script)
        shares = [(self.system / "usr", "/usr"), (self.system / "etc", "/system-etc"),
                  (self.unpacked, "/kernel"), (ROOT, ROOT), (BUILD, BUILD),
                  *((path, path) for path in also_sees), (folder, folder)]
        flags = []
        for number, (path, _) in enumerate(shares):
            access = "" if path == folder else ",readonly=on"
            flags += ["-virtfs", f"local,path={path},mount_tag=share{number},"
                                 f"security_model=none,multidevs=remap{access}"]
        with open(folder / "console", "w") as console:
            subprocess.run([*self.emulator, "-accel", "tcg,thread=multi", "-smp", "2", "-m", memory,
                            "-nic", "none", "-nodefaults", "-display", "none", "-serial", "stdio",
                            "-no-reboot", "-kernel", kernel,
                            "-initrd", self._make_initramfs(folder, kernel, shares),
                            "-append", f"console={self.console} {KERNEL_FLAGS}",
                            *flags], stdin=subprocess.DEVNULL, stdout=console, check=True,
                           timeout=limit_s)
        assert (folder / "status").exists(), (folder / "console").read_text(errors="replace")
        output = (folder / "output").read_text(errors="replace")
        assert (folder / "status").read_text() == "0\n", output
        return output

    def _make_initramfs(self, folder, kernel, shares):
        tree = folder / "initramfs"
        (tree / "modules").mkdir(parents=True)
        steps = subprocess.check_output(
            ["modprobe", "-d", self.unpacked, "-S", kernel.name.removeprefix("vmlinuz-"),
             "--show-depends", "-a", *BOOT_MODULES], text=True).splitlines()
        modules = dict.fromkeys(Path(step.split()[1]) for step in steps
                                if step.startswith("insmod"))
        for module in modules:
            shutil.copy(module, tree / "modules")
        shutil.copy(self.unpacked / "bin/busybox", tree)

        environment = {**mpi.ENVIRONMENT, "HOME": "/root",
                       "PATH": f"{self.build}/bin:/usr/sbin:/usr/bin",
                       "GUARD": self.build / "lib/libmpiguard.so"}
        (tree / "boot.sh").write_text(BOOT.format(
            folder=shlex.quote(str(folder)),
            environment=shlex.join(f"{name}={value}" for name, value in environment.items())))
        (tree / "init").write_text(INIT.format(
            modules=" ".join(module.name for module in modules),
            shares="\n".join(f"share share{number} {shlex.quote(str(place))} "
                             f"{'cache=mmap' if path == folder else 'ro,cache=loose'}"
                             for number, (path, place) in enumerate(shares))))
        (tree / "init").chmod(0o755)
        subprocess.run("find . | cpio --quiet -o -H newc >../initramfs.cpio", shell=True, cwd=tree,
                       check=True)
        return folder / "initramfs.cpio"


X86_64 = Machine("amd64", ("qemu-system-x86_64", "-cpu", "Nehalem"), "ttyS0")
