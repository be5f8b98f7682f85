"""Checks that NVIDIA's apex is the one that Python finds, and is installed only once."""

import os
from collections.abc import Iterator

from apex_build.core.errors import Finding
from apex_build.diagnose.doctor.apex_files import Location
from apex_build.diagnose.doctor.environment_info import EnvironmentInfo, quoted
from apex_build.toolchain.python.installing import install_elsewhere


def wrong_package(info: EnvironmentInfo) -> Iterator[Finding]:
    files = info.files
    if not files.is_pypi or not files.apex:
        return
    python, build = quoted(info.python), info.rebuild("apex.amp")
    fix = f"Remove it, then build NVIDIA's:\n  {python} -m pip uninstall -y apex\n  {build}"
    if not os.access(files.apex.path.parent, os.W_OK):
        elsewhere = install_elsewhere("apex", python, f'"$({build.removesuffix(" --install")})"')
        fix = f"You need NVIDIA's, and cannot write to that environment. {elsewhere}"
    yield Finding(
        "wrong-pypi-apex",
        "The installed apex is not NVIDIA's: `pip install apex` gives an unrelated toolkit for "
        "the Pyramid web framework.",
        fix,
        tuple(str(install) for install in files.owners if install.is_pypi),
    )


def shadows(info: EnvironmentInfo) -> Iterator[Finding]:
    files = info.files
    hidden = [install for install in files.managed if install.package]
    claimed = any(install in files.managed for install in files.owners)
    if files.apex and not claimed and (hidden or not files.apex.is_package):
        yield _shadow(info, files.apex, "on Python's search path")
    elif (local := files.apex_from_cwd) and not (
        files.apex and local.path.resolve() == files.apex.path.resolve()
    ):
        yield _shadow(info, local, "in the working folder")


def _shadow(info: EnvironmentInfo, shadow: Location, where: str) -> Finding:
    hidden = tuple(f"it hides {install}" for install in info.files.managed if install.package)
    if shadow.is_package:  # a checkout, which a rename would break
        fix = f"Run from another folder, and keep {shadow.path.parent} out of PYTHONPATH."
    else:
        move, renamed = "move" if os.name == "nt" else "mv", shadow.path.with_stem("apex_source")
        fix = f"Rename it:\n  {move} {quoted(shadow.path)} {quoted(renamed)}"
    if not info.files.managed:
        fix += f"\nNo apex is installed behind it:\n  {info.rebuild()}"
    cause = f"`import apex` finds {shadow.path}, {where}, instead of an installed package."
    return Finding("import-shadowed", cause, fix, hidden or (str(shadow.path),))


def duplicates(info: EnvironmentInfo) -> Iterator[Finding]:
    files = info.files
    in_use = [install for install in files.managed if install in files.owners]
    if len(files.managed) > 1:
        cause = (
            f"apex is installed {len(files.managed)} times. `pip uninstall` removes one at a "
            "time, and extensions of one can be loaded with the Python code of another."
        )
    elif files.managed and not in_use and not files.apex:
        cause = "apex cannot be imported, but an old install has left its egg or metadata behind."
    else:
        return
    yield Finding(
        "duplicate-install" if len(files.managed) > 1 else "leftover-install",
        cause,
        f"This removes what is there, eggs included, and installs one:\n  {info.rebuild()}",
        tuple(f"{each}: {'in use' if each in in_use else 'not in use'}" for each in files.managed),
    )
