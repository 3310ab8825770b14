"""Where the sources and the build under test are. MG_BUILD_DIR names another build."""

import os
from pathlib import Path

HARNESS = Path(__file__).resolve().parent
ROOT = HARNESS.parents[2]
PROGRAMS = ROOT / "tests/programs"
BUILD = Path(os.environ.get("MG_BUILD_DIR", ROOT / "build")).resolve()
LIBRARY = BUILD / "lib/libmpiguard.so"
COMMAND = BUILD / "bin/mpiguard"
