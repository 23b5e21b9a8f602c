"""Each model's steps on another device: a stand-in for one, and CUDA where there is any."""

import sys

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from eegloom.embedder.start import new_embedder, settle_choices
from eegloom.embedder.task import TrunkLearning
from eegloom.encoder.pretrain import Pretraining as MaskedPretraining
from eegloom.encoder.pretrain import new_encoder
from eegloom.model import Model
from eegloom.study.presets import preset
from eegloom.tokenizer.pretrain import Pretraining
from eegloom.tokenizer.start import new_tokenizer
from eegloom.training.stepper import Stepper
from eegloom.training.task import State
from tests.support import noise, tiny_settings, train_model

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def task_of(name, settings, corpus):
    """That of the tokenizer or the encoder, or of an embedder of the label `name`."""
    tokenizer = new_tokenizer(corpus, settings.tokenizer)
    encoder = new_encoder(corpus, settings.encoder)
    if name == "tokenizer":
        return Pretraining(tokenizer, corpus, corpus, settings.tokenizer, seed=0)
    if name == "encoder":
        own = settings.encoder.model_copy(update={"batch_size": 4})
        task = MaskedPretraining(encoder, tokenizer, corpus, corpus, own, seed=0)
        task.settings = own
        return task
    own = settings.embedder.model_copy(update={"hard_pool": 2, "batch_size": 16, "parts": {}})
    own = settle_choices(own.model_copy(update={"label": name}), corpus)
    embedder = new_embedder(corpus, corpus, tokenizer, own, {}, encoder)
    return TrunkLearning(embedder, corpus, corpus, own, seed=0)


class OneDevice(TorchDispatchMode):
    """Refuses an operation on tensors of two devices, as CUDA does."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [t for t in tree_leaves((args, kwargs)) if torch.is_tensor(t) and t.ndim]
        assert len({tensor.device for tensor in tensors}) <= 1, function
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("name", ["tokenizer", "encoder", "subject", "state"])
def test_a_step_of_the_gpu_preset_stays_on_its_device_and_never_waits_for_it(
    corpora, name, monkeypatch
):
    """Tensors on the meta device have no values, so any wait for one raises."""
    monkeypatch.setattr(
        sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", lambda *_: None
    )
    task = task_of(name, preset("gpu"), corpora["train"])
    batch = task.batch(0)
    stepper = Stepper(task.to("meta"), task.settings, torch.device("meta"))
    with OneDevice():
        stepper.step([batch], State(10, 10))
    assert {
        state["exp_avg"].device.type for state in stepper.plan.optimizers[0].state.values()
    } == {"meta"}
    with pytest.raises(RuntimeError, match="meta tensors"):
        stepper.failed_batch()


@needs_cuda
@pytest.mark.parametrize("name", ["tokenizer", "encoder", "subject", "state"])
def test_a_cuda_step_never_waits_for_the_device(corpora, name):
    task = task_of(name, tiny_settings(), corpora["train"]).cuda()
    stepper = Stepper(task, task.settings, torch.device("cuda"))
    batch = {key: value.pin_memory() for key, value in task.batch(0).items()}
    stepper.step([batch], State(10, 10))
    torch.cuda.set_sync_debug_mode("error")
    try:
        stepper.step([batch], State(10, 10, step=1))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert stepper.failed_batch() is None


@needs_cuda
@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_a_model_trained_on_cuda_embeds_alike_there_and_on_the_cpu(corpora, tmp_path, precision):
    precisions = [f"{name}.precision={precision}" for name in ("tokenizer", "embedder")]
    train_model(corpora, tmp_path, tiny_settings("runtime.device=cuda", *precisions)).save(tmp_path)
    vectors = []
    for device in ("cuda", "cpu"):
        model = Model.load(tmp_path, device)
        signal = noise(len(model.channels))
        vectors.append(model.embed(signal, rate_hz=200, channels=model.channels).embeddings)
    assert (vectors[0] * vectors[1]).sum(1).min() > 0.999
