"""The findings of Koch and Soll. Each function takes the studies by name."""

import pandas as pd
from claims import Claim, errors_in, lowest, points

from evenslice.evaluation.fairness import DIFFERENCES
from evenslice.evaluation.intervals import Estimate

SIZES = ["majority", "1:10", "1:100", "1:1000"]
MINORITIES = SIZES[1:]
TABLE_II = pd.DataFrame(
    {
        "monolith": [0.0041, 0.0112, 0.0588, 0.8033],
        "sisa": [0.0041, 0.0214, 0.1666, 1.0],
        "monolith-ros": [0.0042, 0.0113, 0.0463, 0.2044],
        "sisa-ros": [0.0039, 0.0159, 0.0870, 0.5115],
        "monolith-costs": [0.0053, 0.0111, 0.0456, 0.1519],
        "sisa-costs": [0.0045, 0.0184, 0.0717, 0.7164],
        "monolith-focal": [0.0074, 0.0164, 0.0629, 0.1884],
        "sisa-focal": [0.0045, 0.0159, 0.0626, 0.5340],
        "monolith-ldam": [0.0060, 0.0212, 0.0637, 0.2796],
        "sisa-ldam": [0.0098, 0.0359, 0.1260, 0.6646],
        "rus": [0.0071, 0.0159, 0.0765, 0.6794],
        "rus-costs": [0.0094, 0.0129, 0.0365, 0.1331],
    },
    index=SIZES,
)


def error(study, *sizes):
    return errors_in(study, "size", *sizes)


def _gap(study, words, arm, other, sizes, side):
    ours, theirs = error(study, *sizes), TABLE_II.loc[sizes].mean()
    published = points(theirs[arm] - theirs[other]) if arm in theirs else ""
    return Claim(words, ours[arm] - ours[other], side, published)


def _rarer_pays_more(study):
    theirs = TABLE_II["sisa"] - TABLE_II["monolith"]
    ours = {size: error(study, size)["sisa"] - error(study, size)["monolith"] for size in SIZES}
    for common, rare in zip(SIZES, MINORITIES, strict=False):
        words = f"SISA adds more error at {rare} than at {common}"
        published = points(theirs[rare] - theirs[common])
        yield Claim(words, ours[rare] - ours[common], "above", published)


def _rus_with_costs(study):
    for size in ["1:100", "1:1000"]:
        others = [arm for arm in study.arms if arm in TABLE_II and arm != "rus-costs"]
        ours, theirs = error(study, size), TABLE_II.loc[size]
        best = lowest(ours, others)
        words = f"RUS with costs beats every arm at {size} (here, the best other is {best})"
        published = points(theirs["rus-costs"] - theirs[others].min())
        yield Claim(words, ours["rus-costs"] - ours[best], "below", published)
    words = "RUS with costs has a higher majority error than SISA"
    yield _gap(study, words, "rus-costs", "sisa", ["majority"], "above")
    errors = study.metrics.query("metric == 'error' and scope == 'class' and split == 'test'")
    whole = [study.summary["sizes"][r.repeat][r.key] == "majority" for r in errors.itertuples()]
    spread = errors[whole].groupby(["arm", "repeat"])["value"].std()
    words = "... and a more variable one (deviation over the classes; counts only the repeats)"
    yield Claim(words, Estimate((spread["rus-costs"] - spread["sisa"]).to_numpy()), "above")


def penalty(studies):
    yield from _rarer_pays_more(studies["imbalance"])


def imbalance(studies):
    study = studies["imbalance"]
    for name in ["ros", "costs", "focal", "ldam"]:
        arm = f"sisa-{name}"
        yield _gap(study, f"{name} lowers SISA's minority error", arm, "sisa", MINORITIES, "below")
        words = "... but not to that of its monolith"
        yield _gap(study, words, arm, f"monolith-{name}", MINORITIES, "above")
    for size in MINORITIES:
        yield _gap(study, f"RUS beats plain SISA at {size}", "rus", "sisa", [size], "below")
    yield from _rus_with_costs(study)
    words = "Even RUS to 1/S has a lower minority error than SISA"
    yield _gap(study, words, "rus-fifth", "sisa", MINORITIES, "below")


def resnet(studies):
    yield from _rarer_pays_more(studies["resnet"])
    yield from _rus_with_costs(studies["resnet"])


def shards_and_slices(studies):
    common = error(studies["shards"], "majority")
    for size, published in [("1:10", "5.1 to 6.7 multiples"), ("1:100", "40.5 to 160.9 multiples")]:
        rare = error(studies["shards"], size)
        gap_20, gap_5 = (rare[arm] - common[arm] for arm in ("sisa-shards-20", "sisa-shards-5"))
        words = f"20 shards for 5 widen the gap between {size} and the majority"
        yield Claim(words, gap_20 - gap_5, "above", published)
    errors = error(studies["slices"], "1:100")
    change = errors["sisa-slices-12"] - errors["sisa-slices-3"]
    words = "12 slices for 3 have no clear effect at 1:100"
    yield Claim(words, change, "within", "40.5 to 29.3 multiples", margin=0.05)


