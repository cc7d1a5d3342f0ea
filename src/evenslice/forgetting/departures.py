"""The second step of erasure: after planning, erase every artifact that the plan does not name.

This catches what the deletion list cannot: rows that were removed from the source or edited there,
and models that a departed record shaped only through a global statistic.

A run that plans only the served models cannot tell what the studies still need. It erases only the
files that may hold a departed record, and sets `Ledger.sweep_due` so that the next full run erases
the rest.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from evenslice.config.base import Given
from evenslice.datasets.records import storage
from evenslice.forgetting import erasure, holdings, receipts
from evenslice.forgetting.erasure import Doomed
from evenslice.forgetting.ledger import SOURCE_CHANGED, Ledger
from evenslice.forgetting.remainders import keep_remainders
from evenslice.forgetting.spelling import plain_id
from evenslice.forgetting.survivors import scope_keys
from evenslice.plan.blueprint import Blueprint
from evenslice.plan.tasks import Plan
from evenslice.serving.folder import served_from
from evenslice.store import artifacts, paths, tables
from evenslice.store.hashing import many_among, texts_among


@dataclass
class Departures:
    """How a dataset's earlier readings differ from its current one."""

    # The readings that hold a row which the source no longer does.
    outdated: list[str] = field(default_factory=list)
    # The subject of each record that is gone, by the record's id.
    gone: dict[str, str] = field(default_factory=dict)
    edited: set[str] = field(default_factory=set)
    # The classes and groups that no record has any more.
    vanished: set[tuple[str, str]] = field(default_factory=set)


def compare(current: str, folders: Collection[str]) -> Departures:
    found, now = Departures(), tables.read_description(current)
    for folder in folders:
        for path, then in holdings.readings(folder).items():
            # Two configs may read the same files in two ways without any record having left.
            if path != current and then.get("fingerprint") != now["fingerprint"]:
                _add(
                    found,
                    path,
                    current,
                    _roles(then.get("settings", now["settings"])) == _roles(now["settings"]),
                )
    return found


def _roles(settings: Given) -> list[str | None]:
    return [settings.get(role) for role in ("id", "subject", "label")]


def _add(found: Departures, earlier: str, current: str, same_roles: bool) -> None:
    origins = holdings.read_columns(earlier, ["origin"])
    if origins is not None and origins.equals(tables.read_table(current, ["origin"])):
        return  # the usual export, which differs only by the forgotten rows
    groups = [name for name in storage.groups_in(earlier) if name in storage.groups_in(current)]
    columns = ["id", "subject", "origin", "digest", "label", *groups]
    old, new = holdings.read_columns(earlier, columns), tables.read_table(current, columns)
    if old is None:
        found.outdated.append(earlier)
        return
    changed = old[~many_among(old["origin"].to_numpy(), new["origin"].to_numpy())]
    if changed.empty:
        return
    found.outdated.append(earlier)
    found.vanished |= scope_keys(changed) - scope_keys(new)
    if not same_roles:  # ids from another column say nothing about who has left
        return
    # A record counts as edited only if its stored subject, input, label or groups have changed.
    staying = new[texts_among(new["id"], changed["id"])]
    same = changed.merge(staying, on=[name for name in columns if name != "origin"])["id"]
    changed = changed[~texts_among(changed["id"], same)]
    absent = changed[~texts_among(changed["id"], staying["id"])]
    # An id that came back in another spelling has a new origin too.
    fresh = new["id"][~many_among(new["origin"].to_numpy(), old["origin"].to_numpy())]
    arrivals = set(map(plain_id, fresh[~texts_among(fresh, old["id"])])) if len(absent) else ()
    gone = absent[~absent["id"].map(plain_id).isin(arrivals)]
    found.gone |= dict(zip(gone["id"], gone["subject"], strict=True))
    found.edited |= set(changed["id"]) - set(gone["id"])


def holds_only(present: Collection[str]) -> Callable[[str], bool]:
    """Returns a function that tells whether all of a table's records are in these readings."""

    @cache
    def digests() -> np.ndarray:
        found = (holdings.read_hashes(path, ["digest"]) for path in present)
        return np.concatenate([rows["digest"] for rows in found if rows is not None])

    @cache
    def is_free(table: str) -> bool:
        if table in present:
            return True
        rows = holdings.read_columns(table, ["digest"])
        return rows is not None and bool(many_among(rows["digest"].to_numpy(), digests()).all())

    return is_free


