import torch

if "all_gather_into_tensor" not in dir(torch.distributed):
    torch.distributed.all_gather_into_tensor = torch.distributed._all_gather_base


def gather(whole, part):
    return torch.distributed.all_gather_into_tensor(whole, part)
