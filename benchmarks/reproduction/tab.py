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
    rows = []
    for arm, worst in worst_accuracies(studies["even-odd-tuned"]).items():
        theirs = published("even-odd", [arm])
        rows.append([arm, Number.of(worst), f"{theirs[0][0]:.1f}%" if theirs else ""])
    return Grid(["arm", "worst-group accuracy", "published"], rows)


def against_rivals(studies):
    worst = worst_accuracies(studies["even-odd-tuned"])
    pairs = [("tab", "erm"), *((method, "erm-tuned") for method in ["tab", *RIVALS])]
    for method, other in [*pairs, *(("tab", rival) for rival in RIVALS)]:
        theirs = _published_lead("even-odd", method, other.removesuffix("-tuned"))
        yield Claim(f"{method} beats {other}", worst[method] - worst[other], "above", theirs)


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
    for name in [*COLOURED, "bar"]:
        worst, theirs = worst_accuracies(studies[name]), _published_lead(name, "tab", "erm")
        words = f"{name}: TAB lifts worst-group accuracy over ERM"
        yield Claim(words, worst["tab"] - worst["erm"], "above", theirs)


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
