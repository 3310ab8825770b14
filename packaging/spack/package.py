"""A Spack recipe. UNTESTED: it has never been run under Spack.

It builds from a checkout, since there is no release to download. docs/install.md has the steps.
"""

from spack.package import CMakePackage, conflicts, depends_on, license, requires, version


class Mpiguard(CMakePackage):
    """Names the rank, the line and the cause when an MPI job hangs or dies."""

    has_code = False

    license("BSD-3-Clause")

    version("0.1.0")

    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("cmake@3.18:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("python@3.9:", type="build")
    depends_on("elfutils@0.176:")
    depends_on("jansson@2.7:")
    depends_on("libiberty+pic")
    depends_on("mpi")
    depends_on("zlib-api")

    conflicts("%gcc@:7.4")

    def cmake_args(self):
        return [
            self.define("BUILD_TESTING", False),
            self.define("MPIGUARD_MPICC", self.spec["mpi"].mpicc),
        ]

    def setup_run_environment(self, env):
        env.prepend_path("LD_LIBRARY_PATH", self.prefix.lib)