def erase_unplanned(ledger: Ledger, blueprint: Blueprint, plan: Plan) -> None:
    name, folders = ledger.dataset, erasure.folders_of(ledger)
    current, named = blueprint.records.get(name), blueprint.keys | plan.keys
    # A dataset with the same people but another source has other rows, so it is not compared.
    same_source = list(dict.fromkeys([name, *erasure.same_source(ledger.source, folders)]))
    departures = compare(current, same_source) if current else Departures()
    present = [p for f in folders for p in holdings.readings(f) if p not in departures.outdated]
    is_present, now = holds_only(present), blueprint.survey.sources.get(name)

    def is_free(table: str) -> bool:
        is_recent = paths.kind_of(table) == "members" and holdings.fingerprint_of(table) == now
        return bool(now and is_recent) or is_present(table)

    if not (ledger.requested_ids or ledger.sweep_due):
        folders = same_source
    kept = {key for folder in folders for key in holdings.with_members(folder, named)}
    # Keep the lists of members of a model that another config serves, while they are clean.
    served = (one.seal.holds or [] for f in folders for one in served_from(f) if one.seal)
    listed = {path for holds in served for path in holds if paths.key_in(path) not in kept}
    kept |= {paths.key_in(path) for path in listed if is_free(path)}
    unplanned = [p for f in folders for p in artifacts.of_dataset(f) if paths.key_in(p) not in kept]
    only_served = blueprint.survey.only_served
    if not (ledger.requests or departures.outdated or (ledger.sweep_due and not only_served)):
        # The readings show no departure, but one of them may be lost. So ask the seals too.
        unnamed = (s for s in holdings.seals_of(name) if paths.key_in(s.path) not in kept)
        published = (s for s in erasure.unclean_outputs([name], is_free) if s.holds is not None)
        is_clean = all(holdings.is_clean(seal, is_free) for seal in unnamed) and not any(published)
        # Format 1's files have no seals, so after any deletion they cannot be shown to be clean.
        is_doubtful = ledger.receipts and set(unplanned) & {*holdings.unsealed(name)}
        if current is None or (is_clean and not is_doubtful):
            return
    if only_served:
        stale = holdings.readings(name).keys() - {current}
        unclean = {
            path
            for folder in folders
            for path in holdings.unclean_artifacts(
                folder, lambda t: paths.key_in(t) in kept or (t not in stale and is_free(t))
            )
        }
        unplanned = [path for path in unplanned if path in unclean]
    if current and (
        families := {task.family for task in plan.outstanding().values() if task.family}
    ):
        digests = cache(lambda: tables.read_table(current, ["digest"])["digest"].to_numpy())
        remainders = keep_remainders(
            name,
            unplanned,
            lambda rows: ~many_among(rows["digest"].to_numpy(), digests()),
            families,
        )
        kept = holdings.with_members(name, set(map(paths.key_in, remainders)))
        unplanned = [path for path in unplanned if paths.key_in(path) not in kept]
    doomed = Doomed(unplanned, list(erasure.unclean_outputs(folders, lambda t: t == current)))
    if current:
        _open_request(ledger, departures, current)
    if ledger.requests:
        erasure.note_erasure(ledger, doomed)
    receipts.redact(ledger, folders, departures.vanished)
    erasure.erase(ledger, folders, doomed, blueprint.key)
    if ledger.sweep_due != only_served:
        ledger.sweep_due = only_served
        ledger.save()


def _open_request(ledger: Ledger, departures: Departures, current: str) -> None:
    """Rows that were removed from the source, or edited there, are a request too."""
    earlier = [one for one in ledger.requests if one["cause"] == SOURCE_CHANGED]
    noted, listed = {entry for one in earlier for entry in one["ids"]}, set(ledger.ids)
    gone = {i: s for i, s in departures.gone.items() if i not in noted and s not in listed}
    is_noted = any(one.get("edited") == len(departures.edited) for one in earlier)
    if gone or (departures.edited and not is_noted):
        living = tables.read_table(current, ["subject"])["subject"]
        request = ledger.open_request(SOURCE_CHANGED, sorted(gone))
        request["subjects"] = sorted({*gone.values()} - {*living[living.isin(gone.values())]})
        request["edited"] = len(departures.edited)
