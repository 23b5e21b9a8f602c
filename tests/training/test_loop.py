import math
import signal
import threading

import pytest
import torch
from safetensors.torch import load_file

from eegloom import EegloomError
from eegloom.training.checkpoints import list_checkpoints
from eegloom.training.hardware import explain_out_of_memory
from eegloom.training.hooks import KeepBest
from eegloom.training.settings import TrainingSettings
from eegloom.training.task import Hook
from tests.training.toy import Spy, Toy, fit, same_weights


class StopAt(Hook):
    def __init__(self, step, crash=False):
        self.step, self.crash = step, crash

    def after_step(self, task, state):
        if state.step == self.step and self.crash:
            raise ZeroDivisionError
        state.stopped = state.step == self.step


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_it_learns_in_each_precision(tmp_path, precision):
    state = fit(Toy(noisy=False), tmp_path, steps=80, learning_rate=0.05, precision=precision)
    assert state.validation[-1]["score"] < state.validation[0]["score"] / 50
    assert (state.training[-1]["loss_scale"] > 1) == (precision == "float16")


def test_hooks_run_in_the_stated_order(tmp_path):
    fit(Toy(), tmp_path, spy := Spy(), steps=3, log_every=2, validate_every=2)
    assert [f"{kind} {step}" for kind, step in spy.calls] == [
        "validation 0",
        *("step 1", "step 2", "log 2", "validation 2"),
        *("step 3", "log 3", "validation 3"),
    ]


def test_a_hook_stops_training_and_the_last_weights_are_validated(tmp_path):
    state = fit(Toy(), tmp_path, StopAt(7), steps=100)
    assert (state.step, state.validation[-1]["step"]) == (7, 7)


def test_each_term_and_the_schedule_are_logged(tmp_path):
    settings = {"learning_rate": 0.1, "warmup_share": 0.2, "final_rate_share": 0.1}
    decay = {"weight_decay": 0.1, "final_weight_decay": 0.3}
    parts = {"first": {"rate_scale": 0.5}}
    fit(Toy(), tmp_path, spy := Spy(), steps=10, log_every=1, parts=parts, **settings, **decay)
    rates = [row["highest_rate"] for row in spy.logged]
    assert rates[:3] == pytest.approx([0.05, 0.1, 0.1])
    assert rates[2:] == sorted(rates[2:], reverse=True)
    last = spy.logged[-1]
    assert (last["highest_rate"], last["lowest_rate"]) == pytest.approx((0.01, 0.005))
    assert (spy.logged[0]["weight_decay"], last["weight_decay"]) == pytest.approx((0.1, 0.3))
    assert {"loss", "bias", "gradient_norm", "loss_scale", "windows_per_s"} <= last.keys()


@pytest.mark.parametrize(
    ("settings", "steps"),
    [({}, 10), ({"accumulate": 2}, 6), ({"steps_per_epoch": 7}, 14)],
)
def test_an_epoch_is_one_pass_unless_its_steps_are_set(tmp_path, settings, steps):
    state = fit(Toy(), tmp_path, epochs=2, **settings)
    assert (state.step, state.training[-1]["epoch"]) == (steps, 2)


@pytest.mark.parametrize(
    ("scores", "higher_is_better", "best"),
    [([0, -3, -1, math.nan], False, 1), ([math.nan, -2, 0, -1], True, 2), ([1, 1, 1, 2], False, 2)],
)
def test_the_best_weights_are_kept(tmp_path, scores, higher_is_better, best):
    task, spy = Toy(scores=scores), Spy()
    state = fit(task, tmp_path, spy, KeepBest("score", higher_is_better), steps=3, validate_every=1)
    assert state.best_step == best
    assert same_weights(task.state_dict(), spy.weights[best])


def test_validating_more_often_changes_no_weight(tmp_path):
    fit(often := Toy(), tmp_path, steps=6, validate_every=1)
    fit(seldom := Toy(), tmp_path, steps=6)
    assert same_weights(often.state_dict(), seldom.state_dict())


def test_patience_ends_a_run_that_no_longer_improves(tmp_path):
    keep = KeepBest("score", higher_is_better=False, patience=2)
    assert fit(Toy(scores=[3, 1, 2, 1, 0]), tmp_path, keep, steps=9, validate_every=1).step == 3


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_a_non_finite_loss_saves_the_model_and_the_batch_that_met(tmp_path, precision, optimizer):
    spy, settings = Spy(), {"precision": precision, "optimizer": optimizer}
    with pytest.raises(EegloomError, match=r"not finite at step 4.*diagnosis"):
        fit(Toy(poisoned=7), tmp_path, spy, steps=50, accumulate=2, **settings)
    assert spy.calls[-1] == ("step", 20), "the failure is only looked for when logging"
    assert same_weights(load_file(tmp_path / "diagnosis/model.safetensors"), spy.weights[3])
    assert load_file(tmp_path / "diagnosis/batch.safetensors")["inputs"].isnan().all()


