"""Arms, classes and lists, in words."""

import re
from collections.abc import Iterable

import pandas as pd
from markupsafe import Markup, escape

from evenslice.config.arm import Model
from evenslice.config.methods import PROTECT, describe
from evenslice.evaluation.metrics import rare_classes
from evenslice.evaluation.summary import ArmSummary
from evenslice.reporting.names import printable, shortened
from evenslice.reporting.results import Results
from evenslice.sharding.long_tail import SHOTS
from evenslice.sharding.synthesis import MAJORITY

# These enclose an arm's name in a sentence. They are unprintable, so no quoted name has them.
_OPEN, _CLOSE = "\x02", "\x03"
NO_BREAK = "\N{NO-BREAK SPACE}"
SHOT_TERMS = (
    "A many-shot class has over 100 training records, a medium-shot one 20 to 100, and a few-shot "
    "one under 20."
)
_METHODS = {
    "logit-adjustment": "a correction for rare classes",
    "costs": "more weight on rare classes",
    "ros": "rare records repeated",
    "tab": "extra copies of the records that are hard to learn",
}


def arm_name(name: str) -> str:
    """Marks an arm's name in a sentence, so that `as_text` and `as_html` can set it off."""
    return f"{_OPEN}{printable(name)}{_CLOSE}"


def as_text(sentence: str) -> str:
    return printable(re.sub(f"[{_OPEN}{_CLOSE}]", "`", sentence))


def unbroken(text: str) -> str:
    """Keeps a number and its unit on one line."""
    return re.sub(r"(?<=\d) (?=s\b)", NO_BREAK, text)


def as_html(sentence: str) -> Markup:
    marked = f"{_OPEN}([^{_OPEN}{_CLOSE}]*){_CLOSE}"
    text = re.sub(marked, r"<code>\1</code>", str(escape(unbroken(sentence))))
    return Markup(re.sub(r"\d{4}-\d\d-\d\d", r"<time>\g<0></time>", text))


def count(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if round(number) == 1 else 's'}"


def joined(words: Iterable[str], most: int = 8, between: str = ", ") -> str:
    """As "a, b and c". If there are over `most` words, it ends in "and 5 more"."""
    listed = list(words)
    if len(listed) > most:
        listed[most - 1 :] = [f"{len(listed) - most + 1:,} more"]
    final = " and " if between == ", " else f"{between}and "
    return final.join(filter(None, [between.join(listed[:-1]), *listed[-1:]]))


def arm_names(arms: Iterable[str]) -> str:
    return joined(map(arm_name, arms))


def quoted(text: str) -> str:
    return f"\N{LEFT DOUBLE QUOTATION MARK}{printable(text)}\N{RIGHT DOUBLE QUOTATION MARK}"


def name_of(scope: str, key: str) -> str:
    if scope == "size":
        return f"the {key} classes" if key in {MAJORITY, *SHOTS} else f"the class cut to {key}"
    return f"{scope} {quoted(key)}"


def size_terms(study: Results) -> str:
    """The sentence that defines many-shot and few-shot, if this study uses those words."""
    return SHOT_TERMS if {*study.keys("size")} & {*SHOTS} else ""


def cell_names(study: Results, cells: pd.DataFrame) -> str:
    """Names the largest of these cells, and counts the rest."""
    names = (
        name_of("class", shortened(study, cell.label))
        + (f" with {shortened(study, cell.group)}" if cell.group else "")
        for cell in cells.sort_values("records", ascending=False, kind="stable").itertuples()
    )
    return joined(names, 3, "; ")


def worst_cell_name(study: Results, arm: str) -> str:
    """The cell that is most often this arm's worst."""
    cells = study.worst_cells(arm, study.judged_splits[-1]).drop_duplicates("repeat")
    names = []
    for cell in cells.itertuples():
        label, group = shortened(study, cell.label), shortened(study, cell.group)
        name = name_of("class", label)
        if size := study.summary["sizes"][cell.repeat].get(cell.label):
            name = f"a {size} class" if size in {MAJORITY, *SHOTS} else name_of("size", size)
        if cell.is_pooled:
            kinds = "groups" if study.summary["groups"] else "classes"
            name = f"{name} in its small groups" if label else f"the small {kinds} together"
        names.append(f"{name} with {group}" if group else name)
    usual = max(names, key=names.count)
    return usual if len(set(names)) == 1 else f"most often {usual}"


