"""Random histories of a folder with two configs. EVENSLICE_HISTORIES sets how many are tried.

After each step, whatever `status` claims is checked against the bytes on the disk. After each
round, what was built equals a first run's, and no departed record is left in any file.
"""

import json
import random
import shutil
import struct
from pathlib import Path

import pandas as pd
import pytest
from mishaps import SEEDS
from project import Project, patients, unpacked

from evenslice.config.loading import valid_datasets
from evenslice.forgetting.intake import open_history
from evenslice.forgetting.status import id_status

pytestmark = pytest.mark.slow
ROUNDS = 3
TREES = {"model": {"name": "trees", "rounds": 3}}
NETWORK = {"slices": 2, "model": {"hidden": [4], "buckets": 16}, "training": {"epochs": 1}}
TABLE = {"label": "stroke", "id": "id", "validation": 0.4}
# `again` reads the patients' file under another name. `visits` has rows of the same people.
CONFIGS = {
    "a.yaml": {
        "datasets": {"patients": TABLE | {"table": "patients.csv"}},
        "studies": {
            "s": {"dataset": "patients", "arms": {"net": NETWORK, "tally": {"model": "tally"}}}
        },
        "serve": {"tally": {"study": "s", "arm": "tally"}},
    },
    "b.yaml": {
        "datasets": {
            "again": TABLE | {"table": "patients.csv", "validation": 0.3},
            "visits": TABLE | {"table": "visits.csv", "subject": "patient", "people": "patients"},
        },
        "studies": {
            "t": {"dataset": "again", "arms": {"trees": TREES}},
            "u": {"dataset": "visits", "arms": {"trees": TREES | {"shards": 2}}},
        },
        "serve": {
            "again": {"study": "t", "arm": "trees"},
            "visits": {"study": "u", "arm": "trees"},
        },
    },
}
FILES = {"patients": "patients.csv", "again": "patients.csv", "visits": "visits.csv"}


def canary(row):
    return struct.pack("d", row["weight"])


