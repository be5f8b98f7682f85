"""Follows the commands that fetch and install a package, to learn its revision and its flags."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from apex_build.project.commands import Word, commands
from apex_build.project.files import ProjectFile
from apex_build.project.needs import Declaration, Mention, Wanted
from apex_build.project.requirement import parse_requirement

_INSTALLER = re.compile(r"(?:.*\W)?(?:pip[\d.]*|uv|poetry|pdm|setup\.py)|\$(?i:pip)\w*")
_TAKES_VALUE = re.compile(r"-[bBcCjo]|--(branch|depth|origin|jobs|config|filter|reference)")


def read_steps(file: ProjectFile, wanted: Wanted) -> Iterator[Declaration | Mention]:
    """Yield where these commands get the package from, and the extensions that they switch on."""
    session = _Session(file.name, wanted, clone=wanted.name)
    for words in commands(file.text):
        session.run(words)
    yield from session.declarations
    yield from session.flags


@dataclass
class _Session:
    file: str
    wanted: Wanted
    clone: str  # the name of the folder that holds the package
    declarations: list[Declaration] = field(default_factory=list)
    flags: list[Mention] = field(default_factory=list)
    folder: str = ""  # the name of the current folder
    workdir: str = ""  # the one in which each RUN starts
    is_open: bool = False  # it is cloned and not yet installed, so a checkout still counts
    fetched: dict[str, Word] = field(default_factory=dict)  # what FETCH_HEAD or a branch stands for

    def run(self, words: list[Word]) -> None:
        texts = [word.text for word in words]
        if texts[0] == "RUN":
            self.folder = self.workdir
        for at, text in enumerate(texts):
            name, rest = text.lstrip("!%@"), words[at + 1 :]
            if name in ("cd", "pushd", "popd", "WORKDIR"):
                self.folder = _name_of(rest[0].text) if rest else ""
                self.workdir = self.folder if name == "WORKDIR" else self.workdir
            elif name == "git":
                self._git(rest)
            elif name in ("wget", "curl", "ADD"):
                self.declarations += (d for d in self._requirements(rest) if d.ref)
            elif _INSTALLER.fullmatch(name) and "uninstall" not in texts:
                self._install(rest)
            else:
                continue
            break
        # A variable names the package itself, so it counts wherever it stands.
        self._add_flags([w for w in words if re.fullmatch(r"\w+=1", w.text)])

    def _git(self, words: list[Word]) -> None:
        options, plain = _split(words)
        folder = _name_of(options["-C"].text) if "-C" in options else self.folder
        is_ours = self.is_open and folder.lower() == self.clone.lower()
        match [word.text for word in plain]:
            case ["clone", url, *into]:
                branch = options.get("-b") or options.get("--branch")
                into_name = _name_of(into[0] if into else url.removesuffix(".git")) or folder
                self._clone(plain[1], into_name, branch)
            case ["remote", "add", "origin", _]:
                self._clone(plain[3], folder, None)
            case ["fetch", _, refspec] if is_ours:
                ref, _, branch_name = refspec.partition(":")
                self.fetched[branch_name or "FETCH_HEAD"] = Word(ref, plain[2].line)
            case ["checkout" | "switch" | "reset", name] if is_ours and "--" not in options:
                if name not in ("HEAD", "."):
                    self._pin(self.fetched.get(name, plain[1]))

    def _clone(self, url: Word, into: str, branch: Word | None) -> None:
        found = parse_requirement(f"git+{url.text}", self.wanted, self.file, url.line)
        if found and found.url:
            self.declarations.append(found)
            self.clone, self.is_open = into, True
            if branch:
                self._pin(branch)

    def _pin(self, ref: Word) -> None:
        name = re.sub(r"^(origin|(refs/)?tags)/", "", ref.text)
        self.declarations[-1] = replace(self.declarations[-1], ref=name, line=ref.line)

    def _install(self, words: list[Word]) -> None:
        named = list(self._requirements(words))
        # To pip, a URL without git+ or a ref is no repository: that is a link in prose.
        is_vcs = any("git+" in word.text for word in words)
        self.declarations += (found for found in named if found.url and (is_vcs or found.ref))
        texts = [word.text for word in words]
        # Other packages have a --cuda_ext too. A manual may leave out the `cd`.
        in_clone = self.folder.lower() == self.clone.lower() or (self.is_open and not self.folder)
        has_flags = any(map(self.wanted.extensions_in, texts))
        if named or in_clone or self.clone in map(_name_of, texts):
            self._add_flags(words)
            self.is_open &= not (has_flags or {".", "./", "develop"} & {*texts})

    def _requirements(self, words: list[Word]) -> Iterator[Declaration]:
        found = (parse_requirement(w.text, self.wanted, self.file, w.line) for w in words)
        return filter(None, found)

    def _add_flags(self, words: list[Word]) -> None:
        for text, line in words:
            self.flags += (Mention(ext, self.file, line) for ext in self.wanted.extensions_in(text))


def _split(words: list[Word]) -> tuple[dict[str, Word], list[Word]]:
    """Separate git's options, each with its value, from its other words."""
    options, plain, rest = {}, [], iter(words)
    for word in rest:
        name, equals, value = word.text.partition("=")
        if re.match(r"\d?>", name):
            break
        if not name.startswith("-"):
            plain.append(word)
        elif equals or not _TAKES_VALUE.fullmatch(name):
            options[name] = Word(value, word.line)
        else:
            options[name] = next(rest, word)
    return options, plain


def _name_of(path: str) -> str:
    return PurePosixPath(path).name
