"""Finds and downloads the weights of timm's pretrained backbones."""

from pathlib import Path
from typing import Any

from evenslice.datasets import pretrained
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
        raise EvensliceError(
            f'timm {timm.__version__} has no model "{name}". '
            "Choose one that timm.list_models() names."
        )
    try:
        return timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError:
        known = timm.list_pretrained(f"{name.partition('.')[0]}.*")
        raise EvensliceError(f'timm has no weights "{name}". {suggestion(name, known)}') from None


def backbone_weights(name: str, local_file: str | None) -> Path:
    if local_file:
        if not Path(local_file).is_file():
            raise EvensliceError(
                f"model.weights: {local_file} is not a file. "
                "Give its path from the working folder, "
                "or remove the setting to download the weights."
            )
        return Path(local_file)
    return next(iter((pretrained.pinned_files(name) or _pin(name)).values()))


def _pin(name: str) -> dict[str, Path]:
    from huggingface_hub import try_to_load_from_cache

    # Most weights are published under the model's name. This spares the seconds of importing timm.
    if isinstance(cached := try_to_load_from_cache(name, USUAL_FILE), str):
        return pretrained.pin_files(name, name, {USUAL_FILE: Path(cached)})
    repository, revision, files = _where_published(name)
    cause = f"it has no {files[-1]}"
    for file in files:
        try:
            if found := pretrained.fetch(repository, file, revision):
                return pretrained.pin_files(name, repository, {file: found})
        except pretrained.NotFetched as error:
            cause = str(error)
    raise EvensliceError(
        f"{name} could not be fetched from {repository} on Hugging Face ({cause}). Without a "
        "network, set model.weights to a local file."
    )


def _where_published(name: str) -> tuple[str, str | None, list[str]]:
    """Return the repository, its revision, and the files to try in turn."""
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
