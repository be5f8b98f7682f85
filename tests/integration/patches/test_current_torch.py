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
        from torch._six import container_abcs as abcs, inf, istuple, string_classes
        result = [isinstance({}, abcs.Mapping), inf > 1e308, isinstance("", string_classes)]
        result += [istuple(()), not istuple([])]
    """
    with pytest.raises(RuntimeError, match="ModuleNotFoundError"):
        real_torch.run(code)
    assert real_torch.run(patched(code, "torch-six")) == [True] * 5


SCRIPTED = """
import torch
@torch.jit.script
def double(x):
    return x * 2
class Layer(torch.jit.ScriptModule):
    @torch.jit.script_method
    def forward(self, x):
        return double(x) + 1
"""


def test_functions_and_methods_are_still_scripted(real_torch, tmp_path):
    code = """
        import runpy, torch
        names = runpy.run_path(path)  # TorchScript reads the source from its file
        layer = names["Layer"]()
        result = [layer(torch.ones(1)).item(), "aten::mul" in str(layer.inlined_graph)]
    """
    (path := tmp_path / "layer.py").write_text(SCRIPTED)
    with pytest.raises(RuntimeError, match="has no attribute 'script'"):
        real_torch.run(code, path=str(path))
    path.write_text(patched(SCRIPTED, "jit-script"))
    assert real_torch.run(code, path=str(path)) == [3, True]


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


OPTIMIZERS = """
import torch
class Fused(torch.optim.SGD):
    def zero_grad(self):
        if self.set_grad_none:
            weight.grad = None
        else:
            super().zero_grad()
class Wrapper:
    def zero_grad(self):
        fused.zero_grad()
class Mixed:
    def zero_grad(self):
        if weight.grad is not None:
            weight.grad.zero_()

weight = torch.ones(1, requires_grad=True)
fused = Fused([weight], lr=1)
fused.set_grad_none = switch
result = []
for options in ({}, {"set_to_none": True}, {"set_to_none": False}):
    weight.grad = torch.ones(1)
    {"fused": fused, "wrapper": Wrapper(), "mixed": Mixed()}[which].zero_grad(**options)
    result.append(None if weight.grad is None else weight.grad.item())
"""


@pytest.mark.parametrize("switch", [True, False])
@pytest.mark.parametrize(("which", "as_before"), [("fused", None), ("wrapper", None), ("mixed", 0)])
def test_zero_grad_obeys_torchs_argument(real_torch, which, as_before, switch):
    with pytest.raises(RuntimeError, match="unexpected keyword argument 'set_to_none'"):
        real_torch.run(OPTIMIZERS, which=which, switch=switch)
    after = real_torch.run(patched(OPTIMIZERS, "zero-grad"), which=which, switch=switch)
    assert after == [as_before, None, 0]


def test_nothing_is_a_backend_of_torch_1_2(real_torch):
    code = "import torch\nresult = isinstance({}, torch.nn.backends.backend.FunctionBackend)"
    with pytest.raises(RuntimeError, match="AttributeError"):
        real_torch.run(code)
    assert real_torch.run(patched(code, "torch-feature-guards")) is False


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        ("no-copy", "dist.all_gather([torch.zeros(1)], x, no_copy=True)"),
        (
            "coalescing-manager",
            "from torch.distributed.distributed_c10d import _coalescing_manager\n"
            "pending = []\n"
            "with _coalescing_manager(None, None, pending):\n"
            "    pending.append(dist.all_reduce(x, async_op=True))\n"
            "pending[0].wait()",
        ),
    ],
)
def test_a_collective_runs(real_torch, rule, code):
    in_a_group = """
        import torch
        import torch.distributed as dist
        from torch.testing._internal.distributed.fake_pg import FakeStore
        dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
        x = torch.ones(1)
        try:
            exec(use)
            result = x.item()
        finally:
            dist.destroy_process_group()
    """
    with pytest.raises(RuntimeError, match="TypeError"):
        real_torch.run(in_a_group, use=code)
    assert real_torch.run(in_a_group, use=patched(code, rule)) == 1
