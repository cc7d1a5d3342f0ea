"""The parts of a study's page, in order. Each figure and table is registered under one."""

from enum import StrEnum


class Topic(StrEnum):
    SERVED = "In service"
    FIRST = "The arms at a glance"
    MISTAKES = "The served model in detail"
    ADVICE = "Behind the advice"
    PENALTY = "What sharding loses"
    CLASSES = "Errors by class"
    GROUPS = "Groups and fairness"
    METHODS = "Model selection and TAB"
    COSTS = "What deletions cost"
    REHEARSAL = "Rehearsed deletions"
