"""The order of a night. `run`, `forget`, `Project` and plain `snakemake` all go through it.

A *request* asks that some people be forgotten. An *export* is one state of a dataset's source.
Its records are stored here once it is accepted. A *plan* names every file that should exist for
some records and settings.

    step     what it does                               if it fails
    -------  -----------------------------------------  ------------------------------------------
    start    lock the folder, enter new requests in     With a broken config, the next two steps
             the journal, and check the config          use each model's last valid settings.
    erase    drop the people from the stored records,   A study that cannot be planned loses all
             plan again, and remove every file that     of its files.
             no plan names any more
    rebuild  retrain the served models that were        That model stays in service, and its
             made from them, publish those, and write   request stays open. The others go on, and
             the receipts                               `build` tries it once more.
    fetch    read the tables and queries of requests;   One that is broken or hangs is an error.
             erase and rebuild as each one answers      The others' requests do not wait for it.
    read     store the new export's records             A missing or cut source is held back.
    try      train the served models on them, and       A clearly worse model holds the export
             compare those with the ones in service     back.
    decide   accept the export, or record that it is    If a job of `read` or `try` died, nothing
             held back; then erase again, since rows    is known of the export. It is dropped, and
             that have left it are a request too        the next night reads it again.
    build    publish the served models, build the       What depends on a failed job stays due.
             studies, and write any receipts left
    finish   look at the journal and the disk           The exit status is 1 if the config is
                                                        broken, an export was not accepted, a file
                                                        is still due, or a request is still open.

So by the time that a bad export is read, the records are erased, the served models are replaced and
the receipts are written. The rest of the night then uses the last accepted export. Three kinds of
request get their receipt only in `build`:

- one with an id that no stored record has, since the new export may have it;
- one for people of whom no model is served, since their studies are retrained first;
- one whose stored records are lost or too few to rebuild from, since that needs the source.

No step keeps a note of how far it came. If the whole night is killed, the next one finds in the
journal which requests are open, and on the disk which files are missing, and does those.
"""

from evenslice.night import building, erasing, exports, finishing
from evenslice.night.fetching import RequestSources
from evenslice.night.finishing import Outcome
from evenslice.night.options import Config, Options
from evenslice.night.start import Scheduler, start


def run_night(config: Config, options: Options, scheduler: Scheduler) -> Outcome:
    """The steps hand their jobs to Snakemake through `scheduler`, and wait for them."""
    with start(config, options, scheduler) as night:
        context = night.context

        # On a night without requests, nothing is planned until the export has been decided on.
        plans = None
        if erasing.is_due(night):
            plans = erasing.erase(night, context)
            building.rebuild(night, plans)

        request_sources = RequestSources(night)
        for _ in request_sources.arrivals():
            plans = erasing.erase(night, context)
            building.rebuild(night, plans)
        if night.history.failure:  # with no journal to write to, only the erasure is safe
            raise night.history.failure

        verdicts = exports.read(night, context)
        verdicts = exports.try_models(night, context, verdicts)
        context = exports.decide(night, context, verdicts)
        if verdicts or not plans:  # there are no verdicts if no source has changed
            plans = erasing.erase(night, context)

        # Another config's served model may hold a forgotten record, and have no stored records left
        # to be rebuilt from. Its source is then read, tried and decided on too.
        for other in plans.lacking_records:
            theirs = exports.try_models(night, other, exports.read(night, other))
            exports.decide(night, other, theirs)
            plans = erasing.erase(night, context)

        building.build(night, plans)
        return finishing.finish(night, context, verdicts, plans, request_sources.unread)
