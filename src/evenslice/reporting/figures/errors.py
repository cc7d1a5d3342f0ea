"""Figures of errors by class."""

import textwrap
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from evenslice.config.sweeps import spell
from evenslice.reporting.figures.rows import MOST_ROWS, Points, chart_rows, extremes, left_out
from evenslice.reporting.figures.style import (
    MARKERS,
    PALETTE,
    PAPER,
    PERCENT,
    Drawing,
    Style,
    legend,
    line_styles,
    panels,
)
from evenslice.reporting.names import WIDEST_NAME, shortened
from evenslice.reporting.numbers import Number, percent
from evenslice.reporting.results import Results
from evenslice.reporting.wording import name_of, quoted, size_terms
from evenslice.store import paths

MOST_PANELS = 6
MOST_CURVE_POINTS = 400


def by_class(study: Results) -> Drawing:
    if study.is_synthetic:
        rows = {name_of("size", key): study.errors("size", key) for key in study.keys("size")}
        figure, reading = chart_rows(study, rows, "test error", _points_by_size(study))
        more = f" Each class in each repeat is a point. {size_terms(study)}".rstrip()
    else:
        rows = {
            f"{shortened(study, key)}, n={len(study.test_records.scopes['class', key]):,}": (
                study.errors("class", key)
            )
            for key in _shown_classes(study)
        }
        figure, reading = chart_rows(study, rows, "test error")
        more = " n counts the test records."
        more += left_out(
            len(rows), len(study.keys("class")), "most common, rarest and worst classes"
        )
    caption = f"From the most common classes to the rarest. {reading}{more}"
    return Drawing(figure, "Who pays", caption, extremes(study, rows))


def _shown_classes(study: Results) -> list[str]:
    """The most common class, the rarest ones, and each arm's worst."""
    keys = study.keys("class")
    errors = pd.DataFrame([study.values("error", "class", key).mean() for key in keys], keys)
    shown = {*study.leading_keys(MOST_ROWS), *errors.dropna(axis=1).idxmax()}
    return [key for key in keys if key in shown]


def _points_by_size(study: Results) -> Points:
    errors = {label: study.values("error", "class", label) for label in study.keys("class")}
    found = {}
    for key in study.keys("size"):
        points = pd.DataFrame(
            errors[label].loc[repeat]
            for repeat, sizes in enumerate(study.summary["sizes"])
            for label in errors
            if sizes.get(label) == key
        )
        found[name_of("size", key)] = {arm: points[arm].to_numpy() for arm in study.arms}
    return found


def _draw_lines(panel: Axes, ticks: list[str], lines: list[tuple[list[Number], Style]]) -> None:
    """Each line is shifted sideways a little, so that equal errors do not hide each other."""
    step = min(0.06, 0.4 / len(lines))
    for at, (numbers, style) in enumerate(lines):
        means, lows, highs = np.array([(one.value, one.low, one.high) for one in numbers]).T
        positions = np.arange(len(ticks)) + step * (at - (len(lines) - 1) / 2)
        reach = np.nan_to_num([means - lows, highs - means])
        panel.errorbar(positions, means, reach, capsize=2, clip_on=False, **style)
    panel.set_xticks(range(len(ticks)), ticks)
    panel.yaxis.set_major_formatter(PERCENT)
    panel.set_ylabel("test error")
    panel.grid(True, axis="y")


def by_layout(study: Results) -> Drawing | None:
    """A panel for each set of sharded arms that differ only in their shards, or their slices."""
    series = []
    for part in ("shards", "slices"):
        alike: dict[str, list[str]] = {}
        for name in study.arms_of("sharded", "even"):
            if name in study.diverged:
                continue
            rest = study.arms[name]["settings"] | dict.fromkeys([part, "swept_from", "title"])
            alike.setdefault(str(sorted(rest.items())), []).append(name)
        series += [(part, names) for names in alike.values() if len(names) > 1]
    if not series:
        return None
    figure, axes = panels(len(series[:MOST_PANELS]), 2.3, sharey=True)
    rarest, phrases = study.keys(study.scope)[-1], []
    colours = zip(study.leading_keys(6), PALETTE, MARKERS, strict=False)
    styles = {key: Style(color=colour, marker=marker) for key, colour, marker in colours}
    for panel, (part, names) in zip(axes, series, strict=False):
        sizes = {
            name: study.arms[name]["shards" if part == "shards" else "slices"] for name in names
        }
        names = sorted(names, key=sizes.__getitem__)
        monolith = study.monolith_like(names[0])
        ticks = [str(sizes[name]) for name in names]
        if monolith:
            ticks.insert(0, "monolith")
        lines = []
        for key, style in styles.items():
            errors = study.errors(study.scope, key)
            lines.append(([errors[name] for name in [monolith, *names] if name], style))
        _draw_lines(panel, ticks, lines)
        panel.set(xlabel=part, title=" to ".join(shortened(study, names[at]) for at in (0, -1)))
        means = study.values("error", study.scope, rarest).mean()
        phrases += [f"{percent(means[name])} with {name}" for name in names]
    axes[0].set_ylim(0, min(axes[0].get_ylim()[1], 1.03))
    legend(figure, study, styles)
    return Drawing(
        figure,
        "More shards, more slices",
        "Test error as the layout grows, with 95% intervals."
        + left_out(len(axes), len(series), "first series of arms")
        + left_out(len(styles), len(study.keys(study.scope)), "most common and rarest classes"),
        f"The error of {name_of(study.scope, rarest)} is {', '.join(phrases)}.",
    )


