"""Each method against values worked out by hand."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from evenslice.config.methods import with_defaults
from evenslice.learners.neural.clustering import small_clusters
from evenslice.learners.neural.methods.base import create_methods
from evenslice.learners.neural.methods.crop_flip import CropFlip
from evenslice.learners.neural.methods.lff import generalised_cross_entropy
from evenslice.learners.neural.methods.masktune import mask, saliency
from evenslice.learners.neural.methods.rotation import rotate
from evenslice.learners.neural.networks.network import Network
from evenslice.learners.neural.recipe import Architecture, Layout, Optimization, Recipe, Setup
from evenslice.learners.neural.schedules import SCHEDULES
from evenslice.learners.neural.snapshots import doubling_steps, epoch_ends
from evenslice.learners.neural.stage import Batch, History, Stage

# Sixteen of the first class, one of the second, none of the third.
LABELS = torch.tensor([0] * 16 + [1])
ROWS = torch.arange(17)


def started(name, groups=None, history=None, **settings):
    recipe = Recipe(
        Layout("features", [2]),
        ["a", "b", "c"],
        Architecture("mlp"),
        Optimization(),
        Setup(),
        [],
        1,
        0,
        True,
    )
    groups = torch.zeros_like(LABELS) if groups is None else groups
    stage = Stage(recipe, torch.ones(17, 2), LABELS, ROWS, groups, history)
    stage.counts = torch.tensor([16, 1, 0])
    (method,) = create_methods(list(with_defaults({name: settings}).items())).values()
    networks = nn.ModuleDict({key: Network(recipe) for key in ("model", *method.extra_networks)})
    method.start(stage, networks)
    return method, stage, networks


def batch(*rows):
    return Batch(torch.tensor(rows), torch.ones(len(rows), 2), LABELS[list(rows)])


def losses(method, logits, rows):
    logits = method.logits(logits, rows)
    return method.losses(F.cross_entropy(logits, rows.labels, reduction="none"), logits, rows)


def near(values):
    return pytest.approx(values, rel=1e-4, abs=1e-6)


def test_ros_fills_present_classes_up_to_the_largest():
    method, stage, _ = started("ros")
    drawn = method.resample(ROWS, stage)
    assert LABELS[drawn].bincount(minlength=3).tolist() == [16, 16, 0]
    assert set(drawn.tolist()) == set(range(17))


def test_costs_are_the_root_of_the_mean_count_over_the_count():
    assert started("costs")[0].costs.tolist() == near([(8.5 / 16) ** 0.5, 8.5**0.5, 0])
    found = losses(started("costs")[0], torch.zeros(1, 3), batch(16))
    assert found.item() == near(8.5**0.5 * math.log(3))


def test_focal_discounts_by_doubt_and_has_a_finite_gradient_at_certainty():
    assert losses(started("focal")[0], torch.zeros(1, 3), batch(0)).item() == near(
        2 / 3 * math.log(3)
    )
    certain = torch.tensor([[200.0, 0, 0]], requires_grad=True)
    losses(started("focal", gamma=0.5)[0], certain, batch(0)).backward()
    assert certain.grad.isfinite().all()


def test_ldam_subtracts_scaled_margins_from_cosines():
    method, _, networks = started("ldam")
    assert method.logits(torch.zeros(2, 3), batch(0, 16)).tolist() == [[-7.5, 0, 0], [0, -15, 0]]
    network = networks["model"]
    network.body[1][0].weight.data = torch.tensor([[2.0, 0], [0, 5], [3, 4]])
    method.adapt(network)
    assert network(torch.tensor([[3.0, 4]]))[0].tolist() == near([18, 24, 30])


def test_logit_adjustment_adds_the_log_prior():
    adjusted = started("logit-adjustment")[0].logits(torch.zeros(1, 3), batch(0))
    assert adjusted[0].tolist() == near([math.log(16 / 17), math.log(1 / 17), 0])


def test_logit_adjustment_by_group_uses_the_group_s_own_prior():
    method = started("logit-adjustment", groups=(ROWS >= 15).long(), by_group=True)[0]
    priors = method.logits(torch.zeros(2, 3), batch(0, 16)).exp()[:, :2].flatten()
    assert priors.tolist() == near(
        [(15 + 16 / 17) / 16, 1 / 17 / 16, (1 + 16 / 17) / 3, (1 + 1 / 17) / 3]
    )


def test_label_smoothing_spreads_a_tenth_over_all_classes():
    logits = torch.tensor([[0.5, 0.25, 0.25]]).log()
    expected = 0.9 * math.log(2) + 0.1 * (math.log(2) + 2 * math.log(4)) / 3
    assert losses(started("label-smoothing")[0], logits, batch(0)).item() == near(expected)


def test_rotation_turns_each_image_by_a_fresh_angle():
    image = torch.arange(9.0).view(1, 1, 3, 3)
    assert rotate(image, torch.tensor([90.0])).flatten().round().tolist() == [
        2,
        5,
        8,
        1,
        4,
        7,
        0,
        3,
        6,
    ]
    turned = started("rotation")[0].augment(image.expand(2, 1, 3, 3), None)
    assert not torch.equal(turned[0], turned[1])


def test_tab_fills_the_small_cluster_up_to_the_large():
    curves = torch.zeros(17, 3)
    curves[[4, 9]] = 5.0
    method, stage, _ = started("tab", history=History(curves, curves > 0))
    counts = method.resample(ROWS, stage).bincount()
    assert counts[[4, 9]].sum() == 14 and counts.sum() == 29


@pytest.mark.parametrize(("lead", "fitted"), [(0.0, 0), (math.log(6), 0.5), (50.0, 1)])
def test_tab_s_margin_grows_as_the_batch_is_fitted(lead, fitted):
    curves = torch.zeros(17, 3)
    curves[[4, 9]] = 5.0
    method, stage, _ = started("tab", history=History(curves, curves > 0))
    method.resample(ROWS, stage)
    rows = batch(4, 0, 16)  # of the small cluster, of the large one, and of an undivided class
    logits = lead * F.one_hot(rows.labels, 3)
    margin = fitted * math.log(14 / 2)
    moved = (method.logits(logits, rows) - logits).flatten().tolist()
    assert moved == pytest.approx([-margin, 0, 0, margin, 0, 0, 0, 0, 0], abs=1e-4)


def test_losses_are_taken_at_doubling_steps_or_at_epoch_ends():
    assert doubling_steps(1500) == [12, 24, 47, 94, 188, 375, 750, 1500]
    assert doubling_steps(7) == [7]
    assert epoch_ends(1500, 4) == [375, 750, 1125, 1500]
    assert epoch_ends(7, 0.3) == [7]


def test_a_class_with_one_distinct_history_is_left_alone():
    assert not small_clusters(np.ones((6, 3)), np.array([0, 0, 0, 0, 0, 1])).any()


def test_jtt_repeats_what_the_helper_last_got_wrong():
    wrong = torch.stack([ROWS == 2, ROWS == 3], 1)
    method, stage, _ = started("jtt", history=History(wrong.float(), wrong), upweight=20)
    assert method.resample(ROWS, stage).bincount().tolist() == [1, 1, 1, 20] + [1] * 13


def test_group_dro_balances_batches_and_moves_weight_to_the_worst():
    method, stage, _ = started("group-dro", step_size=0.5)
    assert LABELS[method.reorder(ROWS[:16], stage)].bincount().tolist() == [8, 8]
    found = method.losses(torch.tensor([1.0, 3.0, 4.0]), None, batch(0, 1, 16))
    worst = 1 / (1 + math.exp(-1))
    assert found.mean().item() == near((1 - worst) * 2 + worst * 4)


def test_lff_weighs_by_relative_difficulty():
    assert generalised_cross_entropy(torch.tensor(math.log(4)), 0.5).item() == near(1)
    method, _, networks = started("lff")
    for parameter in networks["biased"].parameters():
        parameter.data.zero_()
    found = method.losses(torch.tensor([1.0, 4.0]), None, batch(0, 1))
    biased = (1 - (1 / 3) ** 0.7) / 0.7
    assert found.tolist() == near([1 / (1 + 1 / 4) * 1 + biased, 1 / (1 + 1) * 4 + biased])


def test_masktune_hides_the_pixel_that_the_model_looks_at():
    network = nn.Sequential(nn.Identity(), nn.Flatten(), nn.Linear(16, 2, bias=False))
    nn.init.ones_(network[2].weight)
    image = torch.full((1, 1, 4, 4), 0.1)
    image[0, 0, 1, 2] = 1
    heat = saliency(network, image, torch.tensor([0]))
    assert heat.flatten().tolist() == near(image.flatten().tolist())
    assert (mask(image, heat, 2) == 0).flatten().nonzero().tolist() == [[6]]


def test_a_cosine_schedule_is_half_a_wave():
    factors = [SCHEDULES["cosine"](done) for done in (0, 1 / 3, 1 / 2, 1)]
    assert factors == pytest.approx([1, 0.75, 0.5, 0])


@pytest.mark.parametrize(("flip", "kinds"), [(True, 18), (False, 9)])
def test_crop_flip_gives_every_shift_and_mirror_image_and_nothing_else(flip, kinds):
    torch.manual_seed(0)
    image = torch.arange(1.0, 41).view(2, 4, 5)
    padded = torch.nn.functional.pad(image, [1] * 4)
    crops = [padded[:, top : top + 4, left : left + 5] for top in range(3) for left in range(3)]
    crops += [crop.flip(2) for crop in crops]
    found = CropFlip(1, flip).augment(image.expand(500, -1, -1, -1), None)
    assert torch.equal(found.unique(dim=0), torch.stack(crops[:kinds]).unique(dim=0))
