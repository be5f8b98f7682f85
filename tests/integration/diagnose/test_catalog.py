import os
import re
import subprocess
import sys
import zipfile

import pytest

from apex_build.diagnose import explain_text


@pytest.mark.skipif(sys.platform == "win32", reason="the commands are for a POSIX shell")
def test_the_folder_of_ones_own_comes_before_a_modules_pythonpath(tmp_path):
    (tmp_path / "module/apex").mkdir(parents=True)
    (tmp_path / "module/apex/__init__.py").write_text("raise TypeError('Class advice impossible')")
    wheel = tmp_path / "apex-0.1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("apex/__init__.py", "")
        archive.writestr(
            "apex-0.1.dist-info/METADATA", "Metadata-Version: 2.1\nName: apex\nVersion: 0.1"
        )
        archive.writestr("apex-0.1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr("apex-0.1.dist-info/RECORD", "")
    pytest.importorskip("pip")
    (finding,) = explain_text("ERROR: Failed building wheel for cryptacular")
    commands = [line.strip() for line in finding.fix.splitlines() if line.startswith("  ")]
    script = re.sub(r"\$\(apex-build.*\)", wheel.name, "\n".join(commands[2:]))
    script = f"{script}\npython -c 'import apex'".replace("python ", f"'{sys.executable}' ")
    env = {"HOME": str(tmp_path), "PYTHONPATH": str(tmp_path / "module"), "PIP_NO_INDEX": "1"}
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | env, check=True)
