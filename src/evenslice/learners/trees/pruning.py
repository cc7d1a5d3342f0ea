"""From LightGBM's text of a model to the one that is stored, in which no leaf describes a person.

LightGBM only estimates how many records a split leaves on each side, from their weight in the loss.
So a leaf can rest on a single record of a rare class. The text has the true counts.
"""

import re
from dataclasses import dataclass

FEWEST_RECORDS = 5
# The bit of `decision_type` that marks a split on categories.
_CATEGORICAL = 1


@dataclass
class Leaf:
    value: str
    records: int


@dataclass
class Split:
    feature: str
    decision_type: str
    # On a number, its threshold. On categories, the words of the bit set of those that go left.
    rule: str | list[str]
    left: "Leaf | Split"
    right: "Leaf | Split"
    records: int


def stored_form(model: str) -> str:
    """Only what scoring and explaining need. Gains and inner values would show what was removed."""
    header, *trees = re.split(r"(?m)^Tree=\d+\n", model[: model.index("end of trees")])
    header = re.sub(r"(?m)^tree_sizes=.*\n", "", header)
    # They are each column's least and greatest value.
    header = re.sub(r"(?m)(?<=^feature_infos=).*$", lambda m: re.sub(r"\S+", "none", m[0]), header)
    pruned = (_text_of(_without_small_leaves(tree)) for tree in trees)
    numbered = "".join(f"Tree={number}\n{tree}\n\n" for number, tree in enumerate(pruned))
    return f"{header}{numbered}end of trees\n"


def _without_small_leaves(tree: str) -> Leaf | Split:
    """A small leaf goes with its split, so that its records follow the other side's."""
    lines = (line.partition("=") for line in tree.splitlines())
    fields = {name: values.split() for name, _, values in lines}
    # LightGBM numbers the splits from 0, each after its parent, and the leaves from -1 down.
    nodes: dict[int, Leaf | Split | None] = {}
    for leaf, records in enumerate(map(int, fields["leaf_count"])):
        is_large = records >= FEWEST_RECORDS
        nodes[-1 - leaf] = Leaf(fields["leaf_value"][leaf], records) if is_large else None
    for split in reversed(range(len(fields["split_feature"]))):
        left, right = (nodes[int(fields[side][split])] for side in ("left_child", "right_child"))
        if left is None or right is None:
            nodes[split] = left or right
            continue
        decision_type = fields["decision_type"][split]
        rule: str | list[str] = fields["threshold"][split]
        if int(decision_type) & _CATEGORICAL:
            start, end = map(int, fields["cat_boundaries"][int(fields["threshold"][split]) :][:2])
            rule = fields["cat_threshold"][start:end]
        feature, records = fields["split_feature"][split], left.records + right.records
        nodes[split] = Split(feature, decision_type, rule, left, right, records)
    return nodes.get(0, nodes.get(-1)) or Leaf("0", 0)


def _text_of(root: Leaf | Split) -> str:
    splits: list[Split] = []
    leaves: list[Leaf] = []

    def number(node: Leaf | Split) -> int:
        if isinstance(node, Leaf):
            leaves.append(node)
            return -len(leaves)
        splits.append(node)
        return len(splits) - 1

    number(root)
    # Numbering a split's children adds to the list that this walks along.
    children = [(number(split.left), number(split.right)) for split in splits]
    thresholds, boundaries, words = [], [0], list[str]()
    for split in splits:
        if isinstance(split.rule, str):
            thresholds.append(split.rule)
        else:
            thresholds.append(str(len(boundaries) - 1))
            words += split.rule
            boundaries.append(len(words))
    fields: dict[str, list[int] | list[str]] = {
        "num_leaves": [len(leaves)],
        "num_cat": [len(boundaries) - 1],
        "split_feature": [split.feature for split in splits],
        "threshold": thresholds,
        "decision_type": [split.decision_type for split in splits],
        "left_child": [left for left, _ in children],
        "right_child": [right for _, right in children],
        "leaf_value": [leaf.value for leaf in leaves],
        "leaf_count": [leaf.records for leaf in leaves],
        "internal_count": [split.records for split in splits],
        "cat_boundaries": boundaries,
        "cat_threshold": words,
    }
    return "".join(f"{name}={' '.join(map(str, values))}\n" for name, values in fields.items())
