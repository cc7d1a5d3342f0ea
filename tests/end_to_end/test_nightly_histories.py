"""Random nights of a sampled model on a table in parts. EVENSLICE_HISTORIES sets how many runs.

After each night the served model is that of a first run on the last good export's survivors, and
nothing is left of a forgotten row or of an export that was held back. That holds whatever a second
config, the clock, a job of the gate or the served folder has done meanwhile.
"""

import json
import random
import shutil
import struct
from pathlib import Path

import pandas as pd
import pytest
from mishaps import KILLED_IN, SEEDS, date_every_file
from project import Project, patients
from warehouse import serving_a_sample, without

pytestmark = pytest.mark.slow
NIGHTS = 3
ROLES = {"validation": 0.3}


class Nights:
    def __init__(self, project, seed, scratch):
        self.project, self.random, self.scratch = project, random.Random(seed), scratch
        weights = [round(50 + n * 0.137 + self.random.random() / 10, 9) for n in range(1500)]
        self.spare = patients(1500, seed).assign(weight=weights)
        self.parts = {f"day={n}/part.parquet": self.take(250) for n in range(4)}
        self.barred, self.departed = [], []
        self.export(self.parts)
        serving_a_sample(project, {"table": "parts"}, dataset=ROLES | {"ignore": ["day"]})
        project.build("serve")
        self.accepted = self.table
        shutil.copytree("artifacts", scratch / "backup")

    def take(self, count):
        rows, self.spare = self.spare[:count], self.spare[count:]
        return rows

    @property
    def table(self):
        return pd.concat(self.parts.values())

    def export(self, parts):
        shutil.rmtree("parts", ignore_errors=True)
        for name, rows in parts.items():
            Path("parts", name).parent.mkdir(parents=True, exist_ok=True)
            rows.to_parquet(Path("parts", name), index=False)

    def new_part(self):
        self.parts[f"day={len(self.spare)}/part.parquet"] = self.take(40)

    def compact(self):
        first, second = self.random.sample(sorted(self.parts), 2)
        self.parts[first] = pd.concat([self.parts[first], self.parts.pop(second)])

    def edit_and_remove(self):
        rows = self.parts[name := self.random.choice(sorted(self.parts))].copy()
        self.departed += rows["weight"][:2].tolist()
        rows.iloc[1, rows.columns.get_loc("weight")] = self.take(1)["weight"].item()
        self.parts[name] = rows[1:]

    def request(self):
        ids = without(self.accepted, self.barred)["id"].tolist()
        self.barred += (asked := self.random.sample(ids, self.random.choice([1, 30])))
        self.project.list_ids(*asked)

    def restore(self):
        shutil.copytree(self.scratch / "backup", "artifacts", dirs_exist_ok=True)

    def study(self):
        self.export(self.parts)
        self.run_a_good_export("evaluate", "serve")
        self.accepted = self.table

    def run_a_good_export(self, *targets):
        """Trees on so few records are now and then clearly worse by the luck of their sample."""
        if error := self.project.ask("run", *targets, status=None)["error"]:
            assert "clearly worse" in error
            self.project.cli("run", *targets, "--allow-worse")

    def second_config(self):
        config = self.project.config | {"seed": self.random.randrange(2)}
        config["serve"] = {"trial": config["serve"]["risk"]}
        Path("trial.yaml").write_text(json.dumps(config))
        before = self.project.journal("export")
        self.project.cli("run", "serve", "--configfile", "trial.yaml", status=None)
        accepted = {line["export"] for line in before if line["outcome"] == "accepted"}
        assert {
            line["export"] for line in self.project.journal("export")[len(before) :]
        } <= accepted

    def moved_clock(self):
        date_every_file(self.random.choice([-3600, 3600]))

    def failed_trial(self):
        killing = KILLED_IN.format(module="exports", step="judge_export")
        self.project.cli("run", "serve", before=killing, status=None)

    def lost_served_folder(self):
        shutil.rmtree("served/risk")

    def killed_night(self):
        self.project.kill_at(self.random.randrange(1, 90), "run", "serve")

    def play_a_night(self):
        events = [self.new_part, self.compact, self.edit_and_remove, self.restore, self.study]
        for event in [*self.random.sample(events, 2), self.request]:
            print(event.__name__)
            event()
        fault, stray = self.random.choice(["none", "none", "wrong join", "cut"]), self.take(20)
        print(fault)
        parts = self.parts | ({"day=0/stray.parquet": stray} if fault != "none" else {})
        if fault == "wrong join":
            parts = {name: rows.assign(age=110 - rows["age"]) for name, rows in parts.items()}
        self.export(parts)
        if fault == "cut":
            Path("parts/day=0/zero.parquet").touch()
        mishaps = [self.second_config, self.moved_clock, self.failed_trial]
        for mishap in self.random.sample([*mishaps, self.lost_served_folder, self.killed_night], 2):
            print(mishap.__name__)
            mishap()
        if fault == "none":
            self.run_a_good_export("serve")
        else:
            assert "held back" in self.project.cli("run", "serve", status=1)
        self.accepted = self.table if fault == "none" else self.accepted
        self.check(stray)

    def check(self, stray):
        survivors = without(self.accepted, self.barred)
        fresh = Project(self.scratch / str(self.random.random())).write_table(survivors)
        serving_a_sample(fresh, {"table": "patients.csv"}, dataset=ROLES).build("results")
        assert fresh.served_bytes() == self.project.served_bytes()
        assert self.project.ask("status", "patients")["open"] == []
        stored = b"".join(p.read_bytes() for p in Path("artifacts").rglob("*") if p.is_file())
        forgotten = self.table["weight"][self.table["id"].isin(self.barred)]
        gone = {*forgotten, *stray["weight"], *self.departed} - {*survivors["weight"]}
        assert not any(struct.pack("d", weight) in stored for weight in gone)
        assert not any(entry.encode() in stored for entry in [*self.barred, *stray["id"]])


@pytest.mark.parametrize("seed", SEEDS)
def test_any_nights_end_as_a_first_run_would(project, tmp_path_factory, seed):
    nights = Nights(project, seed, tmp_path_factory.mktemp("scratch"))
    for _ in range(NIGHTS):
        nights.play_a_night()
