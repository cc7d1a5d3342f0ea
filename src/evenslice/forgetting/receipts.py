"""Receipts: what a request erased and rebuilt, what that cost, and what it did to the errors."""

from pathlib import Path
from typing import Any

import pandas as pd

from evenslice.forgetting.deletions import Ledger, now
from evenslice.forgetting.erasure import studies_on
from evenslice.store import files, paths, tables

_ERROR_KEY = ["study", "arm", "scope", "key"]


def current_errors(dataset: str) -> list[dict[str, Any]]:
    """Test error by class and group, averaged over the repeats."""
    errors = []
    for study in studies_on(dataset):
        if Path(paths.result(study, "metrics")).exists():
            metrics = tables.read_table(paths.result(study, "metrics")).assign(study=study)
            chosen = metrics.query(
                "metric == 'error' and split == 'test' and selected_by == 'mean'"
            )
            errors += chosen.groupby(_ERROR_KEY, as_index=False)["value"].mean().to_dict("records")
    return errors


def error_changes(
    before: list[dict[str, Any]], after: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    old, new = (
        pd.DataFrame(errors, columns=[*_ERROR_KEY, "value"]).rename(columns={"value": name})
        for name, errors in [("before", before), ("after", after)]
    )
    both = old.astype({"before": float}).merge(new.astype({"after": float}), "outer", _ERROR_KEY)
    both["change"] = both["after"] - both["before"]
    return list(both.astype(object).where(both.notna(), None).to_dict("records"))


def issue_receipts(ledger: Ledger, rebuilt: list[dict[str, Any]], full_samples: int) -> list[Path]:
    """Requests that were worked off together share their figures."""
    samples = sum(checkpoint["samples"] for checkpoint in rebuilt)
    shared = {
        "dataset": ledger.dataset,
        "completed": now(),
        "handled_together": [request["number"] for request in ledger.requests],
        "erased": [{"path": p, "sha256": h} for p, h in ledger.erasure["checkpoints"].items()],
        "rebuilt": rebuilt,
        "work": {
            "samples": samples,
            "full_retrain_samples": full_samples,
            "share": samples / full_samples if full_samples else 0.0,
        },
        "errors": error_changes(ledger.erasure["errors"], current_errors(ledger.dataset)),
    }
    written = []
    for request in ledger.requests:
        stamp = request["requested"][:19].replace(":", "")
        written.append(
            Path(paths.RECEIPTS, ledger.dataset, f"{stamp}-{request['number']:04d}.json")
        )
        files.write_json(written[-1], request | shared)
    ledger.requests, ledger.erasure = [], {}
    ledger.save()
    return written


def redact(ledger: Ledger, folders: list[str], vanished: set[tuple[str, str]]) -> None:
    """A class or group that left with a subject would, beside their id, say what they were."""

    def without(errors: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [entry for entry in errors if (entry["scope"], entry["key"]) not in vanished]

    ledger.erasure["errors"] = without(ledger.erasure["errors"])
    for path in (path for name in folders for path in Path(paths.RECEIPTS, name).glob("*.json")):
        receipt = files.read_json(path)
        if (errors := without(receipt["errors"])) != receipt["errors"]:
            files.write_json(path, receipt | {"errors": errors})
