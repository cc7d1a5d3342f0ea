"""What can be set about the trees and their loss."""

from dataclasses import dataclass, field

from evenslice.config.tree_params import Params


@dataclass(frozen=True)
class TreeSettings:
    # Each round adds one tree, or one for each class where there are more than two.
    rounds: int = 100
    leaves: int = 31
    learning_rate: float = 0.1
    fewest_leaf_records: int = 10
    # The L2 penalty on a leaf's value.
    penalty: float = 5.0
    # A split must lower the loss by this much, so trees stop growing when only noise is left.
    least_gain: float = 0.5
    # The share of the columns that each split may choose from.
    column_share: float = 0.5


@dataclass(frozen=True)
class TunedSettings(TreeSettings):
    """A class of its own, so that a recipe without `params` does not name them in its key."""

    # By LightGBM's main names. They override our defaults.
    params: Params = field(default_factory=dict)


@dataclass(frozen=True)
class Rebalancing:
    """The methods against imbalance. The default is the plain loss."""

    costs: bool = False
    # Logit adjustment, which a `tau` of 0 turns off.
    tau: float = 0.0
    by_group: bool = False
