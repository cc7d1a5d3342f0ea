"""The report's figures. Each function returns a `Drawing` if it suits the study."""

from collections.abc import Iterator
from functools import partial

from evenslice.reporting.figures import (
    costs,
    curves,
    errors,
    groups,
    rehearsal,
    served,
    tradeoff,
)
from evenslice.reporting.figures.rendering import Draw, render
from evenslice.reporting.pictures import Picture
from evenslice.reporting.results import Results
from evenslice.reporting.topics import Topic, placed

FIGURES: dict[str, tuple[Topic, Draw]] = {
    "error-against-time": (Topic.FIRST, tradeoff.error_against_time),
    "like-with-like": (Topic.PENALTY, tradeoff.like_with_like),
    "layout": (Topic.PENALTY, errors.by_layout),
    "curves": (Topic.METHODS, curves.training_loss),
    "errors": (Topic.CLASSES, errors.by_class),
    "precision-recall": (Topic.CLASSES, errors.precision_recall),
    "sweep": (Topic.SWEEP, errors.across_studies),
    "cells": (Topic.GROUPS, groups.by_cell),
    "groups": (Topic.GROUPS, groups.by_group),
    "fairness": (Topic.GROUPS, groups.fairness),
    "histories": (Topic.METHODS, groups.histories),
    "requests": (Topic.COSTS, costs.requests),
    "placement": (Topic.COSTS, costs.placement),
    "trace": (Topic.TRACE, rehearsal.trace_against_cost),
    "trace-by-record": (Topic.TRACE, rehearsal.record_roc),
    "series": (Topic.REHEARSAL, rehearsal.over_rounds),
}

# A figure for the page, and its PNG and PDF files by their names.
Rendered = tuple[Picture, dict[str, bytes]]


def study_figures(study: Results) -> Iterator[Rendered]:
    for name, (topic, draw) in FIGURES.items():
        if place := placed(study, topic):
            shown, part = place
            yield from render(shown, {name: (part, draw)})


def served_figures(study: Results) -> Iterator[Rendered]:
    """These are drawn with the page, so that the other figures need not wait for a served model."""
    kinds = [
        ("nights", Topic.SERVED, served.nights),
        ("calibration", Topic.MISTAKES, served.calibration),
    ]
    figures: dict[str, tuple[Topic, Draw]] = {
        f"served-{one['name']}-{kind}": (topic, partial(draw, served=one))
        for one in study.served
        for kind, topic, draw in kinds
    }
    return render(study, figures)
