"""Puts torch into the state in which equal inputs give equal bits, in a process of our own."""

import ctypes
import os
import platform

import torch

from evenslice.errors import EvensliceError
from evenslice.learners.cards import BF16_CAPABILITY, visible_gpus, why_unusable
from evenslice.learners.hardware import cpu_with_kernels
from evenslice.learners.interface import Setup

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def configure(setup: Setup) -> torch.device:
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # read when CUDA starts
    torch.set_num_threads(setup.threads)
    torch.set_flush_denormal(True)  # small losses otherwise slow a CPU severalfold
    if setup.device == "cuda":
        _check_gpu(setup)
        torch.use_deterministic_algorithms(True)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
        torch.backends.cudnn.benchmark = False
    if platform.libc_ver()[0] == "glibc":
        # By default every large activation is mapped afresh, and each of its pages faults.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)
    return torch.device(setup.device)


def _check_gpu(setup: Setup) -> None:
    """Raise if the GPU is unusable. A node may have another card than the planner's machine."""
    try:
        torch.ones(1, device="cuda").item()
    except (AssertionError, RuntimeError) as error:
        if "out of memory" in str(error):
            raise
        reasons = (why_unusable(card) for card in visible_gpus().values() if card)
        reason = next(filter(None, reasons), str(error).partition("\n")[0].rstrip("."))
        raise EvensliceError(
            f"torch cannot use this GPU: {reason}. Install a torch that can, or set "
            "compute.device to cpu."
        ) from None
    if setup.precision == "bf16" and torch.cuda.get_device_capability()[0] < BF16_CAPABILITY:
        raise EvensliceError(
            f"{torch.cuda.get_device_name()} can only emulate bf16, which is slow. "
            "Set compute.precision to fp32."
        )


def hardware_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name()
    return cpu_with_kernels(f"torch {torch.backends.cpu.get_cpu_capability()}")


def autocast(setup: Setup) -> torch.autocast:
    return torch.autocast(
        setup.device, torch.bfloat16, enabled=setup.precision == "bf16", cache_enabled=False
    )
