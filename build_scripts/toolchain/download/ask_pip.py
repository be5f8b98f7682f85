"""A script that asks pip's private modules what its commands cannot tell.

    ask_pip.py settings
    ask_pip.py sdist REQUIREMENT [FOLDER]
    ask_pip.py unbuilt REQUIREMENT...

The last line of output is the answer, as JSON. .ci/bootstrap.py uses this file before the tool is
installed, so it needs only pip, and only to answer.
"""

import hashlib
import json
import logging
import os
import sys
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

# Keyed by the names of pip's options. Lists are separated by spaces, and "" means unset.
Settings = Mapping[str, str]


def pip_environment(settings: Settings) -> dict[str, str]:
    """Return the environment in which pip, and any pip that it starts, uses only `settings`."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    ours = {f"PIP_{name.upper()}": value for name, value in settings.items() if value}
    return kept | ours | {"PIP_CONFIG_FILE": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}


def _settings() -> Settings:
    """Return those of the user's settings that say where packages come from.

    The others, such as `constraint`, `user` and `target`, are meant for the user's environments.
    `pip config list` will not do: newer releases list the files by name rather than by precedence.
    """
    parser = _command("install").parser
    parser.set_defaults(index_url="", keyring_provider=None)  # to tell whether the user set them
    options = parser.get_default_values()
    return {
        "index_url": options.index_url,
        "extra_index_url": " ".join(options.extra_index_urls),
        "find_links": " ".join(options.find_links),
        "no_index": "1" if options.no_index else "",
        "trusted_host": " ".join(options.trusted_hosts),
        "cert": options.cert or "",
        "client_cert": options.client_cert or "",
        "proxy": options.proxy or "",
        "keyring_provider": options.keyring_provider or "",
        "timeout": str(options.timeout),
        "retries": str(options.retries),
        "cache_dir": options.cache_dir or "",
        "no_cache_dir": "" if options.cache_dir else "1",
    }


def _sdist(text: str, folder: str = "", *, if_unbuilt: bool = False) -> tuple[str | None, ...]:
    """Find a requirement's newest sdist, and save it if given a folder.

    Return its version, and that of a newer release which fits but has only wheels. If only wheels
    fit, the first is the package's newest sdist. `pip download` will not do: it runs setup.py.
    With `if_unbuilt`, a release that has any wheel gives nothing.
    """
    from pip._vendor.packaging.requirements import Requirement
    from pip._vendor.packaging.version import parse

    # pip says only at this level that it could not reach an index.
    handler = logging.StreamHandler()
    handler.addFilter(lambda record: "Could not fetch URL" in record.getMessage())
    logging.basicConfig(level=logging.DEBUG, handlers=[handler], format="%(message)s")
    command, requirement = _command("download"), Requirement(text)
    name, specifier = requirement.name, requirement.specifier
    options, _ = command.parse_args(["--no-binary=:all:", "--no-input"])
    with command._build_session(options) as session:
        finder = command._build_package_finder(options, session, ignore_requires_python=True)
        wheels = _watch_wheels(finder, name)
        best = finder.find_best_candidate(name, specifier).best_candidate
        # As in pip, only an exact version gets a yanked file.
        is_exact = any(s.operator in ("==", "===") and "*" not in s.version for s in specifier)
        fitting = [best.version] if best and (is_exact or not best.link.is_yanked) else []
        newest = max(specifier.filter([*wheels, *fitting]), default=None)
        if not newest or (if_unbuilt and newest in wheels):
            return None, None
        if not fitting:
            best = finder.find_best_candidate(name).best_candidate
            return str(best.version) if best and not best.link.is_yanked else None, newest.public
        if parse(newest.public) != parse(best.version.public):  # 1.0+cu121 is of the release 1.0
            return str(best.version), newest.public
        if folder:
            _save(best.link, session, folder)
    return str(best.version), None


def _unbuilt(*texts: str) -> list[str]:
    """Return the requirements whose newest fitting release has an sdist, and no wheel."""
    _command("download")  # pip's modules import each other, which is not safe in threads
    answers = ThreadPoolExecutor(16).map(lambda text: _sdist(text, if_unbuilt=True), texts)
    return [text for text, answer in zip(texts, answers, strict=True) if answer[0]]


def _watch_wheels(finder: Any, name: str) -> list[Any]:
    """Return a list that gains the version of each wheel that `finder` sees, for any platform."""
    from pip._vendor.packaging.utils import canonicalize_name, parse_wheel_filename

    versions, evaluate = [], finder.evaluate_links

    def watch(link_evaluator: Any, links: Iterable[Any]) -> Any:
        for link in (links := list(links)):
            with suppress(ValueError):  # it is no wheel
                project, version, *_ = parse_wheel_filename(link.filename)
                if project == canonicalize_name(name) and not link.is_yanked:
                    versions.append(version)
        return evaluate(link_evaluator, links)

    finder.evaluate_links = watch
    return versions


def _save(link: Any, session: Any, folder: str) -> None:
    response = session.get(link.url_without_fragment, headers={"Accept-Encoding": "identity"})
    response.raise_for_status()
    if link.hash and hashlib.new(link.hash_name, response.content).hexdigest() != link.hash:
        sys.exit("Its hash does not match the index's.")
    Path(folder, Path(link.filename).name).write_bytes(response.content)


def _command(name: str) -> Any:
    from pip._internal.commands import create_command

    return create_command(name)


if __name__ == "__main__":
    questions: dict[str, Any] = {"settings": _settings, "sdist": _sdist, "unbuilt": _unbuilt}
    print(json.dumps(questions[sys.argv[1]](*sys.argv[2:])))
