"""Fills a working folder's journal as years of service would, without running their nights."""

from unittest.mock import patch

from evenslice.datasets.ids.lists import add_ids
from evenslice.forgetting import closing, intake
from evenslice.journal.events import Erased, Export, Found, Requested, Served
from evenslice.serving.folder import in_service

REQUESTS_A_NIGHT = 1_000


@patch("os.fsync", lambda descriptor: None)  # or each receipt would wait for the disk
def put_on_record(dataset, served_name, ids):
    """A completed request, with its receipt, for each of these ids, which no record may have."""
    history, version = intake.open_history({}, writes=True), in_service(served_name).version
    export = history.accepted[dataset][-1]
    add_ids(f"deletions/{dataset}.txt", ids)
    for start in range(0, len(ids), REQUESTS_A_NIGHT):
        tonight = ids[start : start + REQUESTS_A_NIGHT]
        with history.locked():
            for one in tonight:
                history.record(Requested(dataset=dataset, ids=[one], reference="T", later=True))
            applied = history.applied(dataset)
            history.record(
                Export(dataset=dataset, export=export, outcome="accepted"),
                Found(dataset=dataset, ids=tonight),
                Erased(requests=[one.asked.line for one in history.open_requests()]),
                Served(name=served_name, dataset=dataset, version=version, applied=applied),
            )
        closing.close_requests(history, [])
