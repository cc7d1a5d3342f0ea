"""Converts a working folder that an earlier release wrote.

Formats 1 and 2 kept a dataset's requests in a ledger, `receipts/<dataset>/.ledger`. Ledgers and
verifications become lines of the journal, and old receipts stay as they are. Old results and
checkpoints stay until a record is deleted or their study is run again.
"""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.parquet as pq

from evenslice.config.build_targets import BuildTarget, ServedName, StudyName
from evenslice.datasets.records import storage
from evenslice.datasets.source import GROUP
from evenslice.forgetting import survivors
from evenslice.forgetting.decoder import Format3Snapshot
from evenslice.forgetting.snapshot import Provenance, Snapshot, records_name
from evenslice.journal import events, receipts
from evenslice.journal.events import IdColumn
from evenslice.journal.history import History, Request
from evenslice.plan import stored
from evenslice.plan.tasks import Plan
from evenslice.serving import folder
from evenslice.store import artifacts, checksums, files, outputs, paths, tables
from evenslice.store.keys import key_of

if TYPE_CHECKING:
    from evenslice.evaluation.summary import ArmSummary

Old = dict[str, Any]
# Format 1 wrote no checksum files, so its figures and tables are known by these names.
_FIGURES = (
    "cells error-against-cost errors fairness groups histories layout placement "
    "precision-recall requests sweep"
)
_TABLES = (
    "by-class by-class-and-group by-group clusters fairness headline multiples rehearsal "
    "request-costs selection sharing speed-ups worst-group"
)
_KINDS = ["records", "features", "members", "samples", "remainders"]


def _read(path: str | Path) -> Old:
    with suppress(files.DamagedFile):
        return files.read_json(path)
    return {}


def _ledgers() -> list[Path]:
    return sorted(Path(paths.RECEIPTS).glob("*/.ledger"))


def _old_files(dataset: str, kind: str) -> list[str]:
    pattern = rf"{artifacts.KEY}\.(parquet|sums|unchecked)"
    return artifacts.matching(f"{paths.ARTIFACTS}/{dataset}/{kind}", pattern)


def digest_of(receipt: str) -> str:
    """Hash an old receipt, without its error rates, which `redact_receipts` may shorten later."""
    return key_of(_read(receipt) | {"errors": None})


def _id_column(phrase: str | None, otherwise: IdColumn | None) -> IdColumn:
    """Parse the id column from the phrase that old formats describe it with, if there is one."""
    if not phrase:
        return otherwise or IdColumn(name=None)
    name = phrase.partition('"')[2].removesuffix('"')
    return IdColumn(name=name or None, has_ids=phrase != "no column")


def import_ledgers(history: History, configured: Mapping[str, IdColumn]) -> None:
    """Enter the old ledgers and receipts in the journal. Call it with the journal locked.

    If the journal has already begun, as when a ledger comes back from a backup, only the ids are
    taken.
    """
    if history.chain.head[0]:
        for path in _ledgers():
            if (name := path.parent.name) not in history.datasets:
                _import_ledger(history, name, _read(path), [], configured.get(name))
            _import_ids(history, name, _read(path))
        return
    old = [
        (path, one)
        for path in receipts.stored()
        if (one := _read(path)).get("format_version") in {1, 2}
    ]
    ledgers: dict[str, Old] = {Path(path).parent.name: {} for path, _ in old} | {
        p.parent.name: _read(p) for p in _ledgers()
    }
    for name, ledger in ledgers.items():
        done = [(path, one) for path, one in old if Path(path).parent.name == name]
        _import_ledger(history, name, ledger, done, configured.get(name))
    for model in folder.all_in_service():
        checksum_file = _read(f"{paths.RUN}/served/{model.name}.seal")
        # Erasure removed a model's lists of members as soon as one of them had left.
        is_clean = (
            checksum_file
            and checksum_file["facts"]["report"]["version"] == model.version
            and all(map(os.path.exists, checksum_file["holds"]))
        )
        if checksum_file:
            applied = history.applied(model.dataset) if is_clean else None
            history.record(
                events.Served(
                    name=model.name, dataset=model.dataset, version=model.version, applied=applied
                )
            )
    for name, ledger in ledgers.items():
        for request in ledger.get("requests", []):
            _import_request(history, name, request, ledger.get("erasure", {}).get("found", []))
        if ledger and (lost := set(history.barred(name, only_own=True)) - set(ledger["ids"])):
            history.record(events.Withdrawn(dataset=name, ids=sorted(lost)))
        _import_ids(history, name, ledger)


