"""Finds and downloads the weights of timm's pretrained backbones."""

from pathlib import Path
from typing import Any

from evenslice.errors import EvensliceError, suggestion

USUAL_FILE = "model.safetensors"
# The safetensors file that a repository keeps beside a pickle, where its name is not the pickle's.
_SAFE_FILES = {
    "pytorch_model.bin": USUAL_FILE,
    "open_clip_pytorch_model.bin": "open_clip_model.safetensors",
}


def published_config(name: str) -> Any:
    """timm's description of a pretrained model, named without `timm/`."""
    import timm

    if not timm.is_model(name):
        raise EvensliceError(f'timm {timm.__version__} has no model "{name}".')
    try:
        return timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError:
        known = timm.list_pretrained(f"{name.partition('.')[0]}.*")
        raise EvensliceError(f'timm has no weights "{name}". {suggestion(name, known)}') from None


def backbone_weights(name: str, local_file: str | None) -> Path:
    if local_file:
        if not Path(local_file).is_file():
            raise EvensliceError(f"model.weights: {local_file} is not a file.")
        return Path(local_file)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.utils import logging

    # Most weights are published under the model's name. This spares the seconds of importing timm.
    if isinstance(cached := try_to_load_from_cache(name, USUAL_FILE), str):
        return Path(cached)
    repository, revision, files = _whereabouts(name)
    for file in files:
        if isinstance(cached := try_to_load_from_cache(repository, file, revision=revision), str):
            return Path(cached)
    logging.set_verbosity_error()
    for file in files:
        try:
            return Path(hf_hub_download(repository, file, revision=revision))
        except Exception as error:  # the hub's errors share no base class with its HTTP client's
            cause = type(error).__name__
    raise EvensliceError(
        f"{name} could not be had from {repository} on Hugging Face ({cause}). Without a network, "
        "set model.weights to a local file."
    )


def _whereabouts(name: str) -> tuple[str, str | None, list[str]]:
    """The repository, its revision, and the files to try in turn."""
    published = published_config(name.removeprefix("timm/"))
    if not published.hf_hub_id:
        source = f" Download {published.url}." if published.url else ""
        raise EvensliceError(
            f"{name} has no weights on Hugging Face.{source} Set model.weights to a local file."
        )
    repository, _, revision = published.hf_hub_id.partition("@")
    file = published.hf_hub_filename or "pytorch_model.bin"
    safe = _SAFE_FILES.get(file, file.replace(".bin", ".safetensors"))
    return repository, revision or None, list(dict.fromkeys([safe, file]))
