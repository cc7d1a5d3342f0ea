"""`evenslice accept-journal`: go on from a journal whose faults cannot be mended."""

from evenslice.config.loading import valid_datasets
from evenslice.forgetting.faults import faults
from evenslice.journal.events import FaultsAccepted
from evenslice.journal.signing import Key
from evenslice.night.folder import take_folder


def accept_journal(configfile: str) -> int:
    """`status` goes on showing the faults, but they no longer fail it or `verify`."""
    Key.configured()
    history = take_folder(valid_datasets([configfile]))
    with history.locked():
        if found := faults(history):
            history.record(FaultsAccepted(faults=found))
    if history.failure:
        raise history.failure
    print(*found, f"Faults entered in the journal: {len(found):,}.", sep="\n")
    return 0
