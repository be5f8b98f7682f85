"""A PEP 517 backend that gives the installer a compiled apex. Written by `apex-build init`.

It installs apex-build, as tool.txt names it, into an environment of its own, and leaves the rest to
that. The settings are in apex-build.toml.
"""

import glob
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Dict, List, Optional

HERE = os.path.dirname(os.path.abspath(__file__))
# Of pip's settings, only those that say where packages come from apply to the tool. The others,
# such as `constraint`, `prefix` and `target`, are meant for the project's environment.
PIP_SETTINGS = [
    "index_url",
    "extra_index_urls",
    "find_links",
    "no_index",
    "trusted_hosts",
    "cert",
    "client_cert",
    "proxy",
    "keyring_provider",
    "timeout",
    "retries",
    "cache_dir",
]
UV_SETTINGS = re.compile(r"UV_(CONSTRAINT|OVERRIDE|PYTHON|SYSTEM_PYTHON|REQUIRE_HASHES|EXCLUDE\w*)")


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Any = None) -> str:
    """Only pip asks. uv and poetry read pyproject.toml."""
    return run_hook("metadata", metadata_directory, "--installer=pip")


def build_wheel(
    wheel_directory: str, config_settings: Any = None, metadata_directory: Optional[str] = None
) -> str:
    installer = "poetry" if "poetry-chef-" in wheel_directory else "uv"
    options = ["--installer=" + ("pip" if metadata_directory else installer)]
    if installer == "poetry":
        options.append("--poetry-command=" + poetry_command())
    # At each sync, uv installs again what has another version than the locked one. So does poetry,
    # which has no other way to notice a new torch.
    made_by_uv = re.search(rb"(?m)^uv = ", read(os.path.join(sys.prefix, "pyvenv.cfg")))
    if made_by_uv or ("UV" in os.environ and "--installer=uv" in options):
        options.append("--public-version")
    return run_hook("wheel", wheel_directory, *options)


prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel
build_editable = build_wheel


def build_sdist(sdist_directory: str, config_settings: Any = None) -> str:
    sys.exit("This apex has no sdist, since its settings name files outside it. Build a wheel.")


def poetry_command() -> str:
    """Return the command of the poetry that runs this hook, where the system shows it."""
    words = os.fsdecode(read("/proc/{}/cmdline".format(os.getppid()))).split("\0")
    commands = {"add", "update", "install", "sync"}.intersection(words)
    return commands.pop() if len(commands) == 1 else ""


def run_hook(hook: str, folder: str, *options: str) -> str:
    """Run `apex-build backend`, and return the name of what it has put into `folder`."""
    env = dict(os.environ)
    if "pip-build-env-" in env.get("PYTHONPATH", ""):  # pip's isolation, which hides torch
        del env["PYTHONPATH"]
        env.pop("PYTHONNOUSERSITE", None)
    command = [tool_python(), "-I", "-m", "apex_build", "backend", hook, HERE, *options]
    command += ["--python", sys.executable, "--out", folder]
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE)
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout.decode().strip()


def tool_python() -> str:
    """Return the Python of apex-build's environment, which is made once for each tool.txt."""
    settings = b"".join(map(read, [os.path.join(HERE, "apex-build.toml"), *settings_files()]))
    uses_s3 = b"s3://" in settings or "s3://" in os.environ.get("APEX_BUILD_CACHE", "")
    requirements = ["-r", "tool.txt"] + (["s3fs"] if uses_s3 else [])
    files = [os.path.join(HERE, "tool.txt"), *sorted(glob.glob(glob.escape(HERE) + "/*.whl"))]
    key = repr([requirements, platform.machine(), sys.base_prefix, sys.version, *map(read, files)])
    name = "tool-" + hashlib.sha256(key.encode()).hexdigest()[:16]
    folder = os.path.join(home(), "environments", name)
    if not os.path.exists(python_in(folder)):
        os.makedirs(os.path.dirname(folder), exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".tool-", dir=os.path.dirname(folder)) as scratch:
            made = os.path.join(scratch, name)
            install_tool(made, requirements)
            # By this, `apex-build cache prune` knows the folder.
            Path(made, ".apex-build-complete").write_text(name)
            if not os.path.exists(python_in(folder)):  # unless another build was quicker
                shutil.rmtree(folder, ignore_errors=True)  # its Python is gone
                try:
                    os.rename(made, folder)
                except OSError:
                    if not os.path.exists(python_in(folder)):
                        raise
    return python_in(folder)


