"""Gets a package's source distribution from the user's index."""

import json
import re
import sys
from collections.abc import Sequence
from functools import cache
from itertools import compress
from pathlib import Path

from packaging.requirements import Requirement

from apex_build.core import home, process
from apex_build.core.errors import ApexBuildError, UnsupportedError
from apex_build.core.events import Caution, Step, notify
from apex_build.source import snapshot
from apex_build.source.checkout import Checkout
from apex_build.source.locate import Locator, Source
from apex_build.source.remote import usable
from apex_build.toolchain.download import indexes
from apex_build.toolchain.download.ask_pip import pip_environment
from apex_build.toolchain.download.download_errors import download_error, offline_error

ORIGIN = "sdist"
_UNREACHED = re.compile(r"Could not fetch URL (?!.* 404 )")


def locate_sdist(package: str, versions: str, locator: Locator) -> Source:
    """Find the newest sdist that fits. A version that the cache knows needs no network."""
    caches, name = locator.caches, _saved_name(package, versions)
    may_ask = not (locator.offline or locator.cache_only)
    is_exact = re.fullmatch(r"==[^*,]+", name[1])
    known = caches.load_ref(*name) if is_exact or not may_ask else None

    def ask_pip(requirement: str, *folder: Path) -> str:
        if not may_ask:
            raise offline_error(f"the sdist of {requirement}")
        return _ask_pip(requirement, *folder)

    version = known.ref if known else ask_pip(package + versions)
    pinned = f"{package}=={version}"
    if known and not is_exact:
        seen = "the newest sdist that the cache has seen. The index may have a newer release"
        notify(Caution(f"Using {pinned}, {seen}. --package {pinned} asks for just this one."))
    known = usable(known, cache_only=locator.cache_only)

    def fill(folder: Path) -> None:
        notify(Step("fetch", f"Fetching the sdist of {pinned}"))
        ask_pip(pinned, folder)

    @cache
    def check_out() -> Checkout:
        folder = home.area("sources") / f"{package}-{version}-{ORIGIN}"
        (archive,) = home.fill_once(folder, fill).glob("[!.]*")
        checkout = snapshot.of_archive(archive, ORIGIN, version)
        revision = locator.checked(checkout, f"its sdist of {version}").revision
        for ref in {name[1], f"=={version}"}:
            caches.save_ref(name[0], ref, revision)
        if known and known != revision:
            cause = f"The sdist of {pinned} is another one than the cache has seen."
            raise ApexBuildError("source-changed", cause, "If you trust it, run this again.")
        return checkout

    return Source(known or check_out().revision, check_out, name)


def without_wheels(requirements: Sequence[str], locator: Locator) -> list[str]:
    """Return those that pip would have to build. Offline, those whose sdists the cache has seen."""
    if requirements and not (locator.offline or locator.cache_only):
        answer = _run_script(["unbuilt", *requirements], log := home.new_log())
        if not answer.ok or _UNREACHED.search(answer.output):
            notify(Caution(f"An index did not answer, so extensions may be missed. See {log}"))
        if answer.ok:
            return list(json.loads(answer.tail(1)[0]))
    saved = (_saved_name(r.name, str(r.specifier)) for r in map(Requirement, requirements))
    return [*compress(requirements, (locator.caches.load_ref(*name) for name in saved))]


def _saved_name(package: str, versions: str) -> tuple[str, str]:
    return f"{ORIGIN}:{package}", versions or "newest"


def _run_script(question: Sequence[str | Path], log: Path) -> process.Completed:
    script = Path(indexes.__file__).with_name("ask_pip.py")
    env = pip_environment(indexes.read_settings())
    return process.run([sys.executable, script, *question], env=env, log=log)


def _ask_pip(requirement: str, *folder: Path) -> str:
    answer = _run_script(["sdist", requirement, *folder], log := home.new_log())
    version, without_sdist = json.loads(answer.tail(1)[0]) if answer.ok else (None, None)
    if version and not without_sdist:
        return str(version)
    if not answer.ok or _UNREACHED.search(answer.output):
        raise download_error(answer, f"the sdist of {requirement}", log)
    source = "--source with the package's folder or git URL"
    if not without_sdist:
        cause = f"Your package index has no source distribution of {requirement}."
        raise UnsupportedError("no-sdist", cause, f"Check the name and version, or add {source}.")
    name = Requirement(requirement).name
    other = f" For the newest release that has one, give --package {name}=={version}."
    raise UnsupportedError(
        "no-sdist",
        f"Your package index has only wheels of {name} {without_sdist}, no source distribution.",
        f"To build that release, add {source}.{other if version else ''}",
    )