def test_a_non_finite_loss_keeps_the_last_good_checkpoint(tmp_path):
    with pytest.raises(EegloomError, match=r"last good checkpoint is .*step-0*7-"):
        fit(Toy(poisoned=7), tmp_path, steps=50, checkpoint_every_s=0)


@pytest.mark.parametrize("damaged", [False, True])
def test_a_crashed_run_resumes_to_the_same_weights_and_history(tmp_path, damaged):
    settings = {"steps": 12, "log_every": 5, "validate_every": 3, "checkpoint_every_s": 0}
    settings["optimizer"] = "muon"  # With adamw for the biases, so that both resume.
    keep = KeepBest("score", higher_is_better=False)
    expected = fit(whole := Toy(), tmp_path / "whole", keep, **settings)
    with pytest.raises(ZeroDivisionError):
        fit(Toy(), tmp_path, keep, StopAt(8, crash=True), **settings)
    if damaged:
        content = bytearray((latest := list_checkpoints(tmp_path)[0]).read_bytes())
        content[len(content) // 2] ^= 1
        latest.write_bytes(content)
    state = fit(resumed := Toy(), tmp_path, keep, spy := Spy(), **settings)
    assert spy.calls[0] == ("step", 7 if damaged else 8)
    assert same_weights(resumed.state_dict(), whole.state_dict())
    assert (state.training, state.validation) == (expected.training, expected.validation)
    assert torch.equal(torch.stack(state.window_losses), torch.stack(expected.window_losses))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_the_step_that_it_interrupts(tmp_path, number):
    class Signal(Hook):
        def after_step(self, task, state):
            if state.step == 7:
                signal.raise_signal(number)

    with pytest.raises(KeyboardInterrupt):
        fit(Toy(), tmp_path, Signal(), steps=12)
    fit(resumed := Toy(), tmp_path, spy := Spy(), steps=12)
    fit(whole := Toy(), tmp_path / "whole", steps=12)
    assert spy.calls[0] == ("step", 8)
    assert same_weights(resumed.state_dict(), whole.state_dict())


def test_running_out_of_memory_names_the_setting_to_lower():
    advice = pytest.raises(EegloomError, match=r"Lower tokenizer\.batch_size \(32\)")
    with advice, explain_out_of_memory("tokenizer", TrainingSettings()):
        torch.empty(2**55)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has CUDA")
def test_asking_for_cuda_where_there_is_none_fails_at_once(tmp_path):
    with pytest.raises(EegloomError, match=r"cuda.*no such device"):
        fit(Toy(), tmp_path, device="cuda")


def test_a_signal_ends_a_long_validation_at_once_and_loses_no_step(tmp_path, monkeypatch):
    class Signalled(Toy):
        validations = 0

        def validate(self):
            self.validations += 1
            if self.validations == 3:
                signal.raise_signal(signal.SIGTERM)
                pytest.fail("the validation went on")
            return super().validate()

    monkeypatch.setattr("eegloom.training.loop._LONG_VALIDATION_S", 0)
    settings = {"steps": 12, "validate_every": 4}
    with pytest.raises(KeyboardInterrupt):
        fit(Signalled(), tmp_path, **settings)
    state = fit(resumed := Toy(), tmp_path, spy := Spy(), **settings)
    expected = fit(whole := Toy(), tmp_path / "whole", **settings)
    assert spy.calls[:2] == [("validation", 8), ("step", 9)]
    assert state.validation == expected.validation
    assert same_weights(resumed.state_dict(), whole.state_dict())


def test_training_goes_on_while_a_checkpoint_is_written_and_fails_if_that_does(
    tmp_path, monkeypatch
):
    next_step_is_done = threading.Event()

    class Note(Hook):
        def after_step(self, task, state):
            if state.step == 2:
                next_step_is_done.set()

    def write_slowly(*_):
        assert next_step_is_done.wait(60)
        raise OSError("no room")

    monkeypatch.setattr("eegloom.training.checkpoints._write", write_slowly)
    with pytest.raises(OSError, match="no room"):
        fit(Toy(), tmp_path, Note(), steps=5, checkpoint_every_s=0)
