"""Links one module, and reconnects the functions that joining moved into separate namespaces."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from apex_build.builder.engines.fast.analysis import registrations
from apex_build.builder.engines.fast.analysis.expansion import Expanded
from apex_build.builder.engines.fast.analysis.header_text import header_mentioning
from apex_build.builder.engines.fast.analysis.join_checks import names_used_as_values
from apex_build.builder.engines.fast.nvcc.commands import Compilers
from apex_build.builder.engines.fast.run.workers import Workers
from apex_build.builder.engines.fast.units import (
    NAMESPACE,
    NAMESPACE_PREFIX,
    CompileMode,
    SourceFile,
    Unit,
)
from apex_build.builder.recipe import Module
from apex_build.builder.workspace import Workspace

_NM_LINE = re.compile(r"^[0-9a-f ]+ (\S) (.+)$", re.MULTILINE)
# nm's letters for symbols that other objects can see.
_UNDEFINED, _DEFINED, _WEAK_DATA = "Uwv", "TDBRiuVW", "uV"
# Symbols that a namespace must not rename: typeinfo, vtables, and the guards of inline variables.
_STAYS_GLOBAL = re.compile(r"_ZT[ISV]|_ZGV[^Z]")
# Types that nothing asks the identity of: lambdas, and the functors that torch wraps a kernel in.
_ANONYMOUS = re.compile(r"\{lambda|c10::CompileTimeFunctionPointer<")
# Data with internal linkage that no code can tell apart by its value: that of the compilers, of
# init functions, and the constants and once-only flags of the libraries that every extension uses.
_STATELESS = re.compile(
    r"(guard variable for )?(\w+ )?(PyInit_|__(cuda|nv|device_stub|sti)|\.|fatbin"
    r"|(std|pybind11|thrust|cub|cuda|c10|at|torch|caffe2)::)"
)
# A constructor or destructor has several symbols, which demangle alike.
_VARIANT = re.compile(r"[CD][012](?=[EIB])")


@dataclass(frozen=True)
class Symbol:
    kind: str  # nm's letter
    mangled: str
    original: str  # demangled, and as it would be without joining
    file: SourceFile | None  # the joined file whose namespace it has

    @property
    def identity(self) -> tuple[str, ...]:
        return self.original, *_VARIANT.findall(self.mangled)


@dataclass(frozen=True)
class LinkFailure:
    suspects: tuple[SourceFile, ...]  # the joined files that may be the reason
    output: str


class Linker:
    def __init__(
        self,
        units: Sequence[Unit],
        expanded: Expanded,
        workspace: Workspace,
        compilers: Compilers,
        workers: Workers,
    ) -> None:
        self._units, self._expanded = units, expanded
        self._workers = workers
        self._workspace = workspace
        self._compilers = compilers
        self._nm = compilers.ask(compilers.cxx, "-print-prog-name=nm").strip()
        self._joined = {
            f.namespace: f for unit in units if unit.mode is CompileMode.JOINED for f in unit.files
        }
        self._symbols = self._read_symbols() if self._joined else {}

    def split_symbols(self) -> Iterator[tuple[SourceFile, str]]:
        """Find symbols that joining has duplicated or renamed, each with its file and a reason."""
        values = cache(lambda file: names_used_as_values(self._expanded[file]))
        definitions: dict[str, list[tuple[Symbol, Module]]] = defaultdict(list)
        for unit, symbols in self._symbols.items():
            for symbol in symbols:
                if (
                    symbol.file
                    and _STAYS_GLOBAL.match(symbol.mangled)
                    and not _ANONYMOUS.search(symbol.original)
                ):
                    yield symbol.file, f"it needs the {symbol.original}"
                elif symbol.kind in _DEFINED:
                    owner = symbol.file or unit.files[0]
                    definitions[symbol.original].append((symbol, owner.module))
        for name, found in definitions.items():
            for symbol, module in found:
                twins = [(s, m) for s, m in found if s.file is not symbol.file]
                if not (symbol.file and twins):
                    continue
                # A module's functions are its own, but an inline variable is one in the process.
                here = [twin for twin, other in twins if other is module]
                if symbol.kind in _WEAK_DATA or any({s.kind, symbol.kind} != {"W"} for s in here):
                    yield symbol.file, f"another file defines {name} too"
                elif here and _function_name(name) in values(symbol.file):
                    yield symbol.file, f"it may compare the address of {name}"

    def shared_state(self) -> Iterator[tuple[SourceFile, str]]:
        """Find the files that share a library's static variable, of which each should have one."""
        for unit in (unit for unit in self._symbols if unit.mode is CompileMode.JOINED):
            for symbol in self._symbols[unit]:
                if symbol.kind in "bd" and not (symbol.file or _STATELESS.match(symbol.original)):
                    # That of a function is named `function()::variable`.
                    name = _function_name(symbol.original.replace("(anonymous namespace)", ""))
                    users = [file for file in unit.files if self._includes_word(file, name)]
                    for file in users if len(users) > 1 else ():
                        yield file, f"it would share a library's static {symbol.original}"

    def _includes_word(self, file: SourceFile, word: str) -> bool:
        headers = frozenset().union(*(each.headers for each in self._expanded[file]))
        return bool(header_mentioning(self._workspace.root, headers, word))

    def link(self, module: Module) -> LinkFailure | None:
        units = [unit for unit in self._units if any(f.module is module for f in unit.files)]
        joined = [file for unit in units for file in unit.files if file.namespace in self._joined]
        output = self._workspace.built / module.file
        output.parent.mkdir(parents=True, exist_ok=True)
        command = [self._compilers.cxx, *self._inputs(module), *module.link_flags]
        if joined:
            symbols = [s for unit in units for s in self._symbols[unit]]
            own = [s for s in symbols if not s.file or s.file.module is module]
            others = {file.module.name for file in joined} - {module.name}
            command += [*self._hide(module, others), *_aliases(own)]
        completed = self._workers.run([*command, "-o", self._workspace.relative(str(output))])
        if not completed.ok:
            return LinkFailure(tuple(f for f in joined if f.module is module), completed.output)
        undefined = self._compilers.ask(self._nm, "-DuC", str(output)) if joined else ""
        if dangling := set(NAMESPACE.findall(undefined)):
            suspects = tuple(file for file in joined if file.namespace in dangling)
            return LinkFailure(suspects, "something that it declares is defined elsewhere")
        return None

    def _inputs(self, module: Module) -> list[str]:
        """List what to link. Globals are constructed in this order, which is the sources'."""
        holding = {f.path: (f, u) for u in self._units for f in u.files if f.module is module}
        names: list[str] = []
        for file, unit in (holding[source] for source in module.sources):
            names += [unit.fatbin(module.name), unit.object]  # kernels are registered first
            if file.namespace in self._joined and (
                source := registrations.constructor(file, self._expanded[file][0])
            ):
                names.append(f"{unit.folder}/{file.namespace}.cpp")
                self._workspace.write(names[-1], source)
        return [name for name in dict.fromkeys(names) if (self._workspace.root / name).exists()]

    def _hide(self, module: Module, others: set[str]) -> list[str]:
        """Return the flags that drop the other modules' code: it is not exported, and unused."""
        entry_points = "".join(f" PyInit_{name.rpartition('.')[2]};" for name in sorted(others))
        script = f"units/{module.name}.map"
        hidden = f"{{ local: *{NAMESPACE_PREFIX}*;{entry_points} }};\n"
        (self._workspace.root / script).write_text(hidden)
        return [f"-Wl,--version-script={script}", "-Wl,--gc-sections"]

    def _read_symbols(self) -> dict[Unit, list[Symbol]]:
        listings = [(unit, options) for unit in self._units for options in ("-p", "-pC")]
        nm = shlex.quote(self._nm)
        lines = (f"{nm} {o} {u.object} > {u.folder}/nm{o}" for u, o in listings)
        self._workers.map(self._workers.run, [["sh", "-c", line] for line in lines])
        symbols = {}
        for unit in self._units:
            raw, readable = (
                _NM_LINE.findall((self._workspace.root / unit.folder / name).read_text("latin-1"))
                for name in ("nm-p", "nm-pC")
            )
            symbols[unit] = [
                self._symbol(kind, mangled, name)
                for (kind, mangled), (_, name) in zip(raw, readable, strict=True)
            ]
        return symbols

    def _symbol(self, kind: str, mangled: str, name: str) -> Symbol:
        namespace = NAMESPACE.search(mangled)
        original = re.sub(rf"{NAMESPACE.pattern}::", "", name)
        return Symbol(kind, mangled, original, self._joined[namespace[0]] if namespace else None)


