"""What Koch and Soll leave open. Each function takes the studies by name."""

import numpy as np
from claims import Claim, Grid, balanced_errors, errors_and_costs, errors_in, lowest
from scipy.optimize import least_squares

from evenslice.evaluation.intervals import Estimate
from evenslice.reporting.numbers import Number
from evenslice.sharding.long_tail import SHOTS, shots

# The rare digits whose images were given a common label, and those whose label was given away.
HIDDEN, DILUTED = "67", "89"
CUT = ["1:10", "1:100", "1:1000"]


def _by_records(study):
    """For each number of training records: the errors of the classes of that size."""
    whole, found = study.summary["settings"]["class_size"], {}
    for size in study.keys("size"):
        records = whole if size == "majority" else round(whole / float(size.removeprefix("1:")))
        found[records] = errors_in(study, "size", size)
    return found


def _law(sizes, a, b):
    return np.minimum(np.exp(a) * sizes**-b, 1)


def _fit(sizes, errors):
    return least_squares(lambda ab: np.log(_law(sizes, *ab) / errors), [1.0, 0.7]).x


def law(studies):
    """The law is fitted to each repeat's monolith alone."""
    study = studies["open-law"]
    errors, shards = _by_records(study), study.arms["sisa"]["shards"]
    sizes = np.array([*errors], float)
    monoliths = np.array([by_arm["monolith"].values for by_arm in errors.values()]).T
    fits = [_fit(sizes, repeat) for repeat in monoliths]
    rows = []
    for records, by_arm in errors.items():
        penalty = by_arm["sisa"] - by_arm["monolith"]
        predicted = [_law(records / shards, *fit) - _law(records, *fit) for fit in fits]
        predicted = Estimate(np.array(predicted))
        gaps = [Number.of(gap, "points") for gap in (penalty, predicted, penalty - predicted)]
        rows.append([f"{records:,}", Number.of(by_arm["monolith"]), *gaps])
    exponent = Number.over([b for _, b in fits], "plain")
    header = ["records", "monolith's error", "SISA's penalty"]
    return Grid([*header, f"the law's penalty, b = {exponent}", "what the law misses"], rows)


def rarest_class(studies):
    errors = _by_records(studies["open-law"])
    penalty = {n: error["sisa"] - error["monolith"] for n, error in errors.items()}
    for rare, common, published in [(24, 240, "+8.9"), (5, 54, "")]:
        words = f"SISA adds more error at {rare} records than at {common}"
        yield Claim(words, penalty[rare] - penalty[common], "above", published)
    for rare, published in [(24, "-1.9"), (5, "")]:
        best = lowest(errors[rare], [arm for arm in errors[rare] if arm != "rus-costs"])
        words = f"RUS with costs beats every arm at {rare} records (the best other is {best})"
        yield Claim(words, errors[rare]["rus-costs"] - errors[rare][best], "below", published)


def _by_size(study):
    found = {size: errors_in(study, "size", size) for size in study.keys("size")}
    return found | {"all classes": balanced_errors(study)}


def thinning(studies):
    return errors_and_costs(studies["open-thinning"], _by_size(studies["open-thinning"]))


def thinning_findings(studies):
    errors = _by_size(studies["open-thinning"])
    common, balanced = errors["majority"], errors["all classes"]
    words = "Random thinning adds error to the majority, against the monolith"
    yield Claim(words, common["rus-adjusted"] - common["monolith-adjusted"], "above")
    for arm in ("typical", "hard"):
        words = f"Keeping {arm} records gives the majority less error than as many random ones"
        yield Claim(words, common[arm] - common["rus-adjusted"], "below")
        words = "... and than a random sample with the same deletion cost"
        yield Claim(words, common[arm] - common["rus-larger"], "below")
        words = "... and has less error over all classes than that sample"
        yield Claim(words, balanced[arm] - balanced["rus-larger"], "below")


def curriculum(studies):
    return errors_and_costs(studies["open-curriculum"], _by_size(studies["open-curriculum"]))


