"""TAB's findings. Each function takes the studies of `tab-cpu` by name."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from claims import Claim, points
from scipy.stats import t

from evenslice.reporting.numbers import Number
from evenslice.reporting.published import published

TABLES = Path(__file__).parents[2] / "reports/reproduction"
COLOURED = ["even-odd", "cmnist"]
BLIND = ["lff", "jtt", "masktune"]
RIVAL_REPEATS = 3


@dataclass
class Unpaired(Claim):
    """Against an arm of a `-rivals` study, with Welch's interval."""

    rival: pd.Series | None = None

    @property
    def ours(self):
        deviation = self.rival["worst group (high)"] - self.rival["worst group"]
        sides = [(self.repeats.var(), len(self.repeats)), (deviation**2, RIVAL_REPEATS)]
        variance = sum(each / count for each, count in sides)
        freedom = variance**2 / sum((each / count) ** 2 / (count - 1) for each, count in sides)
        lead = self.repeats.mean() - self.rival["worst group"]
        half = t.ppf(0.975, freedom) * variance**0.5
        return Number(lead, lead - half, lead + half, "points")


def _rivals(name):
    """From the written table, so that the long `-rivals` studies need not be run again."""
    return pd.read_csv(TABLES / f"{name}-rivals/worst-group.csv", index_col="arm")


def _worst(studies, name):
    return studies[name].values("worst_group_accuracy")


def against_rivals(studies):
    for name in [*COLOURED, "bar"]:
        worst, others = _worst(studies, name), _rivals(name)
        rivals = [arm for arm in BLIND if arm in others.index]
        theirs = {arm: published(name, [arm])[0][0] / 100 for arm in ["tab", "erm", *rivals]}
        words = f"{name}: TAB lifts worst-group accuracy over ERM"
        yield Claim(
            words, points(theirs["tab"] - theirs["erm"]), worst["tab"] - worst["erm"], "above"
        )
        best = others["worst group"][rivals].idxmax()
        lead = points(theirs["tab"] - max(theirs[arm] for arm in rivals))
        words = f"... and over our runs of the methods without group labels (the best is {best})"
        yield Unpaired(words, lead, worst["tab"], "above", rival=others.loc[best])


def sharded_groups(studies):
    for name in [*COLOURED, "bar"]:
        worst = _worst(studies, f"{name}-rivals")
        yield Claim(
            f"{name}: SISA is below the tuned ERM", "", worst["sisa"] - worst["erm"], "below"
        )


def sharded_groups_paired(studies):
    worst = _worst(studies, "even-groups")
    words = "even-odd, 10 repeats, equal settings: sharding lowers worst-group accuracy"
    yield Claim(words, "", worst["sisa"] - worst["monolith"], "below")


def in_shards(studies):
    for name in COLOURED:
        words, sharded = f"{name}: TAB in each shard lifts SISA", _worst(studies, name)["sisa-tab"]
        yield Unpaired(words, "", sharded, "above", rival=_rivals(name).loc["sisa"])


def noisy_labels(studies):
    errors = studies["adult-tab"].values("balanced_error")
    for arm in ("tab", "tab-as-published"):
        yield Claim(f"{arm} raises balanced error", "", errors[arm] - errors["erm"], "above")