class History:
    def __init__(self, project, seed, scratch):
        self.project, self.random, self.scratch = project, random.Random(seed), scratch
        # Unevenly spaced, so that no quantile between two weights equals a third.
        weights = [round(50 + n * 0.137 + self.random.random() / 10, 9) for n in range(400)]
        rows = patients(400, seed).assign(weight=weights)
        self.spare = [row for _, row in rows[300:].iterrows()]
        visits = rows[150:300].assign(patient=[f"r{n // 2:04d}" for n in range(150)])
        self.tables = {"patients.csv": rows[:150], "visits.csv": visits}
        # The listed people by dataset; the rows that left the patients' file, or were edited there.
        self.listed, self.removed, self.edited = {name: [] for name in FILES}, [], []
        # By the bytes of a checkpoint or a served model: the weights of the rows that it is from.
        self.made_from = {}
        for name, config in CONFIGS.items():
            Path(name).write_text(json.dumps(config))
        self.export()
        self.finish()
        for folder in ("artifacts", "results", "receipts", "served"):
            shutil.copytree(folder, self.scratch / "backup" / folder)

    def export(self):
        for name, table in self.tables.items():
            table.to_csv(name, index=False)

    @property
    def barred(self):
        return [entry for ids in self.listed.values() for entry in ids]

    def is_of(self, file, people):
        return self.tables[file].get("patient", self.tables[file]["id"]).isin(people)

    def rows_of(self, person):
        return [
            row
            for file, table in self.tables.items()
            for _, row in table[self.is_of(file, [person])].iterrows()
        ]

    def someone(self):
        table = self.tables["patients.csv"][:75]
        return self.random.choice(
            [row for _, row in table.iterrows() if row["id"] not in self.barred]
        )

    def command(self, dataset, *arguments):
        return *arguments, "--configfile", "a.yaml" if dataset == "patients" else "b.yaml"

    def append(self):
        self.tables["patients.csv"] = pd.concat(
            [self.tables["patients.csv"], pd.DataFrame([self.spare.pop()])]
        )

    def edit(self):
        table, row = self.tables["patients.csv"], self.someone()
        weights = table["weight"].mask(table["id"] == row["id"], self.spare.pop()["weight"])
        self.tables["patients.csv"] = table.assign(weight=weights)
        self.edited.append(row)

    def remove(self):
        table, row = self.tables["patients.csv"], self.someone()
        self.tables["patients.csv"] = table[table["id"] != row["id"]]
        self.removed.append(row)

    def request(self, *options):
        name, person = self.random.choice(list(FILES)), self.someone()["id"]
        self.listed[name].append(person)
        return self.command(name, "forget", name, person, *options)

    def forget(self):
        self.project.cli(*self.request(), status=None)

    def forget_later(self):
        self.project.cli(*self.request("--later"))

    def list_by_hand(self):
        self.request()
        self.write_lists()

    def write_lists(self):
        Path("deletions").mkdir(exist_ok=True)
        for name, ids in self.listed.items():
            Path(f"deletions/{name}.txt").write_text("".join(f"{entry}\n" for entry in ids))

    def withdraw(self):
        if names := [name for name, ids in self.listed.items() if ids]:
            self.listed[name := self.random.choice(names)].pop()
            self.write_lists()
            self.project.cli(*self.command(name, "accept-list", name))

    def damage(self):
        stored = [
            p for top in ("artifacts", "results", "served") for p in sorted(Path(top).rglob("*.*"))
        ]
        stored = [p for p in stored if p.is_file() and p.stat().st_size and p.suffix != ".txt"]
        for path in self.random.sample(stored, 3):
            content = bytearray(path.read_bytes())
            content[len(content) // 3] ^= 0xFF
            path.write_bytes(content[: self.random.choice([len(content), len(content) // 2])])

    def restore(self):
        folder = self.random.choice(["artifacts", "results", "receipts", "served"])
        # A shell's `*` leaves out hidden files, such as a checksum file.
        print(folder, skipped := self.random.choice([(), [".*"]]))
        backup, ignore = self.scratch / "backup" / folder, shutil.ignore_patterns(*skipped)
        shutil.copytree(backup, folder, ignore=ignore, dirs_exist_ok=True)

    def kill(self):
        is_request, name = self.random.random() < 0.5, self.random.choice(list(FILES))
        command = self.request() if is_request else self.command(name, "run", "serve", "evaluate")
        self.project.kill_at(self.random.randrange(1, 70), *command)
        self.write_lists()

    def play_a_round(self):
        events = [self.append, self.edit, self.remove, self.list_by_hand, self.damage, self.restore]
        events += [
            self.forget,
            self.forget_later,
            self.withdraw,
            self.kill,
            self.restore,
            self.forget,
        ]
        for event in self.random.sample(events, 4):
            print(event.__name__)
            event()
            self.export()
            try:
                self.check_claims()
            except AssertionError:
                self.first_run()  # it may give the suspected bytes without the forgotten
                self.check_claims()
        self.finish()

    def check_claims(self):
        """Returns the people whom `status` calls erased."""
        history, erased = open_history(valid_datasets(["a.yaml"])), set()
        stored = [
            p
            for top in ("artifacts", "results", "served")
            for p in Path(top).rglob("*")
            if p.is_file()
        ]
        contents = {path: unpacked(path) for path in stored}
        departed = {row["id"]: [row] for row in self.removed} | {
            one: self.rows_of(one) for one in self.barred
        }
        for person, rows in departed.items():
            status, weights = (
                id_status(history, "patients", person),
                {row["weight"] for row in rows},
            )
            holders = [
                path
                for path, content in contents.items()
                if any(canary(row) in content for row in rows)
                or weights & self.made_from.get(content, set())
            ]
            if person in self.barred:
                assert status.state != "not requested"
                for model in (model for model in status.served if not model.holds_forgotten):
                    assert Path(f"served/{model.name}/model.safetensors") not in holders, person
            if status.state in {"erased", "verified", "barred"}:
                assert holders == [], (person, status)
                erased.add(person)
        return erased

    def finish(self):
        configs, fresh = self.random.sample(list(CONFIGS), 2), self.first_run()
        # The first may have to wait until the source's owner has accepted its new export.
        for config in [*configs, configs[0]]:
            print(self.project.cli("run", "serve", "evaluate", "--configfile", config, status=None))
            self.check_claims()
        assert open_history({}).open_requests() == []
        assert self.check_claims() >= set(self.barred)
        expected = fresh.checkpoint_bytes()
        stored = self.project.checkpoint_bytes()
        assert expected.items() <= stored.items()
        for name in fresh.config["serve"]:
            assert fresh.served_bytes(name) == self.project.served_bytes(name)
        for study in fresh.config["studies"]:
            assert fresh.result("predictions", study).equals(
                self.project.result("predictions", study)
            )
        departed = [
            *self.removed,
            *self.edited,
            *(row for one in self.barred for row in self.rows_of(one)),
        ]
        for row in departed:
            assert self.project.files_holding(canary(row)) == set(), row["id"]
            assert not any(
                row["weight"] in self.made_from.get(content, ()) for content in stored.values()
            )

    def first_run(self):
        fresh = Project(self.scratch / f"first-{self.random.random()}")
        fresh.config = {
            key: CONFIGS["a.yaml"][key] | CONFIGS["b.yaml"][key] for key in CONFIGS["a.yaml"]
        }
        survivors = {
            file: table[~self.is_of(file, self.barred)] for file, table in self.tables.items()
        }
        for file, table in survivors.items():
            table.to_csv(fresh.folder / file, index=False)
        fresh.save().build("results")
        for study, settings in fresh.config["studies"].items():
            places = fresh.result("assignments", study).merge(survivors[FILES[settings["dataset"]]])
            for one in fresh.result("checkpoints", study).itertuples():
                rows = places.query(
                    "arm == @one.arm and shard == @one.shard and slice <= @one.slice"
                )
                self.note((fresh.folder / one.path).read_bytes(), rows)
            for name, served in fresh.config["serve"].items():
                if served["study"] == study:
                    rows = places[places["arm"] == served["arm"]]
                    self.note(fresh.served_bytes(name)["model.safetensors"], rows)
        return fresh

    def note(self, content, rows):
        """Small trees can come out the same from other rows, and then hold only those in common."""
        weights = set(rows["weight"])
        self.made_from[content] = self.made_from.get(content, weights) & weights


@pytest.mark.parametrize("seed", SEEDS)
def test_any_history_ends_as_a_first_run_would(project, tmp_path_factory, seed):
    history = History(project, seed, tmp_path_factory.mktemp("scratch"))
    for _ in range(ROUNDS):
        history.play_a_round()
