"""The order of a night. `run`, `forget`, `Project` and plain `snakemake` all go through it.

    step     what it does                               if it fails
    -------  -----------------------------------------  ------------------------------------------
    start    lock the folder, take in the requests,     With a broken config the night goes on,
             and check the config                       from each model's last valid settings.
    erase    drop the forgotten from the stored         What cannot be planned again is erased
             records, and remove every file that no     whole.
             plan names any more
    rebuild  train the served models that held them,    That model stays in service, and the
             publish those, and write the receipts      request stays open. The others go on.
    fetch    read the tables and queries of requests;   One that is broken or hangs is an error.
             erase and rebuild as each one answers      The others' requests do not wait for it.
    read     store the source's new parts               A source that is missing or cut is held
                                                        back. A job that dies gives no verdict.
    try      train the served models on the new         A clearly worse model holds the export
             export, and compare them with today's      back. A job that dies gives no verdict.
    decide   accept the export, or hold it back; then   Without a verdict, the export is dropped,
             erase what no plan names any more          and the next night reads it again.
    build    publish the served models, build the       What depends on the failed job stays due.
             studies, and write the last receipts
    finish   judge the night by the journal and the
             disk

So a request, once it is known, never waits for a source or for the gate: by the time that a bad
export is read, the records are erased and the receipt is written. After a bad export, or one
without a verdict, the rest of the night uses the last accepted one.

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
        survey = night.survey

        plans = None
        if erasing.is_due(night):
            plans = erasing.erase(night, survey)
            building.rebuild(night, plans)

        request_sources = RequestSources(night)
        for _ in request_sources.arrivals():
            plans = erasing.erase(night, survey)
            building.rebuild(night, plans)
        if night.history.failure:  # with no journal to write to, only the erasure is safe
            raise night.history.failure

        verdicts = exports.read(night, survey)
        verdicts = exports.try_models(night, survey, verdicts)
        survey = exports.decide(night, survey, verdicts)
        if verdicts or not plans:
            plans = erasing.erase(night, survey)

        # Another config's served model may hold a forgotten record, and have no stored records left
        # to be rebuilt from. Its source then takes the same three steps.
        for other in plans.lacking_records:
            theirs = exports.try_models(night, other, exports.read(night, other))
            exports.decide(night, other, theirs)
            plans = erasing.erase(night, survey)

        building.build(night, plans)
        return finishing.finish(night, survey, verdicts, plans, request_sources.unread)
