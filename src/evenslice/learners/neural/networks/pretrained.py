"""Pretrained backbones, through timm."""

from collections import Counter
from contextlib import AbstractContextManager
from typing import Any

import timm
import torch
from torch import Tensor, nn

from evenslice.datasets.images.backbones import published_config
from evenslice.errors import EvensliceError
from evenslice.learners.library_errors import reported_as


class Backbone(nn.Module):
    """Turns images in [0, 1] into pooled features. Without `weights`, load a checkpoint."""

    mean: Tensor
    deviation: Tensor
    width: int

    def __init__(self, name: str, shape: tuple[int, ...], weights: str | None) -> None:
        super().__init__()
        self.name = name.removeprefix("timm/")
        self.published = published = published_config(self.name)
        size = shape[1:] if published.fixed_input_size else None  # timm drops a None
        # Only an .npz file needs the model's own loader, whatever format it was first published in.
        source = {"file": weights, "custom_load": str(weights).endswith(".npz")}
        failure = f"timm/{self.name} cannot be built"
        if weights:
            failure += f" from {weights}"
        with self._explained(shape[-1], failure):
            model: Any = timm.create_model(
                self.name,
                pretrained=weights is not None,
                pretrained_cfg_overlay=source,
                num_classes=0,
                img_size=size,
            )
        if weights and not source["custom_load"] and not _is_from(model, weights):
            raise EvensliceError(
                f"model.weights: {weights} is not a file of timm/{self.name}. "
                "Set model.name to the model that these weights are from."
            )
        self.model = model
        self.width = getattr(model, "head_hidden_size", None) or model.num_features
        self.register_buffer("mean", torch.tensor(published.mean).view(-1, 1, 1))
        self.register_buffer("deviation", torch.tensor(published.std).view(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        with self._explained(images.shape[-1], f"timm/{self.name} fails"):
            # A grey image broadcasts to three channels here.
            return self.model((images - self.mean) / self.deviation)

    def _explained(self, side: int, failure: str) -> AbstractContextManager[None]:
        own = self.published.input_size[-1]
        advice = (
            "Check that the weights are this model's."
            if side == own
            else f"It was trained at {own}. Set the dataset's image_size to that, or choose "
            "another model."
        )
        return reported_as(f"{failure} at {side} pixels", advice)


def _is_from(model: nn.Module, weights: str) -> bool:
    """Whether the file holds this model's weights.

    timm loads leniently in order to drop the classifier, so another model's file would leave all
    weights random. It also renames and reshapes tensors, so only their sizes are compared.
    """
    stored = Counter(tensor.numel() for tensor in timm.models.load_state_dict(weights).values())
    own = Counter(parameter.numel() for parameter in model.parameters())
    return 2 * (stored & own).total() >= own.total()
