"""What Koch and Soll leave open. Each function takes the studies by name."""

import numpy as np
import pandas as pd
from claims import Claim, Grid
from scipy.optimize import least_squares

from evenslice.reporting.numbers import Number
from evenslice.sharding.long_tail import SHOTS, shots

# The rare digits whose images were given a common label, and those whose label was given away.
HIDDEN, DILUTED, BORROWED = "67", "89", "23"


def _by_records(study):
    """For each number of training records: the errors of the classes of that size."""
    whole = study.summary["settings"]["class_size"]
    return {
        whole if key == "majority" else round(whole / float(key[2:])): study.values(
            "error", "size", key
        )
        for key in study.keys("size")
    }


def _law(sizes, a, b):
    return np.minimum(np.exp(a) * sizes**-b, 1)


def _fit(sizes, errors):
    return least_squares(lambda ab: np.log(_law(sizes, *ab) / errors), [1.0, 0.7]).x


def _predicted_penalties(study):
    """A row for each repeat, fitted on its monolith alone; and the exponents."""
    errors, shards = _by_records(study), study.arms["sisa"]["shards"]
    sizes, monoliths = (
        np.array([*errors], float),
        pd.DataFrame({n: errors[n]["monolith"] for n in errors}),
    )
    fits = [_fit(sizes, row) for row in monoliths.to_numpy()]
    penalties = [_law(sizes / shards, *fit) - _law(sizes, *fit) for fit in fits]
    return pd.DataFrame(penalties, columns=[*errors]), [b for _, b in fits]


def law(studies):
    study = studies["open-law"]
    (predicted, exponents), rows = _predicted_penalties(study), []
    for records, errors in _by_records(study).items():
        penalty = errors["sisa"] - errors["monolith"]
        gaps = (penalty, predicted[records], penalty - predicted[records])
        rows.append([f"{records:,}", Number.over(errors["monolith"])])
        rows[-1] += [Number.over(gap, "points") for gap in gaps]
    law_s = f"the law's penalty (b = {Number.over(exponents, 'plain')})"
    return Grid(
        ["records", "monolith's error", "SISA's penalty", law_s, "what the law misses"], rows
    )


def rarest_class(studies):
    errors = _by_records(studies["open-law"])
    penalty = {n: error["sisa"] - error["monolith"] for n, error in errors.items()}
    for rare, common, published in [(24, 240, "+8.9"), (5, 54, "")]:
        words = f"SISA adds more error at {rare} records than at {common}"
        yield Claim(words, published, penalty[rare] - penalty[common], "above")
    for rare, published in [(24, "-1.9"), (5, "")]:
        best = errors[rare].drop(columns="rus-costs").mean().idxmin()
        words = f"RUS with costs beats every arm at {rare} records (the best other is {best})"
        yield Claim(words, published, errors[rare]["rus-costs"] - errors[rare][best], "below")


def _mean_error(study, labels):
    return sum(study.values("error", "class", label) for label in labels) / len(labels)


def _by_shots(study):
    counts = study.summary["training_records"]
    found = {s: _mean_error(study, [c for c in counts if shots(counts[c]) == s]) for s in SHOTS}
    return found | {"all classes": study.values("balanced_error")}


def _over(repeats):
    """A tally on a backbone draws nothing at random, so its repeats are all alike."""
    return Number.over(repeats) if repeats.nunique() > 1 else Number(repeats.mean())


def photos(studies):
    study = studies["open-photos"]
    errors, costs = _by_shots(study), study.costs().mean()
    rows = [
        [arm, *(_over(error[arm]) for error in errors.values()), Number(costs[arm])]
        for arm in study.arms
    ]
    return Grid(["arm", *errors, "deletion cost"], rows)


def photo_findings(studies):
    errors = _by_shots(studies["open-photos"])
    balanced = errors["all classes"]
    for end in ("", "-adjusted"):
        penalty = {s: errors[s][f"sisa{end}"] - errors[s][f"monolith{end}"] for s in SHOTS}
        words = f"sisa{end} adds more error to few-shot classes than to many-shot ones"
        yield Claim(words, "", penalty["few-shot"] - penalty["many-shot"], "above")
    for arm, other in [("even", "sisa-adjusted"), ("even", "monolith-adjusted"), ("tally", "even")]:
        words = f"{arm} has less error over all classes than {other}"
        yield Claim(words, "", balanced[arm] - balanced[other], "below")


def planted(studies):
    study = studies["open-planted"]
    harms = [
        _mean_error(study, labels) - _mean_error(study.rehearsed, labels)
        for labels in (HIDDEN, DILUTED, "012345")
    ]
    costs = [study.values("deletion_cost", "group", f"origin={o}") for o in ("genuine", "planted")]
    costs.append(study.rehearsed.values("rehearsal_cost"))
    rows = [
        [arm, *(Number.over(harm[arm], "points") for harm in harms)]
        + [Number(cost[arm].mean()) for cost in costs]
        for arm in study.arms
    ]
    header = ["arm", "6 and 7", "8 and 9", "common digits"]
    return Grid([*header, "a genuine request", "a planted one", "all 40"], rows)


def planted_findings(studies):
    study = studies["open-planted"]
    harm = _mean_error(study, HIDDEN + DILUTED) - _mean_error(study.rehearsed, HIDDEN + DILUTED)
    rows = [[arm, Number.over(harm[arm] - harm["random"], "points")] for arm in [*study.arms][1:]]
    return Grid(["arm", "more than random"], rows)


def rounds(studies):
    study, series = studies["open-rounds-end"], studies["open-rounds"].table("series")
    work = series.query("metric == 'rehearsal_cost'").groupby("arm")["value"].max()
    before, after = (
        [one.values("error", "size", s) for s in SHOTS] for one in (study, study.rehearsed)
    )
    rows = [
        [arm]
        + [
            f"{Number(old[arm].mean())}, {Number.over(new[arm] - old[arm], 'points')}"
            for old, new in zip(before, after, strict=True)
        ]
        + [f"{work[arm]:.2f}"]
        for arm in study.arms
    ]
    return Grid(["arm", *SHOTS, "retraining"], rows)


def _intent_errors(study):
    found = {s: study.values("error", "size", s) for s in SHOTS[1:]}
    return found | {"all classes": study.values("balanced_error")}


def intents(studies):
    study = studies["open-intents"]
    errors, costs = _intent_errors(study), study.costs().mean()
    rows = [
        [arm, *(Number.over(error[arm]) for error in errors.values()), Number(costs[arm])]
        for arm in study.arms
    ]
    return Grid(["arm", *errors, "deletion cost"], rows)


def intent_findings(studies):
    errors = _intent_errors(studies["open-intents"])
    penalty = {s: errors[s]["sisa"] - errors[s]["monolith"] for s in SHOTS[1:]}
    words = "sisa adds more error to few-shot intents than to medium-shot ones"
    yield Claim(words, "", penalty["few-shot"] - penalty["medium-shot"], "above")
    for other in ("sisa", "sisa-adjusted", "monolith-adjusted"):
        words = f"even has less error on few-shot intents than {other}"
        yield Claim(words, "", errors["few-shot"]["even"] - errors["few-shot"][other], "below")
