"""The report's figures. Each function returns one if it suits the study."""

import io
import warnings
from collections.abc import Iterator

import matplotlib

from evenslice.reporting.figures import costs, errors, groups
from evenslice.reporting.figures.style import STYLE
from evenslice.reporting.results import Results

# `reporting/captions.py` has the words that go with each.
FIGURES = {
    "errors": errors.by_class,
    "error-against-cost": costs.error_against_cost,
    "layout": errors.by_layout,
    "sweep": errors.across_studies,
    "groups": groups.by_group,
    "cells": groups.by_cell,
    "fairness": groups.fairness,
    "precision-recall": errors.precision_recall,
    "requests": costs.requests,
    "placement": costs.placement,
    "histories": groups.histories,
}


def render_figures(study: Results) -> Iterator[tuple[str, bytes]]:
    # A label may hold letters that the font lacks; the page's tables still show them.
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):
        for name, draw in FIGURES.items():
            if figure := draw(study):
                for suffix, metadata in [("png", {}), ("pdf", {"CreationDate": None})]:
                    figure.savefig(content := io.BytesIO(), format=suffix, metadata=metadata)
                    figure.set_layout_engine("none")  # laying it out once is enough
                    yield f"{name}.{suffix}", content.getvalue()
