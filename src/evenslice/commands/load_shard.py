"""`evenslice.load_shard`: one shard's network, to look at in a notebook."""

from pathlib import Path

import torch

from evenslice.commands.predict_arm import open_voters
from evenslice.config.arm import Model
from evenslice.config.learners import NEURAL
from evenslice.config.loading import DEFAULT
from evenslice.errors import EvensliceError, listing
from evenslice.learners import guest
from evenslice.learners.neural import checkpoint


def load_shard(
    study: str, *, arm: str, shard: int = 0, repeat: int = 0, configfile: str = DEFAULT
) -> torch.nn.Module:
    """The shard's last model in the working folder, on the CPU and in evaluation mode.

    A deletion cannot reach this copy. Raises `EvensliceError`.
    """
    summary, voters = open_voters(study, arm, repeat, configfile)
    if (model := Model(**summary["arms"][arm]["model"])).learner != NEURAL:
        raise EvensliceError(
            f"{arm} of {study} is {model.name}, which has no network. Use evenslice.predict."
        )
    paths = dict(zip(voters["shard"], voters["path"], strict=True))
    if shard not in paths:
        raise EvensliceError(
            f"{arm} of {study} has no shard {shard!r}. Choose one of {listing(paths)}."
        )
    content = Path(paths[shard]).read_bytes()
    return guest.build(lambda: checkpoint.load_model(content, torch.device("cpu"))).eval()
