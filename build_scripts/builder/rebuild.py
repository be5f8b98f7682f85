"""The command that builds an installed wheel again, as the import warning and `doctor` give it.

A wheel goes to other users, and equal builds must give equal wheels from any folder. So its own
command has placeholders for local files, and --install notes the real ones beside its metadata.
"""

import json
import os
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from apex_build.core.files import atomic_write
from apex_build.core.record import RECORD_NAME, Record, load
from apex_build.core.secrets import names_of
from apex_build.core.spec import ALL_EXTENSIONS, Revision
from apex_build.core.urls import is_url
from apex_build.source.requirement import with_subdirectory

NOTES_NAME = "apex_build_rebuild.json"


@dataclass(frozen=True)
class Rebuild:
    """The options of that command."""

    package: str | None = None
    source: str | None = None
    ref: str | None = None
    patches: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()  # their names
    archs: tuple[str, ...] = ()
    extensions: tuple[str, ...] = ()

    @classmethod
    def of(cls, record: Record, revision: Revision | None = None) -> "Rebuild":
        """Take them from a record. `revision` is another way to the same files."""
        revision = revision or record.revision
        options = cls(
            record.package,
            patches=tuple(f"PATCH_{digest[:8]}" for digest in record.user_patches),
            variables=(*names_of(record.env), *record.exported),
            archs=("all",)
            if record.all_archs
            else record.asked_archs or (*map(str, record.archs),),
            extensions=(ALL_EXTENSIONS,) if record.all_extensions else record.extensions,
        )
        if revision.origin == "sdist":
            return replace(options, package=f"{record.package}=={revision.ref}")
        placeholder = "ARCHIVE" if revision.origin == "archive" else "FOLDER"
        source = revision.origin if is_url(revision.origin) else placeholder
        source = with_subdirectory(source, revision.subdirectory)
        # With no ref, a folder was built as it is, and its commit would leave out the edits.
        return replace(options, source=source, ref=revision.commit if revision.ref else None)

    @classmethod
    def noted_in(cls, metadata: Path) -> "Rebuild | None":
        with suppress(OSError, ValueError, AttributeError):
            return load(cls, json.loads((metadata / NOTES_NAME).read_bytes()))
        return None

    def command(self, python: Path | None = None) -> str:
        options = [
            ("--python", python),
            ("--package", self.package),
            ("--source", self.source),
            ("--ref", self.ref),
            *(("--patch", patch) for patch in self.patches),
            *(("--env", name) for name in self.variables),
            ("--arch", ",".join(self.archs)),
            ("--ext", ",".join(self.extensions) or "none"),
        ]
        words = [word for flag, value in options if value for word in (flag, str(value))]
        join = subprocess.list2cmdline if os.name == "nt" else shlex.join
        return join(["apex-build", *words, "--install"])


@dataclass(frozen=True)
class Inputs:
    """Where this user has a wheel's source and patches. Another may have built it elsewhere."""

    revision: Revision
    source: str | None  # an absolute path or a URL. None for an sdist
    patches: Sequence[Path]

    def note_in(self, metadata: Path) -> None:
        """Add the command to an installed .dist-info, and list it there for uninstalling."""
        record = Record.from_json(json.loads((metadata / RECORD_NAME).read_bytes()))
        patches = tuple(str(path.absolute()) for path in self.patches)
        options = replace(Rebuild.of(record, self.revision), source=self.source, patches=patches)
        with atomic_write(metadata / NOTES_NAME) as partial:
            partial.write_text(json.dumps({**asdict(options), "command": options.command()}))
        row = f"{metadata.name}/{NOTES_NAME},,".encode()
        if row not in (rows := (metadata / "RECORD").read_bytes().splitlines()):
            with atomic_write(metadata / "RECORD") as partial:
                partial.write_bytes(b"\n".join([*rows, row, b""]))
