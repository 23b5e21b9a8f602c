import pytest
import torch

from eegloom import EegloomError
from eegloom.training.settings import TrainingSettings
from eegloom.training.stepper import Stepper
from tests.training.toy import Toy


def stepped(batches, **settings):
    """The gradients that the optimizer was given, and the stepper afterwards."""
    stepper = Stepper(
        task := Toy(noisy=False),
        TrainingSettings(precision="float32", **settings),
        torch.device("cpu"),
    )
    gradients = []
    stepper.optimizer.register_step_pre_hook(
        lambda *_: gradients.extend(p.grad.flatten() for p in task.parameters() if p.requires_grad)
    )
    stepper.step(batches, 0, 1)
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
    assert stepper.figures()["gradient_norm"] == pytest.approx(free.norm().item())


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
