"""Which of LightGBM's settings a config may change, and why it may not change the others.

The names are listed here because importing LightGBM would slow every job. A name that is not
listed is refused, so a new release of LightGBM opens nothing. Names between bars are aliases.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evenslice.config.base import WrongKey
from evenslice.errors import suggestion

Value = bool | int | float | str
Params = dict[str, Value]
MOST = 1_000_000_000


@dataclass(frozen=True)
class Number:
    kind: type[int] | type[float]
    low: float = 0
    high: float = MOST
    excludes_low: bool = False
    why: str = ""

    def checked(self, value: Any) -> Value:
        is_inside = type(value) in {int, self.kind} and self.low <= value <= self.high
        if is_inside and not (self.excludes_low and value == self.low):
            return self.kind(value)
        number = "a whole number" if self.kind is int else "a number"
        span = f"above {self.low}, up to" if self.excludes_low else f"from {self.low} to"
        raise ValueError(f"must be {number} {span} {self.high:,}. {self.why}".strip())


@dataclass(frozen=True)
class Choice:
    options: tuple[bool | str, ...]

    def checked(self, value: Any) -> Value:
        if isinstance(value, bool | str) and value in self.options:
            return value
        raise ValueError(f"must be {' or '.join(map(str, self.options)).lower()}.")


_AMOUNT, _COUNT, _SWITCH = Number(float), Number(int, 1), Choice((True, False))
_CHANCE, _SHARE = Number(float, 0, 1), Number(float, 0, 1, excludes_low=True)
_OPEN: dict[str, Number | Choice] = {
    "rounds|num_iterations|num_iteration|n_iter|num_tree|num_trees|num_round|num_rounds|nrounds"
    "|num_boost_round|n_estimators|max_iter": Number(int, 1, 100_000),
    "leaves|num_leaves|num_leaf|max_leaves|max_leaf|max_leaf_nodes": Number(int, 2, 65_536),
    "shrinkage|learning_rate|shrinkage_rate|eta": _SHARE,
    "max_depth": Number(int, -1),
    "min_data_in_leaf|min_data_per_leaf|min_data|min_child_samples|min_samples_leaf": Number(
        int, 5, why="A smaller leaf could describe one person."
    ),
    "min_sum_hessian_in_leaf|min_sum_hessian_per_leaf|min_sum_hessian|min_hessian"
    "|min_child_weight": _AMOUNT,
    "min_gain_to_split|min_split_gain": _AMOUNT,
    "lambda_l1|reg_alpha|l1_regularization": _AMOUNT,
    "lambda_l2|reg_lambda|lambda|l2_regularization": _AMOUNT,
    "max_delta_step|max_tree_output|max_leaf_output": _AMOUNT,
    "path_smooth": _AMOUNT,
    "cegb_tradeoff": _AMOUNT,
    "cegb_penalty_split": _AMOUNT,
    "feature_fraction|sub_feature|colsample_bytree": _SHARE,
    "feature_fraction_bynode|sub_feature_bynode|colsample_bynode": _SHARE,
    "extra_trees|extra_tree": _SWITCH,
    "bagging_fraction|sub_row|subsample|bagging": _SHARE,
    "bagging_freq|subsample_freq": Number(int),
    "data_sample_strategy": Choice(("bagging", "goss")),
    "top_rate": _SHARE,
    "other_rate": _SHARE,
    # `rf` averages its trees, so they would not add to the logits that our loss starts from.
    "boosting|boosting_type|boost": Choice(("gbdt", "dart")),
    "drop_rate|rate_drop": _CHANCE,
    "skip_drop": _CHANCE,
    "max_drop": Number(int, -1),
    "uniform_drop": _SWITCH,
    "xgboost_dart_mode": _SWITCH,
    "min_data_per_group": _COUNT,
    "max_cat_threshold": _COUNT,
    "max_cat_to_onehot": _COUNT,
    "cat_l2": _AMOUNT,
    "cat_smooth": _AMOUNT,
    "max_bin|max_bins": Number(int, 2, 65_535),
    "min_data_in_bin": _COUNT,
    "bin_construct_sample_cnt|subsample_for_bin": _COUNT,
    "enable_bundle|is_enable_bundle|bundle": _SWITCH,
}
# Each of these is a key of `model` too.
MODEL_KEYS = ("rounds", "leaves", "shrinkage")
# LightGBM silently ignores each of these settings unless another is given, such as this one.
_NEEDS = {
    "bagging_fraction": ("bagging_freq", 1),
    **dict.fromkeys(["top_rate", "other_rate"], ("data_sample_strategy", "goss")),
    **dict.fromkeys(
        ["drop_rate", "skip_drop", "max_drop", "uniform_drop", "xgboost_dart_mode"],
        ("boosting", "dart"),
    ),
}
_CLOSED = {
    "threads can change a model's bytes. Set compute.threads instead": """
        num_threads|num_thread|nthread|nthreads|n_jobs""",
    "every seed follows from the config's. Set the top-level seed instead": """
        seed|random_seed|random_state bagging_seed|bagging_fraction_seed feature_fraction_seed
        extra_seed drop_seed data_random_seed|data_seed objective_seed""",
    "exact forgetting needs every fit to add up in the same order. Remove it": """
        deterministic force_col_wise force_row_wise histogram_pool_size|hist_pool_size""",
    "exact forgetting needs the trees to be fitted on one machine's CPU. Remove it": """
        device_type|device gpu_platform_id gpu_device_id gpu_device_id_list gpu_use_dp num_gpu
        tree_learner|tree|tree_type|tree_learner_type top_k|topk num_machines|num_machine
        local_listen_port|local_port|port time_out machines|workers|nodes
        machine_list_filename|machine_list_file|machine_list|mlist
        pre_partition|is_pre_partition""",
    "a deletion cannot reach files that LightGBM reads or writes by itself. Remove it": """
        config|config_file task|task_type data|train|train_data|train_data_file|data_filename
        valid|test|valid_data|valid_data_file|test_data|test_data_file|valid_filenames
        input_model|model_input|model_in output_model|model_output|model_out refit_decay_rate
        snapshot_freq|save_period save_binary|is_save_binary|is_save_binary_file
        forcedsplits_filename|fs|forced_splits_filename|forced_splits_file|forced_splits
        forcedbins_filename parser_config_file convert_model|convert_model_file
        convert_model_language saved_feature_importance_type
        output_result|predict_result|prediction_result|predict_name|prediction_name|pred_name
        name_pred""",
    "evenslice sets the loss. To rebalance it, use methods: costs or logit-adjustment": """
        objective|objective_type|app|application|loss num_class|num_classes sigmoid
        is_unbalance|unbalance|unbalanced_sets scale_pos_weight class_weight boost_from_average
        pos_bagging_fraction|pos_sub_row|pos_subsample|pos_bagging
        neg_bagging_fraction|neg_sub_row|neg_subsample|neg_bagging""",
    "it belongs to regression or ranking, and these trees classify. Remove it": """
        reg_sqrt alpha fair_c poisson_max_delta_step tweedie_variance_power label_gain
        lambdarank_truncation_level lambdarank_norm lambdarank_position_bias_regularization
        bagging_by_query""",
    "it rounds the gradients of the loss, which evenslice sets. Remove it": """
        use_quantized_grad num_grad_quant_bins quant_train_renew_leaf stochastic_rounding""",
    "a linear leaf is a regression on a few records' own values, which it could give away. "
    "Remove it": """
        linear_tree|linear_trees linear_lambda""",
    "a fit reads no validation record. To choose the rounds, use grid: {rounds: [50, 150]}": """
        early_stopping_round|early_stopping_rounds|early_stopping|n_iter_no_change
        early_stopping_min_delta first_metric_only metric|metrics|metric_types
        metric_freq|output_freq multi_error_top_k auc_mu_weights
        is_provide_training_metric|training_metric|is_training_metric|train_metric
        eval_at|ndcg_eval_at|ndcg_at|map_eval_at|map_at""",
    "it goes by the columns' positions, which evenslice chooses. Remove it": """
        monotone_constraints|mc|monotone_constraint|monotonic_cst
        monotone_constraints_method|monotone_constraining_method|mc_method
        monotone_penalty|monotone_splits_penalty|ms_penalty|mc_penalty interaction_constraints
        feature_contri|feature_contrib|fc|fp|feature_penalty max_bin_by_feature
        cegb_penalty_feature_lazy cegb_penalty_feature_coupled""",
    "evenslice reads the table. Use the dataset's keys, such as types, ignore and missing": """
        header|has_header label_column|label weight_column|weight ignore_column|ignore_feature
        blacklist group_column|group|group_id|query_column|query|query_id
        categorical_feature|cat_feature|categorical_column|cat_column|categorical_features
        use_missing zero_as_missing feature_pre_filter precise_float_parser
        is_enable_sparse|is_sparse|enable_sparse|sparse
        two_round|two_round_loading|use_two_round_loading""",
    "evenslice does the predicting and the logging. Remove it": """
        verbosity|verbose start_iteration_predict num_iteration_predict
        predict_raw_score|is_predict_raw_score|predict_rawscore|raw_score
        predict_leaf_index|is_predict_leaf_index|leaf_index
        predict_contrib|is_predict_contrib|contrib predict_disable_shape_check
        pred_early_stop pred_early_stop_freq pred_early_stop_margin""",
}

# By any of its names: a setting's main name, and its possible values.
OPEN = {
    name: (names.partition("|")[0], values)
    for names, values in _OPEN.items()
    for name in names.split("|")
}
REFUSED = {name: why for why, names in _CLOSED.items() for name in names.replace("|", " ").split()}


def check_params(given: dict[Any, Any]) -> Params:
    """Check the settings, and return them under their main names.

    Two spellings of one model then share their checkpoints.
    """
    params: Params = {}
    spellings: dict[str, str] = {}
    for name, value in given.items():
        if name in REFUSED:
            raise WrongKey(name, f"cannot be set: {REFUSED[name]}.")
        if name not in OPEN:
            hint = suggestion(str(name), OPEN)
            raise WrongKey(str(name), f"is not a setting of the trees. {hint}")
        main, values = OPEN[name]
        if spellings.setdefault(main, name) != name:
            raise WrongKey(name, f"is another name for {spellings[main]}. Keep one.")
        try:
            params[main] = values.checked(value)
        except ValueError as error:
            raise WrongKey(name, str(error)) from None
    return params


def check_together(params: Params, grid: Sequence[Params]) -> None:
    """Refuse what LightGBM would ignore, or would reject only once it trains.

    `grid` has the settings of all of the arm's candidates. A setting must matter to one of them.
    """
    for name in params:
        if name in _NEEDS:
            _check_is_used(name, grid)
    if params.get("data_sample_strategy") != "goss":
        return
    if params.get("bagging_freq") and params.get("bagging_fraction", 1) != 1:
        raise WrongKey("bagging_fraction", "does not combine with goss. Keep one.")
    if float(params.get("top_rate", 0.2)) + float(params.get("other_rate", 0.1)) > 1:
        raise WrongKey("top_rate", "adds up to more than 1 with other_rate. Lower one of them.")


def _check_is_used(name: str, grid: Sequence[Params]) -> None:
    other, needed = _NEEDS[name]
    if not (given := [params[other] for params in grid if other in params]):
        raise WrongKey(name, f"does nothing alone. Add {other}: {needed}.")
    # A choice must be the one named, and any frequency but 0 will do.
    if not (needed in given if isinstance(needed, str) else any(given)):
        raise WrongKey(name, f"does nothing with {other}: {given[0]}. Set {other}: {needed}.")
