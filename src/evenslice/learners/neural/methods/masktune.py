"""MaskTune: hide what the plain model looks at, and fine-tune it on the rest."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from evenslice.errors import EvensliceError
from evenslice.learners.neural.methods.base import Method
from evenslice.learners.neural.stage import Batch, Stage


def saliency(network: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    """Rate each pixel by XGradCAM, on the last feature map that is larger than one pixel."""
    maps: list[Tensor] = []

    def keep(module: nn.Module, inputs: object, output: object) -> None:
        if isinstance(output, Tensor) and output.ndim == 4 and output.shape[2:].numel() > 1:
            maps[:] = [output]

    hooks = [module.register_forward_hook(keep) for module in network.modules()]
    logits = network(images.detach().requires_grad_())
    for hook in hooks:
        hook.remove()
    if not maps:
        raise EvensliceError("masktune needs a convolutional model.")
    (gradient,) = torch.autograd.grad(logits.gather(1, labels[:, None]).sum(), maps[0])
    active = maps[0].detach()
    weights = (gradient * active).sum((2, 3), True) / (active.sum((2, 3), True) + 1e-7)
    heat = (weights * active).sum(1, True).relu()
    return F.interpolate(heat, images.shape[2:], mode="bilinear")


def mask(images: Tensor, heat: Tensor, deviations: float) -> Tensor:
    """Black out the pixels whose saliency is over `deviations` above their image's mean."""
    spread, mean = torch.std_mean(heat, (2, 3), keepdim=True)
    return images * (heat <= mean + deviations * spread)


@dataclass
class MaskTune(Method):
    deviations: float
    # The planner reads `epochs`: it is how long the fine-tuning lasts.
    epochs: float

    def start(self, stage: Stage, networks: nn.ModuleDict) -> None:
        assert stage.helper is not None
        self.helper = stage.helper.eval()
        networks["model"].load_state_dict(stage.helper.state_dict())

    def augment(self, inputs: Tensor, batch: Batch) -> Tensor:
        return mask(inputs, saliency(self.helper, inputs, batch.labels), self.deviations)
