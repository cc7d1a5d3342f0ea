"""The parts of a study's page, in order. Each figure and table is registered under one."""

from enum import StrEnum

from evenslice.reporting.results import Results


class Topic(StrEnum):
    SERVED = "In service"
    FIRST = "The arms at a glance"
    TRACE = "What the deletion leaves behind"
    SWEEP = "Across the sweep"
    MISTAKES = "The served model in detail"
    ADVICE = "How the arms were compared"
    PENALTY = "What sharding loses"
    CLASSES = "Errors by class"
    GROUPS = "Groups and fairness"
    METHODS = "How the arms train"
    COSTS = "What deletions cost"
    REHEARSAL = "Rehearsed deletions"


def placed(study: Results, topic: Topic) -> tuple[Results, Topic] | None:
    """The results to make a figure or a table of this topic from, and its part of the page.

    It is None if the page leaves that topic out.
    """
    if not (study.is_audit and study.rehearsed):
        return study, topic
    # An audit's arms are often one model before the deletion, so it shows their errors after it.
    if topic in {Topic.SWEEP, Topic.CLASSES, Topic.GROUPS}:
        return study.rehearsed, topic
    helps_to_choose = topic in {Topic.FIRST, Topic.ADVICE, Topic.PENALTY, Topic.COSTS}
    if helps_to_choose and not study.shows_advice:
        return None
    # The trace takes the first screen, and what usually stands there moves down.
    return study, {Topic.TRACE: Topic.FIRST, Topic.FIRST: Topic.ADVICE}.get(topic, topic)
