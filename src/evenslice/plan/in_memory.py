"""Plans without storing anything, for a dry run and for `clean` on a full disk."""

from collections.abc import Collection, Iterator, Mapping

from evenslice.datasets.records.building import build_records
from evenslice.plan.blueprint import Blueprint
from evenslice.plan.inputs import assign_all, draw_samples, load_records, open_source
from evenslice.plan.planner import StudyInputs, make_plan
from evenslice.plan.tasks import Plan
from evenslice.store import seals

Lists = Mapping[str, Collection[str]]


def plan_in_memory(blueprint: Blueprint, lists: Lists, copies: Mapping[str, str] = {}) -> Plan:
    """`lists` holds the deletion lists that the blueprint was made with.

    `copies` maps a dataset to a temporary file to use in place of its stored reading.
    """
    return make_plan(blueprint, _studies(blueprint, lists, copies))


def _studies(
    blueprint: Blueprint, lists: Lists, copies: Mapping[str, str]
) -> Iterator[StudyInputs]:
    settings = blueprint.survey.settings
    for dataset, path in blueprint.records.items():
        if dataset in copies or seals.is_intact(path, thorough=False):
            records = load_records(copies.get(dataset, path))
        else:
            source, declared = open_source(blueprint, dataset), settings.datasets[dataset]
            records, _ = build_records(source, declared, settings.seed, lists[dataset])
        for name, study in blueprint.studies.items():
            if study.dataset == dataset:
                samples = draw_samples(name, study, records, settings.seed)
                yield name, records, assign_all(name, study, settings.datasets[dataset], samples)
