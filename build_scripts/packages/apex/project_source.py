"""Chooses the revision for --for: the project's pin if that works, else one from the table."""

import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from apex_build.core.errors import ApexBuildError, InputError, UnsupportedError
from apex_build.core.events import Caution, Note, notify
from apex_build.core.spec import ALL_EXTENSIONS, ChosenRevision
from apex_build.core.target import Target
from apex_build.packages.apex import revisions
from apex_build.packages.apex.extensions import named_extensions, require_offered
from apex_build.packages.apex.needed_extensions import clashes, extensions_for
from apex_build.packages.apex.revisions.history import UPSTREAM, is_upstream
from apex_build.packages.apex.wanted import WANTED
from apex_build.packages.extensions import NO_CUDA, require_supported, with_kernels
from apex_build.packages.package import Choice
from apex_build.project.needs import Declaration, Needs
from apex_build.project.scanner import scan
from apex_build.source.git import Mirror, looks_like_commit, parse_ref
from apex_build.source.locate import Locator, Source


def for_project(choice: Choice, target: Target, locator: Locator) -> tuple[Source, tuple[str, ...]]:
    """Return the source and the extensions that suit the projects of --for."""
    needs = scan(WANTED, *choice.project)
    source = locate_for(needs, choice, target, locator)
    return source, _extensions(choice, needs, source.check_out().folder, target)


def locate_for(needs: Needs, choice: Choice, target: Target, locator: Locator) -> Source:
    """Find the source that suits a project, and name each pin that it does not follow."""
    search = _Search(needs, choice, target, locator)
    pins = _pins(needs, choice.source)
    source, lost = search.pinned(pins) if pins else (None, {})
    source = source or search.unpinned()
    for pin, why in lost.items():
        if not _is_at(source, pin):
            kind = Note if choice.ref else Caution
            notify(kind(f"Not using {_describe(pin)}: {why}"))
    return source


def _extensions(choice: Choice, needs: Needs, tree: Path, target: Target) -> tuple[str, ...]:
    """Return --ext plus what the project needs. `--ext none` overrules the project."""
    imported = extensions_for(needs, tree)
    dropped: dict[str, str] = {}
    if choice.ext == ():
        dropped = dict.fromkeys(imported.extensions, "--ext is none")
    elif not target.cuda:
        if choice.ext is None:
            require_supported(extensions_for(Needs(needs.required), tree).extensions, target)
        dropped = dict.fromkeys(with_kernels(imported.extensions), NO_CUDA)
    for name, reason in zip(imported.extensions, imported.reasons, strict=True):
        notify(
            Caution(f"Not built, as {dropped[name]}: {reason}") if name in dropped else Note(reason)
        )
    for problem in (*imported.unmet_optional, *imported.flawed, *needs.unread):
        notify(Caution(problem))
    names = {*(choice.ext or ()), *imported.extensions} - dropped.keys()
    if choice.ext == (ALL_EXTENSIONS,) or ALL_EXTENSIONS in names:
        names = {ALL_EXTENSIONS}
    if own := clashes(needs, names, tree):
        notify(
            Caution(
                f"The project builds its own {', '.join(map(str, own))}. Names that apex's wheel "
                "has too will clash: whichever is installed last replaces or hides the other. "
                "Install the project's after apex."
            )
        )
    return tuple(sorted(names))


