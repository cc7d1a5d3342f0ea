"""Fit one shard's trees, and keep only what scoring needs."""

import numpy as np

from evenslice.config.tree_params import Params
from evenslice.errors import EvensliceError
from evenslice.learners.interface import Layout
from evenslice.learners.tally.rulers import fit_rulers
from evenslice.learners.trees.pruning import stored_form
from evenslice.learners.trees.rebalancing import class_costs, logit_offsets
from evenslice.learners.trees.settings import Rebalancing, TreeSettings, TunedSettings
from evenslice.learners.trees.texts import with_texts
from evenslice.learners.trees.vocabulary import fit_vocabulary, number_categories
from evenslice.store.keys import seed_of

# Logarithms differ in their last bits between processors, so those that start a fit are rounded.
LOGIT_DECIMALS = 6
ROWS_FOR_A_MEDIAN = 20_000


def fit(
    rows: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    subjects: np.ndarray,
    *,
    numbers: int,
    classes: int,
    seed: int,
    settings: TreeSettings,
    methods: Rebalancing,
    threads: int = 1,
    texts: Layout | None = None,
) -> dict[str, np.ndarray]:
    """The stored form, which `Scorer` reads. Rows come in id order.

    `texts` is their layout, if they have any.
    """
    if not len(rows):
        raise EvensliceError(
            "model: trees has no training record to learn from. "
            "Check the dataset's split and its deletion list."
        )
    present, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    costs = class_costs(counts) if methods.costs else np.ones(len(counts))
    # The best constant logits under this loss. The trees add to them.
    base = np.log(costs * counts / (costs @ counts)) - methods.tau * np.log(counts / len(rows))
    base = _rounded(base)
    vocabulary, text = np.empty(0, np.uint64), ""
    if len(present) > 1:
        import lightgbm

        columns = texts.columns if texts else rows.shape[1]
        vocabulary = fit_vocabulary(rows[:, numbers:columns], subjects)
        coded = number_categories(rows[:, :columns], numbers, vocabulary)
        coded = with_texts(coded, rows, texts) if texts else coded
        start = base + _rounded(logit_offsets(labels, groups, methods))
        parameters = _parameters(settings, len(present), seed)
        parameters |= _summing(parameters, threads, is_sparse=not isinstance(coded, np.ndarray))
        dataset = lightgbm.Dataset(
            coded,
            labels,
            weight=costs[labels] if methods.costs else None,
            init_score=start[:, 1] - start[:, 0] if len(present) == 2 else start,
            categorical_feature=list(range(numbers, columns)),
            params=parameters,
        )
        try:
            booster = lightgbm.train(
                parameters, dataset, settings.rounds, keep_training_booster=True
            )
        except lightgbm.basic.LightGBMError as error:
            if not isinstance(settings, TunedSettings):
                raise
            raise EvensliceError(
                f"model.params: LightGBM cannot fit {len(rows):,} records with {settings.params}. "
                f"Change them, or use fewer shards. It says: {str(error).strip()}"
            ) from None
        text = stored_form(booster.model_to_string())
    return {
        "trees": np.frombuffer(text.encode(), np.uint8).copy(),
        "vocabulary": vocabulary,
        "numbers": np.array([numbers], np.int64),
        "classes": np.array([classes], np.int64),
        "present": present.astype(np.int64),
        "base": base,
        "typical": _typical(rows[:, :numbers], subjects),
    }


def _rounded(logits: np.ndarray) -> np.ndarray:
    return np.round(logits, LOGIT_DECIMALS) + 0.0  # -0.0 + 0.0 is 0.0


def _typical(numbers: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """What stands in for a missing number where training had none, as LightGBM would take 0.

    It is a rounded median, and so nobody's own value. NaN where the trees know missing numbers.
    """
    some = slice(None, None, max(1, len(numbers) // ROWS_FOR_A_MEDIAN))
    medians = fit_rulers(numbers[some], subjects[some])[:, 0]
    return np.where(np.isnan(numbers).any(0), np.nan, medians)


def _parameters(settings: TreeSettings, classes: int, seed: int) -> Params:
    loss: Params = {"objective": "binary"}
    if classes > 2:
        loss = {"objective": "multiclass", "num_class": classes}
    return {
        **loss,
        "num_leaves": settings.leaves,
        "learning_rate": settings.learning_rate,
        "min_data_in_leaf": settings.fewest_leaf_records,
        "lambda_l2": settings.penalty,
        "min_gain_to_split": settings.least_gain,
        "feature_fraction_bynode": settings.column_share,
        # LightGBM's defaults leave a small shard unable to split on most categories.
        "min_data_per_group": 20,
        "cat_smooth": 20,
        # Enough for 255 bins. LightGBM's 200,000 take a tenth of a fit on as many rows.
        "bin_construct_sample_cnt": 50_000,
        **(settings.params if isinstance(settings, TunedSettings) else {}),
        "boost_from_average": False,
        "seed": seed_of(seed, "trees") % 2**31,
        "deterministic": True,
        "verbosity": -1,
    }


def _summing(parameters: Params, threads: int, is_sparse: bool) -> Params:
    """An order of adding up that does not depend on the number of threads.

    Threads that share out the columns leave each column's sums in the order of the rows. One thread
    gets the same sums sooner by going through the rows once. For sparse columns, and to draw the
    sample for GOSS, several threads would share out the rows.
    """
    if is_sparse or parameters.get("data_sample_strategy") == "goss":
        return {"force_row_wise": True, "num_threads": 1}
    order = "force_row_wise" if threads == 1 else "force_col_wise"
    return {order: True, "is_enable_sparse": False, "num_threads": threads}
