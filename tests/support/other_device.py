"""A stand-in for a GPU: tensors that compute on the CPU, but refuse to mix with the CPU's own."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from evenslice import Method

# torch needs no driver to name this device.
DEVICE = torch.device("meta")
aten = torch.ops.aten
MAY_MIX = {aten.copy_.default, aten._to_copy.default}


class Elsewhere(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        made = cls._make_wrapper_subclass(
            cls, values.shape, values.stride(), dtype=values.dtype, device=DEVICE
        )
        made.real_values = values
        return made

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})


class OtherDevice(TorchDispatchMode):
    """`largest_upload` is the most bytes of pixels that went to the device at once."""

    largest_upload = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation is aten._to_copy.default and kwargs.get("device") == DEVICE:
            pixels = args[0].numel() * (args[0].dtype == torch.uint8)
            self.largest_upload = max(self.largest_upload, pixels)
        return _run(operation, args, kwargs or {})


def _run(operation, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    away = any(isinstance(tensor, Elsewhere) for tensor in tensors)
    # As on a GPU, single numbers and the indices into its tensors may come from the CPU.
    indexes = "index" in operation.__name__ and isinstance(args[0], Elsewhere)
    mixes = away and any(not isinstance(t, Elsewhere) and t.ndim for t in tensors)
    if mixes and operation not in MAY_MIX and not (indexes and isinstance(args[1], list)):
        raise RuntimeError(f"{operation} got tensors on two devices")
    if kwargs.get("device"):
        away, kwargs = kwargs["device"] == DEVICE, kwargs | {"device": torch.device("cpu")}
    given = {id(t.real_values if isinstance(t, Elsewhere) else t): t for t in tensors}
    plain = tree_map_only(Elsewhere, lambda tensor: tensor.real_values, (args, kwargs))
    result = operation(*plain[0], **plain[1])

    def placed(tensor):
        if id(tensor) in given and operation._schema.is_mutable:
            return given[id(tensor)]
        return Elsewhere(tensor) if away else tensor

    return tree_map_only(torch.Tensor, placed, result)


class Counting(Method):
    """Its state must come back on the device in the next stage."""

    def losses(self, losses, logits, batch):
        self.state["seen"] = self.state.get("seen", torch.zeros_like(losses)) + losses.detach()
        return losses
