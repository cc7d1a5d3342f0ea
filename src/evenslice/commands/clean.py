"""`evenslice clean`: free what none of the given configs needs. It works on a full disk."""

import os
from contextlib import suppress

from rich.filesize import decimal

from evenslice.config.loading import load_settings, read_layers, valid_datasets
from evenslice.errors import EvensliceError
from evenslice.forgetting.collector import Collector
from evenslice.runner import served_names
from evenslice.runner.admission import erase_without_a_run, survey_of, take_folder


def clean(configfiles: list[str]) -> int:
    datasets = {name: one for file in configfiles for name, one in valid_datasets([file]).items()}
    try:
        configs = [load_settings([file]) for file in configfiles]
        for file, settings in zip(configfiles, configs, strict=True):
            served_names.claim(settings, read_layers([file]), writes=False)
        surveys = [survey_of(settings, list(settings.all_studies)) for settings in configs]
    except EvensliceError:
        erase_without_a_run(datasets)
        raise
    names = {name for survey in surveys for name in survey.names}
    collector = Collector(take_folder(datasets), surveys, writes=True, only=names)
    freed = 0
    for path in collector.garbage.paths:
        with suppress(FileNotFoundError):
            freed += os.path.getsize(path)
    collector.collect()
    print(f"Freed {decimal(freed)}.")
    return 0
