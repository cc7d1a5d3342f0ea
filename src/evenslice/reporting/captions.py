"""The title and caption of each figure, in the order of the page."""

_BOXES = "A box spans the middle half of the repeats, and the diamond is their mean."

CAPTIONS = {
    "errors": (
        "Who pays",
        f"Test error, from the most common classes to the rarest. {_BOXES} "
        "Where a panel has several classes, each counts as a point of its own.",
    ),
    "error-against-cost": (
        "Error against deletion cost",
        "Lower left is better. The line joins the arms that no other beats on both. "
        "Bars are 95% intervals over the repeats.",
    ),
    "layout": ("More shards, more slices", "Test error as the layout grows, with 95% intervals."),
    "sweep": ("Across the sweep", "Test error of the rarest class in each study of this sweep."),
    "groups": ("Error by group", _BOXES),
    "cells": ("Accuracy by class and group", "Darker is worse. Means over the repeats."),
    "fairness": ("Fairness", f"Unprivileged minus privileged, so 0 is parity. {_BOXES}"),
    "precision-recall": (
        "Precision against recall",
        "For the rarer class, in the first repeat. The dot is where each arm's predictions lie.",
    ),
    "requests": (
        "What requests cost",
        "Left: the speed-up over training a monolith shrinks as more requests come at once. "
        "Right: the cost of one request, by the class that it comes from.",
    ),
    "placement": ("Placement", "Mean likelihood of a request in each slice of each shard."),
    "histories": (
        "Loss histories",
        "The helper model's loss on single training records. TAB adds copies of the small cluster.",
    ),
}
