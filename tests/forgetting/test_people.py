"""A request is about a person, whichever dataset or config holds them."""

import json
from copy import deepcopy
from pathlib import Path

import pytest
from project import Project
from two_configs import claims, second_config


def fresh(folder, config, name, table):
    other = Project(folder / "fresh")
    other.config = config
    table.to_csv(other.folder / name, index=False)
    return other.save().build("serve").served_bytes("risk2")


@pytest.mark.parametrize("how", ["forget", pytest.param("removed", marks=pytest.mark.slow)])
def test_another_config_s_model_of_the_same_file_is_rebuilt(served, tmp_path_factory, how):
    config = second_config("q", {"table": "./patients.csv", "id": "id"})
    served.cli("run", "serve", "--configfile", "b.yaml")
    record = served.trained_record()
    survivors = served.table[served.table["id"] != record["id"]]
    if how == "forget":
        assert served.ask("forget", "patients", record["id"])["datasets"] == ["patients", "q"]
    else:
        served.write_table(survivors).cli("run", "serve")
    assert not served.traces_of(record)
    assert served.served_bytes("risk2") == fresh(
        tmp_path_factory.mktemp("f"), config, "patients.csv", survivors
    )
    assert [model["name"] for model in served.receipts()[0]["served"]] == ["risk", "risk2", "tr"]


@pytest.mark.slow
def test_a_model_under_an_old_name_is_rebuilt_too(served):
    entry, before = served.trained_id(), deepcopy(served.config)
    served.config["datasets"] = {"q": before["datasets"]["patients"]}
    served.config["studies"]["s"]["dataset"] = "q"
    served.config["serve"] = {"renamed": before["serve"]["risk"]}
    assert served.save().ask("forget", "q", entry)["finished"]
    served.config = before
    assert (
        served.served_bytes()
        == served.never_having_seen([entry]).build_once("serve").served_bytes()
    )


def test_with_people_a_request_reaches_every_dataset_of_theirs(served, tmp_path_factory):
    table, config = claims(served, people="patients")
    answer = served.ask("forget", "patients", "r0007")
    assert answer["finished"] and answer["elsewhere"] == [] and answer["stderr"] == ""
    assert served.files_holding(b"cr0014") == {"claims.csv"}
    expected = fresh(
        tmp_path_factory.mktemp("f"), config, "claims.csv", table.query("member != 'r0007'")
    )
    assert served.served_bytes("risk2") == expected
    status = served.ask("status", "claims", "r0007", "--configfile", "b.yaml")
    assert (status["state"], status["datasets"], len(status["served"])) == (
        "erased",
        ["claims", "patients"],
        3,
    )


@pytest.mark.slow
def test_without_people_every_way_of_asking_names_the_other_dataset(served):
    _, config = claims(served)
    for command in (
        ["forget", "patients", "r0007", "--dry-run"],
        ["forget", "patients", "r0007", "--later"],
        ["forget", "patients", "r0007"],
        ["status", "patients"],
        ["status", "patients", "r0007"],
        ["confirm", "patients", "r0007"],
    ):
        answer = served.ask(*command)
        assert [(one["dataset"], one["ids"]) for one in answer["elsewhere"]] == [
            ("claims", ["r0007"])
        ]
        assert answer["stderr"].count('"claims" still holds "r0007"') == 1
    assert '"claims" still holds "r0008"' in served.list_ids("r0008").cli("run", "serve")

    # Saying so later reaches the requests that were finished before.
    before = served.served_bytes("risk2")
    second_config("claims", config["datasets"]["claims"] | {"people": "patients"})
    assert served.ask("status", "claims", "r0007", "--configfile", "b.yaml")["state"] == "open"
    served.cli("run", "serve", "--configfile", "b.yaml")
    assert served.ask("status", "patients", "r0007")["state"] == "erased"
    assert served.served_bytes("risk2") != before and served.files_holding(b"cr0014") == {
        "claims.csv"
    }


def test_datasets_of_other_people_are_not_mentioned(served):
    claims(served, people="policyholders")
    served.config["datasets"]["patients"]["people"] = "inpatients"
    answer = served.save().ask("forget", "patients", "r0007", "--later")
    assert answer["elsewhere"] == [] and answer["stderr"] == ""


def config_that_serves_risk_too(project, **changes):
    config = deepcopy(project.config)
    config["serve"] = {"risk": config["serve"]["risk"] | changes}
    Path("b.yaml").write_text(json.dumps(config))


def test_another_config_cannot_replace_a_served_model_but_its_run_still_erases(served):
    entry = served.trained_id()
    config_that_serves_risk_too(served, target={"recall": 0.5})
    for command in (["clean"], ["run", "serve"]):
        output = served.cli(*command, "--configfile", "b.yaml", status=1)
        assert "served/risk is the model of config.yaml" in output
        served.list_ids(entry)
    assert served.receipts()[0]["ids"] == [entry]
    assert (
        served.served_bytes()
        == served.never_having_seen([entry]).build_once("serve").served_bytes()
    )


@pytest.mark.slow
def test_a_served_name_can_be_shared_by_equal_settings_and_handed_over(served):
    before = served.served_bytes()
    config_that_serves_risk_too(served)
    served.cli("run", "serve", "--configfile", "b.yaml")
    config_that_serves_risk_too(served, target={"recall": 0.5})
    served.cli("run", "serve", "--configfile", "b.yaml", status=1)
    assert served.served_bytes() == before
    ours = served.config["serve"].pop("risk")
    served.save().cli("run", "serve", "--configfile", "b.yaml")
    assert served.served_bytes() != before
    assert "is the model of b.yaml" in served.serve(**ours).cli("run", "serve", status=1)
