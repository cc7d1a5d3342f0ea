"""Figures of a model in service."""

import pandas as pd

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

MOST_GROUPS = 3


def nights(study: Results, served: ServedReport) -> Drawing | None:
    """The nights are drawn at equal steps and not by date, because a day may have several."""
    if len(past := [night for night in served.get("nights", []) if "rows" in night]) < 2:
        return None
    measures = pd.DataFrame(past)[["auc", "recall", "precision", "rows"]].astype(float)
    groups = pd.DataFrame([night["group_aucs"] for night in past], measures.index)
    worst = groups.mean().sort_values(kind="stable").index[:MOST_GROUPS]
    of_aucs = {"all records": Style(color=INK, linewidth=2)} | {
        key: Style(color=PALETTE[2 + at], linestyle=DASHES[1 + at]) for at, key in enumerate(worst)
    }
    of_rates = {"recall": Style(color=PALETTE[0]), "precision": Style(color=PALETTE[1])}
    lines = groups.assign(**{"all records": measures["auc"]}).join(measures)

    figure, (aucs, rates, rows) = panels(3, 1.35, sharex=True, height_ratios=[3, 3, 1.5])
    for panel, styles in (aucs, of_aucs), (rates, of_rates), (rows, {"rows": Style(color=SOFT)}):
        for key, style in styles.items():
            panel.plot(lines[key], marker="." if len(past) <= 40 else "", clip_on=False, **style)
        panel.grid(True, axis="y")
    # So that the blur alone does not fill the panel.
    low, high = aucs.get_ylim()
    aucs.set(ylabel="AUC", ylim=(min(low, high - 0.1), min(high, 1)))
    rates.set(ylabel="share", ylim=(0, 1))
    rates.yaxis.set_major_formatter(PERCENT)
    rows.set(ylabel="rows", ylim=(0, 1.15 * measures["rows"].max()))
    rows.yaxis.set_major_formatter("{x:,.0f}")
    ticks = sorted({0, len(past) // 2, len(past) - 1})
    rows.set_xticks(ticks, [f"{past[at]['date']}\n{past[at]['version'][:8]}" for at in ticks])
    legend(figure, study, of_aucs | of_rates)
    low, high = measures["auc"].agg(["min", "max"])
    summary = f"The recall, the precision and the rows of {len(past):,} nights."
    if high > 0:
        summary = f"Over {len(past):,} nights, the AUC lay between {low:.2f} and {high:.2f}."
    for rate, last in measures[list(of_rates)].iloc[-1].dropna().items():
        summary += f" The last {rate} was {last:.1%}."
    return Drawing(
        figure,
        f"The nights of {quoted(served['name'])}",
        "Each night's model, on its validation records. To hide single records, every night but "
        "the last is moved at random by about one record, so a small wobble means nothing."
        + left_out(len(worst), groups.shape[1], "worst groups"),
        summary,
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
