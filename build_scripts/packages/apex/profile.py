"""apex, as the generic layers see it."""

from apex_build.core.profile import Profile
from apex_build.packages.apex.revisions.history import UPSTREAM, extension_for, known_commits
from apex_build.packages.apex.tree import is_apex_tree, require_apex

APEX = Profile(
    name="apex",
    summary="NVIDIA's PyTorch extensions, built by apex-build",
    upstream=UPSTREAM,
    known_commits=known_commits,
    is_tree=is_apex_tree,
    require_tree=require_apex,
    default_extensions=("cpp_ext", "cuda_ext"),
    host_extensions=("cpp_ext",),
    extension_flag="--{}",
    extension_for=extension_for,
    parallel_variable="APEX_PARALLEL_BUILD",
    undeclared_requirements=("numpy", "packaging", "six"),
    optional_subpackage="contrib",
    # Projects pin old revisions for the sake of these.
    always_imported=("apex.amp", "apex.parallel", "apex.transformer"),
)
