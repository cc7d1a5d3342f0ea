"""The one step loop: continue a shard's model over one stage."""

import gc
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from evenslice.config.code import is_reference
from evenslice.errors import EvensliceError
from evenslice.learners.neural import checkpoint
from evenslice.learners.neural.methods.base import Method, create_methods
from evenslice.learners.neural.networks.network import Network
from evenslice.learners.neural.recipe import Optimization, steps_for
from evenslice.learners.neural.runtime import autocast
from evenslice.learners.neural.schedules import SCHEDULES
from evenslice.learners.neural.scoring import logits_of
from evenslice.learners.neural.stage import Batch, History, Stage
from evenslice.store.keys import seed_of


@dataclass
class Outcome:
    tensors: dict[str, Tensor]
    history: History | None
    # The loss of each step's batch.
    curve: Tensor


def train_stage(
    stage: Stage,
    previous: dict[str, Tensor] | None = None,
    *,
    snapshots: Collection[int] = (),
    weights: str | None = None,
) -> Outcome:
    """Train from `previous`, or from scratch. Taking `snapshots` of losses changes no weight."""
    recipe, device = stage.recipe, stage.device
    methods = create_methods(recipe.methods)
    networks = _create_networks(stage, methods, previous, weights).to(device)
    optimizer = _create_optimizer(networks, recipe.optimization)
    if previous is not None:
        checkpoint.restore(previous, networks, optimizer, methods)

    torch.manual_seed(seed_of(recipe.seed, "steps"))
    order = draw_rows(stage, methods)
    for method in methods.values():
        method.start(stage, networks)
    model = cast(Network, networks["model"])
    networks.train()
    if recipe.setup.cuda_graphs:
        with autocast(recipe.setup):
            _capture_graphs(model, model.prepare(stage.inputs_of(order[0])))

    losses, wrong = [], []
    curve, schedule = torch.empty(len(order), device=device), recipe.optimization.schedule
    for step, rows in enumerate(order):
        factor = SCHEDULES[schedule](step / len(order))
        optimizer.param_groups[0]["lr"] = recipe.optimization.learning_rate * factor
        batch = Batch(rows, model.prepare(stage.inputs_of(rows)), stage.labels[rows])
        optimizer.zero_grad()
        loss = _batch_losses(stage, model, batch, list(methods.values())).mean()
        loss.backward()
        curve[step] = loss.detach()
        optimizer.step()
        if step + 1 in snapshots:
            logits = logits_of(model, stage.inputs, recipe.setup)
            losses.append(F.cross_entropy(logits, stage.labels, reduction="none"))
            wrong.append(logits.argmax(1) != stage.labels)
            model.train()

    history = History(torch.stack(losses, 1), torch.stack(wrong, 1)) if snapshots else None
    return Outcome(checkpoint.collect(networks, optimizer, methods, recipe.final), history, curve)


def _capture_graphs(model: Network, inputs: Tensor) -> None:
    """Capture CUDA graphs, and undo what torch's trial runs did to batch-norm statistics."""
    gc.collect()  # an earlier model's graphs, if collected during the capture, would fail it
    before = [buffer.clone() for buffer in model.buffers()]
    torch.cuda.make_graphed_callables(model, (inputs,))
    for buffer, values in zip(model.buffers(), before, strict=True):
        buffer.copy_(values)  # in place, because the graphs hold its address


def _batch_losses(stage: Stage, model: Network, batch: Batch, methods: list[Method]) -> Tensor:
    for method in methods:
        batch.inputs = method.augment(batch.inputs, batch)
    with autocast(stage.recipe.setup):
        logits = model(batch.inputs).float()
    for method in methods:
        logits = method.logits(logits, batch)
    losses = F.cross_entropy(logits, batch.labels, reduction="none")
    for method in methods:
        losses = method.losses(losses, logits, batch)
    return losses


def _create_networks(
    stage: Stage,
    methods: dict[str, Method],
    previous: dict[str, Tensor] | None,
    weights: str | None,
) -> nn.ModuleDict:
    torch.manual_seed(seed_of(stage.recipe.seed, "initialisation"))
    names = ["model", *(name for method in methods.values() for name in method.extra_networks)]
    networks = nn.ModuleDict()
    for name in names:
        network = Network(stage.recipe, weights if previous is None else None)
        for method in methods.values():
            method.adapt(network)
        if previous is None:
            network.encoder.fit(stage.inputs)
        networks[name] = network
    return networks


def _create_optimizer(networks: nn.Module, settings: Optimization) -> torch.optim.Optimizer:
    parameters = [parameter for parameter in networks.parameters() if parameter.requires_grad]
    rate, decay = settings.learning_rate, settings.weight_decay
    if settings.optimizer == "sgd":
        return torch.optim.SGD(parameters, rate, momentum=0.9, weight_decay=decay)
    return torch.optim.AdamW(parameters, rate, weight_decay=decay, fused=True)


def draw_rows(stage: Stage, methods: dict[str, Method]) -> Tensor:
    """Cut one shuffle after another into full batches, so no batch is ever short.

    A user's own resampling changes the number of steps, so the stage's recipe is updated here.
    """
    pool = torch.arange(len(stage.labels))
    growth = 1.0
    for name, method in methods.items():
        before, pool = len(pool), method.resample(pool, stage)
        if not len(pool):
            raise EvensliceError(f"methods: {name}'s resample must return at least one row.")
        if is_reference(name):
            growth *= len(pool) / before
    if (budget := stage.recipe.budget) is not None:
        steps = steps_for(budget * growth, stage.recipe.optimization.batch_size)
        stage.recipe = replace(stage.recipe, steps=steps, budget=None)
    labels = stage.labels.cpu()[pool]
    stage.counts = torch.bincount(labels, minlength=stage.classes).to(stage.device)
    samples = stage.recipe.steps * stage.recipe.optimization.batch_size
    generator = stage.generator("order")
    shuffles = [
        torch.randperm(len(pool), generator=generator) for _ in range(0, samples, len(pool))
    ]
    order = pool[torch.cat(shuffles)[:samples]]
    for method in methods.values():
        order = method.reorder(order, stage)
    return order.view(stage.recipe.steps, -1).to(stage.device)
