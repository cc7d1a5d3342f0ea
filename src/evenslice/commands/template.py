"""The config that `init` writes."""

import io
import math
import re
from textwrap import indent
from typing import Any

import pandas as pd
from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from evenslice.datasets.proposing.proposal import Proposal
from evenslice.datasets.records.selection import Records
from evenslice.datasets.source import GROUP
from evenslice.errors import EvensliceError
from evenslice.learners.interface import Layout
from evenslice.learners.tally.feature_map import FeatureMap
from evenslice.learners.tally.sums import check_limits

FROZEN_BACKBONE = "timm/resnet18.a1_in1k"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
# Beyond this many classes, trees are too slow on text, and label smoothing helps a shard.
FEW_CLASSES = 10
# The fewest training steps for a shard's model. Undertraining would look like a cost of sharding.
SHARD_STEPS = {"table": 100, "image": 300}
# A table with a larger class than this gets an arm that trains on only so many of each.
SAMPLED_PER_CLASS = 100_000
_BY_GROUP = "{logit-adjustment: {by_group: true}}"
_COMMENTS = {
    "id": "names each record",
    "subject": "`evenslice forget` takes these ids, and removes all of a subject's records",
    "groups": "reported on, and protected by `even`",
    "features": "the model sees only these",
    "ignore": "the model does not see these",
}
_TEMPLATE = """\
# Written by `evenslice init`. docs/reference/config.md lists every key.
datasets:
  {name}:
{dataset}

studies:
  {name}:
    dataset: {name}
    model: {model}
    repeats: {repeats}
{arms}{serve}
report:
  requests_at_once: 1  # how many deletion requests you handle in one batch
"""


_ARMS = """\
    # Each shard's model takes about {steps:,} steps.
    training: {{epochs: {epochs}, batch_size: {batch}, learning_rate: 1.0e-3}}
    arms:
      monolith: {{}}  # one model: a deletion retrains all of it
      sisa: {{shards: {shards}, slices: 3}}  # cheap deletions, but rare classes may pay
      # One model on a random sample of the common classes (random undersampling).
      rus-costs: {{slices: 3, undersample: {{like_shards: {shards}}}, methods: [costs]}}
      monolith-adjusted: {{methods: [{adjusted}]}}  # one model, corrected for rare classes
      sisa-adjusted: {{shards: {shards}, slices: 3, methods: [{adjusted}]}}
      even: {{shards: {shards}, slices: 3, strategy: even}}  # rare records go to several shards
"""
_TEXT_ARMS = """\
    training: {{epochs: {epochs}, batch_size: {batch}}}
    arms:
      monolith: {{methods: [{smoothing}{adjusted}]}}  # a deletion retrains all of it
      sisa: {{shards: {shards}, methods: [{smoothing}]}}  # cheap deletions; rare classes may pay
      even: {{shards: {shards}, strategy: even, methods: [{smoothing}]}}  # copies rare records
"""
_ENCODER_HINT = f"""\
    # A sentence encoder is usually more accurate (docs/guides/text.md). To download one,
    # change model to: {{name: mlp, encoder: {ENCODER}}}
"""
_SAMPLED_ARM = """\
      # Trees on a sample of fixed size: a deletion's training does not grow with the table.
      sampled: {{model: trees, undersample: {{per_class: {records}}}, methods: [logit-adjustment]}}
"""
_SERVE = """
# `evenslice run serve` builds only this, and needs no study first.
serve:
  {name}: {{study: {name}, arm: sampled}}
"""
_TALLY_ARM = "      tally: {model: tally}  # a deletion subtracts the record, with no retraining\n"


def as_yaml(value: Any) -> str:
    """In flow style, wrapped if it is long."""
    yaml, text = YAML(), io.StringIO()
    # Snakemake reads the file too, as YAML 1.1, which needs more quotes: no is false there.
    yaml.version, yaml.default_flow_style, yaml.width = (1, 1), True, 80
    # Inside a list, a word is written bare and with no end-of-document mark.
    is_collection = isinstance(value, list | dict)
    yaml.dump(_quoted(value if is_collection else [value]), text)
    written = text.getvalue().partition("---")[2].strip()
    return (written if is_collection else written[1:-1].strip()).replace("\n", "\n  ")


