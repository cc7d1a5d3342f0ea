"""Opens a checkpoint, hands it to an unlearning method, and counts the work that this does."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Self

import torch
from torch import Tensor, nn

from evenslice.config.code import is_reference, load_reference
from evenslice.config.methods import PROTECT, describe
from evenslice.errors import EvensliceError
from evenslice.learners.interface import Deletion, Rows, Unlearned
from evenslice.learners.neural import checkpoint
from evenslice.learners.neural.methods.base import Method, create_methods
from evenslice.learners.neural.networks.network import Network
from evenslice.learners.neural.recipe import Recipe
from evenslice.learners.neural.runtime import configure, hardware_name
from evenslice.learners.neural.stage import Stage
from evenslice.learners.neural.unlearning.examples import Examples
from evenslice.store.keys import seed_of

# A pass without gradients takes about this share of the work of a pass with them.
FORWARD_ONLY = 1 / 3


@dataclass
class _SampleCounter:
    """A hook that adds up the rows which go through a network, or through any copy of it."""

    samples: float = 0

    def __call__(self, module: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        self.samples += len(arguments[0]) * (1 if torch.is_grad_enabled() else FORWARD_ONLY)

    def __deepcopy__(self, memo: object) -> Self:
        return self


def unlearn(content: bytes, deletion: Deletion, key: str) -> Unlearned:
    recipe = checkpoint.load(content)[1]
    device = configure(recipe.setup)
    network = checkpoint.load_model(content, device).train()
    shapes, counter = _shapes(network), _SampleCounter()
    network.body.register_forward_pre_hook(counter)

    def examples(rows: Rows, name: str, batch_size: int, methods: dict[str, Method]) -> Examples:
        own = replace(
            recipe,
            seed=seed_of(recipe.seed, name),
            optimization=replace(recipe.optimization, batch_size=batch_size),
        )
        return Examples(Stage.of(own, rows, device), network, methods)

    size = recipe.optimization.batch_size
    forgotten = examples(deletion.forgotten, "forgotten", min(size, len(deletion.forgotten)), {})
    kept = examples(deletion.kept, "kept", size, _methods_for_kept_rows(recipe))
    if (held_out := deletion.validation) is not None:
        kept.validation = examples(held_out, "validation", min(size, len(held_out)), {})
    function = _function(deletion.method)
    torch.manual_seed(seed_of(recipe.seed, "unlearning"))
    returned = function(network, forgotten, kept, **deletion.settings)
    result = network if returned is None else returned
    if not isinstance(result, Network) or _shapes(result) != shapes:
        raise EvensliceError(
            f"unlearning: {deletion.method} must change the network's weights and keep its layers. "
            "Return nothing, or a copy of the network."
        )
    tensors = dict(result.state_dict(prefix="network/model."))
    return Unlearned(
        checkpoint.serialize(tensors, replace(recipe, final=True), key),
        hardware_name(device),
        round(counter.samples),
    )


def _function(method: str) -> Callable[..., object]:
    if is_reference(method):
        return load_reference(method)
    return import_module(f"{__package__}.{method.replace('-', '_')}").unlearn


def _methods_for_kept_rows(recipe: Recipe) -> dict[str, Method]:
    """Create the arm's methods, except those that need a helper or the state of training."""
    listed = [one for one in recipe.methods if describe(one[0]).purpose != PROTECT]
    return {name: one for name, one in create_methods(listed).items() if not one.extra_networks}


def _shapes(network: nn.Module) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in network.state_dict().items()}
