"""Figures of a model in service."""

import pandas as pd
from matplotlib.dates import DateFormatter

from evenslice.evaluation.served import ServedReport
from evenslice.reporting.figures.rows import left_out
from evenslice.reporting.figures.style import (
    DASHES,
    INK,
    PALETTE,
    PERCENT,
    SOFT,
    Drawing,
    Style,
    legend,
    panels,
)
from evenslice.reporting.numbers import percent
from evenslice.reporting.results import Results
from evenslice.reporting.wording import quoted

MOST_GROUPS = 4


def nights(study: Results, served: ServedReport) -> Drawing | None:
    if len(past := served.get("nights", [])) < 2:
        return None
    dates = pd.to_datetime([night["date"] for night in past])
    errors = pd.DataFrame([night["groups"] for night in past], dates)
    ranked, total = errors.mean().sort_values(ascending=False, kind="stable"), errors.shape[1]
    # Each group column's worst comes first.
    leading = ranked.index[~ranked.index.astype("str").str.split("=").str[0].duplicated()]
    worst = list(dict.fromkeys([*leading, *ranked.index]))[: max(MOST_GROUPS, len(leading))]
    errors["balanced error"] = [night["balanced_error"] for night in past]
    styles = {"balanced error": Style(color=INK, linewidth=2)} | {
        key: Style(color=PALETTE[at % 6], linestyle=DASHES[at % 3 + 1])
        for at, key in enumerate(worst)
    }
    figure, (panel,) = panels(1, 2.2)
    for key, style in styles.items():
        panel.plot(errors[key], marker="." * (len(past) <= 40), **style)
    panel.set(ylabel="error", ylim=(0, 0.01 + 1.15 * errors[[*styles]].max(axis=None)))
    panel.set_xticks(pd.date_range(dates[0], dates[-1], 3).floor("D").unique())
    panel.xaxis.set_major_formatter(DateFormatter("%Y-%m-%d"))
    panel.yaxis.set_major_formatter(PERCENT)
    panel.grid(True, axis="y")
    legend(figure, study, styles)
    low, high = errors["balanced error"].agg(["min", "max"])
    return Drawing(
        figure,
        f"The nights of {quoted(served['name'])}",
        "The error of each night's model." + left_out(len(worst), total, "worst groups"),
        f"Over {len(past):,} nights, the balanced error lay between {low:.0%} and {high:.0%}.",
    )


def calibration(study: Results, served: ServedReport) -> Drawing | None:
    if not (bins := served["calibration"]):
        return None
    given, observed = [one["predicted"] for one in bins], [one["observed"] for one in bins]
    figure, (panel,) = panels(1, 3.0)
    top = min(1.1 * max(*given, *observed, 0.01), 1.03)
    panel.plot([0, top], [0, top], "--", color=SOFT, linewidth=0.8)
    panel.plot(given, observed, "o-", color=PALETTE[0], clip_on=False)
    panel.set(xlabel="probability given", ylabel="came true", xlim=(0, top), ylim=(0, top))
    panel.xaxis.set_major_formatter(PERCENT)
    panel.yaxis.set_major_formatter(PERCENT)
    panel.grid(True)
    of = "its answer" if served["positive"] is None else quoted(served["positive"])
    worst = max(bins, key=lambda one: abs(one["predicted"] - one["observed"]))
    return Drawing(
        figure,
        f"Can the probabilities of {quoted(served['name'])} be trusted?",
        f"The probability of {of}, on {served['split']} records. On the dashed line it is exact.",
        f"Furthest from the line, a probability of {percent(worst['predicted'])} came true "
        f"{percent(worst['observed'])} of the time.",
    )