def across_studies(study: Results) -> Drawing | None:
    sweep = study.sweep
    if len(sweep) < 2 or study is not sweep[0]:
        return None
    swept = [one.summary["settings"]["swept_from"]["values"] for one in sweep]
    ticks = [", ".join(map(spell, values.values())) for values in swept]
    absent = dict.fromkeys(study.arms, Number(np.nan))
    errors = [absent | one.errors(one.scope, one.keys(one.scope)[-1]) for one in sweep]
    figure, (panel,) = panels(1, 3.0)
    styles = line_styles(study)
    for style, marker in zip(styles.values(), cycle(MARKERS)):
        style["marker"] = marker
    _draw_lines(panel, ticks, [([one[arm] for one in errors], styles[arm]) for arm in styles])
    panel.set(
        xlabel=textwrap.fill(", ".join(swept[0]), WIDEST_NAME),
        ylim=(0, min(panel.get_ylim()[1], 1.03)),
    )
    panel.set_ylabel("test error of the rarest class")
    legend(figure, study, styles)
    rows = dict(zip(ticks, errors, strict=True))
    caption = "Its test error in each study of this sweep, with 95% intervals."
    return Drawing(figure, "The rarest class", caption, extremes(study, rows))


def precision_recall_curve(truth: pd.Series, scores: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The same as scikit-learn's, whose import would take a third of all the figures' time."""
    by_score = truth.groupby(scores).agg(["sum", "size"])
    hits, flagged = by_score.iloc[::-1].cumsum().iloc[::-1].to_numpy().T
    return np.append(hits / flagged, 1), np.append(hits / max(hits[0], 1), 0)


def precision_recall(study: Results) -> Drawing | None:
    if not (positive := study.summary["positive"]) or positive not in study.keys("class"):
        return None
    column = f"probability_{positive}"
    predictions = pd.read_parquet(
        study.folder / paths.result(study.name, "predictions"),
        columns=["arm", "label", column],
        filters=[("repeat", "=", 0), ("split", "=", "test"), ("selected_by", "=", "mean")],
    )
    figure, (panel,) = panels(1, 2.8)
    styles = line_styles(study)
    recalls = 1 - study.values("error", "class", positive).loc[0]
    precisions = study.values("precision", "class", positive).loc[0]
    for arm, part in predictions[~predictions["arm"].isin(study.diverged)].groupby("arm"):
        precision, recall = precision_recall_curve(part["label"] == positive, part[column])
        every = len(recall) // MOST_CURVE_POINTS + 1
        panel.plot(recall[::every], precision[::every], ds="steps-post", lw=1.2, **styles[arm])
        colour = styles[arm]["color"]
        panel.plot(recalls[arm], precisions[arm], "o", ms=9, color=colour, mec=PAPER, zorder=3)
    panel.set(xlabel="recall", ylabel="precision", ylim=(0, 1.03))
    panel.xaxis.set_major_formatter(PERCENT)
    panel.yaxis.set_major_formatter(PERCENT)
    panel.grid(True)
    legend(figure, study, styles)
    phrases = "; ".join(
        f"{arm}: {percent(recalls[arm])} at {percent(precisions[arm])}"
        for arm in recalls.dropna().index
    )
    return Drawing(
        figure,
        "Precision against recall",
        f"For {quoted(positive)}, in the first repeat. The dot is an arm's own threshold, and the "
        "line is what other thresholds would give.",
        f"Recall at each arm's own threshold, and the precision there. {phrases}.",
    )
