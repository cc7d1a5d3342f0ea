"""The step `fetch`: enter the new rows of the datasets' `requests` in the journal.

Each source is read in a process of its own, so that one that hangs holds up no other, and can be
ended.
"""

import multiprocessing
import signal
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from evenslice.config.dataset import Dataset, RequestSource
from evenslice.datasets.ids.request_rows import RequestTable
from evenslice.datasets.sources.requests import read_requests
from evenslice.errors import EvensliceError, message_of, show_failure
from evenslice.forgetting import intake
from evenslice.night.start import Night

MOST_FAULTS = 10


@dataclass
class _Reader:
    name: str
    dataset: Dataset
    timeout: int
    process: BaseProcess
    answer: Connection


class RequestSources:
    def __init__(self, night: Night) -> None:
        self.night = night
        # The datasets whose source of requests has not been taken in whole.
        self.unread: set[str] = set()

    def arrivals(self) -> Iterator[None]:
        """Yields whenever a source has brought new requests, until all have answered or failed."""
        if self.night.options.looks_at != "all":
            return
        waiting = [
            _start_reader(name, dataset, dataset.requests)
            for name, dataset in self.night.config.datasets.items()
            if dataset.requests
        ]
        self.unread = {reader.name for reader in waiting}
        try:
            while waiting:
                ready = wait([reader.answer for reader in waiting])
                new = sum(self._take_in(reader) for reader in waiting if reader.answer in ready)
                waiting = [reader for reader in waiting if reader.answer not in ready]
                if new:
                    yield
        finally:
            for reader in waiting:
                reader.process.kill()

    def _take_in(self, reader: _Reader) -> int:
        """Returns how many requests are new."""
        history, name, table, new = self.night.history, reader.name, _answer_of(reader), 0
        faults = [*table.unusable, *table.undated]
        try:
            intake.require_ids(name, reader.dataset)
            intake.check_column(history, name, reader.dataset)
            new = intake.accept_rows(history, name, intake.unseen(history, name, table.rows))
        except (EvensliceError, OSError) as error:
            faults.insert(0, message_of(error))
        if new:
            print(f"New requests for {name}: {new:,}.", flush=True)
        if len(faults) > MOST_FAULTS:
            faults[MOST_FAULTS:] = [f"And {len(faults) - MOST_FAULTS:,} more."]
        if faults:
            show_failure(EvensliceError(f"datasets.{name}.requests: " + "\n".join(faults)))
        else:
            self.unread.remove(name)
        return new


def _start_reader(name: str, dataset: Dataset, source: RequestSource) -> _Reader:
    context = multiprocessing.get_context("fork")
    answer, sending = context.Pipe(duplex=False)

    def read() -> None:
        answer.close()
        # The alarm ends it even inside a driver's own code, and even if the night has been killed.
        for number in (signal.SIGALRM, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        signal.alarm(source.timeout)
        table = read_requests(source, intake.id_column(dataset).name or "id")
        signal.alarm(0)  # the night may be busy with another source's requests
        sending.send(table)

    process = context.Process(target=read)
    process.start()
    sending.close()
    return _Reader(name, dataset, source.timeout, process, answer)


def _answer_of(reader: _Reader) -> RequestTable:
    try:
        with reader.answer:
            table: RequestTable = reader.answer.recv()
        return table
    except (EOFError, OSError):
        reader.process.join()
        if reader.process.exitcode == -signal.SIGALRM:
            cause = (
                f"it gave no answer within {reader.timeout} s. Check the source, or raise "
                "requests.timeout."
            )
        else:
            cause = f"its reader ended with the status {reader.process.exitcode}. Run again."
        return RequestTable(unusable=[cause])
    finally:
        reader.process.join()
