"""TAB's findings, and the targets of `even`. Each function takes the studies by name."""

from claims import Claim, points
from koch_soll import MINORITIES, error

from evenslice.reporting.published import published

BLIND = ["lff", "jtt", "masktune"]


def tab(studies):
    for name in ("even-odd", "cmnist", "bar"):
        worst = studies[name].values("worst_group_accuracy")
        rivals = [arm for arm in BLIND if arm in worst]
        theirs = {arm: published(name, [arm])[0][0] / 100 for arm in ["tab", "erm", *rivals]}
        words = f"{name}: TAB lifts worst-group accuracy over ERM"
        yield Claim(
            words, points(theirs["tab"] - theirs["erm"]), worst["tab"] - worst["erm"], "above"
        )
        best = worst[rivals].mean().idxmax()
        lead = points(theirs["tab"] - max(theirs[arm] for arm in rivals))
        words = f"... and over the other methods without group labels (here, the best is {best})"
        yield Claim(words, lead, worst["tab"] - worst[best], "above")


def sharded_groups(studies):
    worst = studies["even-groups"].values("worst_group_accuracy")
    words = "even-odd, 10 repeats, equal settings: sharding lowers worst-group accuracy"
    yield Claim(words, "", worst["sisa"] - worst["monolith"], "below")
    for name in ("even-odd", "cmnist", "bar"):
        worst = studies[name].values("worst_group_accuracy")
        yield Claim(
            f"{name}: SISA is below the tuned ERM", "", worst["sisa"] - worst["erm"], "below"
        )
        yield Claim(
            "... and TAB in each shard lifts it", "", worst["sisa-tab"] - worst["sisa"], "above"
        )


def tab_targets(studies):
    for name in ("even-odd", "cmnist"):
        worst = studies[name].values("worst_group_accuracy")
        for arm in ("tab", "tab-plain-helper"):
            words = f"{name}: worst-group accuracy, {arm} minus erm"
            yield Claim(words, "", worst[arm] - worst["erm"], "above", 0.1)


def _ratio(above, below):
    """Terms whose mean is the ratio of the means, and whose spread is that ratio's."""
    ratio = above.mean() / below.mean()
    return ratio + (above - ratio * below) / below.mean()


def _even_on_digits(study):
    costs, balanced = study.values("deletion_cost"), study.values("balanced_error")
    yield Claim(
        "Deletion cost over SISA's", "", _ratio(costs["even"], costs["sisa"]), "below", 1.2, "plain"
    )
    for other in ("monolith-adjusted", "rus-costs"):
        for size in MINORITIES:
            errors = error(study, size)
            yield Claim(
                f"Error at {size}, minus {other}'s", "", errors["even"] - errors[other], "below"
            )
    ratio = _ratio(balanced["even"], balanced["monolith-adjusted"])
    yield Claim("Balanced error over monolith-adjusted's", "", ratio, "below", 1.1, "plain")
    lead = balanced["even"] - balanced["rus-adjusted"]
    yield Claim("Balanced error, minus rus-adjusted's", "", lead, "below")


def even_cnn(studies):
    return _even_on_digits(studies["even-digits"])


def even_resnet(studies):
    return _even_on_digits(studies["even-resnet"])


def even_groups(studies):
    costs, worst = (
        studies["even-groups"].values(m) for m in ("deletion_cost", "worst_group_accuracy")
    )
    yield Claim(
        "Deletion cost over SISA's", "", _ratio(costs["even"], costs["sisa"]), "below", 1.2, "plain"
    )
    words = "Worst-group accuracy, minus monolith-by-group's"
    yield Claim(words, "", worst["even"] - worst["monolith-by-group"], "above", -0.03)