def rare_name(study: Results) -> str:
    rare = rare_classes(study.summary["training_records"])
    if len(rare) > 1 or study.is_synthetic:
        return "the rare classes"
    return name_of("class", shortened(study, rare[0]))


def describe_arm(arm: ArmSummary) -> str:
    """Describes it in a few words, for someone who has not met SISA."""
    what = {
        "monolith": "one model on all records",
        "sharded": f"{arm['shards']:,} models, each on its own shard",
        "undersampled": "one model on a sample of the common classes",
        "even": f"{count(arm['shards'], 'model')} on shards, with rare records copied to several",
        "tally": "a linear model that forgets by subtracting a record",
    }[arm["kind"]]
    if arm["kind"] == "even" and not arm["shared"]:
        what = f"{count(arm['shards'], 'shard')}, with no rare records to share"
    # `even` brings its own loss.
    methods = arm["methods"] if arm["kind"] != "even" or arm["settings"].get("methods") else []
    parts = [what]
    if methods:
        parts.append(f"with {joined(map(_describe_method, methods))}")
    if (unlearning := arm["settings"].get("unlearning", "exact")) != "exact":
        name = unlearning if isinstance(unlearning, str) else next(iter(unlearning))
        parts.append(f"unlearning: {printable(name)}")
    return ", ".join(parts)


def _describe_method(name: str) -> str:
    purpose = " for the worst group" if describe(name).purpose == PROTECT else ""
    return _METHODS.get(name, printable(name) + purpose)


def candidate_name(arm: ArmSummary, number: int) -> str:
    return ", ".join(f"{key} {value}" for key, value in arm["candidates"][number].items())


def _model_name(arm: ArmSummary) -> str:
    """The model's name, with any backbone or encoder, and whether that is frozen."""
    model = Model.model_validate(arm["model"])
    name = str(model.name)
    if model.pretrained == name:
        name += ", with its backbone frozen" if model.frozen else ", with its backbone trained too"
    elif model.pretrained:
        name += f" on the frozen backbone {model.pretrained}"
    return f"{name} on the frozen encoder {model.encoder}" if model.encoder else name


def arm_details(arm: ArmSummary) -> str:
    """Lists its model, its layout, its methods and each setting that is not the default."""
    settings = arm["settings"]
    parts = [
        _model_name(arm),
        f"{count(arm['shards'], 'shard')} of {count(arm['slices'], 'slice')}",
        *arm["methods"],
    ]
    if arm["rate_factor"] != 1:
        parts.append(f"{arm['rate_factor']:.2f} times the learning rate")
    if settings.get("placement", "random") != "random":
        parts.append(f"placement {settings['placement']}")
    if not settings.get("union", True):
        parts.append("each slice trained alone")
    if settings.get("grid"):
        parts.append(f"the best of {count(len(arm['candidates']), 'candidate')}")
    if arm["reads_groups"]:
        parts.append("trained with the group labels")
    if "training" in settings:
        parts.append("its own training settings")
    return "; ".join(parts)


def describe_arms(study: Results) -> dict[str, str]:
    """A few words on each arm, with as much detail as it takes to tell the arms apart."""
    models = {arm["model"]["name"] for arm in study.arms.values() if arm["kind"] != "tally"}
    descriptions = {}
    for name, arm in study.arms.items():
        descriptions[name] = describe_arm(arm)
        if len(models) > 1 and arm["kind"] != "tally":
            descriptions[name] += f"; {arm['model']['name']}"
    details = {name: arm_details(arm).split("; ") for name, arm in study.arms.items()}
    told_apart = {}
    for name, description in descriptions.items():
        alike = [details[other] for other in descriptions if descriptions[other] == description]
        own = [part for part in details[name] if not all(part in theirs for theirs in alike)]
        told_apart[name] = "; ".join([description, *own])
    return told_apart
