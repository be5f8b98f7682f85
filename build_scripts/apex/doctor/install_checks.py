"""Is the right apex in the right place, and only once?"""

import os
from collections.abc import Iterator
from pathlib import Path

from apex_build.apex.doctor.apex_files import Location
from apex_build.apex.doctor.environment_info import Survey, quoted
from apex_build.apex.fixes import install_elsewhere
from apex_build.core.errors import Finding


def wrong_package(survey: Survey) -> Iterator[Finding]:
    layout = survey.layout
    if not layout.is_pyramid or not layout.apex:
        return
    python, build = survey.quoted_python, survey.rebuild("apex.amp")
    fix = f"Remove it, then build NVIDIA's:\n  {python} -m pip uninstall -y apex\n  {build}"
    if not os.access(layout.apex.path.parent, os.W_OK):
        elsewhere = install_elsewhere(python, f'"$({build.removesuffix(" --install")})"')
        fix = f"You need NVIDIA's, and cannot write to that environment. {elsewhere}"
    yield Finding(
        "wrong-pypi-apex",
        "The installed apex is not NVIDIA's: `pip install apex` gives an unrelated toolkit for "
        "the Pyramid web framework.",
        fix,
        tuple(str(install) for install in layout.owners if install.pyramid),
    )


def shadows(survey: Survey) -> Iterator[Finding]:
    layout = survey.layout
    hidden = [install for install in layout.managed if install.package]
    claimed = any(install in layout.managed for install in layout.owners)
    if layout.apex and not claimed and (hidden or not layout.apex.is_package):
        yield _shadow(survey, layout.apex, "on Python's search path")
    elif layout.apex_from_cwd and not _same(layout.apex_from_cwd, layout.apex):
        yield _shadow(survey, layout.apex_from_cwd, "in the working folder")


def _same(one: Location, other: Location | None) -> bool:
    return other is not None and one.path.resolve() == other.path.resolve()


def _shadow(survey: Survey, shadow: Location, where: str) -> Finding:
    hidden = tuple(f"it hides {install}" for install in survey.layout.managed if install.package)
    if shadow.is_package:  # a checkout, which a rename would break
        fix = f"Run from another folder, and keep {shadow.path.parent} out of PYTHONPATH."
    else:
        fix = f"Rename it:\n  {_move(shadow.path)}"
    if not survey.layout.managed:
        fix += f"\nNo apex is installed behind it:\n  {survey.rebuild()}"
    cause = f"`import apex` finds {shadow.path}, {where}, instead of an installed package."
    return Finding("import-shadowed", cause, fix, hidden or (str(shadow.path),))


def _move(path: Path) -> str:
    verb = "move" if os.name == "nt" else "mv"
    return f"{verb} {quoted(path)} {quoted(path.with_stem('apex_source'))}"


def duplicates(survey: Survey) -> Iterator[Finding]:
    layout = survey.layout
    in_use = [install for install in layout.managed if install in layout.owners]
    if len(layout.managed) > 1:
        cause = (
            f"apex is installed {len(layout.managed)} times. `pip uninstall` removes one at a "
            "time, and extensions of one can be loaded with the Python code of another."
        )
    elif layout.managed and not in_use and not layout.apex:
        cause = "apex cannot be imported, but an old install has left its egg or metadata behind."
    else:
        return
    yield Finding(
        "duplicate-install" if len(layout.managed) > 1 else "leftover-install",
        cause,
        f"This removes what is there, eggs included, and installs one:\n  {survey.rebuild()}",
        tuple(f"{each}: {'in use' if each in in_use else 'not in use'}" for each in layout.managed),
    )