def _ratio(above, below):
    """To first order, so that its interval counts the noise of both."""
    ratio = above.value / below.value
    noise = (above - below * ratio) * (1 / below.value)
    return Estimate(noise.values + ratio, noise.terms)


def augmentation(studies):
    study = studies["augmentation"]
    for arm, published in [("monolith", "11.1 to 5.2"), ("sisa", "22.6 to 14.5")]:
        for name, sizes in [("majority", ["majority"]), ("minority", MINORITIES)]:
            change = error(study, *sizes)[f"{arm}-rotation"] - error(study, *sizes)[f"{arm}-ros"]
            shown = f"{published} multiples at 1:100" if name == "minority" else ""
            yield Claim(f"Rotation lowers the {name} error of {arm}", change, "below", shown)
    rare = error(study, *MINORITIES)
    left = {
        arm: _ratio(rare[f"{arm}-rotation"], rare[f"{arm}-ros"]) for arm in ("monolith", "sisa")
    }
    words = "It helps the monolith more (share of minority error left, SISA minus monolith)"
    yield Claim(words, left["sisa"] - left["monolith"], "above")


def placement(studies):
    errors = error(studies["placement"], *MINORITIES)

    def claim(words, arm, side):
        control = "no-union" if arm.startswith("no-union") else "sisa"
        return Claim(words, errors[arm] - errors[control], side)

    likelier, less_likely = "that are likelier to ask", "that are less likely to"
    yield claim(f"Fewer shards hurts minorities {likelier}", "fewer-shards-higher", "above")
    yield claim(f"... and those {less_likely}", "fewer-shards-lower", "above")
    yield claim(f"Later slices hurts minorities {likelier}", "later-slices-higher", "above")
    yield claim(f"... and helps those {less_likely}", "later-slices-lower", "below")
    yield claim(f"Without union, it helps those {likelier}", "no-union-higher", "below")
    yield claim(f"... and hurts those {less_likely}", "no-union-lower", "above")


def faces(studies):
    study = studies["faces"]
    for race, published in [("white", "+2.0"), ("black", "+0.7")]:
        errors = errors_in(study, "group", f"race={race}")
        words = f"SISA adds error for {race} faces"
        yield Claim(words, errors["sisa"] - errors["monolith"], "above", published)
    errors = errors_in(study, "group", "race=black")
    words = "Placing black faces in earlier slices does not change their error"
    yield Claim(words, errors["black-lower"] - errors["sisa"], "within", margin=0.02)

    young, old = errors_in(study, "class", "young"), errors_in(study, "class", "old")
    gaps = {arm: young[arm] - old[arm] for arm in study.arms}
    words = "Placing old faces in earlier slices widens the young's excess error, against random"
    yield Claim(words, gaps["old-lower"] - gaps["sisa"], "above", "a gap of 37.4")
    words = "... and against placement by race, which ignores age"
    yield Claim(words, gaps["old-lower"] - gaps["black-lower"], "above")


def fairness(studies):
    for name in ("adult", "compas"):
        study = studies[name]
        (column,) = study.summary["privileged"]
        found = {difference: study.fairness(difference, column) for difference in DIFFERENCES}
        for arm in study.arms:
            highest = max((by_arm[arm] for by_arm in found.values()), key=lambda one: one.value)
            words = f"{name}: {arm} favours the privileged (the highest of the three differences)"
            yield Claim(words, highest, "below", unit="plain")
        for difference, by_arm in found.items():
            words = f"{name}: SISA does not change the {difference.replace('_', ' ')}"
            change = by_arm["sisa"] - by_arm["monolith"]
            yield Claim(words, change, "within", margin=0.05, unit="plain")


def size_and_ratio(studies):
    sized = {n: error(studies[f"size-minority_size-{n}"], "1:10")["sisa"] for n in (540, 270, 135)}
    words = "At 1:10, halving the minority adds error"
    yield Claim(words, sized[270] - sized[540], "above", "+1.02")
    yield Claim("... and so does halving it again", sized[135] - sized[270], "above", "+2.38")
    low, high = (error(studies[f"ratio-imbalance-{r}"], f"1:{r}")["sisa"] for r in (10, 100))
    yield Claim("At one minority size, 1:100 has more error than 1:10", high - low, "above")
    longer = error(studies["ratio-equal-steps"], "1:10")["sisa"]
    yield Claim("... when 1:10 trains for as many steps as 1:100", high - longer, "above")
