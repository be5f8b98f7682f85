"""Ranks installed and downloadable compilers, and picks the best pair that works."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from packaging.version import Version

from apex_build.core.arch import Arch
from apex_build.core.errors import ApexBuildError, InputError
from apex_build.core.target import Interpreter
from apex_build.core.toolchain import CompilerOptions, HostCompiler, Toolkit
from apex_build.toolchain.compilers import cuda_paths, managed, selection_errors, trial
from apex_build.toolchain.compilers.bounds import Bounds, Objection, require_tabled
from apex_build.toolchain.compilers.choice import CompilerChoice, archs_of, describe
from apex_build.toolchain.compilers.cuda_paths import SearchPath
from apex_build.toolchain.compilers.discovery import Unusable
from apex_build.toolchain.compilers.host import find_compilers, fingerprint, inspect_compiler, label
from apex_build.toolchain.compilers.managed import Download
from apex_build.toolchain.compilers.provision import fetched_compiler, fetched_toolkit, search_path
from apex_build.toolchain.compilers.toolkits import find_toolkits, inspect_toolkit

_T = TypeVar("_T")
_OUTRANKED = "it fits too, but another comes first"


def choose(
    options: CompilerOptions, interpreter: Interpreter, *, cuda: bool, archs: Sequence[Arch] = ()
) -> CompilerChoice:
    """Choose compilers without downloading; only a host compiler if `cuda` is false."""
    selection_errors.require_python_headers(interpreter)
    search = _Search(options, interpreter, archs)
    try:
        choice = search.with_cuda() if cuda else search.host_compiler(Bounds(interpreter))
    except ApexBuildError as error:
        found = error.finding
        evidence = (*found.evidence, *search.passed_over)
        raise type(error)(found.id, found.cause, found.fix, evidence) from None
    return replace(choice, passed_over=search.passed_over)


def require_toolkit(options: CompilerOptions, release: str) -> Toolkit | Download:
    """Return the newest nvcc for this CUDA release that is installed or can be fetched.

    --offline is no reason to refuse: what it lacks is named when it is needed, the torch first.
    """
    may_ask, options = not options.offline, replace(options, offline=False)
    named = named_toolkit(options)
    found = [named] if named else [] if options.toolchain == "managed" else find_toolkits()
    here = [t for t in found if isinstance(t, Toolkit) and _is_compatible(options, t, release)]
    candidates: list[Toolkit | Download] = [*here, *_fetchable_nvccs(options, release)]
    failures = []
    for toolkit in sorted(candidates, key=lambda t: Version(t.version), reverse=True):
        try:
            if isinstance(toolkit, Download):
                if may_ask:
                    toolkit.require_available()
                require_tabled(named_compiler(options), toolkit.version)
            return toolkit
        except ApexBuildError as error:
            failures.append(error)
    raise failures[0] if failures else _no_toolkit(options, release, found)


def _may_use(options: CompilerOptions, download: Download) -> bool:
    allowed = managed.can_fetch() and options.toolchain != "system"
    return allowed and (download.is_fetched or not options.offline)


def _fetchable_nvccs(options: CompilerOptions, release: str) -> list[Download]:
    downloads = managed.nvccs(release, other_minors=options.allow_cuda_minor_mismatch)
    return [each for each in downloads if not options.cuda_home and _may_use(options, each)]


def _distance(toolkit: Toolkit | Download, release: str) -> tuple[int, int]:
    offered, wanted = Version(toolkit.version), Version(release)
    return abs(offered.major - wanted.major), abs(offered.minor - wanted.minor)


def _is_compatible(options: CompilerOptions, toolkit: Toolkit, release: str) -> bool:
    majors, minors = _distance(toolkit, release)
    return not majors and (not minors or options.allow_cuda_minor_mismatch)


def _no_toolkit(
    options: CompilerOptions, release: str, found: Sequence[Toolkit | Unusable]
) -> ApexBuildError:
    if present := [each for each in found if isinstance(each, Toolkit)]:
        nearest = min(present, key=lambda toolkit: _distance(toolkit, release))
        return selection_errors.mismatch(options, release, nearest)
    return selection_errors.no_nvcc(options, release, [e for e in found if isinstance(e, Unusable)])


@dataclass
class _Search:
    options: CompilerOptions
    interpreter: Interpreter
    archs: Sequence[Arch]
    reasons: dict[str, str] = field(default_factory=dict)  # by candidate: why it is not used

    @property
    def passed_over(self) -> tuple[str, ...]:
        return tuple(f"{candidate}: {reason}" for candidate, reason in self.reasons.items())

    @property
    def release(self) -> str:
        assert self.interpreter.target.cuda, "a torch without CUDA is refused before this"
        return self.interpreter.target.cuda

    def with_cuda(self) -> CompilerChoice:
        toolkits = self.ranked_toolkits()
        working: dict[Toolkit | Download, CompilerChoice] = {}
        failures = []
        for toolkit in toolkits:
            if working and isinstance(toolkit, Download):
                continue  # they are ranked, so it could not win
            try:
                working[toolkit] = self.complete(toolkit)
            except ApexBuildError as error:
                if error.finding.id in ("disk-full", "scratch-unusable"):
                    raise
                if len(toolkits) > 1:
                    cause = error.finding.cause.replace(describe(toolkit), "it")
                    self.reasons[describe(toolkit)] = cause.removesuffix(".")
                failures.append(error)
        if not working:
            raise failures[0]
        best = min(working, key=lambda t: (len(self.missing_archs(t)), bool(working[t].downloads)))
        for toolkit, choice in working.items():
            if toolkit != best and isinstance(toolkit, Toolkit):
                self.reasons[describe(toolkit)] = self.why_not_chosen(toolkit, choice)
        return self.complete(best)  # again, to record why compilers do not fit this toolkit

    def ranked_toolkits(self) -> list[Toolkit | Download]:
        named = named_toolkit(self.options)
        found = [named] if named else self.search(find_toolkits)
        usable: list[Toolkit | Download] = []
        for toolkit in (each for each in found if isinstance(each, Toolkit)):
            if _is_compatible(self.options, toolkit, self.release):
                usable.append(toolkit)
            else:
                self.reasons[describe(toolkit)] = f"torch was built with CUDA {self.release}"
        damaged = []
        for download in _fetchable_nvccs(self.options, self.release):
            try:
                usable.append(fetched_toolkit(download) if download.is_fetched else download)
            except ApexBuildError as error:
                damaged.append(error)
        if not usable:
            raise damaged[0] if damaged else _no_toolkit(self.options, self.release, found)
        return sorted(usable, key=self.rank)

    def rank(self, toolkit: Toolkit | Download) -> tuple[int, bool, tuple[int, int]]:
        """Sort by missing architectures, then installed before downloaded, then closest version."""
        distance = _distance(toolkit, self.release)
        return len(self.missing_archs(toolkit)), isinstance(toolkit, Download), distance

    def missing_archs(self, toolkit: Toolkit | Download) -> list[Arch]:
        offered = {arch.capability for arch in archs_of(toolkit)}
        return [arch for arch in self.archs if arch.capability not in offered]

    def why_not_chosen(self, toolkit: Toolkit, choice: CompilerChoice) -> str:
        if lacking := self.missing_archs(toolkit):
            return f"it cannot compile for {', '.join(map(str, lacking))}"
        if any(_distance(toolkit, self.release)):
            return f"another is as close or closer to torch's CUDA {self.release}"
        return "it would need a download" if choice.downloads else _OUTRANKED

    def complete(self, toolkit: Toolkit | Download) -> CompilerChoice:
        """Add what a toolkit needs: a host compiler that it accepts, and its missing parts."""
        own = cuda_paths.of_toolkit(toolkit.home) if isinstance(toolkit, Toolkit) else SearchPath()
        filler = self.gap_filler(toolkit, own)
        bounds = Bounds(self.interpreter, toolkit.version, own.header("crt/host_config.h"))
        # A fetched g++ has its own C library headers, which -I/usr/include would hide.
        fetchable = cuda_paths.SYSTEM_HEADERS not in own.include_dirs
        host = self.host_compiler(bounds, fetchable)
        nvcc = managed.nvcc(".".join(toolkit.version.split(".")[:2]))
        is_managed = isinstance(toolkit, Download) or toolkit.home == nvcc.cuda_home.resolve()
        choice = replace(
            host,
            toolkit=toolkit,
            gap_filler=filler,
            minor_mismatch=any(_distance(toolkit, self.release)),
            managed=(*([nvcc] if is_managed else []), *filter(None, [filler]), *host.managed),
        )
        # One that lacks even the runtime's headers fails here, unless the user insists on it.
        if isinstance(toolkit, Toolkit) and isinstance(host.cxx, HostCompiler):
            paths = search_path(toolkit, filler, self.interpreter)
            if paths.has("cuda_runtime.h") or not self.options.cuda_home:
                trial.require_working(toolkit, host.cxx, paths.include_dirs)
        for download in choice.managed:
            download.require_available()
        return choice

    def gap_filler(self, toolkit: Toolkit | Download, own: SearchPath) -> Download | None:
        version = Version(toolkit.version)
        present = own + cuda_paths.beside_torch(self.interpreter, version.major)
        gaps = present.missing_components()
        if isinstance(toolkit, Download):
            gaps = [part for part in gaps if not part.with_nvcc]
        if all(part.optional for part in gaps):
            return None
        release = f"{version.major}.{version.minor}"
        filler = managed.gap_filler(release, gaps, present)
        if managed.can_fetch_cuda(release) and _may_use(self.options, filler):
            return filler
        raise selection_errors.incomplete(self.options, describe(toolkit), release, gaps)

    def host_compiler(self, bounds: Bounds, fetchable: bool = True) -> CompilerChoice:
        refused: list[tuple[str, Objection]] = []
        fitting = []
        for compiler in self.present_compilers:
            self.reasons.pop(describe(compiler), None)
            if objection := bounds.objection_to(compiler):
                refused.append((describe(compiler), objection))
            else:
                fitting.append(compiler)
        self.reasons |= {compiler: objection.reason for compiler, objection in refused}
        self.reasons |= {describe(c): _OUTRANKED for c in fitting[1:]}
        if fitting:
            return CompilerChoice(fitting[0])
        if fetchable and not self.options.cxx:
            for download in managed.gcc_releases(self.interpreter.runtime):
                # The last release of a series is what gets fetched.
                if _may_use(self.options, download) and not bounds.objection(
                    "gcc", f"{download.version}.5"
                ):
                    cxx = fetched_compiler(download) if download.is_fetched else download
                    return CompilerChoice(cxx, managed=(download,))
        raise selection_errors.no_compiler(self.options, self.interpreter, refused)

    @cached_property
    def present_compilers(self) -> list[HostCompiler]:
        if named := named_compiler(self.options):
            return [named]
        return [each for each in self.search(find_compilers) if isinstance(each, HostCompiler)]

    def search(self, find: Callable[[Interpreter], list[_T]]) -> list[_T]:
        """Search the machine, unless --toolchain managed, and record what is unusable."""
        found = [] if self.options.toolchain == "managed" else find(self.interpreter)
        unusable = (each for each in found if isinstance(each, Unusable))
        self.reasons |= {f"{each.path} ({each.origin})": each.reason for each in unusable}
        return found


def named_toolkit(options: CompilerOptions) -> Toolkit | None:
    if options.cuda_home is None:
        return None
    toolkit = inspect_toolkit(options.cuda_home.expanduser().absolute(), "--cuda-home")
    if isinstance(toolkit, Unusable):
        fix = "Name the folder that holds bin/nvcc, or leave out --cuda-home to have one found."
        raise InputError("cuda-home-wrong", f"--cuda-home {toolkit.path}: {toolkit.reason}.", fix)
    return toolkit


def named_compiler(options: CompilerOptions) -> HostCompiler | None:
    if options.cxx is None:
        return None
    compiler = inspect_compiler(options.cxx, "--cxx")
    if isinstance(compiler, Unusable):
        cause = f"--cxx {compiler.path}: {compiler.reason.removesuffix('.')}."
        fix = "Name a g++ or clang++, or leave out --cxx to have one found."
        raise InputError("build-tools-missing", cause, fix)
    return compiler


def identify(options: CompilerOptions) -> tuple[str | None, str | None, str | None]:
    """Return the named nvcc's version, and the named host compiler's label and fingerprint."""
    toolkit, compiler = named_toolkit(options), named_compiler(options)
    nvcc = toolkit.version if toolkit else None
    return (nvcc, label(compiler), fingerprint(compiler)) if compiler else (nvcc, None, None)
