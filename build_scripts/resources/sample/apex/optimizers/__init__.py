import torch

try:
    import amp_C
except ImportError:  # as in apex, a missing or broken extension goes unnoticed at first
    amp_C = None


class FusedAdam(torch.optim.Optimizer):
    """AdamW for contiguous float32 weights on a GPU."""

    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.0):
        if amp_C is None:
            raise RuntimeError("FusedAdam needs the extension cuda_ext")
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "decay": weight_decay})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for weight in group["params"]:
                state = self.state[weight]
                if not state:
                    state.update(step=0, moments=[torch.zeros_like(weight) for _ in range(2)])
                state["step"] += 1
                settings = (group["lr"], *group["betas"], group["eps"], group["decay"])
                amp_C.adam([weight, weight.grad, *state["moments"]], state["step"], *settings)