def _import_ids(history: History, name: str, ledger: Old) -> None:
    """Enter a request for the ledger's ids that no request in the journal lists."""
    known = {
        e
        for one in history.requests.all()
        if one.asked.dataset == name and one.is_listed
        for e in one.asked.ids
    }
    if rest := [one for one in ledger.get("ids", []) if one not in known]:
        history.record(events.Requested(dataset=name, ids=rest))


def _import_ledger(
    history: History,
    name: str,
    ledger: Old,
    done: list[tuple[str, Old]],
    configured: IdColumn | None,
) -> None:
    settings = ledger.get("settings", {})
    phrases = (one.get("column") for one in [ledger, *dict(done).values()])
    history.record(
        events.Declared(
            dataset=name,
            source=ledger.get("source") or name,
            column=_id_column(next(filter(None, phrases), None), configured),
            label=settings.get("label"),
            people=next(iter(ledger.get("continues", [])), None),
            deletions=settings.get("deletions") or f"deletions/{name}.txt",
        )
    )
    if ledger.get("other_people") or ledger.get("unrelated"):
        history.record(
            events.ToldApart(dataset=name, ids=ledger["other_people"], datasets=ledger["unrelated"])
        )
    applied = {}
    for path, one in sorted(done, key=lambda item: item[1]["number"]):
        line = _import_request(
            history,
            name,
            one,
            set(one["ids"]) - {*one.get("unmatched", []), *one.get("erased_earlier", [])},
        )
        history.record(
            events.Erased(requests=[line], time=one.get("files_erased", one["completed"])),
            events.Completed(
                requests=[line],
                datasets=[name],
                served=[],
                receipt=digest_of(path),
                time=one["completed"],
            ),
        )
        applied[one["number"]] = history.applied(name)
    log = Path(paths.RECEIPTS, name, "verifications.jsonl")
    for text in log.read_bytes().splitlines() if log.exists() else []:
        with suppress(ValueError, KeyError):
            entry = json.loads(text)
            fields = {key: entry.get(key) for key in ("name", "version", "result", "time")}
            history.record(
                events.Verified(
                    dataset=name,
                    applied=applied.get(
                        entry["last_request"], events.Applied(datasets=[], request="")
                    ),
                    **fields,
                )
            )


def _import_request(history: History, name: str, old: Old, found: Any) -> int:
    fields = {
        key: old[key]
        for key in ("number", "cause", "ids", "reference", "later", "subjects", "edited")
        if key in old
    }
    history.record(events.Requested(dataset=name, time=old["requested"], **fields))
    line = history.chain.head[0]
    history.record(events.Found(dataset=name, ids=sorted(set(found) & set(old["ids"]))))
    return line


def remove_ledgers(history: History) -> None:
    """Once the journal has all that they held."""
    if history.writes:
        files.remove(*_ledgers())


def _with_old_receipts(history: History) -> list[Request]:
    loose = history.requests.loose.values()  # these are never packed
    return [one for one in loose if one.completed and one.completed.receipt]


def _erased_before(history: History, dataset: str) -> list[Request]:
    """The old releases erased before they wrote a receipt."""
    return history.reaching(dataset, _with_old_receipts(history))


def is_unconverted_and_free_of(history: History, dataset: str, requests: list[Request]) -> bool:
    """For `status`, which converts nothing."""
    erased = {one.hash for one in _erased_before(history, dataset)}
    return bool(_old_files(dataset, "records")) and all(one.hash in erased for one in requests)


def with_ids_as_typed(snapshots: Iterable[Snapshot]) -> list[Snapshot]:
    """The snapshots of format 3, which spell each id as their source did.

    That release erased only the spelling that it was given, and completed a request although an id
    that looks alike was stored. So these may still hold people whose requests are completed.
    """
    return [one for one in snapshots if isinstance(one, Format3Snapshot)]


