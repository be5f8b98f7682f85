"""Turns a unit into the steps that compile it.

A C++ unit is one step. A CUDA unit has nvcc's phases, for each part and architecture:

    preprocess, cicc -> PTX -> each module's kernels -> ptxas -> fatbinary -> the module's object
                     `> stubs -------.
    preprocess, cudafe++ -> host code -> the host compiler -> the unit's object
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from apex_build.builder.engines.fast.analysis import slim_thrust
from apex_build.builder.engines.fast.analysis.expansion import Expanded
from apex_build.builder.engines.fast.analysis.header_checks import (
    may_have_device_code,
    needs_arch_list,
)
from apex_build.builder.engines.fast.analysis.slim_headers import MACRO, slim_headers
from apex_build.builder.engines.fast.analysis.unit_source import (
    source_for,
    torch_includes,
    whole_source,
)
from apex_build.builder.engines.fast.nvcc import kernels
from apex_build.builder.engines.fast.nvcc.commands import Compilers
from apex_build.builder.engines.fast.nvcc.phases import (
    HOST,
    Command,
    Phases,
    arch_of,
    without_arch_list,
)
from apex_build.builder.engines.fast.run.step import CompileStep
from apex_build.builder.engines.fast.units import CompileMode, SourceFile, Unit, short_hash
from apex_build.builder.workspace import HERE, Workspace

# Seconds for each MB of PTX: a rough guess, for the order of steps and the time left.
_PTXAS_PACE = 2.0


class UnitSteps:
    """Writes a unit's sources, and lists its steps."""

    def __init__(
        self,
        unit: Unit,
        expanded: Expanded,
        compilers: Compilers,
        workspace: Workspace,
    ) -> None:
        self._unit, self._folder = unit, unit.folder
        self._expanded = expanded
        self._compilers = compilers
        self._workspace = workspace
        (workspace.root / unit.folder).mkdir(parents=True, exist_ok=True)
        self._is_plain = unit.mode is CompileMode.PLAIN
        self._include = f"{unit.header_folder}/include"
        self._precompiled = f"{unit.header_folder}/torch.h"
        if not (self._is_plain or (workspace.root / self._include).exists()):
            passes = [each for file in unit.pch_group or unit.files for each in expanded[file]]
            code = "".join(dict.fromkeys(each.code for each in passes))
            torch_include = workspace.interpreter.torch_dir / "include"
            slim = slim_headers(torch_include, code) | slim_thrust.stand_in(passes, workspace.root)
            for name, text in slim.items():
                workspace.write(f"{self._include}/{name}", text)
            if unit.pch_group:
                workspace.write(self._precompiled, torch_includes(expanded[unit.files[0]][0]))
        self._serves_any_archs = not self._is_plain and not (
            unit.is_cuda and any(needs_arch_list(expanded[f], workspace.root) for f in unit.files)
        )

    def steps(self) -> list[CompileStep]:
        if not self._unit.is_cuda:
            return [self._whole()]
        found = [self._compilers.phases(self._flags(part[0])) for part in self._unit.parts]
        if not all(found):
            return [self._whole()]
        parts = list(zip(self._unit.parts, filter(None, found), strict=True))
        # Write the module's id ourselves. nvcc makes it in a step that all others must wait for.
        self._workspace.write(f"{self._folder}/module_id", f"_{self._folder[-8:]}_7_unit_cu")
        device = [step for files, phases in parts for step in self._device_side(files, phases)]
        return [*device, *self._host_side(parts)]

    def _flags(self, file: SourceFile) -> Command:
        flags = [*file.flags, file.name_flag]
        if not self._is_plain:
            is_slim = (self._workspace.root / self._include).exists()
            flags = [*[f"-I{self._include}", f"-D{MACRO}"] * is_slim, *file.shortcut_flags]
        if self._unit.mode is CompileMode.JOINED:
            # Separate sections let the linker drop the code of the unit's other modules.
            prefix = "-Xcompiler=" if file.is_cuda else ""
            flags += [f"{prefix}-ffunction-sections", f"{prefix}-fdata-sections"]
        if file.is_cuda and self._compilers.nvcc_has("--frandom-seed"):
            flags.append(f"--frandom-seed={int(self._folder[-8:], 16)}")
        return tuple(flags) if file.is_cuda else (self._compilers.cxx, *flags)

    def _whole(self) -> CompileStep:
        """Return the one step that calls g++, or an nvcc whose phases are not known."""
        unit, first = self._unit, self._unit.files[0]
        source, command = first.path, self._flags(first)
        if not self._is_plain:
            source = f"{self._folder}/unit.{'cu' if unit.is_cuda else 'cpp'}"
            self._workspace.write(source, whole_source(unit, self._expanded))
        if unit.is_cuda:
            for module in _namespaces(unit.files):  # remove what a try with nvcc's phases left
                (self._workspace.root / unit.fatbin(module)).unlink(missing_ok=True)
            command = self._compilers.whole_nvcc(command, unit)
        precompile: Command = ()
        if unit.pch_group:
            header = self._precompiled
            precompile = (*command, "-MD", "-x", "c++-header", header, "-o", f"{header}.gch")
            command += ("-include", header, "-fpch-deps")
        command += ("-MD", "-MF", f"{unit.object}.d", "-c", source, "-o", unit.object)
        phase, inputs = "nvcc" if unit.is_cuda else "C++", () if self._is_plain else (source,)
        return CompileStep(
            phase,
            unit,
            (command,),
            inputs,
            (unit.object,),
            cost=unit.cost,
            sources=unit.files,
            precompile=precompile,
        )

    def _front_end(
        self, files: Sequence[SourceFile], phases: Phases, virtual: str, stem: str
    ) -> tuple[Command, Command, tuple[str, ...]]:
        """Return how to preprocess to `stem`.ii, the options to read that, and the keyed files."""
        command = self._pinned(phases.preprocess[virtual])
        source = files[0].path if self._is_plain else f"{stem}.cu"
        inputs = () if self._is_plain else (source,)
        if not self._is_plain:
            text = source_for(self._unit, files, arch_of(command), self._expanded)
            self._workspace.write(source, text)
        (self._workspace.root / stem).parent.mkdir(parents=True, exist_ok=True)
        original = files[0].path if self._is_plain else f"{self._folder}/unit.cu"
        depfile = f"{stem}.{'ptx' if virtual else 'cpp'}.d"
        command += ("-MD", "-MF", depfile, source, "-o", f"{stem}.ii")
        names = ("--orig_src_file_name", original, "--orig_src_path_name", f"{HERE}/{original}")
        module_id = ("--module_id_file_name", f"{self._folder}/module_id")
        return command, (*names, *module_id, f"{stem}.ii"), inputs

    def _pinned(self, command: Command) -> Command:
        return without_arch_list(command) if self._serves_any_archs else command

    def _device_side(self, files: tuple[SourceFile, ...], phases: Phases) -> Iterator[CompileStep]:
        unit, env, root = self._unit, phases.env, self._workspace.root
        # With no kernel to find, cicc need not read torch's headers.
        is_needed = self._is_plain or any(
            may_have_device_code(self._expanded[f], root) for f in files
        )
        read = files if is_needed else ()
        for virtual, cicc in phases.cicc.items():
            stem = self._stem(files, virtual)
            preprocess, reading, inputs = self._front_end(read, phases, virtual, stem)
            ptx, stub = f"{stem}.ptx", f"{stem}.stub.c"
            cicc += ("--include_file_name", kernels.FATBIN_SOURCE, "--stub_file_name", stub)
            cicc += ("--gen_c_file_name", f"{stem}.c", "--gen_device_file_name", f"{stem}.gpu")
            commands = (preprocess, (*cicc, *reading, "-o", ptx))
            yield CompileStep(
                "cicc",
                unit,
                commands,
                inputs,
                (ptx, stub),
                byproducts=(f"{stem}.ii", f"{stem}.c", f"{stem}.gpu"),
                cost=unit.cost_of(files) if is_needed else 1,
                env=env,
                sources=read,
            )
        for module, namespaces in _namespaces(files).items():
            yield from self._fatbin(files, module, namespaces, phases)

    def _fatbin(
        self, files: Sequence[SourceFile], module: str, namespaces: Sequence[str], phases: Phases
    ) -> Iterator[CompileStep]:
        unit, output = self._unit, self._unit.fatbin(module)
        folder, env = output.rpartition("/")[0], phases.env
        for virtual in phases.cicc:
            whole, own = f"{self._stem(files, virtual)}.ptx", f"{folder}/{virtual}.ptx"
            select = partial(self._write_own_ptx, whole, own, namespaces)
            yield CompileStep("select", unit, (select,), (whole,), (own,))
        images = {}
        for image in phases.images:
            path = ptx = f"{folder}/{image.virtual}.ptx"
            if image.real:
                path = f"{folder}/{image.virtual}.{image.real}.cubin"
                command = (*image.ptxas, *self._compilers.ptxas_threads, ptx, "-o", path)
                yield CompileStep(
                    "ptxas", unit, (command,), (ptx,), (path,), env=env, seconds_per_mb=_PTXAS_PACE
                )
            images[path] = image.option + path
        source, holder = f"{folder}/{kernels.FATBIN_SOURCE}", f"{folder}/load.cpp"
        self._workspace.write(holder, kernels.constructor(self._registrar(module)))
        commands = (
            (*phases.fatbinary, *images.values(), f"--embedded-fatbin={source}"),
            (*phases.compile, holder, "-o", output),
        )
        yield CompileStep(
            "fatbinary", unit, commands, tuple(images), (output,), byproducts=(source,), env=env
        )

    def _host_side(
        self, parts: Sequence[tuple[Sequence[SourceFile], Phases]]
    ) -> Iterator[CompileStep]:
        unit, phases, stem = self._unit, parts[0][1], f"{self._folder}/host"
        code, joined, env = f"{stem}.cpp", f"{stem}.stub.c", phases.env
        preprocess, reading, inputs = self._front_end(unit.files, phases, HOST, stem)
        cudafe = (*phases.cudafe, "--gen_c_file_name", code, "--stub_file_name", "host.stub.c")
        commands, cost = (preprocess, (*cudafe, *reading)), unit.cost_of(unit.files) / 2
        yield CompileStep(
            "cudafe++",
            unit,
            commands,
            inputs,
            (code,),
            byproducts=(f"{stem}.ii",),
            cost=cost,
            env=env,
            sources=unit.files,
        )

        stubs = {f"{self._stem(files, each.stub_arch)}.stub.c": files for files, each in parts}
        yield CompileStep(
            "join", unit, (partial(self._write_stubs, stubs, joined),), (*stubs,), (joined,)
        )

        # Fix the architecture macros, so that the object serves every set of architectures.
        # Only the stubs' headers are still to be preprocessed, and any value suits them.
        command = tuple(
            re.sub(r"^(-D__CUDA_ARCH__=).*", r"\g<1>900", word)
            for word in without_arch_list(phases.compile)
            if not word.startswith("-D__CUDA_ARCH_") or word.startswith("-D__CUDA_ARCH__")
        )
        command += ("-MD", "-MF", f"{unit.object}.d", code, "-o", unit.object)
        inputs, outputs = (code, joined), (unit.object,)
        yield CompileStep("host", unit, (command,), inputs, outputs, cost=2 * cost, env=env)

    def _stem(self, files: Sequence[SourceFile], virtual: str) -> str:
        return f"{self._folder}/{files[0].namespace[-8:]}/{virtual}"

    def _registrar(self, module: str) -> str:
        return f"apex_build_register_{short_hash(self._folder, module)}"

    def _write_own_ptx(self, whole: str, own: str, namespaces: Sequence[str]) -> None:
        ptx = kernels.own_ptx(self._workspace.read(whole), namespaces, self._workspace)
        self._workspace.write(own, ptx)

    def _write_stubs(self, stubs: Mapping[str, Sequence[SourceFile]], joined: str) -> None:
        each = [
            (self._workspace.read(path), {self._registrar(m): n for m, n in _namespaces(f).items()})
            for path, f in stubs.items()
        ]
        self._workspace.write(joined, kernels.joined_stubs(each))


def _namespaces(files: Sequence[SourceFile]) -> dict[str, list[str]]:
    """Return the files' namespaces, by module."""
    names = (file.module.name for file in files)
    return {name: [f.namespace for f in files if f.module.name == name] for name in names}
