"""Matrix products in 8-bit integers, which let a large encoder give a verdict in time."""

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation


def quickened(model: nn.Module) -> nn.Module:
    """Only with AVX-512 VNNI: without it, torch's integer product is slower than float32."""
    if not torch.cpu._is_vnni_supported():
        return model
    for parent in list(model.modules()):
        for name, child in list(parent.named_children()):
            if type(child) is nn.Linear:
                setattr(parent, name, Linear(child))
            elif isinstance(child, NewGELUActivation):
                setattr(parent, name, nn.GELU("tanh"))  # The same function in one pass.
    return model


class Linear(nn.Module):
    """Each token has its own scale, so a result does not depend on the rest of its batch."""

    def __init__(self, original: nn.Linear) -> None:
        super().__init__()
        self.weight, self.scales = _quantized(original.weight.detach())
        self.bias = original.bias

    def forward(self, inputs: Tensor) -> Tensor:
        tokens, scales = _quantized(inputs.flatten(end_dim=-2))
        outputs = torch._int_mm(tokens, self.weight.T).float().mul_(scales).mul_(self.scales.T)
        if self.bias is not None:
            outputs += self.bias
        return outputs.view(*inputs.shape[:-1], -1)


def _quantized(rows: Tensor) -> tuple[Tensor, Tensor]:
    scales = rows.abs().amax(dim=1, keepdim=True).clamp_(min=1e-12).div_(127)
    return (rows / scales).round_().to(torch.int8), scales
