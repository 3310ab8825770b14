"""The lint of src/layers.txt finds what it is there for."""

import shutil
import subprocess

import pytest

from harness import BUILD, ROOT


@pytest.mark.parametrize("file, old, new, complaint", [
    ("base/text.c", "#include", '#include "report/report.h"\n#include',
     "src/base/text.c: may not include report/report.h"),
    ("base/text.h", "#include", "struct mg_job {\n};\n#include", "struct mg_job is defined in"),
    ("base/text.h", "#include", "enum { MG_ODD, MG_FORMS };\n#include", "MG_FORMS is defined in"),
    ("layers.txt", "hang_detect postmortem", "hang_detect", "may not use mg_postmortem_"),
    ("layers.txt", "| | Options", "| cli | Options", "cli is not a folder above base"),
    ("layers.txt", "\ncli ", "\n# ", "no row for cli"),
])
def test_a_breach_is_named(tmp_path, file, old, new, complaint):
    source = shutil.copytree(ROOT / "src", tmp_path / "src")
    (source / file).write_text((source / file).read_text().replace(old, new, 1))
    result = subprocess.run([ROOT / "scripts/check-layers", BUILD, "--source", source],
                            capture_output=True, text=True)
    assert result.returncode == 1 and complaint in result.stderr
