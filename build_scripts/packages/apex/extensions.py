"""apex's extensions: their names, which ones a tree offers, and what each depends on."""

import difflib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from apex_build.core.errors import InputError
from apex_build.core.events import Note, notify
from apex_build.core.spec import ALL_EXTENSIONS, Spec
from apex_build.packages.apex.revisions.history import (
    CORE,
    WRAPPERS,
    Part,
    candidates,
    modules,
    newest_with,
    packages,
    public_name,
    with_public_names,
)
from apex_build.packages.extensions import NO_CUDA, WITHOUT_CUDA, Extensions, with_kernels
from apex_build.packages.package import Choice

_FLAG = re.compile(
    r"""^[^#\n]*?(?:["']--(\w+)["']\s+in\s+sys\.argv|(?:has_flag|argv\.remove)\(\s*["']--(\w+))""",
    re.MULTILINE,
)
# apex reads these from sys.argv too, but they build nothing.
_NOT_EXTENSIONS = {"parallel", "pyprof"}


def named_extensions(choice: Choice) -> tuple[str, ...]:
    """Return those that must be built, whatever the tree, the target and --for turn out to be."""
    if choice.ext is None:
        return () if choice.project else CORE
    return () if ALL_EXTENSIONS in choice.ext else choice.ext


def select(spec: Spec, tree: Path) -> Extensions:
    """Match the Spec's extensions with those that the tree offers."""
    if ALL_EXTENSIONS in spec.extensions:
        names = set(offered_extensions(tree))
        optional = names - set(CORE)
    else:
        require_offered(spec.extensions, tree)
        added = with_dependencies(spec.extensions, tree)
        for name, reason in added.items():
            notify(Note(f"Adding {name}: {reason}"))
        names, optional = {*spec.extensions, *added}, set()
    left_out = {} if spec.target.cuda else dict.fromkeys(with_kernels(names), NO_CUDA)
    in_python = names & {WITHOUT_CUDA} if wrapper_of("apex_C", tree) else set()
    return Extensions(
        tuple(sorted(names - left_out.keys() - in_python)),
        frozenset(optional),
        left_out,
        lambda name: with_dependencies([name], tree),
        tuple(in_python),
    )


def wrapper_of(module: str, folder: Path) -> str | None:
    """Return the Python module that stands for a compiled one in a tree or wheel, if one does."""
    name = f"{WRAPPERS}.{public_name(module)}"
    return name if (folder / f"{name.replace('.', '/')}.py").is_file() else None


def known_extensions() -> list[str]:
    """Return the extensions that any revision of NVIDIA's has."""
    return sorted({part.ext for part in modules().values() if part.ext})


def offered_extensions(tree: Path) -> tuple[str, ...]:
    names = {tested or removed for tested, removed in _FLAG.findall(_setup_py(tree))}
    return tuple(sorted(names - _NOT_EXTENSIONS))


def mentions_module(tree: Path, module: str) -> bool:
    return bool(re.search(rf"""["']_?{module}["']""", _setup_py(tree)))


def _setup_py(tree: Path) -> str:
    return (tree / "setup.py").read_text(encoding="utf-8", errors="replace")


def require_offered(extensions: Sequence[str], tree: Path) -> None:
    offered = offered_extensions(tree)
    for name in extensions:
        if name not in offered:
            choices = f"--ext takes all, none, or any of: {', '.join(offered)}."
            raise InputError(
                "unknown-extension",
                f"This apex has no extension {name!r}.",
                f"{_suggestion(name, offered, tree)} {choices}".lstrip(),
            )


def _suggestion(name: str, offered: Sequence[str], tree: Path) -> str:
    """Return a hint for a typo, another revision's extension, or a module's name; else nothing."""
    if f"{name}_ext" in offered:
        return f"Did you mean {name}_ext?"
    parts = _parts_by_spelling()
    known = known_extensions()
    for near in difflib.get_close_matches(name, [*offered, *known, *parts], n=1):
        if near in offered:
            return f"Did you mean {near}?"
        if near in known:
            ref = next(candidate.name for candidate in candidates() if candidate.offers(near))
            return f"Another revision has {near}: give --ref {ref}."
        return _how_to_get(parts[near], tree)
    return ""


def _parts_by_spelling() -> dict[str, Part]:
    """Return modules and packages by name, in lower case and without a leading `apex_`."""
    spellings = {}
    for name, part in packages().items():
        if part.ext and (match := re.fullmatch(r"apex\.(?:contrib\.)?(\w+)", name.lower())):
            spellings[match[0]] = spellings[match[1]] = part
    for name, part in modules().items():
        spellings[name.lower().lstrip("_").removeprefix("apex_")] = part
    return spellings


def _how_to_get(part: Part, tree: Path) -> str:
    ext, is_module = f"--ext {part.ext}", part.name in modules()
    folder = tree.joinpath(*part.name.split("."))
    if not (mentions_module(tree, part.name) if is_module else any(folder.glob("*.py"))):
        return f"{part.name} is in another revision: give --ref {newest_with(part.name)} {ext}."
    if is_module:
        return f"The module {part.name} comes from {ext}."
    return f"{part.name} is a Python package that every wheel has: give {ext}."


# A pattern is enough for apex's own imports, and a cache hit must not load a parser.
_IMPORT = re.compile(r"""\s*(?:import|from)\s+(\w+)|[^#]*\bimport_module\(\s*["'](\w+)""")


def with_dependencies(extensions: Sequence[str], tree: Path) -> dict[str, str]:
    """Return the other extensions that these depend on, each with the reason."""
    offered = offered_extensions(tree)
    added: dict[str, str] = {}
    queue = list(extensions)
    for extension in queue:
        for file, module in _imported_modules(extension, tree):
            needed = modules()[module].ext
            if needed and needed in offered and needed not in queue:
                added[needed] = f"{extension} needs it: {file} loads {module}"
                queue.append(needed)
    return added


def _imported_modules(extension: str, tree: Path) -> Iterator[tuple[str, str]]:
    for file in _python_files(extension, tree):
        lines = with_public_names(file.read_text("utf-8-sig", "replace")).splitlines()
        for index, line in enumerate(lines):
            match = _IMPORT.match(line)
            name = (match[1] or match[2]) if match else ""
            if name in modules() and not _is_in_try(lines[:index], line):
                yield file.relative_to(tree).as_posix(), name


def _python_files(extension: str, tree: Path) -> Iterator[Path]:
    """Yield the Python files that wrap an extension. The core extensions depend on none."""
    if extension in CORE:
        return
    for package in packages().values():
        # Short-lived variants (`_v2`) share an extension, but not its dependencies.
        if package.ext == extension and not re.search(r"_v\d$", package.name):
            path = tree.joinpath(*package.name.split("."))
            yield from filter(Path.is_file, [path.with_suffix(".py"), *sorted(path.glob("*.py"))])


def _is_in_try(before: list[str], line: str) -> bool:
    """Return whether the line is directly inside a `try:` block."""
    code = (text for text in reversed(before) if text.strip() and text.strip()[0] != "#")
    header = next((text for text in code if _indent(text) < _indent(line)), "")
    return header.strip().startswith("try:")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
