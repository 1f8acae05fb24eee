"""Gradients are those of the loss, and two real workers compute those of one process."""

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch.func import functional_call

from tw_model import ResNetTW
from tw_model.network.architecture import Architecture
from tw_model.network.blocks import Network
from tw_model.network.velocity import Field, advance
from tw_model.recipe import Recipe
from tw_model.training.examples import Examples
from tw_model.training.loop import default_steps
from tw_model.training.objectives import Classification, Paper, Timing
from tw_model.training.step import loss_and_gradient
from tw_model.training.teacher import Targets
from tw_model.training.templates import Templates
from tw_model.warps import from_slopes

SHAPE = Architecture.for_series(n_channels=2, length=24, free_ends=False)
# The first worker has more series, the second has none of class 2, and one is unlabelled.
CLASSES = torch.tensor([0, 2, 1, 2, -1, 0, 1, 1])
SHARES = slice(0, 5), slice(5, 8)


def problem(name, rows=slice(None)):
    """The same network, objective and global batch in every process; or some rows of the batch."""
    torch.manual_seed(0)
    network = Network(SHAPE).double()
    torch.nn.init.normal_(network.embedding.kernel, std=0.3)
    templates = Templates(SHAPE, torch.randn(3, 2, 24), frozen=False).double()
    whole = Examples(
        torch.randn(3, 8, 2, 24, dtype=torch.float64),
        (torch.rand(3, 8, 2, 24) > 0.1).double(),
        torch.stack([CLASSES if name == "classify" else CLASSES.abs(), *[CLASSES.abs()] * 2]),
        from_slopes(torch.rand(3, 8, SHAPE.cells, dtype=torch.float64) + 0.5),
    )
    if name == "paper":
        batch = whole.take(0)._replace(classes=CLASSES).take(rows)
        return network, Paper(templates, 1e5, 0.1), batch
    targets = Targets(whole.take(2), templates.values, whole.warps[0, :3])
    objective = {"default": Timing, "classify": Classification}[name](templates, targets, Recipe())
    if name == "classify":
        objective.pace.fill_(1)
    return network, objective, Examples(*(part[:, rows].flatten(0, 1) for part in whole))


def step(name, rows=slice(None)):
    network, objective, batch = problem(name, rows)
    return *loss_and_gradient(network, objective, batch), objective.templates.values


def worker(rank, folder):
    dist.init_process_group(
        "gloo", store=dist.FileStore(f"{folder}/store", 2), rank=rank, world_size=2
    )
    names = "paper", "default", "classify"
    torch.save({name: step(name, SHARES[rank]) for name in names}, f"{folder}/{rank}")
    # As if the machines rounded differently, and far worse.
    X = np.random.default_rng(0).normal(size=(20, 24)).cumsum(1) + rank * np.arange(24)
    ResNetTW(steps=5, device="cpu", random_state=None).fit(X).save(f"{folder}/model-{rank}")
    with pytest.raises(ValueError, match="nothing to train on"):
        ResNetTW(device="cpu").fit(np.ones((4, 9)))
    dist.destroy_process_group()


def test_two_workers_give_the_loss_gradient_and_templates_of_one(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(worker, (str(tmp_path),), nprocs=2)
    for rank in range(2):
        for name, results in torch.load(tmp_path / str(rank)).items():
            torch.testing.assert_close(results, step(name), rtol=1e-9, atol=1e-10)
    first, second = (ResNetTW.load(tmp_path / f"model-{rank}").aligner_ for rank in range(2))
    torch.testing.assert_close(
        *(one.network.state_dict() for one in (first, second)), rtol=0, atol=0
    )


def test_the_papers_loss_is_the_sum_of_class_variances_and_the_prior():
    network, objective, batch = problem("paper")
    batch = batch._replace(observed=torch.ones_like(batch.series), classes=CLASSES.abs())
    flow = network(batch.series)
    aligned, _ = objective.templates.warp(batch.series, batch.observed, flow.warps[-1])
    variances = sum(aligned[batch.classes == k].var(0, correction=0).sum() for k in range(3))
    apart = torch.arange(8.0)[:, None] - torch.arange(8.0)
    covariance = 1e5 * ((-((apart.double() / 8) ** 2) / 0.02).exp() + 1e-4 * torch.eye(8))
    slopes = 40 * torch.cat([field.steepness for field in flow.fields])
    prior = (slopes.T * torch.linalg.solve(covariance, slopes.T)).sum() / 8
    torch.testing.assert_close(objective(batch, flow), variances + prior)


def test_the_papers_loss_passes_gradcheck_although_its_means_are_detached():
    network, objective, batch = problem("paper")
    batch = batch._replace(observed=torch.ones_like(batch.series))
    # Where a later block looks is detached by design, so check the last block's weights.
    weights = {name: w for name, w in network.named_parameters() if name.startswith("blocks.2")}

    def loss(*values):
        flow = functional_call(network, dict(zip(weights, values, strict=True)), batch.series)
        return objective(batch._replace(classes=CLASSES.abs()), flow)

    assert torch.autograd.gradcheck(loss, tuple(weights.values()), fast_mode=True)


@pytest.mark.parametrize("free_ends", [False, True])
def test_the_flow_of_all_blocks_passes_gradcheck(free_ends):
    def final_warp(*outputs):
        motion = None
        for output in outputs:
            motion = advance(motion, Field.from_output(output, cells=6))
        return motion.warp()

    torch.manual_seed(0)
    outputs = torch.randn(3, 2, 6 + 2 * free_ends, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(final_warp, outputs.unbind())


@pytest.mark.parametrize(
    ("workers", "n_marked", "steps"), [(1, 0, 2000), (2, 0, 1000), (8, 0, 1000), (1, 5, 4000)]
)
def test_workers_shorten_a_default_run_and_marks_lengthen_it(monkeypatch, workers, n_marked, steps):
    monkeypatch.setattr("tw_model.training.parallel.n_workers", lambda: workers)
    assert default_steps(Recipe(), 5000, n_marked, classifier=False) == steps
