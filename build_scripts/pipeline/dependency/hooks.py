"""Answers the PEP 517 hooks of the package that `init` writes."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import Distribution, distributions
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from apex_build.builder.wheel_writer import with_public_version
from apex_build.core.errors import InputError, UnsupportedError
from apex_build.core.record import RECORD_NAME
from apex_build.core.spec import ALL_EXTENSIONS
from apex_build.packages.extensions import require_no_kernels, with_kernels
from apex_build.pipeline.build import build
from apex_build.pipeline.dependency.package import StubPackage, cache_key, toml
from apex_build.pipeline.dependency.torch_choice import choose_torch
from apex_build.pipeline.options import HOW, OPTIONS, OUTPUT, Request
from apex_build.project.files import SETTINGS_FILE
from apex_build.toolchain.python import base_python


@dataclass(frozen=True)
class Hooks:
    package: StubPackage
    executable: str  # the Python that runs the backend
    installer: str
    command: str = ""  # poetry's, if it is known

    def write_metadata(self, out: Path) -> str:
        """Write a .dist-info that admits only the torch which the wheel will be built for."""
        python = base_python.named(self.executable).version
        requires = [*map(str, self.package.dependencies)]
        with suppress(UnsupportedError):  # locking needs no torch, and build_wheel will say it
            torch = choose_torch(self.package, self.installer, self.executable, python)
            requires.append(torch.requirement)
        name, version = self.package.name, self.package.version
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        lines += [f"Requires-Dist: {requirement}" for requirement in requires]
        folder = out / f"{name.replace('-', '_')}-{version}.dist-info"
        folder.mkdir(parents=True)
        (folder / "METADATA").write_text("\n".join([*lines, ""]), encoding="utf-8")
        return folder.name

    def build_wheel(
        self,
        out: Path,
        overrides: Mapping[str, Any],
        defaults: Mapping[str, Any],
        *,
        keep_local: bool,
    ) -> str:
        """Get the wheel from a cache or by building it, and give it the package's version.

        `overrides` come from variables, and `defaults` from the settings files.
        """
        python = base_python.named(self.executable).version
        is_uv = self.installer not in ("pip", "poetry")  # which ask again at every install
        options = {**self._with_defaults(defaults, is_uv), **overrides}
        if is_uv:
            options |= self._for_shared_cache(overrides)
        torch = choose_torch(self.package, self.installer, self.executable, python, self.command)
        index = options.pop("torch_index", None)
        if torch.interpreter:
            options["python"] = str(torch.interpreter.executable)
        elif release := torch.release:
            options |= {"python": python, "torch": str(release)}
            options["torch_index"] = index or release.index
        with TemporaryDirectory() as folder:
            request = Request.parse({**options, "out": folder})
            request = request.with_variables(add_to_ext="ext" not in overrides)
            result = build(request)
            assert result.wheel
            # `all` only warns of what it leaves out, and installers hide warnings.
            if ALL_EXTENSIONS in (request.ext or ()) and not with_kernels(result.ext):
                require_no_kernels(request.package.default_extensions, result.torch, is_rocm=False)
            metadata = next(iter(distributions(path=[str(result.wheel)])))
            self._require_declared(metadata)
            if is_uv:
                self._require_watched(metadata)
            version = self.package.version
            return with_public_version(result.wheel, version, out, keep_local=keep_local).name

    def _with_defaults(self, defaults: Mapping[str, Any], is_uv: bool) -> dict[str, Any]:
        """Return the package's options over the settings files', which never say what to build.

        They may name the GPUs that `auto` stands for, except to uv, which would miss a change.
        """
        options = {n: value for n, value in defaults.items() if OPTIONS[n].group in (HOW, OUTPUT)}
        options |= self.package.options
        if not is_uv and options.get("arch", "auto") == "auto" and "partition" not in options:
            options |= {name: defaults[name] for name in ("arch", "partition") if name in defaults}
        return options

    def _for_shared_cache(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options that make the wheel right for all who share uv's cache.

        uv hands it out again whatever the GPU, and asks anew only when a cache key changes.
        """
        stored, convert = self.package.options.get("arch", "auto"), OPTIONS["arch"].convert
        arch = overrides.get("arch", stored)
        if "env" in overrides:
            cause = "uv would hand this wheel out where APEX_BUILD_ENV is not set."
            raise self._not_committed("env", cause, '["NAME=VALUE"]')
        if self.package.has_uv_lock and convert(arch) != convert(stored):
            cause = "The next `uv run` without APEX_BUILD_ARCH would start another build."
            raise self._not_committed("arch", cause, toml(arch))
        has_partition = "partition" in {**self.package.options, **overrides}
        return {"arch": "all"} if convert(arch) == "auto" and not has_partition else {}

    def _not_committed(self, name: str, cause: str, value: str) -> InputError:
        file = self.package.file.with_name(SETTINGS_FILE)
        fix = f"Unset {OPTIONS[name].variable}, and write this in {file}:\n{name} = {value}"
        return InputError("setting-uncommitted", cause, fix)

    def _require_watched(self, wheel: Distribution) -> None:
        """Refuse a wheel that an exported variable has shaped, unless uv watches that."""
        record = wheel.read_text(RECORD_NAME)
        for name in json.loads(record or "{}").get("exported", ()):
            if cache_key("env", name).rstrip(",") not in self.package.file.read_text("utf-8"):
                cause = (
                    f"setup.py reads {name}, and uv would hand this wheel out where that differs."
                )
                fix = (
                    f"Unset it, or add it to `env` in {self.package.file.with_name(SETTINGS_FILE)}."
                )
                raise InputError("setting-uncommitted", cause, fix)

    def _require_declared(self, wheel: Distribution) -> None:
        declared = {canonicalize_name(each.name) for each in self.package.dependencies}
        listed = map(Requirement, wheel.requires or [])
        needed = (each for each in listed if "extra" not in str(each.marker))
        if lacking := [str(r) for r in needed if canonicalize_name(r.name) not in declared]:
            raise UnsupportedError(
                "dependency-undeclared",
                f"The wheel needs {', '.join(lacking)}, which the installer has not been told.",
                f"Add that to the dependencies in {self.package.file}.",
            )
