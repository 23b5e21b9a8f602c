import copy

import pytest
import torch

from eegloom import EegloomError
from eegloom.training.muon import Muon, orthogonalise
from eegloom.training.settings import TrainingSettings
from eegloom.training.stepper import Stepper
from eegloom.training.task import State
from tests.training.toy import Spy, Toy, fit, same_weights


def stepped(batches, **settings):
    """The gradients that the optimizer was given, and the stepper afterwards."""
    stepper = Stepper(
        task := Toy(noisy=False),
        TrainingSettings(precision="float32", **settings),
        torch.device("cpu"),
    )
    gradients = []
    stepper.plan.optimizers[0].register_step_pre_hook(
        lambda *_: gradients.extend(p.grad.flatten() for p in task.parameters() if p.requires_grad)
    )
    stepper.step(batches, State(1, 1))
    return torch.cat(gradients), stepper


def test_accumulated_batches_give_the_gradient_of_their_union():
    halves = [Toy().batch(0), Toy().batch(1)]
    union = {"inputs": torch.cat([half["inputs"] for half in halves])}
    torch.testing.assert_close(
        stepped(halves, clip_norm=None)[0], stepped([union], clip_norm=None)[0]
    )


def test_gradients_are_clipped_and_their_true_norm_is_logged():
    free, _ = stepped([Toy().batch(0)], clip_norm=None)
    clipped, stepper = stepped([Toy().batch(0)], clip_norm=0.1)
    assert clipped.norm().item() == pytest.approx(0.1, rel=1e-4)
    assert stepper.metrics()["gradient_norm"] == pytest.approx(free.norm().item())


def test_decay_reaches_matrices_only_and_a_frozen_part_stays():
    parts = {"first": {"frozen": True}}
    plain, decayed = (
        stepped([Toy().batch(0)], weight_decay=d, parts=parts)[1].task for d in (0, 9)
    )
    assert torch.equal(plain.last.bias, decayed.last.bias)
    assert decayed.last.weight.norm() < plain.last.weight.norm()
    assert torch.equal(decayed.first.weight, Toy().first.weight)


def test_a_misspelt_part_is_refused():
    with pytest.raises(EegloomError, match="Did you mean 'first'"):
        stepped([], parts={"frist": {}})


def test_a_part_has_its_own_optimizer_rate_and_clipping():
    parts = {"last": {"optimizer": "sgd", "rate_scale": 5, "clip_norm": 0.01}}
    plain = {"learning_rate": 0.1, "weight_decay": 0, "clip_norm": None, "schedule": "constant"}
    task, start = stepped([Toy().batch(0)], parts=parts, **plain)[1].task, Toy()
    moves = {name: p - start.state_dict()[name] for name, p in task.named_parameters()}
    last = torch.cat([moves["last.weight"].flatten(), moves["last.bias"]])
    assert last.norm().item() == pytest.approx(5 * 0.1 * 0.01, rel=1e-3)
    # Adam's first step is its rate, whatever the gradient.
    assert moves["first.weight"].abs().median().item() == pytest.approx(0.1, rel=1e-3)


@pytest.mark.parametrize(
    ("kind", "shares"),
    [
        ("constant", [1, 1, 1, 1, 1, 1]),
        ("trapezoid", [1, 1, 1, 5 / 6, 5 / 9, 5 / 18]),
        ("epoch", [1, 1, 0.5, 0.5, 0.25, 0.25]),
        ("plateau", [1, 1, 1, 0.5, 0.5, 0.5]),
    ],
)
def test_a_part_follows_its_own_schedule(tmp_path, kind, shares):
    task, losses = Toy(), iter([3, 2, 2.5, 2.1, 1, 1.5, 1])
    task.validate = lambda: ({}, torch.full((3,), next(losses)))
    settings = {"steps": 6, "steps_per_epoch": 2, "log_every": 1, "validate_every": 1}
    parts = {"last": {"schedule": kind, "rate_scale": 100}}
    fit(task, tmp_path, spy := Spy(), parts=parts, learning_rate=1e-4, warmup_share=0, **settings)
    assert [row["highest_rate"] / 1e-2 for row in spy.logged] == pytest.approx(shares)
    assert spy.logged[-1]["lowest_rate"] == pytest.approx(1e-6), "the others keep the cosine"


@pytest.mark.parametrize("frozen", [False, True])
def test_a_frozen_batch_norm_keeps_its_statistics_and_its_gain(tmp_path, frozen):
    fit(task := Toy(), tmp_path, steps=4, validate_every=2, freeze_batch_norm=frozen)
    assert same_weights(task.middle.state_dict(), Toy().middle.state_dict()) == frozen


@pytest.mark.parametrize("shape", [(8, 20), (20, 8)])
def test_muon_keeps_a_gradients_directions_and_evens_out_their_strengths(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    gradient = left * torch.logspace(3, 0.5, 8) @ right
    in_own_directions = left.T @ orthogonalise(gradient[None])[0] @ right.T
    strengths = in_own_directions.diagonal()
    torch.testing.assert_close(in_own_directions, strengths.diag(), atol=1e-3, rtol=0)
    assert 0.4 < strengths.min() <= strengths.max() < 1.6


def test_with_torchs_constants_muon_takes_the_steps_of_torchs_own(monkeypatch):
    monkeypatch.setattr("eegloom.training.muon._QUINTICS", [(3.4445, -4.775, 2.0315)] * 5)
    monkeypatch.setattr("eegloom.training.muon._UPDATE_SIZE", 0.2)
    torch.manual_seed(0)
    ours = [torch.randn(shape, requires_grad=True) for shape in [(6, 9), (6, 9), (20, 4)]]
    start, theirs = copy.deepcopy(ours), copy.deepcopy(ours)
    muon = Muon([{"params": ours, "lr": 0.01, "weight_decay": 0.1}])
    muon.found_inf = torch.zeros(())
    reference = torch.optim.Muon(theirs, 0.01, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        for weight, twin in zip(ours, theirs, strict=True):
            twin.grad = weight.grad = torch.randn_like(weight)
        muon.step()
        reference.step()
    for weight, twin, first in zip(ours, theirs, start, strict=True):
        assert (weight - twin).norm() < 0.05 * (twin - first).norm()