def _quoted(value: Any) -> Any:
    """Whether 089 or 0o7 is a number depends on the version of YAML, so only words stay bare."""
    if isinstance(value, list):
        return list(map(_quoted, value))
    if isinstance(value, dict):
        return {_quoted(key): _quoted(item) for key, item in value.items()}
    is_bare = not isinstance(value, str) or (value[:1].isalpha() and " " not in value)
    return value if is_bare else DoubleQuotedScalarString(value)


def config_text(stem: str, proposal: Proposal, model: str | None, records: Records) -> str:
    lines = [
        f"{key}: {as_yaml(value)}" + (f"  # {_COMMENTS[key]}" if key in _COMMENTS else "")
        for key, value in proposal.given.items()
    ]
    lines += [
        indent(f"subject: {as_yaml(name)}  # if it names a person", "# ")
        for name in proposal.possible_subjects
    ]
    training = records.index[records.index["split"] == "train"]
    rows, kind = round(len(training) * proposal.scale), records.description["layout"]["kind"]
    shards = min(5, max(2, rows // 100), max(training["subject"].nunique() // 2, 1))
    batch = 32 if rows < 20_000 else 128 if rows < 300_000 else 512
    steps_an_epoch = rows / shards / batch
    epochs = min(max(math.ceil(SHARD_STEPS[kind] / steps_an_epoch), 5), 200)
    default = {"name": "trees"} if kind == "table" else {"name": FROZEN_BACKBONE, "frozen": True}
    layout, counts = Layout(**records.description["layout"]), training["label"].value_counts()
    if layout.texts and (not layout.columns or len(counts) > FEW_CLASSES):
        default = {"name": "mlp"}
    chosen = {"name": model} if model else default
    arms = _ARMS.format(
        steps=round(epochs * steps_an_epoch),
        epochs=epochs,
        batch=batch,
        shards=shards,
        adjusted=_BY_GROUP if records.group_columns else "logit-adjustment",
    )
    if chosen["name"] == "trees":  # which take neither steps nor slices
        arms = arms[arms.index("    arms:") :].replace(", slices: 3", "").replace("slices: 3, ", "")
    if layout.texts and chosen["name"] == "mlp":
        arms = _text_arms(counts[counts > 0], shards, bool(records.group_columns))
    if chosen["name"] == "tally":
        arms = "    arms:\n"
    name = as_yaml(re.sub(r"[^A-Za-z0-9_-]+", "-", stem).strip("-_")[:40] or "data")
    largest = training["label"].value_counts().max() * proposal.scale
    is_large = kind == "table" and bool(largest > SAMPLED_PER_CLASS)
    if is_large:
        arms += _SAMPLED_ARM.format(records=SAMPLED_PER_CLASS)
    if _fits_a_tally(records) or chosen["name"] == "tally":
        arms += _TALLY_ARM
    return _TEMPLATE.format(
        name=name,
        serve=_SERVE.format(name=name) if is_large else "",
        dataset=indent("\n".join(lines), "    "),
        model=as_yaml(chosen),
        repeats=5 if rows < 2_000 else 1 if layout.texts else 3,
        arms=_ENCODER_HINT + arms if layout.texts else arms,
    )


def _text_arms(counts: pd.Series, shards: int, has_groups: bool) -> str:
    rows = int(counts.sum())
    # Logit adjustment would make a very rare class the answer to everything that is smoothed.
    is_smoothed = len(counts) > FEW_CLASSES and counts.mean() < 5 * counts.min() and not has_groups
    return (
        _TEXT_ARMS.format(
            epochs=20 if rows < 50_000 else 10 if rows < 200_000 else 5,
            batch=16 if rows < 2_000 else 32 if rows < 5_000 else 128,
            shards=shards,
            smoothing="label-smoothing, " if is_smoothed else "",
            adjusted=_BY_GROUP if has_groups else "logit-adjustment",
        )
        .replace(", ]", "]")
        .replace(", methods: []", "")
    )


def _fits_a_tally(records: Records) -> bool:
    layout, index = records.description["layout"], records.index
    strata = index[["label", *(name for name in index if name.startswith(GROUP))]].drop_duplicates()
    try:
        FeatureMap.unfitted(**layout, seed=0)
        check_limits(len(index), len(strata))
    except EvensliceError:
        return False
    return True
