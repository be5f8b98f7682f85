"""Chooses the revision for --for: the project's pin if that works, else one from the table."""

import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from apex_build.core.errors import ApexBuildError, InputError, UnsupportedError
from apex_build.core.events import Caution, Note, notify
from apex_build.core.spec import ChosenRevision
from apex_build.core.target import Target
from apex_build.packages.apex import revisions
from apex_build.packages.apex.extensions import require_offered
from apex_build.packages.apex.needed_extensions import extensions_for
from apex_build.packages.apex.revisions.history import UPSTREAM, is_upstream
from apex_build.pipeline.extensions import named_extensions
from apex_build.pipeline.options import Request
from apex_build.project.needs import Declaration, Needs
from apex_build.source.git import Mirror, looks_like_commit, parse_ref
from apex_build.source.locate import Locator, Source


def locate_for(needs: Needs, request: Request, target: Target, locator: Locator) -> Source:
    """Find the source that suits a project, and name each pin that it does not follow."""
    search = _Search(needs, request, target, locator)
    pins = _pins(needs, request.source)
    source, lost = search.pinned(pins) if pins else (None, {})
    source = source or search.unpinned()
    for pin, why in lost.items():
        if not _is_at(source, pin):
            kind = Note if request.ref else Caution
            notify(kind(f"Not using {_describe(pin)}: {why}"))
    return source


@dataclass(frozen=True)
class _Search:
    needs: Needs
    request: Request
    target: Target
    locator: Locator

    def pinned(self, pins: list[Declaration]) -> tuple[Source | None, dict[Declaration, str]]:
        """Return the source at the first pin that works, and why each of the others lost."""
        request, source, lost = self.request, None, {}
        settled = "--ref is given." if request.ref else self.locator.why_fixed(request.source)
        for pin in pins:
            if not (request.ref or self._may_look_for(pin)):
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
        request = self.request
        source = self.locator.locate(request.source, request.ref, self._choose)
        if source.revision.ref or not (problem := self._problem(source)):
            return source
        if fixed := self.locator.why_fixed(request.source):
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
        source = self.request.source
        if is_upstream(pin.url or "") or _is_from(pin, source):
            return True
        return bool(source and not is_upstream(source) and looks_like_commit(pin.ref or ""))

    def _try_pin(self, pin: Declaration) -> Source | str:
        if "$" in (ref := pin.ref or "HEAD"):
            return "the file does not say what that is. Give its value to --ref."
        found = self._try(ref, pin.url)
        is_elsewhere = not (is_upstream(pin.url or "") or _is_from(pin, self.request.source))
        if isinstance(found, str) and is_elsewhere:
            return f"{found} Also, {_ask_for_source(pin)}"
        return found

    def _try(self, ref: str, origin: str | None) -> Source | str:
        """Return the source at a ref that `origin` published, or why it cannot be used."""
        try:
            source = self.locator.locate(self.request.source, parse_ref(ref), self._choose)
            return self._problem(source, origin) or source
        except (InputError, UnsupportedError) as error:
            return error.finding.cause

    def _choose(self) -> ChosenRevision:
        return revisions.choose(self.target, named_extensions(self.request), self.needs)

    def _problem(self, source: Source, origin: str | None = None) -> str | None:
        """Return why the project cannot use this source on the target, if it cannot."""
        checkout, named = source.check_out(), named_extensions(self.request)
        try:
            require_offered(named, checkout.tree)
            needed = extensions_for(self.needs, checkout.tree).extensions
            built = () if self.request.ext == () else (*named, *needed)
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
