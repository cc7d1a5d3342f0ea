"""The parts of a study's page, in order. Each figure and table is registered under one."""

from enum import StrEnum

from evenslice.reporting.results import Results


class Topic(StrEnum):
    SERVED = "In service"
    FIRST = "The arms at a glance"
    TRACE = "What the deletion leaves behind"
    SWEEP = "Across the sweep"
    MISTAKES = "The served model in detail"
    ADVICE = "Behind the advice"
    PENALTY = "What sharding loses"
    CLASSES = "Errors by class"
    GROUPS = "Groups and fairness"
    METHODS = "How the arms train"
    COSTS = "What deletions cost"
    REHEARSAL = "Rehearsed deletions"


def placed(study: Results, topic: Topic) -> tuple[Results, Topic] | None:
    """For a figure or a table of this topic: the results to make it from, and its part of the page.

    An audit leads with the trace, and shows errors after the deletion, since its arms are often
    one model before it. What helps to choose an arm to serve is left out if there is no choice.
    """
    if not (study.is_audit and study.rehearsed):
        return study, topic
    if topic in {Topic.SWEEP, Topic.CLASSES, Topic.GROUPS}:
        return study.rehearsed, topic
    if topic in {Topic.FIRST, Topic.ADVICE, Topic.PENALTY, Topic.COSTS} and not study.shows_advice:
        return None
    return study, {Topic.TRACE: Topic.FIRST, Topic.FIRST: Topic.ADVICE}.get(topic, topic)
