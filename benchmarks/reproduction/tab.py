"""TAB's findings. Each function takes the studies of `tab-cpu` by name."""

from claims import Claim, Grid, balanced_errors, points, worst_accuracies

from evenslice.reporting.numbers import Number
from evenslice.reporting.published import published

COLOURED = ["even-odd", "cmnist"]
RIVALS = ["jtt", "lff", "masktune"]


def _published_lead(dataset, method, other):
    worst, other_worst = (published(dataset, [name])[0][0] for name in (method, other))
    return points((worst - other_worst) / 100)


def worst_groups(studies):
    found = {name: worst_accuracies(studies[f"{name}-tuned"]) for name in COLOURED}
    rows = []
    for arm in found["even-odd"]:
        rows.append([arm])
        for name in COLOURED:
            theirs = published(name, [arm])
            rows[-1] += [Number.of(found[name][arm]), f"{theirs[0][0]:.1f}%" if theirs else ""]
    return Grid(["arm", "Even-Odd", "published", "cMNIST", "published"], rows)


def against_erm(studies):
    """TAB is not tuned, and so has the plain ERM as its control. The others have the tuned one."""
    for name in COLOURED:
        worst = worst_accuracies(studies[f"{name}-tuned"])
        for method in ["tab", *RIVALS]:
            control = "erm" if method == "tab" else "erm-tuned"
            words, theirs = (
                f"{name}: {method} beats {control}",
                _published_lead(name, method, "erm"),
            )
            yield Claim(words, worst[method] - worst[control], "above", theirs)


def against_rivals(studies):
    for name in COLOURED:
        worst = worst_accuracies(studies[f"{name}-tuned"])
        for rival in RIVALS:
            words, theirs = f"{name}: tab beats {rival}", _published_lead(name, "tab", rival)
            yield Claim(words, worst["tab"] - worst[rival], "above", theirs)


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


def bar(studies):
    worst = worst_accuracies(studies["bar"])
    words = "bar: TAB lifts worst-group accuracy over ERM"
    yield Claim(words, worst["tab"] - worst["erm"], "above", _published_lead("bar", "tab", "erm"))


def sharded_groups(studies):
    for name in [*COLOURED, "bar"]:
        worst = worst_accuracies(studies[f"{name}-rivals"])
        yield Claim(f"{name}: SISA is below the tuned ERM", worst["sisa"] - worst["erm"], "below")


def sharded_groups_paired(studies):
    worst = worst_accuracies(studies["even-groups"])
    words = "even-odd, 10 repeats, equal settings: sharding lowers worst-group accuracy"
    yield Claim(words, worst["sisa"] - worst["monolith"], "below")


def in_shards(studies):
    for name in COLOURED:
        worst = worst_accuracies(studies[name])
        words = f"{name}: TAB in each shard lifts SISA"
        yield Claim(words, worst["sisa-tab"] - worst["sisa"], "above")


def noisy_labels(studies):
    errors = balanced_errors(studies["adult-tab"])
    for arm in ("tab", "tab-as-published"):
        yield Claim(f"{arm} raises balanced error", errors[arm] - errors["erm"], "above")
