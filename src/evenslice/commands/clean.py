"""`evenslice clean`: free what none of the given configs needs. It works on a full disk."""

import os
from contextlib import suppress

from rich.filesize import decimal

from evenslice.errors import EvensliceError
from evenslice.forgetting.collector import Collector
from evenslice.forgetting.kept_plans import KeptPlans
from evenslice.journal.history import History
from evenslice.night.folder import take_folder
from evenslice.night.options import Config, Goals, Options
from evenslice.night.start import checked_context
from evenslice.store import paths


def clean(configfiles: list[str]) -> int:
    configs = [Config.read([file]) for file in configfiles]
    datasets = {name: one for config in configs for name, one in config.datasets.items()}
    try:
        contexts = [checked_context(config, Options(Goals()), History()) for config in configs]
    except EvensliceError:
        # What the config needs is not known, so only what holds a forgotten record goes.
        if paths.is_project() and (history := take_folder(datasets)).requests:
            Collector(KeptPlans(history, writes=True)).collect()
        raise
    build_targets = {build_target for context in contexts for build_target in context.build_targets}
    collector = Collector(
        KeptPlans(take_folder(datasets), contexts, writes=True, only=build_targets)
    )
    freed = 0
    for path in collector.garbage.paths:
        with suppress(FileNotFoundError):
            freed += os.path.getsize(path)
    collector.collect()
    print(f"Freed {decimal(freed)}.")
    return 0