def own_code_of(arm: "ArmSummary") -> dict[str, str]:
    """By `module:name`, the hashes of the user's code. Format 1 kept only that of a model."""
    model, digest = arm["model"]["name"], arm["made_with"]["versions"]["code"][1]
    return arm.get("own_code", {model: digest} if digest else {})


def convert_artifacts(history: History) -> None:
    """Convert old records, results and served models. Call it with the folder locked.

    The old records are removed last, since they show that the conversion is unfinished. Without
    them, or on a full disk, results cannot be converted, and the collector removes them. It would
    not recognise format 1's figures and tables, so those are removed here.
    """
    with suppress(OSError):
        _move_served_by()
    datasets = [one.name for one in sorted(Path(paths.ARTIFACTS).glob("*/"))]
    old = [path for kind in _KINDS for name in datasets for path in _old_files(name, kind)]
    old += map(str, Path(paths.RUN).glob("served/*.seal"))
    if old:
        for name in datasets:
            with suppress(OSError):
                _convert_snapshots(history, name)
        with suppress(OSError):
            plans = dict([*_convert_results(history), *_convert_served()])
            stored.write_last_plans(plans | stored.last_plans())
        stamps = (path for path in Path(f"{paths.RUN}/done").rglob("*") if path.is_file())
        files.remove(*stamps, *Path(paths.RUN).glob("held-back/*.json"), f"{paths.RUN}/notice.txt")
    unconverted = {
        study
        for study, checksum_file in outputs.result_checksum_files().items()
        if not checksum_file.made_from
    }
    files.remove(*_format_1_figures_and_tables(unconverted), *reversed(old))


def _move_served_by() -> None:
    """Move the list of served models' owners, which format 3 kept under artifacts/."""
    if os.path.exists(old := f"{paths.RUN}/served-by.json"):
        if not os.path.exists(paths.SERVED_BY):
            files.copy(old, paths.SERVED_BY)
        files.remove(old)


def _convert_snapshots(history: History, name: str) -> None:
    """Keep only who was in the newest records, so that the next export can be compared with it."""
    for path in sorted(_old_files(name, "records"), key=os.path.getmtime)[-1:]:
        with suppress(files.DamagedFile), files.reading(path):
            description, declared = tables.read_description(path), history.datasets.get(name)
            columns = ["id", "subject", "id_hash", "subject_hash", "origin"]
            rows = tables.read_table(
                path, columns + _class_and_group_columns(pq.read_schema(path).names)
            )
            provenance = Provenance(
                reader_key="",
                fingerprint=description.get("fingerprint", "format 1"),
                column=_id_column(description.get("column"), declared.column if declared else None),
                barred=(0, ""),
                settings=description.get("settings") or _format_1_settings(name),
            )
            described = provenance.model_dump() | {
                "dtype": "uint8",
                "layout": {"shape": [1]},
            }
            new = records_name(name, provenance, rows["subject_hash"].to_numpy())
            storage.write_inputs(new, rows, described, lambda at: np.zeros(len(at), np.uint8))
            checksums.write(new)
            if name not in history.last_export:
                history.record(
                    events.Export(dataset=name, export=provenance.fingerprint, outcome="accepted")
                )


def _class_and_group_columns(columns: list[str]) -> list[str]:
    return [name for name in columns if name == "label" or name.startswith(GROUP)]


def _summaries() -> dict[str, Old]:
    found = {study: _read(paths.study_summary(study)) for study in outputs.result_checksum_files()}
    return {study: one for study, one in found.items() if one.get("format_version") in {1, 2}}


def _format_1_settings(dataset: str) -> Old:
    return next(
        (one["dataset_settings"] for one in _summaries().values() if one["dataset"] == dataset), {}
    )


def _format_1_figures_and_tables(studies: Collection[str]) -> list[str]:
    names: list[str] = []
    for study in (s for s in studies if _read(paths.study_summary(s)).get("format_version") == 1):
        names += (
            f"{paths.FIGURES}/{study}/{n}.{e}" for n in _FIGURES.split() for e in ("png", "pdf")
        )
        names += (
            f"{paths.TABLES}/{study}/{n}.{e}" for n in _TABLES.split() for e in ("csv", "tex")
        )
    return list(filter(os.path.isfile, names))


