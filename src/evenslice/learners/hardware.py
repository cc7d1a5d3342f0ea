"""What this machine offers, found without importing torch."""

import os
import platform
from functools import cache
from pathlib import Path

from evenslice.learners import cards

# MKL and oneDNN do not say which kernels they chose, so what overrides their choice is named.
_KERNEL_VARIABLES = (
    "MKL_CBWR",
    "MKL_ENABLE_INSTRUCTIONS",
    "ONEDNN_MAX_CPU_ISA",
    "DNNL_MAX_CPU_ISA",
)


@cache
def _cpu_info(field: str) -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(field)), "")


def cpu_name() -> str:
    if name := _cpu_info("model name"):
        return f"{name} (family {_cpu_info('cpu family')}, model {_cpu_info('model')})"
    return platform.machine()


def cpu_with_kernels(*others: str) -> str:
    """The processor's name, and then the kernels that the libraries have chosen for it.

    Kernels round differently. The choice follows the library's build, what a hypervisor reveals,
    and variables such as OPENBLAS_CORETYPE. Every served model is calibrated with NumPy's.
    """
    overrides = [f"{name}={os.environ[name]}" for name in _KERNEL_VARIABLES if os.getenv(name)]
    return f"{cpu_name()} with {', '.join([*_numpy_kernels(), *others, *overrides])}"


@cache
def _numpy_kernels() -> list[str]:
    from numpy.lib.introspect import opt_func_info
    from threadpoolctl import threadpool_info

    blas = {
        f"{library['internal_api']} {library.get('architecture') or library['version']}"
        for library in threadpool_info()
        if library["user_api"] == "blas"
    }
    loops = opt_func_info("^(exp|log|power)$", "float64").values()
    targets = sorted({loop["current"] for by_type in loops for loop in by_type.values()})
    return [*sorted(blas), " ".join(["numpy", *targets])]


def cpu_has_bf16() -> bool:
    return "avx512_bf16" in _cpu_info("flags").split()


def has_bf16(device: str) -> bool:
    """Whether every device that a job may get has bf16. Without a visible GPU, it is assumed."""
    if device == "cpu":
        return cpu_has_bf16()
    known = filter(None, cards.eligible_gpus().values())
    return all((card.capability or 0) >= cards.BF16_CAPABILITY for card in known)


def choose_device(wanted: str) -> str:
    if wanted != "auto":
        return wanted
    if cards.usable_gpus():
        return "cuda"
    for name, card in cards.visible_gpus().items():
        _explain_once(cards.why_unusable(card) if card else f'no driver knows the GPU "{name}"')
    return "cpu"


@cache
def _explain_once(reason: str) -> None:
    print(
        f"Using the CPU, because {reason}. See docs/guides/cluster.md, or set compute.device to "
        "cpu to hide this note.",
        flush=True,
    )
