"""Tells which installers a project uses, and the lines that add the package to each."""

import glob
import os
from dataclasses import dataclass
from pathlib import Path

from apex_build.pipeline.dependency.package import toml
from apex_build.project.files import reading
from apex_build.project.torch_pins import leaves_torch_out
from apex_build.toolchain.python.torch_release import own_python

MATCH_RUNTIME = """\
[tool.uv.extra-build-dependencies]
{name} = [{{ requirement = "torch", match-runtime = true }}]"""
NO_ISOLATION = """\
[tool.uv]
no-build-isolation-package = ["{name}"]  # beside any others"""


@dataclass(frozen=True)
class Installer:
    name: str
    file: str  # that the lines go into
    lines: str
    is_used: bool


def workspace_root(project: Path) -> Path:
    """Return the root of the uv workspace that the project is a member of, else the project."""
    files = (folder / "pyproject.toml" for folder in project.parents)
    if root := next(filter(Path.is_file, files), None):
        with reading(root) as file:
            workspace = file.tables().get("tool", {}).get("uv", {}).get("workspace", {})
            members, excluded = (
                {found for pattern in workspace.get(key, ()) for found in _expand(root, pattern)}
                for key in ("members", "exclude")
            )
        if project in members - excluded:
            return root.parent
    return project


def _expand(file: Path, pattern: str) -> list[Path]:
    found = glob.glob(pattern, root_dir=file.parent, recursive=True)
    return [(file.parent / name).resolve() for name in found]


def has_own_torch(project: Path) -> bool:
    """Tell whether the project has uv leave torch to its environment, such as a container."""
    if not (root := workspace_root(project) / "pyproject.toml").is_file():
        return False
    with reading(root) as file:
        return leaves_torch_out(file.tables().get("tool", {}).get("uv", {}), own_python())


def installers(project: Path, package: str, name: str) -> list[Installer]:
    """List them, those that the project uses first. `package` is a path from the project."""
    text = ""
    if (project / "pyproject.toml").is_file():
        with reading(project / "pyproject.toml") as pyproject:
            text = pyproject.text
    has_poetry = (
        (project / "poetry.lock").exists() or "[tool.poetry" in text or "poetry.core" in text
    )
    has_pip = any(project.glob("requirements*"))
    root = workspace_root(project)
    has_uv = root != project or (project / "uv.lock").exists() or "[tool.uv" in text
    has_uv = has_uv or ("[project]" in text and not (has_poetry or has_pip))
    conda = next((file.name for file in sorted(project.glob("environment.y*ml"))), None)
    source = f"{name} = {{ path = {toml(package)} }}"
    path = package if package[0] == "." else f"./{package}"
    dependency = f'[project]\ndependencies = ["{name}"]  # beside the others\n\n'
    uv = f"{dependency}[tool.uv.sources]\n{source}"
    poetry = f"[tool.poetry.dependencies]\n{source}"
    if "[project]" in text:  # then that table only says where they come from
        poetry = dependency + poetry
    shows_torch = (NO_ISOLATION if has_own_torch(project) else MATCH_RUNTIME).format(name=name)
    uv_files = {"pyproject.toml": f"{uv}\n\n{shows_torch}"}
    if root != project:  # uv ignores that table in a member
        at_root = Path(os.path.relpath(root / "pyproject.toml", project)).as_posix()
        uv_files = {"pyproject.toml": uv, at_root: shows_torch}
    every = [
        *(Installer("uv", file, lines, has_uv) for file, lines in uv_files.items()),
        Installer("poetry", "pyproject.toml", poetry, has_poetry),
        Installer(
            "conda",
            conda or "environment.yml",
            f"dependencies:\n  - pip\n  - pip:\n      - {path}",
            bool(conda),
        ),
        Installer("pip", "requirements.txt", path, has_pip),
    ]
    return sorted(
        every, key=lambda each: (not each.is_used, not each.is_used and each.name != "pip")
    )