def _checkpoints_of(study: str) -> list[str]:
    with suppress(files.DamagedFile), files.reading(study):
        return list(tables.read_table(paths.result(study, "checkpoints"))["path"])
    return []


def _convert_results(history: History) -> Iterator[tuple[BuildTarget, str]]:
    """Give each study a plan that names its checkpoints, so that the collector keeps them."""
    summaries = {s: one for s, one in _summaries().items() if _old_files(one["dataset"], "records")}
    made_from = {study: _checkpoints_of(study) for study in summaries}
    for path, place in [
        (paths.FIGURES_CHECKSUMS, paths.FIGURES),
        (paths.REPORT_CHECKSUMS, paths.TABLES),
    ]:
        checksum_file = outputs.checksum_file_at(path) or checksums.ChecksumFile(path, {})
        if summaries and not checksum_file.made_from:
            checksum_file.checksums |= {
                n: checksums.checksum(n)
                for n in _format_1_figures_and_tables(summaries)
                if n.startswith(place)
            }
            checksum_file.made_from = [*chain(*made_from.values())]
            checksum_file.write()
    for study, checkpoints in made_from.items():
        for path in filter(os.path.exists, checkpoints):
            if not os.path.exists(paths.checksum_file(path)):
                checksums.write(path)
        dataset = summaries[study]["dataset"]
        snapshots, erased = survivors.snapshots(dataset), _erased_before(history, dataset)
        forgotten = [entry for one in erased if one.is_listed for entry in one.ids]
        if snapshots and not any(one.holds(forgotten) for one in snapshots):
            key, last = key_of(study, checkpoints), "".join(one.hash for one in erased[-1:])
            applied = events.Applied(datasets=[dataset], request=last).model_dump()
            files.write_json(paths.plan_inputs(key), {"applied": {dataset: applied}})
            Plan(made_from=set(checkpoints)).write(key)
            yield StudyName(study), key
        replace(outputs.result_checksum_files()[study], made_from=checkpoints).write()


def _convert_served() -> Iterator[tuple[BuildTarget, str]]:
    """Store the settings that each model was built with, so that any config can rebuild it."""
    contexts = sorted((p for p in artifacts.plans() if p.endswith(".json")), key=os.path.getmtime)
    for path in Path(paths.RUN).glob("served/*.seal"):
        if facts := _read(path).get("facts"):
            known = ("dataset", "settings", "hardware", "made_with", "libraries")
            fields = {key: facts[key] for key in known} | {"version": facts["report"]["version"]}
            folder.store_facts(path.stem, folder.Facts(report=None, **fields))
    for context in (one for one in map(_read, contexts) if "only_served" in one):
        served = [ServedName(name) for name in context["settings"].get("serve", {})]
        names = [build_target.stored for build_target in served]
        kept = {
            key: context[key]
            for key in ("settings", "weights", "code", "numerics", "versions", "device", "has_bf16")
        }
        plan_inputs = {
            "survey": kept | {"names": names, "schemas": {}},
            "records": {},
            "applied": {},
        }
        files.write_json(paths.plan_inputs(key := key_of(plan_inputs)), plan_inputs)
        yield from ((build_target, key) for build_target in served)


def redact_receipts(history: History, dataset: str, records: str | None) -> None:
    """Beside an id, a class or group that has left with its last record would describe it.

    Without the surviving `records`, none can be shown to remain.
    """
    old = [r.receipt_path for r in _with_old_receipts(history) if r.asked.dataset == dataset]
    present = {"all"}
    if old and records and os.path.exists(records):
        stored = storage.Stored.open(records)
        for column in _class_and_group_columns(stored.table.column_names):
            prefix = f"{column.removeprefix(GROUP)}=" if column.startswith(GROUP) else ""
            present |= {prefix + value for value in stored.frame([column])[column].unique()}
    for path in old:
        if errors := (receipt := _read(path)).get("errors"):
            kept = [one for one in errors if one["key"] in present or one["scope"] == "size"]
            if kept != errors:
                files.write_bytes(
                    path, json.dumps(receipt | {"errors": kept}, indent=1).encode() + b"\n"
                )
