"""The jobs that erase and that issue receipts."""

from pathlib import Path

from evenslice.errors import listing
from evenslice.forgetting import departures, erasure, receipts
from evenslice.forgetting.deletions import Ledger, source_of
from evenslice.jobs.blueprint import Blueprint
from evenslice.jobs.context import Context
from evenslice.jobs.plan import Plan, dataset_of
from evenslice.store import files, paths, seals, tables


def named_keys(blueprint: Blueprint, plan: Plan) -> set[str]:
    return {paths.key_in(path) for path in [*blueprint.needs, *plan.tasks]}


def keys_in_any_plan() -> set[str]:
    keys: set[str] = set()
    for survey in Path().glob(paths.survey("*")):
        run = Context(paths.key_in(survey), "")
        keys |= named_keys(
            run.blueprint, Plan.read(run.plan) if Path(run.plan).exists() else Plan({})
        )
    return keys


def former_names(blueprint: Blueprint, name: str) -> list[str]:
    """Names under which an earlier config read the same source."""
    datasets = blueprint.survey.settings.datasets
    unused = (other for other in erasure.datasets_on_disk() if other not in blueprint.records)
    source = source_of(datasets[name])
    return [other for other in unused if other != name and departures.was_read_from(other, source)]


def erase_stale(job: Context) -> None:
    job.clear_stamps()
    plan = Plan.read(job.plan)
    named = named_keys(job.blueprint, plan)
    for name in job.blueprint.survey.settings.datasets:
        ledger, folders = Ledger.load(name), [*former_names(job.blueprint, name), name]
        _note_departures(job.blueprint, ledger, folders)
        if ledger.requests:
            _note_erasure(ledger, plan, folders, named)
            if records := job.blueprint.records.get(name):
                _note_unmatched(ledger, records, folders)
                if vanished := departures.vanished_keys(records, folders):
                    receipts.redact(ledger, folders, vanished)
            ledger.save()
            for folder in folders:
                erasure.erase(folder, named if folder == name else (), job.run)
    job.stamp()


def _note_departures(blueprint: Blueprint, ledger: Ledger, folders: list[str]) -> None:
    """Rows that were removed from the source, or edited there, are a request too."""
    if ledger.dataset not in blueprint.records:
        return
    dataset = blueprint.survey.settings.datasets[ledger.dataset]
    # Two configs may read a built-in in two ways without any record having left it.
    compared = folders[-1:] if dataset.builtin else folders
    gone = departures.departed(blueprint.records[ledger.dataset], compared)
    noted = {entry for request in ledger.requests for entry in request["ids"]}
    gone = gone[~gone["subject"].isin(ledger.ids) & ~gone["id"].isin(noted)]
    if len(gone):
        ledger.open_request("source changed", sorted(gone["id"]))


def _note_erasure(ledger: Ledger, plan: Plan, folders: list[str], named: set[str]) -> None:
    """Saved before anything goes, and added to if the work was interrupted."""
    notes = ledger.erasure or {
        "errors": receipts.current_errors(ledger.dataset),
        "checkpoints": {},
        "to_rebuild": [],
    }
    for folder in folders:
        for path in erasure.stale_files(folder, named if folder == ledger.dataset else ()):
            if path.suffix == ".safetensors" and seals.has_sealed_size(str(path)):
                notes["checkpoints"][str(path)] = seals.read_seal(str(path))["sha256"]
    missing = [path for path in plan.outstanding() if dataset_of(path) == ledger.dataset]
    notes["to_rebuild"] = sorted({*notes["to_rebuild"], *missing})
    ledger.erasure = notes


def _note_unmatched(ledger: Ledger, records: str, folders: list[str]) -> None:
    """An id that no record has, or had, may be mistyped."""
    listed = sorted(ledger.ids)
    absent = {listed[at] for at in tables.read_description(records)["unmatched"]}
    absent -= departures.ever_held(absent, folders) if absent else set()
    for request in ledger.requests:
        request.setdefault("unmatched", [entry for entry in request["ids"] if entry in absent])


def issue_receipts(job: Context) -> None:
    job.clear_stamps()
    training = Plan.read(job.plan).of_kind("checkpoints")
    notice = ""
    for name in job.blueprint.survey.settings.datasets:
        ledger = Ledger.load(name)
        if not ledger.requests:
            continue
        rebuilt = [
            {
                "path": path,
                "sha256": seals.read_seal(path)["sha256"] if training[path].kept else None,
                "samples": training[path].samples,
            }
            for path in ledger.erasure["to_rebuild"]
            if path in training
        ]
        full = sum(task.samples for path, task in training.items() if dataset_of(path) == name)
        work = sum(checkpoint["samples"] for checkpoint in rebuilt) / max(full, 1)
        lines = [
            f"Checkpoints of {name} erased: {len(ledger.erasure['checkpoints']):,}; "
            f"rebuilt: {len(rebuilt):,}, which is {work:.1%} of the training of all arms together."
        ]
        if not rebuilt and not ledger.erasure["checkpoints"]:
            lines.append("No stored checkpoint had been trained on these records.")
        if any(request["cause"] == "deletion list" for request in ledger.requests):
            source = job.blueprint.survey.settings.datasets[name].source
            lines.append(
                f"evenslice never edits your source: remove the records from {source}, and from "
                "any copy of it or of this folder, yourself."
            )
        if unmatched := [e for request in ledger.requests for e in request.get("unmatched", [])]:
            lines.append(
                f"Warning: no record matches {listing(unmatched)}, so nothing was erased for that. "
                "It stays barred. If you expected a match, check the spelling and leading zeros."
            )
        lines += [f"Receipt: {path}" for path in receipts.issue_receipts(ledger, rebuilt, full)]
        notice += "\n" + "\n".join(lines) + "\n"
        files.write_bytes(paths.NOTICE, notice.encode())
    job.stamp()