def _function_name(demangled: str) -> str:
    """Return the name by which code could take a function's address. A constructor has none."""
    count = 1
    while count:
        demangled, count = re.subn(r"<[^<>]*>|\[abi:\w+\]", "", demangled)
    qualified = demangled.partition("(")[0]
    is_constructor = re.search(r"\b(\w+)::~?\1$", qualified)
    return "" if is_constructor else re.split(r"\W", qualified)[-1]


def _aliases(symbols: Sequence[Symbol]) -> list[str]:
    """Point each declaration at the definition that it would have met without joining.

    Where that is in doubt the symbol stays undefined, and its file is compiled alone.
    """
    defined = [s for s in symbols if s.kind in _DEFINED]
    present = {symbol.mangled for symbol in defined}
    candidates: dict[object, set[str]] = defaultdict(set)
    for symbol in defined:
        candidates[symbol.identity].add(symbol.mangled)
    # A global variable's name is not mangled, so dlsym can ask for it.
    aliases = {s.original: s.mangled for s in defined if s.file and s.original.isidentifier()}
    for symbol in (s for s in symbols if s.kind in _UNDEFINED and s.mangled not in present):
        found = candidates[symbol.identity]
        if len(found) == 1:
            (aliases[symbol.mangled],) = found
    return [f"-Wl,--defsym={name}={target}" for name, target in sorted(aliases.items())]
