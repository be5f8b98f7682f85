"""Links one module, and reconnects the functions that merging moved into separate namespaces."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from apex_build.builder.engines.fast.commands import Compilers
from apex_build.builder.engines.fast.merge import NAMESPACE_PREFIX
from apex_build.builder.engines.fast.units import CompileMode, File, Unit
from apex_build.builder.recipe import Module
from apex_build.builder.workspace import Workspace
from apex_build.core import process

_NAMESPACE = re.compile(rf"{NAMESPACE_PREFIX}[0-9a-f]{{8}}")
_NM_LINE = re.compile(r"^[0-9a-f ]+ (\S) (.+)$", re.MULTILINE)
_UNDEFINED, _STRONG, _WEAK_DATA = "U", "TDBR", "uV"
_TYPE_TABLES = ("_ZTI", "_ZTS", "_ZTV")


@dataclass(frozen=True)
class Symbol:
    kind: str  # nm's letter
    mangled: str
    original: str  # demangled, and as it would be without merging
    namespace: str | None


@dataclass(frozen=True)
class LinkFailure:
    suspects: tuple[File, ...]  # the merged files that may be the reason
    output: str


class Linker:
    def __init__(self, workspace: Workspace, compilers: Compilers) -> None:
        self._workspace = workspace
        self._compilers = compilers
        self._nm = compilers.ask(compilers.cxx, "-print-prog-name=nm").strip()
        self._symbols: dict[Unit, list[Symbol]] = {}

    def link(self, module: Module, all_units: Sequence[Unit]) -> LinkFailure | None:
        units = _in_source_order(module, all_units)
        in_merged = [
            file for unit in units if unit.mode is CompileMode.MERGED for file in unit.files
        ]
        merged = {file.namespace: file for file in in_merged if file.module is module}
        symbols = self._own_symbols(units, merged) if merged else []
        if split := _split_variables(symbols):
            reason = f"merging would duplicate the variable {split[0].original}"
            return LinkFailure(tuple(merged[s.namespace] for s in split if s.namespace), reason)

        output = self._workspace.built / module.file
        output.parent.mkdir(parents=True, exist_ok=True)
        command = [self._compilers.cxx, *(unit.object for unit in units), *module.link_flags]
        if merged:
            others = {file.module.name for file in in_merged} - {module.name}
            command += [*self._hide(module, others), *_aliases(symbols)]
        completed = self._run([*command, "-o", self._workspace.relative(str(output))])
        if not completed.ok:
            return LinkFailure(tuple(merged.values()), completed.output)
        undefined = self._compilers.ask(self._nm, "-DuC", str(output)) if merged else ""
        if dangling := set(_NAMESPACE.findall(undefined)):
            suspects = tuple(file for file in in_merged if file.namespace in dangling)
            return LinkFailure(suspects, "a function that it declares is defined elsewhere")
        return None

    def _run(self, command: Sequence[str]) -> process.Completed:
        workspace = self._workspace
        return process.run(command, cwd=workspace.root, env=workspace.env, log=workspace.log)

    def _hide(self, module: Module, others: set[str]) -> list[str]:
        """What is not exported and not used gets dropped: here, the code of the other modules."""
        entry_points = "".join(f" PyInit_{name.rpartition('.')[2]};" for name in sorted(others))
        script = f"units/{module.name}.map"
        hidden = f"{{ local: *{NAMESPACE_PREFIX}*;{entry_points} }};\n"
        (self._workspace.root / script).write_text(hidden)
        return [f"-Wl,--version-script={script}", "-Wl,--gc-sections"]

    def _own_symbols(self, units: Sequence[Unit], merged: dict[str, File]) -> list[Symbol]:
        symbols = (symbol for unit in units for symbol in self._symbols_of(unit))
        return [symbol for symbol in symbols if symbol.namespace in (None, *merged)]

    def _symbols_of(self, unit: Unit) -> list[Symbol]:
        if unit not in self._symbols:
            raw, readable = (
                _NM_LINE.findall(self._compilers.ask(self._nm, options, unit.object))
                for options in ("-gp", "-gpC")
            )
            self._symbols[unit] = [
                _symbol(kind, mangled, name)
                for (kind, mangled), (_, name) in zip(raw, readable, strict=True)
            ]
        return self._symbols[unit]


def _in_source_order(module: Module, units: Sequence[Unit]) -> list[Unit]:
    """Order a module's units as its sources, since globals are constructed in link order."""
    holding = {file.path: unit for unit in units for file in unit.files if file.module is module}
    return list(dict.fromkeys(holding[source] for source in module.sources))


def _symbol(kind: str, mangled: str, name: str) -> Symbol:
    namespace = _NAMESPACE.search(name)
    original = re.sub(rf"{_NAMESPACE.pattern}::", "", name)
    return Symbol(kind, mangled, original, namespace[0] if namespace else None)


def _aliases(symbols: Sequence[Symbol]) -> list[str]:
    """Point each declaration at the definition that it would have met without merging."""
    defined = [symbol for symbol in symbols if symbol.kind != _UNDEFINED]
    present = {symbol.mangled for symbol in defined}
    by_name = {s.original: s for s in sorted(defined, key=lambda s: s.kind in _STRONG)}
    return sorted(
        {
            f"-Wl,--defsym={symbol.mangled}={by_name[symbol.original].mangled}"
            for symbol in symbols
            if symbol.mangled not in present and symbol.original in by_name
        }
    )


def _split_variables(symbols: Sequence[Symbol]) -> list[Symbol]:
    """An inline function's static variable is one for all files, but one per namespace."""
    copies = defaultdict(set)
    for symbol in symbols:
        if symbol.kind in _WEAK_DATA and not symbol.mangled.startswith(_TYPE_TABLES):
            copies[symbol.original].add(symbol)
    split = (same for same in copies.values() if len({s.mangled for s in same}) > 1)
    return sorted((symbol for same in split for symbol in same), key=lambda s: s.mangled)
