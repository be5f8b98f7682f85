"""`init`: pins what the options mean today, and writes the package that holds it."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from apex_build.cache import Caches
from apex_build.core.errors import ApexBuildError, InputError
from apex_build.core.events import Caution, Note, notify
from apex_build.core.files import atomic_write
from apex_build.core.secrets import is_plain
from apex_build.core.target import Target
from apex_build.core.urls import is_url, without_secrets
from apex_build.packages.extensions import with_kernels
from apex_build.packages.lookup import DEFAULT
from apex_build.pipeline.dependency import package as stub
from apex_build.pipeline.dependency.instructions import (
    Installer,
    has_own_torch,
    installers,
    workspace_root,
)
from apex_build.pipeline.dependency.tool_origin import tool_files
from apex_build.pipeline.matrix.cell import Settings, Value
from apex_build.pipeline.options import OPTIONS, Option, Request
from apex_build.pipeline.resolve import resolve_source
from apex_build.pipeline.validate import validate
from apex_build.project.files import SETTINGS_FILE
from apex_build.project.reinstall_risks import reinstall_risks
from apex_build.project.torch_pins import read_files
from apex_build.source import sdist, user_patches
from apex_build.source.content import Tree
from apex_build.source.locate import Locator, Source
from apex_build.source.requirement import with_subdirectory
from apex_build.toolchain.python.interpreter import find_interpreter
from apex_build.toolchain.python.torch_release import (
    default_torch,
    own_python,
    predict_target,
    python_version,
    torch_release,
)

# What these mean is stored under other keys, or differs from machine to machine.
_NOT_STORED = ("package", "source", "ref", "ext", "project", "python", "torch", "out", "env")
# Where pins may be, the most binding first. A name counts before its file exists; a pattern's
# files count if they pin torch.
_PIN_FILES = (
    "poetry.lock",
    "requirements.txt",
    "pyproject.toml",
    "requirements*.txt",
    "requirements/*.txt",
    "environment.y*ml",
)
# What decides the torch of `uv pip`, beside the files.
_UV_PIP_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_TORCH_BACKEND")
# A setup.py may read these, but apex-build sets them, or they differ from shell to shell.
_NOT_THE_PACKAGES = re.compile(r"(.*_)?(PATH|HOME|JOBS)|CC|CXX|TORCH_CUDA_ARCH_LIST")


@dataclass(frozen=True)
class Initialised:
    folder: Path
    files: list[str]
    settings: Settings
    installers: list[Installer]  # those that the project uses come first


def init(folder: Path, request: Request, given: Mapping[str, Any]) -> Initialised:
    """Write the package for the project in the current folder. `given` is `request` unparsed."""
    validate(request)
    for patch in request.patches:
        user_patches.read(patch)
    project, paths = Path.cwd(), _Paths(folder.expanduser().resolve())
    package = request.package
    ways = installers(project, Path(os.path.relpath(paths.folder)).as_posix(), package.name)
    torch_from = _pin_files(project)
    pin_files = read_files(torch_from, own_python())

    caches = Caches.open(request.cache, offline=request.offline)
    target = likely_target(request, torch_from)
    source, extensions = resolve_source(request, target, caches)
    checkout = source.check_out()
    settings: Settings = {}
    origin, commit = checkout.url or request.source or str(checkout.folder), None
    if is_sdist := checkout.revision.origin == sdist.ORIGIN:
        settings["package"] = f"{package.name}=={checkout.revision.ref}"
    else:
        settings |= {"package": package.name} if package != DEFAULT else {}
        if origin != package.upstream:
            inner = checkout.revision.subdirectory if checkout.url else ""
            settings["source"] = paths.portable(OPTIONS["source"], with_subdirectory(origin, inner))
        locator = package.locator(caches, offline=True, cache_only=False)
        if commit := _commit(source, origin, locator):
            settings["ref"] = commit
    settings |= {"ext": extensions or "none", "arch": "auto"}
    for name, value in given.items():
        if name not in _NOT_STORED and OPTIONS[name].in_matrix:
            settings[OPTIONS[name].key] = paths.stored(OPTIONS[name], value)
    if request.env:
        settings["env"] = tuple(map(_without_secret, given["env"]))

    torch = (
        f"torch=={request.torch}{'.*' * (len(request.torch.release) == 2)}"
        if request.torch
        else "torch"
    )
    version, requires = package.static_metadata(checkout.folder)
    watched = [*torch_from, *(path for file in pin_files for path in file.included)]
    watched += [patch.expanduser().resolve() for patch in request.patches]
    patterns = [glob.escape(paths.relative(path)) for path in dict.fromkeys(watched)]
    if not (commit or is_sdist or is_url(origin)):
        patterns += _source_patterns(Path(origin).expanduser().resolve(), checkout.tree, paths)
    variables = [*package.variables(), *_setup_variables(checkout.folder, request)]
    if any(way.name == "pip" and way.is_used for way in ways):
        variables += _UV_PIP_VARIABLES
    keys = [stub.cache_key("file", pattern) for pattern in patterns]
    keys += _own_torch_keys(request, paths) if has_own_torch(project) else ()
    keys += [stub.cache_key("env", name) for name in variables]
    pinning = [*map(paths.relative, torch_from)]
    contents = stub.render(package.name, version, settings, [torch, *requires], pinning, keys)
    contents |= tool_files()
    _write(paths.folder, contents)
    for other in reinstall_risks(package.name, project):
        if other.line and other.file.suffix != ".lock":
            where = f"{other.file.relative_to(project)}:{other.line}"
            fix = "Replace it with the lines below."
            notify(Caution(f"{where} names another {package.name}. {fix}"))
    if request.arch in (None, "auto") and not request.partition and with_kernels(extensions):
        slow = "Under uv the wheel is for every architecture, which takes several times as long."
        fix = f'Name your team\'s GPUs in {SETTINGS_FILE}, as in arch = "A100,H100".'
        notify(Note(f"{slow} {fix}"))
    return Initialised(paths.folder, sorted(contents), settings, ways)


def _without_secret(variable: str) -> str:
    """Return an --env as it may be committed: whole, or its name alone."""
    name, has_value, value = variable.partition("=")
    if not has_value or is_plain(name, value):
        return variable
    fix = f"Export it for each install. If it is no secret, write {name}=VALUE in `env`."
    notify(Caution(f"The value of {name} may be a secret, and is not stored. {fix}"))
    return name


def _source_patterns(source: Path, tree: Tree, paths: "_Paths") -> list[str]:
    """Match an archive, or a folder's files but not those of .git, .venv or tools' caches."""
    top = glob.escape(paths.relative(source))
    if not source.is_dir():
        return [top]
    hidden = (glob.escape(name) for name in tree.names if re.fullmatch(r"\.[^/]*/", name))
    return [f"{top}/*", *(f"{top}/{folder}**/*" for folder in ("[!.]*/", *hidden))]


def _setup_variables(tree: Path, request: Request) -> Iterator[str]:
    """Yield the variables that setup.py may read. One too many costs nothing while it is unset."""
    text = (tree / "setup.py").read_text("utf-8", "replace")
    settled = {request.package.parallel_variable, *(v.partition("=")[0] for v in request.env)}
    for name in sorted({*re.findall(r"""["']([A-Z][A-Z\d_]{2,})["']""", text)} - settled):
        if is_plain(name, "1") and not _NOT_THE_PACKAGES.fullmatch(name):  # uv stores the value
            yield name


def _own_torch_keys(request: Request, paths: "_Paths") -> list[str]:
    """Return the keys by which uv notices another environment, or another torch in this one."""
    root = workspace_root(Path.cwd())
    folders = [root / ".venv"]
    with suppress(ApexBuildError):  # then the first build names the key
        folders.append(find_interpreter(request.python).torch_dir)
    keys = [stub.folder_key(folder, paths.folder, root) for folder in folders]
    return [*keys, stub.cache_key("env", "UV_PROJECT_ENVIRONMENT")]


def _pin_files(project: Path) -> list[Path]:
    """List the files that pin the project's torch, or may come to."""
    root = workspace_root(project)
    named = [root / "uv.lock", *(project / name for name in _PIN_FILES if "*" not in name)]
    found = (path for name in _PIN_FILES for path in sorted(project.glob(name)))
    files = read_files(dict.fromkeys(found), own_python())
    included = {path for file in files for path in file.included}
    pinning = (file.path for file in files if file.pins and file.path not in included)
    return list(dict.fromkeys([*named, *pinning, root / "pyproject.toml"]))


def likely_target(request: Request, pin_files: list[Path]) -> Target:
    """Return the torch to choose a revision for: --torch, the project's, or a recent one."""
    if request.torch:
        release, python = torch_release(request.torch, request.torch_index), request.python
    elif request.python:
        return find_interpreter(request.python).target
    else:
        seen = None
        with suppress(ApexBuildError):
            seen = find_interpreter(None)
        python = seen.target.python if seen else None
        pin_files = [] if has_own_torch(Path.cwd()) else pin_files
        files = read_files(pin_files, python_version(python) or "")
        pinned = next((pin.release for file in files for pin in file.pins if pin.release), None)
        if seen and seen.target.cuda and not pinned:
            return seen.target
        release = pinned or torch_release(default_torch(python_version(python) or ""))
        if not (pinned or request.ref):
            notify(Note(f"No torch with CUDA is installed or pinned, so assuming {release}."))
    python = python_version(python) or python_version(None) or ""
    predicted = predict_target(release, python)
    # Only the versions matter here, and the machine that runs this may have no CUDA at all.
    return predicted or Target(python, "", "", str(release.version), "12.0", cxx11_abi=True)


def _commit(source: Source, origin: str, locator: Locator) -> str | None:
    """Return the commit to pin. A working tree in the project has none: the project pins it."""
    revision, folder = source.check_out().revision, Path(origin).expanduser()
    commit = revision.commit
    is_inside = not is_url(origin) and folder.resolve().is_relative_to(Path.cwd())
    if commit and not revision.ref:  # a working tree, which may have been edited
        committed = None if is_inside else locator.from_repository(folder, commit).revision.digest
        commit = commit if committed == revision.digest else None
    if not commit:
        notify(Caution(f"No commit is pinned: {origin} will be built as it then is."))
    elif is_inside:
        needs = f"Building {revision.ref} needs the git history of {origin}, which a copy may lack."
        notify(Caution(f"{needs} To build the folder as it is, delete `ref` from the settings."))
    return commit


@dataclass(frozen=True)
class _Paths:
    """Spells the user's paths and URLs so that they can be committed in `folder`."""

    folder: Path

    def stored(self, option: Option, value: Any) -> Value:
        if isinstance(value, bool | int):
            return value
        if option.kind == "repeated":
            return tuple(self.portable(option, os.fspath(each)) for each in value)
        return self.portable(option, value if isinstance(value, str) else ",".join(value))

    def portable(self, option: Option, text: str) -> str:
        if is_url(text):
            public = without_secrets(re.sub(r"(?i)^(https?:[^#]*)#.*", r"\1", text))
            if public != text:
                where = f"set {option.variable} where it is needed"
                notify(Caution(f"The login of {public} is not stored: {where}."))
            return public
        if not option.refers_to or (option.refers_to == "program" and Path(text).name == text):
            return text
        if text.startswith("~/"):  # each colleague's own
            return text
        path = Path(text).expanduser().resolve()
        if not path.is_relative_to(Path.cwd()):
            outside = (
                f"{option.flag} {text} lies outside the project, so other clones may not have it"
            )
            notify(Caution(f"{outside} at {self.relative(path)}. {option.variable} overrides it."))
        return self.relative(path)

    def relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.folder)).as_posix()


def _write(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Write the files into a new or empty folder, or complete one that has only the same files."""
    present = sorted(folder.iterdir()) if folder.is_dir() else filter(Path.exists, [folder])
    for path in present:
        ours = contents.get(path.name)
        has_our_size = ours and path.is_file() and path.stat().st_size == len(ours)
        if not (has_our_size and path.read_bytes() == ours) and path.name != "__pycache__":
            fix = "Edit the settings there, delete that folder, or run `apex-build init DIR`."
            if (folder / "setup.py").exists():
                fix = f"To build that tree, run `apex-build init {folder}-wheel --source {folder}`."
            raise InputError("init-occupied", f"{path} is in the way. Nothing was written.", fix)
    for name, content in contents.items():
        with atomic_write(folder / name) as partial:
            partial.write_bytes(content)
