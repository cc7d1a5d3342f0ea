"""The hooks through which a method changes training."""

from collections.abc import Callable
from importlib import import_module
from typing import cast

import torch
from torch import Tensor, nn

from evenslice.config.code import load_reference
from evenslice.config.methods import METHODS, MethodSettings
from evenslice.errors import EvensliceError
from evenslice.learners.neural.networks.network import Network
from evenslice.learners.neural.stage import Batch, Stage


class Method:
    """Override any of the hooks, which run in this order. Settings arrive as keyword arguments.

    To stay exact, use only what the hooks are given, and draw random numbers from torch.
    """

    # The names of further networks with the model's layers. The same optimizer trains them.
    extra_networks: tuple[str, ...] = ()
    # Tensors to carry into the shard's next stage. They come back on the model's device.
    state: dict[str, Tensor]

    def adapt(self, network: Network) -> None:
        """Change a new network's layers. This also runs when a checkpoint is opened."""

    def resample(self, rows: Tensor, stage: Stage) -> Tensor:
        """Return the row numbers that an epoch draws from; they may repeat. On the CPU."""
        return rows

    def reorder(self, rows: Tensor, stage: Stage) -> Tensor:
        """Return the row numbers of all the stage's samples, in training order. On the CPU."""
        return rows

    def start(self, stage: Stage, networks: nn.ModuleDict) -> None:
        """Compute whatever the later hooks need, such as class weights, before the first step."""

    def augment(self, inputs: Tensor, batch: Batch) -> Tensor:
        return inputs

    def logits(self, logits: Tensor, batch: Batch) -> Tensor:
        return logits

    def losses(self, losses: Tensor, logits: Tensor, batch: Batch) -> Tensor:
        """Return a loss for each row, starting from its cross-entropy. The mean is minimised."""
        return losses


def create_methods(methods: list[tuple[str, MethodSettings]]) -> dict[str, Method]:
    created = {}
    for name, settings in methods:
        if name in METHODS:
            module, _, attribute = METHODS[name].implementation.partition(":")
            kind = getattr(import_module(f"{__package__}.{module}"), attribute)
        else:
            kind = load_reference(name)
        if not (isinstance(kind, type) and issubclass(kind, Method)):
            raise EvensliceError(f"{name} must be a subclass of evenslice.Method.")
        created[name] = cast(Callable[..., Method], kind)(**settings)
        created[name].state = {}
    return created


def carry_over(state: dict[str, Tensor], name: str, keys: Tensor, default: float) -> Tensor:
    """Return the value that the previous stage saved for each key, or `default` for a new key.

    That stage saved its keys as `state["keys"]`, and their values as `state[name]`.
    """
    values = torch.full((len(keys),), default)
    if name in state:
        known, order = state["keys"].cpu().sort()
        places = torch.searchsorted(known, keys.cpu()).clamp_(max=len(known) - 1)
        values = torch.where(known[places] == keys.cpu(), state[name].cpu()[order][places], values)
    return values.to(keys.device)


def fill_up(rows: Tensor, size: int, generator: torch.Generator) -> Tensor:
    """Return the random copies of `rows` that must be added to make `size` rows in all."""
    if len(rows) == 0 or len(rows) >= size:
        return rows[:0]
    return rows[torch.randint(len(rows), (size - len(rows),), generator=generator)]
