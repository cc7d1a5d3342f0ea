"""A served model's history shows a trend, and no single record."""

import numpy as np

from evenslice.evaluation.nights import nights_until


def report(missed, groups=("sex=f",)):
    catches = {"records": 10, "caught": 10 - missed, "others": 10, "false_alarms": 0}
    return {"confusion": [[10, 0], [missed, 10 - missed]], "groups": dict.fromkeys(groups, catches)}


def served(*days):
    earlier = None
    for date, one in days:
        earlier = one | {"nights": nights_until(date, one, earlier)}
    return earlier["nights"]


def test_a_day_keeps_its_last_model_only():
    nights = served(("2026-01-01", report(2)), ("2026-01-01", report(4)))
    assert nights == [{"date": "2026-01-01", "balanced_error": 0.2, "groups": {"sex=f": 0.2}}]


def test_a_past_night_is_blurred_by_about_one_record():
    days = ("2026-01-01", report(8)), ("2026-01-02", report(2))
    past = np.array([served(*days)[0]["groups"]["sex=f"] for _ in range(2000)])
    assert abs(past.mean() - 0.4) < 0.02 and 0.04 < np.abs(past - 0.4).mean() < 0.06


def test_a_group_that_is_gone_leaves_every_night():
    nights = served(("2026-01-01", report(2, ["sex=f", "sex=x"])), ("2026-01-02", report(2)))
    assert [[*night["groups"]] for night in nights] == [["sex=f"], ["sex=f"]]