def curriculum_findings(studies):
    errors = balanced_errors(studies["open-curriculum"])
    for other in ("sisa", "sisa-costs", "sisa-adjusted", "balanced"):
        words = f"The curriculum has less error over all classes than {other}"
        yield Claim(words, errors["curriculum"] - errors[other], "below")


def _by_shots(study):
    counts, found = study.summary["training_records"], {}
    for size in SHOTS:
        found[size] = errors_in(study, "class", *(c for c in counts if shots(counts[c]) == size))
    return found | {"all classes": balanced_errors(study)}


def photos(studies):
    return errors_and_costs(studies["open-photos"], _by_shots(studies["open-photos"]))


def photo_findings(studies):
    errors = _by_shots(studies["open-photos"])
    balanced = errors["all classes"]
    for end in ("", "-adjusted"):
        penalty = {s: errors[s][f"sisa{end}"] - errors[s][f"monolith{end}"] for s in SHOTS}
        words = f"sisa{end} adds more error to few-shot classes than to many-shot ones"
        yield Claim(words, penalty["few-shot"] - penalty["many-shot"], "above")
    for arm, other in [("even", "sisa-tuned"), ("even", "monolith-adjusted"), ("tally", "even")]:
        words = f"{arm} has less error over all classes than {other}"
        yield Claim(words, balanced[arm] - balanced[other], "below")


def _harm(study, labels):
    """By arm: the error that the planted records add to these classes."""
    planted, clean = (errors_in(one, "class", *labels) for one in (study, study.rehearsed))
    return {arm: planted[arm] - clean[arm] for arm in study.arms}


def planted(studies):
    study = studies["open-planted"]
    harms = [_harm(study, labels) for labels in (HIDDEN, DILUTED, "012345")]
    costs = [study.values("deletion_cost", "group", f"origin={o}") for o in ("genuine", "planted")]
    costs.append(study.rehearsed.values("rehearsal_cost"))
    rows = [
        [arm, *(Number.of(harm[arm], "points") for harm in harms)]
        + [Number(cost[arm].mean()) for cost in costs]
        for arm in study.arms
    ]
    header = ["arm", "6 and 7", "8 and 9", "common digits"]
    return Grid([*header, "a genuine request", "a planted one", "all 40"], rows)


def planted_findings(studies):
    harm = _harm(studies["open-planted"], HIDDEN + DILUTED)
    for arm in harm:
        if arm != "random":
            yield Claim(f"{arm} is harmed more than random", harm[arm] - harm["random"], "above")


def rounds(studies):
    study, series = studies["open-rounds-end"], studies["open-rounds"].table("series")
    work = series.query("metric == 'rehearsal_cost'").groupby("arm")["value"].max()
    rows = {arm: [arm] for arm in study.arms}
    for size in SHOTS:
        before, after = errors_in(study, "size", size), errors_in(study.rehearsed, "size", size)
        for arm, row in rows.items():
            change = Number.of(after[arm] - before[arm], "points")
            row.append(f"{Number(before[arm].value)}, {change}")
    header = ["arm", *SHOTS, "retraining"]
    return Grid(header, [[*row, f"{work[arm]:.2f}"] for arm, row in rows.items()])


def intents(studies):
    return errors_and_costs(studies["open-intents"], _by_size(studies["open-intents"]))


def intent_findings(studies):
    errors = _by_size(studies["open-intents"])
    penalty = {s: errors[s]["sisa"] - errors[s]["monolith"] for s in SHOTS[1:]}
    words = "sisa adds more error to few-shot intents than to medium-shot ones"
    yield Claim(words, penalty["few-shot"] - penalty["medium-shot"], "above")
    for other in ("sisa", "sisa-tuned", "monolith-adjusted"):
        words = f"even has less error on few-shot intents than {other}"
        yield Claim(words, errors["few-shot"]["even"] - errors["few-shot"][other], "below")
