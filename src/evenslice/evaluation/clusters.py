"""What TAB's small cluster caught."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenslice.evaluation.metrics import fraction
from evenslice.evaluation.scopes import group_columns
from evenslice.learners.neural.clustering import small_clusters

CURVES = 120
EXAMPLES = 24


@dataclass
class Clusters:
    # The last history of each shard's helper, with the column `small`.
    histories: list[pd.DataFrame]

    @classmethod
    def of(cls, histories: list[pd.DataFrame], classes: list[str]) -> "Clusters":
        def split(history: pd.DataFrame) -> np.ndarray:
            labels = pd.Index(classes).get_indexer(history["label"])
            return small_clusters(history.filter(like="loss_").to_numpy(), labels)

        return cls([history.assign(small=split(history)) for history in histories])

    def catch(self, training: pd.DataFrame) -> dict[str, float]:
        """The small cluster's size, and how well it finds the records that go against the bias.

        A record goes against the bias if its group is not the most common one in its class.
        """
        rows = pd.concat(history[["id", "small"]] for history in self.histories)
        small = rows["small"].to_numpy()
        found = {"records": len(small), "small": int(small.sum())}
        if not (columns := group_columns(training)):
            return found | {"precision": np.nan, "recall": np.nan}
        groups = training[columns[0]]
        usual = groups.groupby(training["label"]).agg(lambda values: values.mode()[0])
        unusual = training["id"][groups != training["label"].map(usual)]
        against = rows["id"].isin(unusual).to_numpy()
        return found | {"precision": fraction(against[small]), "recall": fraction(small[against])}

    def curves(self) -> pd.DataFrame:
        """Some loss histories of the first shard from each cluster, without their ids."""
        drawn = self.histories[0].sample(frac=1, random_state=0).groupby("small").head(CURVES)
        losses = drawn.filter(like="loss_")
        steps = losses.columns.str.removeprefix("loss_").astype(int)
        # `epoch` numbers the snapshots, which lie at epoch ends only with `epoch_ends`.
        curve, epoch = np.indices(losses.shape).reshape(2, -1)
        columns = {"curve": curve, "small": drawn["small"].to_numpy()[curve], "epoch": epoch}
        return pd.DataFrame(columns | {"loss": losses.to_numpy().ravel(), "step": steps[epoch]})

    def example_ids(self) -> pd.Series:
        small = pd.concat(history.loc[history["small"], ["id"]] for history in self.histories)
        return small["id"].drop_duplicates().sample(frac=1, random_state=0).head(EXAMPLES)
