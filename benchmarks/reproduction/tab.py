"""TAB's findings. Each function takes the studies of `tab-cpu` by name."""

from claims import Claim, Grid, balanced_errors, points, worst_accuracies

from evenslice.reporting.numbers import Number
from evenslice.reporting.published import published

COLOURED = ["even-odd", "cmnist"]
DATASETS = [*COLOURED, "bar"]
RIVALS = ["jtt", "lff", "masktune"]


def _published_lead(dataset, method, other):
    worst, other_worst = (published(dataset, [name])[0][0] for name in (method, other))
    return points((worst - other_worst) / 100)


def worst_groups(studies):
    worst = {name: worst_accuracies(studies[f"{name}-tuned"]) for name in DATASETS}
    rows = []
    for arm in worst["even-odd"]:
        rows.append([arm])
        for name in DATASETS:
            theirs = published(name, [arm])
            rows[-1].append(Number.of(worst[name][arm]) if arm in worst[name] else "")
            rows[-1].append(f"{theirs[0][0]:.1f}%" if theirs else "")
    return Grid(["arm", *(title for name in DATASETS for title in (name, "published"))], rows)


def against_rivals(studies):
    for name in DATASETS:
        worst = worst_accuracies(studies[f"{name}-tuned"])
        rivals = [one for one in RIVALS if one in worst]
        pairs = [(method, "erm-tuned") for method in ["tab", *rivals]]
        for method, other in [*pairs, *(("tab", rival) for rival in rivals)]:
            theirs = _published_lead(name, method, other.removesuffix("-tuned"))
            words = f"{name}: {method} beats {other}"
            yield Claim(words, worst[method] - worst[other], "above", theirs)


def as_published(studies):
    arms = ["erm", "tab-as-published", "tab-slow-helper", "group-dro"]
    rows = []
    for name, study in [*((one, f"{one}-published") for one in COLOURED), ("bar", "bar")]:
        worst = worst_accuracies(studies[study])
        rows.append([name, *(Number.of(worst[arm]) if arm in worst else "" for arm in arms)])
    return Grid(["", "ERM", "as published", "with a slower helper", "group DRO"], rows)


def faces(studies):
    study = studies["shortcut-faces"]
    worst, errors = worst_accuracies(study), balanced_errors(study)
    rows = [[arm, Number.of(worst[arm]), Number.of(errors[arm].complement())] for arm in study.arms]
    return Grid(["arm", "worst-group accuracy", "mean accuracy"], rows)


def face_findings(studies):
    worst = worst_accuracies(studies["shortcut-faces"])
    for arm in ("tab", "by-group"):
        yield Claim(
            f"{arm} lifts worst-group accuracy over erm", worst[arm] - worst["erm"], "above"
        )


def against_erm(studies):
    for name in DATASETS:
        worst, theirs = worst_accuracies(studies[name]), _published_lead(name, "tab", "erm")
        words = f"{name}: TAB lifts worst-group accuracy over ERM"
        yield Claim(words, worst["tab"] - worst["erm"], "above", theirs)


def sharded_groups(studies):
    for name in DATASETS:
        worst = worst_accuracies(studies[name])
        words = f"{name}: sharding lowers worst-group accuracy"
        yield Claim(words, worst["sisa"] - worst["erm"], "below")


def in_shards(studies):
    for name in COLOURED:
        worst = worst_accuracies(studies[name])
        for words, other, side in [
            (f"{name}: TAB in each shard lifts SISA", "sisa", "above"),
            ("... to above a plain monolith", "erm", "above"),
            ("... but not to a monolith with TAB", "tab", "below"),
        ]:
            yield Claim(words, worst["sisa-tab"] - worst[other], side)


def noisy_labels(studies):
    errors = balanced_errors(studies["adult-tab"])
    for arm in ("tab", "tab-as-published"):
        yield Claim(f"{arm} raises balanced error", errors[arm] - errors["erm"], "above")
