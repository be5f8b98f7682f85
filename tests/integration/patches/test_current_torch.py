"""Patched package code against the real torch of today, on the CPU."""

import pytest

from support.rules import patched

CACHED_CAST = """
import torch
def cached_cast(convert, weight, memo):
    hit = memo.setdefault(weight, convert(weight)) if weight not in memo else None
    if hit is None:
        hit = memo[weight]
        if hit.grad_fn.next_functions[1][0].variable is not weight:
            raise LookupError("not its parent")
    return hit

weight, memo = torch.ones(2, requires_grad=True), {}
"""
TWICE = """
sum(cached_cast(lambda w: w.to(torch.%s), weight, memo).sum() for _ in range(2)).backward()
result = weight.grad.tolist()
"""


@pytest.mark.parametrize(("dtype", "error"), [("half", "IndexError"), ("float", "AttributeError")])
def test_a_weight_can_be_cast_twice(real_torch, dtype, error):
    with pytest.raises(RuntimeError, match=error):
        real_torch.run(CACHED_CAST + TWICE % dtype)
    assert real_torch.run(patched(CACHED_CAST + TWICE % dtype, "amp-cached-cast")) == [2, 2]


def test_another_weights_cast_is_still_refused(real_torch):
    code = CACHED_CAST + "memo[weight] = torch.ones(2, requires_grad=True).half()" + TWICE % "half"
    with pytest.raises(RuntimeError, match="LookupError: not its parent"):
        real_torch.run(patched(code, "amp-cached-cast"))


def test_torch_six_is_not_needed(real_torch):
    code = """
        from torch._six import container_abcs as abcs, inf, string_classes
        result = [isinstance({}, abcs.Mapping), inf > 1e308, isinstance("", string_classes)]
    """
    with pytest.raises(RuntimeError, match="ModuleNotFoundError"):
        real_torch.run(code)
    assert real_torch.run(patched(code, "torch-six")) == [True] * 3


def test_annotations_give_an_operator_the_same_schema(real_torch):
    code = """
        import torch
        def op(x: torch.Tensor, act: str | None = None) -> tuple[torch.Tensor, torch.Tensor]: ...
        result = torch.library.infer_schema(op, mutates_args=())
    """
    assert real_torch.run(patched(code, "union-annotations")) == real_torch.run(code)


def test_torchs_own_functions_are_used_where_it_has_them(real_torch):
    code = """
        import torch
        asks = torch.compiler.is_compiling
        result = [asks is vars(torch.compiler)["is_compiling"], hasattr(torch.library, "custom_op")]
    """
    assert real_torch.run(patched(code, "torch-feature-guards")) == [True, True]


def test_the_grad_scalers_moved_function_is_found(real_torch):
    code = """
        import torch
        result = sorted(torch.cuda.amp.grad_scaler._refresh_per_optimizer_state())
    """
    with pytest.raises(RuntimeError, match="AttributeError"):
        real_torch.run(code)
    assert real_torch.run(patched(code, "torch-feature-guards")) == [
        "found_inf_per_device",
        "stage",
    ]
