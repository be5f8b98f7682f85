"""Installs this checkout into a virtual environment, with only the standard library.

    bootstrap.py FOLDER [EXTRAS [PIP OPTION ...]]    install
    bootstrap.py --check FOLDER                      succeed if the install is up to date

The launchers, the action, the Dockerfile and the tests all set the tool up this way.
"""

import os
import sys

ROOT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def project_state() -> bytes:
    """Return what an editable install depends on: the place, pyproject.toml and the file names."""
    files = sorted(
        os.path.join(top, name)
        for source in ("build_scripts", "patcher", "patches")
        for top, _, names in os.walk(os.path.join(ROOT, source))
        for name in names
        if not top.endswith("__pycache__")
    )
    with open(os.path.join(ROOT, "pyproject.toml"), "rb") as project:
        return project.read() + os.fsencode("\n".join(files))


def is_installed(folder: str) -> bool:
    try:
        with open(os.path.join(folder, "installed"), "rb") as stamp:
            return stamp.read() == project_state()
    except OSError:
        return False


def install(folder: str, extras: str = "", *options: str) -> None:
    import json  # late, since every run of the launcher pays for what --check imports
    import runpy
    import subprocess

    print(f"Setting up {folder}", file=sys.stderr)
    # With -I, what PYTHONPATH offers does not count as installed.
    python = [os.path.join(folder, "Scripts" if os.name == "nt" else "bin", "python"), "-I"]
    try:
        subprocess.run([*python, "-m", "pip", "--version"], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        clear = ["--clear"] if os.path.exists(os.path.join(folder, "pyvenv.cfg")) else []
        subprocess.run([sys.executable, "-m", "venv", *clear, folder], stdout=2)
    ask_pip = os.path.join(ROOT, "build_scripts", "toolchain", "download", "ask_pip.py")
    try:
        settings = json.loads(subprocess.check_output([*python, ask_pip, "settings"]))
        env = runpy.run_path(ask_pip)["pip_environment"](settings)
        command = [*python, "-m", "pip", "install", "--quiet", "--editable", ROOT + extras]
        subprocess.run([*command, *options], env=env, stdout=2, check=True)
    except (OSError, subprocess.CalledProcessError):
        sys.exit(f"apex-build could not be installed into {folder}. The reason is above.")
    with open(os.path.join(folder, "installed"), "wb") as stamp:
        stamp.write(project_state())


if __name__ == "__main__":
    if sys.argv[1] == "--check":
        sys.exit(not is_installed(sys.argv[2]))
    install(os.path.abspath(sys.argv[1]), *sys.argv[2:])
