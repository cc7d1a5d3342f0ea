"""A served model's history shows a trend, and no single record."""

import numpy as np

from evenslice.evaluation.nights import Occasion, nights_until


def report(missed, groups=("sex=f",)):
    catches = {"records": 10, "caught": 10 - missed, "others": 10, "false_alarms": 0}
    share = {"value": 1 - missed / 20, "error": 0.1, "one_record": 0.05}
    quality = dict.fromkeys(["auc", "recall", "precision"], share)
    return {
        "version": f"v{missed}",
        "confusion": [[10, 0], [missed, 10 - missed]],
        "groups": dict.fromkeys(groups, catches),
        "quality": quality | {"rows": 200, "group_aucs": dict.fromkeys(groups, share)},
    }


def served(*models):
    """Each is a day of the month, the number of its export, and a report."""
    earlier = None
    for day, export, one in models:
        nights = nights_until(Occasion(f"2026-01-{day:02}", export), one, earlier)
        earlier = one | {"nights": nights}
    return earlier["nights"]


def versions(*models):
    nights = served(*((day, export, report(at)) for at, (day, export) in enumerate(models)))
    return " ".join(night["version"] for night in nights)


def test_a_day_keeps_the_last_model_of_each_export():
    assert versions((1, 1), (1, 1), (1, 2), (1, 3), (1, 3)) == "v1 v2 v4"


def test_a_night_with_requests_and_a_new_export_is_one_night():
    assert versions((1, 1), (2, 1), (2, 2), (3, 2), (4, 2), (4, 3)) == "v0 v2 v3 v5"


def test_a_version_that_gives_way_on_the_same_day_is_still_listed():
    days = [(1, 1, 0), (1, 1, 1), (1, 1, 1), (1, 1, 2), (2, 1, 3), (2, 2, 4)]
    nights = served(*((day, export, report(version)) for day, export, version in days))
    listed = [(night["earlier_versions"], night["version"]) for night in nights]
    assert listed == [(["v0", "v1"], "v2"), (["v3"], "v4")]


def test_a_past_night_is_blurred_by_about_one_record():
    days = (1, 1, report(8)), (2, 1, report(2))
    nights = [served(*days) for _ in range(1000)]
    assert {latest["auc"] for _, latest in nights} == {0.9}
    for past in np.array(
        [
            [1 - one["groups"]["sex=f"], one["group_aucs"]["sex=f"]]
            + [one[key] for key in ("auc", "recall", "precision")]
            for one, _ in nights
        ]
    ).T:
        assert abs(past.mean() - 0.6) < 0.02 and 0.04 < np.abs(past - 0.6).mean() < 0.06


def test_a_group_that_is_gone_leaves_every_night():
    nights = served((1, 1, report(2, ["sex=f", "sex=x"])), (2, 1, report(2)))
    assert len(nights) == 2 and "sex=f" in nights[0]["group_aucs"] and "sex=x" not in str(nights)


def test_the_nights_of_an_earlier_release_are_kept():
    old = {key: value for key, value in report(2).items() if key != "quality"}
    old["nights"] = [
        {"date": f"2026-01-0{day}", "balanced_error": 0.1, "groups": {}} for day in (1, 2)
    ]
    nights = nights_until(Occasion("2026-01-03", 7), report(4), old)
    assert [(one["date"][-1], one.get("rows")) for one in nights] == [
        ("1", None),
        ("2", None),
        ("3", 200),
    ]
