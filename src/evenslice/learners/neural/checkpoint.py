"""A checkpoint: named networks, the optimizer's state and each method's state."""

import safetensors.torch
import torch
from torch import Tensor, nn

from evenslice.learners import checkpoints
from evenslice.learners.neural.methods.base import Method, create_methods
from evenslice.learners.neural.networks.network import Network
from evenslice.learners.neural.recipe import Recipe


def collect(
    networks: nn.ModuleDict,
    optimizer: torch.optim.Optimizer,
    methods: dict[str, Method],
    final: bool,
) -> dict[str, Tensor]:
    if final:
        return dict(networks["model"].state_dict(prefix="network/model."))
    tensors = dict(networks.state_dict(prefix="network/"))
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": value for name, value in state.items()}
    for method_name, method in methods.items():
        tensors |= {f"method/{method_name}/{name}": value for name, value in method.state.items()}
    return tensors


def restore(
    tensors: dict[str, Tensor],
    networks: nn.ModuleDict,
    optimizer: torch.optim.Optimizer,
    methods: dict[str, Method],
) -> None:
    networks.load_state_dict(_under("network/", tensors))
    for index, parameter in enumerate(optimizer.param_groups[0]["params"]):
        state = optimizer.state[parameter] = {}
        for name, value in _under(f"optimizer/{index}/", tensors).items():
            if name == "step":
                state[name] = value.to(parameter.device, copy=True)
            else:
                # The fused update walks memory, so a moment must be laid out like its parameter.
                state[name] = torch.empty_like(parameter).copy_(value)
    device = next(networks.parameters()).device
    for name, method in methods.items():
        state = _under(f"method/{name}/", tensors)
        method.state = {key: value.to(device) for key, value in state.items()}


def serialize(tensors: dict[str, Tensor], recipe: Recipe, key: str) -> bytes:
    plain = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }
    return safetensors.torch.save(plain, checkpoints.metadata(recipe, key))


def load(content: bytes) -> tuple[dict[str, Tensor], Recipe]:
    recipe = Recipe.from_dict(checkpoints.recipe_in(content))
    return safetensors.torch.load(content), recipe


def load_model(content: bytes, device: torch.device) -> Network:
    tensors, recipe = load(content)
    network = Network(recipe)
    for method in create_methods(recipe.methods).values():
        method.adapt(network)
    network.load_state_dict(_under("network/model.", tensors))
    return network.to(device)


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        name[len(prefix) :]: value for name, value in tensors.items() if name.startswith(prefix)
    }