@dataclass(frozen=True)
class _Search:
    needs: Needs
    choice: Choice
    target: Target
    locator: Locator

    def pinned(self, pins: list[Declaration]) -> tuple[Source | None, dict[Declaration, str]]:
        """Return the source at the first pin that works, and why each of the others lost."""
        choice, source, lost = self.choice, None, {}
        settled = "--ref is given." if choice.ref else self.locator.why_fixed(choice.source)
        for pin in pins:
            if not (choice.ref or self._may_look_for(pin)):
                lost[pin] = _ask_for_source(pin)
            elif settled:
                lost[pin] = settled
            elif isinstance(found := self._try_pin(pin), str):
                lost[pin] = found
            else:
                source, settled = found, f"the pin in {pin.place} comes first."
                notify(Note(f"Using {_describe(pin)}. --ref chooses another."))
                self._warn_if_outgrown(source)
        return source, lost

    def unpinned(self) -> Source:
        """Locate as without --for, but leave a clean clone's checkout if that cannot work."""
        choice = self.choice
        source = self.locator.locate(choice.source, choice.ref, self._choose)
        if source.revision.ref or not (problem := self._problem(source)):
            return source
        if fixed := self.locator.why_fixed(choice.source):
            notify(Note(f"No other revision is tried: {fixed}"))
            return source
        chosen = self._choose()
        # A tag reads better than its hash, but a clone's master is not the one in our table.
        for ref in [chosen.ref] if chosen.name == "master" else [chosen.name, chosen.ref]:
            if isinstance(found := self._try(ref, UPSTREAM), Source):
                text = f"Using {chosen.name} of this clone, not what is checked out. {problem}"
                notify(Note(text))
                return found
        return source

    def _warn_if_outgrown(self, source: Source) -> None:
        if revisions.is_outgrown(source.revision, self.target):
            text = f"That pin predates the revisions that suit torch {self.target.torch_series}."
            with suppress(ApexBuildError):
                text += f" If it fails, use --ref {self._choose().name}."
            notify(Caution(text))

    def _may_look_for(self, pin: Declaration) -> bool:
        """Tell whether the pin's ref means the same in --source. No other host is ever asked."""
        source = self.choice.source
        if is_upstream(pin.url or "") or _is_from(pin, source):
            return True
        return bool(source and not is_upstream(source) and looks_like_commit(pin.ref or ""))

    def _try_pin(self, pin: Declaration) -> Source | str:
        if "$" in (ref := pin.ref or "HEAD"):
            return "the file does not say what that is. Give its value to --ref."
        found = self._try(ref, pin.url)
        is_elsewhere = not (is_upstream(pin.url or "") or _is_from(pin, self.choice.source))
        if isinstance(found, str) and is_elsewhere:
            return f"{found} Also, {_ask_for_source(pin)}"
        return found

    def _try(self, ref: str, origin: str | None) -> Source | str:
        """Return the source at a ref that `origin` published, or why it cannot be used."""
        try:
            source = self.locator.locate(self.choice.source, parse_ref(ref), self._choose)
            return self._problem(source, origin) or source
        except (InputError, UnsupportedError) as error:
            return error.finding.cause

    def _choose(self) -> ChosenRevision:
        return revisions.choose(self.target, named_extensions(self.choice), self.needs)

    def _problem(self, source: Source, origin: str | None = None) -> str | None:
        """Return why the project cannot use this source on the target, if it cannot."""
        checkout, named = source.check_out(), named_extensions(self.choice)
        try:
            require_offered(named, checkout.folder)
            needed = extensions_for(self.needs, checkout.folder).extensions
            built = () if self.choice.ext == () else (*named, *needed)
            revision = replace(checkout.revision, origin=origin or checkout.revision.origin)
            revisions.check(revision, self.target, built)
        except ApexBuildError as error:
            return error.finding.cause
        return None


def _pins(needs: Needs, source: str | None) -> list[Declaration]:
    """Return each distinct pin or fork, those of --source first. NVIDIA's master is no pin."""
    pins: dict[tuple[str, str | None], Declaration] = {}
    # A lock file has the commit that the tag or branch in the pyproject.toml beside it stands for.
    locks = (Path(d.file) for d in needs.declarations if d.ref and d.file.endswith(".lock"))
    locked = {lock.with_name("pyproject.toml") for lock in locks}
    for pin in (d for d in needs.declarations if Path(d.file) not in locked):
        if pin.url and not (is_upstream(pin.url) and pin.ref in (None, "master", "HEAD")):
            pins.setdefault((_repository(pin.url), pin.ref), pin)
    return sorted(pins.values(), key=lambda pin: not _is_from(pin, source))


def _is_from(pin: Declaration, source: str | None) -> bool:
    return _repository(pin.url or "") == _repository(source or UPSTREAM)


def _repository(url: str) -> str:
    """Reduce a URL to its host and path, which https and ssh have in common."""
    return re.sub(r"^([\w+]+://)?([^/]*@)?(www\.)?|(\.git)?/?$", "", url.lower()).replace(":", "/")


def _is_at(source: Source, pin: Declaration) -> bool:
    revision, ref = source.check_out().revision, pin.ref or "HEAD"
    if len(ref) > 4 and (revision.commit or "").startswith(ref):
        return True
    return revision.ref == ref and (is_upstream(pin.url or "") or _is_from(pin, revision.origin))


def _describe(pin: Declaration) -> str:
    if not pin.ref:
        return f"{_url(pin)}, which {pin.place} installs"
    ref = pin.ref[:8] if len(pin.ref) == 40 and looks_like_commit(pin.ref) else pin.ref
    fork = "" if is_upstream(pin.url or "") else f" of {_url(pin)}"
    return f"{ref}{fork}, which {pin.place} pins"


def _url(pin: Declaration) -> str:
    """Return the URL without a login. ssh's `git@` is needed, and survives only in this form."""
    return Mirror(re.sub(r"^ssh://(git@[^/:]+)/", r"\1:", pin.url or "")).label


def _ask_for_source(pin: Declaration) -> str:
    url = shlex.quote(_url(pin))
    return f"it is not NVIDIA's, and a build runs its code. If you trust it, add --source {url}"
