"""The MPI libraries under test, by Debian's names for their commands."""

import shutil
from dataclasses import dataclass

import pytest

from harness.programs import compile_program

# Keeps traffic on shared memory and loopback, and spares each job the search for other hardware.
# An mpirun flag overrides the variable of the same name.
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_osc": "^ucx",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "HWLOC_PLUGINS_PATH": "/nonexistent",
    "UCX_TLS": "self,sm",
}


@dataclass(frozen=True)
class Mpi:
    name: str
    launcher_flags: tuple = ()

    def __str__(self):
        return self.name

    @property
    def mpirun(self):
        return f"mpirun.{self.name}"

    def require(self):
        """Skips the test where this MPI is absent."""
        if not (shutil.which(self.mpirun) and shutil.which(f"mpicc.{self.name}")):
            pytest.skip(f"{self.name} is not installed")
        return self

    def compile(self, *sources, **settings):
        """compile_program, with this MPI's compilers."""
        compilers = {"c": f"mpicc.{self.name}", "c++": f"mpicxx.{self.name}",
                     "fortran": f"mpif90.{self.name}"}
        return compile_program(*sources, compilers=compilers, **settings)

    def launch(self, ranks, *program, setup=None, flags=()):
        """The mpirun command. `setup` is shell text that each rank runs first: 'ulimit -s 8192'."""
        shell = ["sh", "-c", f'{setup}; exec "$@"', "sh"] if setup else []
        return [self.mpirun, *self.launcher_flags, *flags, "-n", ranks, *shell, *program]


OPENMPI = Mpi("openmpi",
              ("--oversubscribe", "--bind-to", "none", "--mca", "oob_tcp_if_include", "lo"))
MPICH = Mpi("mpich")
MPIS = [OPENMPI, MPICH]