def install_tool(folder: str, requirements: List[str]) -> None:
    """Install with uv under uv, and else with pip, so that the user's index settings apply."""
    print("Setting up apex-build, once.", file=sys.stderr, flush=True)
    uv = [os.environ["UV"]] if "UV" in os.environ else []
    if sys.version_info >= (3, 10):
        create = [sys.executable, "-m", "venv", "--without-pip", folder]
    else:
        create = (uv or [sys.executable, "-m", "uv"]) + ["venv", "-q", "--no-project"]
        create += ["--python", ">=3.10", folder]
    if uv:
        install = [*uv, "pip", "install", "--python", python_in(folder)]
        env = uv_environment()
    else:
        import pip

        # `pip --python` runs this too, but within another pip it installs into the wrong Python.
        runner = os.path.join(os.path.dirname(pip.__file__), "__pip-runner__.py")
        install = [python_in(folder), "-I", runner, "install"]
        env = pip_environment()
    env = {name: value for name, value in env.items() if not UV_SETTINGS.fullmatch(name)}
    steps = (
        (create, "apex-build needs Python 3.10 or newer beside the project's. Put one on PATH."),
        ([*install, "-q", *requirements], "apex-build cannot be installed as tool.txt names it."),
        (
            [python_in(folder), "-I", "-c", "import apex_build.pipeline.dependency.hooks"],
            "apex-build does not run as it was installed.",
        ),
    )
    for command, failure in steps:
        if subprocess.run(command, cwd=HERE, env=env).returncode:
            sys.exit("error: {} The reason is above.".format(failure))


def pip_environment() -> Dict[str, str]:
    """Return variables that give pip the PIP_SETTINGS of the user's files and variables alone."""
    from pip._internal.commands import create_command

    settings = vars(create_command("install").parser.get_default_values())
    env = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    for name in filter(settings.get, PIP_SETTINGS):
        value, variable = settings[name], "PIP_" + re.sub("(url|host)s", r"\1", name).upper()
        env[variable] = " ".join(value) if isinstance(value, list) else str(value)
    if not settings["cache_dir"]:
        env["PIP_NO_CACHE_DIR"] = "1"
    return {**env, "PIP_CONFIG_FILE": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}


def uv_environment() -> Dict[str, str]:
    """Return variables that give uv the project's indexes, without its constraints."""
    folders = [] if os.environ.get("UV_NO_CONFIG") else Path(HERE).parents
    found = [(folder, uv_settings(folder)) for folder in folders]
    found = sorted((each for each in found if each[1]), key=lambda each: "workspace" not in each[1])
    folder, settings = found[0] if found else (Path(), {})
    settings = {**settings, **settings.get("pip", {})}
    indexes = [{"url": url} for url in settings.get("extra-index-url", [])]
    indexes += [{"url": url, "format": "flat"} for url in settings.get("find-links", [])]
    indexes += [{"url": settings["index-url"], "default": True}] if "index-url" in settings else []
    values: Dict[str, List[str]] = {"UV_DEFAULT_INDEX": [], "UV_INDEX": [], "UV_FIND_LINKS": []}
    for index in (each for each in settings.get("index", []) + indexes if not each.get("explicit")):
        url = index["url"] if "://" in index["url"] else (folder / index["url"]).as_uri()
        named = "{}={}".format(index["name"], url) if "name" in index else url  # for its login
        if index.get("format") == "flat":
            values["UV_FIND_LINKS"].append(url)
        else:
            values["UV_DEFAULT_INDEX" if index.get("default") else "UV_INDEX"].append(named)
    env = {
        "UV_DEFAULT_INDEX": "".join(values["UV_DEFAULT_INDEX"][:1]),
        "UV_INDEX": " ".join(values["UV_INDEX"]),
        "UV_FIND_LINKS": ",".join(values["UV_FIND_LINKS"]),
        "UV_INDEX_STRATEGY": settings.get("index-strategy"),
        "UV_KEYRING_PROVIDER": settings.get("keyring-provider"),
    }
    if os.environ.get("UV_INDEX_URL"):
        del env["UV_DEFAULT_INDEX"]
    return {**{name: value for name, value in env.items() if value}, **os.environ}


def uv_settings(folder: Path) -> Dict[str, Any]:
    """Return what uv.toml and the [tool.uv] of pyproject.toml say in a folder."""
    if sys.version_info >= (3, 11):
        from tomllib import loads
    else:
        try:
            from pip._vendor.tomli import loads
        except ImportError:
            sys.exit("error: Without build isolation, this needs pip. Run `uv pip install pip`.")

    project, own = (
        loads(read(str(folder / name)).decode("utf-8-sig"))
        for name in ("pyproject.toml", "uv.toml")
    )
    return {**project.get("tool", {}).get("uv", {}), **own}


def home() -> str:
    if os.environ.get("APEX_BUILD_HOME"):
        return os.path.abspath(os.path.expanduser(os.environ["APEX_BUILD_HOME"]))
    if os.name == "nt":
        return os.path.join(os.environ["LOCALAPPDATA"], "apex-build", "Cache")
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(caches, "apex-build")


def settings_files() -> List[str]:
    """Return where the user's and the site's settings may be."""
    if os.name == "nt":
        folders = [os.environ.get(name, "") for name in ("LOCALAPPDATA", "PROGRAMDATA")]
    else:
        folders = [os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")]
        folders += (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    is_off = os.environ.get("APEX_BUILD_NO_CONFIG", "").lower() in ("1", "true", "yes", "on")
    return [] if is_off else [os.path.join(each, "apex-build", "config.toml") for each in folders]


def python_in(environment: str) -> str:
    return os.path.join(environment, "Scripts/python.exe" if os.name == "nt" else "bin/python")


def read(path: str) -> bytes:
    return Path(path).read_bytes() if os.path.isfile(path) else b""
