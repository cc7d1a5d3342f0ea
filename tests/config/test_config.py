import pytest

from evenslice.config.loading import load_settings, validate
from evenslice.errors import EvensliceError


def config(arm, **study):
    study = {"dataset": "d", "arms": {"a": arm}} | study
    return {"datasets": {"d": {"table": "t.csv", "label": "y"}}, "studies": {"s": study}}


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ({"shards": 0}, r"arms\.a\.shards"),
        ({"methods": ["focl"]}, 'Did you mean "focal"'),
        ({"methods": [{"focal": {"gama": 2}}]}, 'Did you mean "gamma"'),
        ({"methods": ["ros", "costs"]}, "both rebalance the classes"),
        ({"methods": ["tab", "jtt"]}, "Keep one"),
        ({"methods": ["masktune"]}, "needs images"),
        ({"methods": ["group-dro"]}, "group-dro needs the dataset to name its groups"),
        ({"shards": 2, "undersample": {"fraction": 0.5}}, "alternative to sharding"),
        ({"slices": 2, "placement": "later-slices"}, "needs a likelihood"),
        ({"model": "cnn"}, "is for images"),
        ({"grid": {"shards": [1]}}, 'cannot search "shards"'),
        ({"placement": "nowhere:place"}, 'no module "nowhere"'),
        ({"shards": 1_000, "slices": 1_000}, "the limit is 100,000"),
    ],
)
def test_what_makes_no_sense_is_refused(arm, message):
    with pytest.raises(EvensliceError, match=message):
        validate(config(arm))


def test_sweeps_have_stable_names():
    arm = {"sweep": {"shards": [5, 10], "methods": [["costs", "focal"]]}}
    studies = validate(config(arm, sweep={"imbalance": [[10], [100]]})).studies
    assert list(studies) == ["s-imbalance-10", "s-imbalance-100"]
    arms = studies["s-imbalance-100"].arms
    assert list(arms) == ["a-methods-costs+focal-shards-5", "a-methods-costs+focal-shards-10"]
    assert [arm.shards for arm in arms.values()] == [5, 10]


def test_broken_yaml_is_named_by_its_line(tmp_path):
    (tmp_path / "c.yaml").write_text("seed: 0\ndatasets:\n\td: {}\n")
    with pytest.raises(EvensliceError, match="line 3: not valid YAML"):
        load_settings([tmp_path / "c.yaml"])
