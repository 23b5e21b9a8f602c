"""Time one training step at LaBraM-base's shape, beside the stock PyTorch assembly.

python -m benchmarks.step

Both have the same stem, embeddings, heads and losses. The stock one has
nn.TransformerEncoderLayer, vector-quantize-pytorch and the default AdamW, in float32.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.profiler import ProfilerActivity, profile
from vector_quantize_pytorch import VectorQuantize

from benchmarks.timing import machine, median_seconds
from eegloom.core.startup import tune_process
from eegloom.study.presets import preset
from eegloom.tokenizer.config import TokenizerConfig
from eegloom.tokenizer.network import Tokenizer
from eegloom.tokenizer.pretrain import TokenizerObjective
from eegloom.tokenizer.settings import TokenizerShape
from eegloom.tokenizer.spectra import amplitude_error
from eegloom.training.hardware import choose_device, choose_dtype
from eegloom.training.settings import Precision
from eegloom.training.stepper import Stepper
from eegloom.training.task import State

SETTINGS = preset("labram")
DEVICE = choose_device()
SIGNALS, ELECTRODES = torch.randn(8, 64, 800, device=DEVICE), torch.arange(1, 65, device=DEVICE)


def make_tokenizer() -> Tokenizer:
    """Make an untrained tokenizer of the labram preset's shape, for 64 electrodes."""
    fields = SETTINGS.tokenizer.model_dump(include=set(TokenizerShape.model_fields))
    shape = TokenizerShape(**fields)
    electrodes = tuple(map(str, range(64)))
    return Tokenizer(
        TokenizerConfig(shape=shape, electrodes=electrodes, preprocess=SETTINGS.preprocess)
    )


def make_our_step(precision: str) -> Callable[[], object]:
    settings = SETTINGS.tokenizer.model_copy(update={"precision": precision})
    stepper = Stepper(TokenizerObjective(make_tokenizer(), settings).to(DEVICE), settings, DEVICE)

    def step() -> object:
        stepper.step([{"signals": SIGNALS, "electrodes": ELECTRODES}], State(1000, 1000))
        return stepper.failed_batch()  # Waits for the device.

    return step


def make_stock_step() -> Callable[[], object]:
    model = make_tokenizer()
    for transformer in (model.encoder, model.decoder):
        layers = [
            nn.TransformerEncoderLayer(200, 10, 800, 0, "gelu", batch_first=True, norm_first=True)
            for _ in transformer.blocks
        ]
        transformer.blocks = nn.Sequential(*layers)
    quantizer = VectorQuantize(64, 8192, use_cosine_sim=True, decay=0.99).to(DEVICE)
    optimizer = torch.optim.AdamW(model.to(DEVICE).parameters())

    def step() -> object:
        codes, _, commitment = quantizer(model.latents(SIGNALS, ELECTRODES)[None])
        amplitude, phase = model.decoder(codes.view(8, 64, 4, 64), ELECTRODES)
        errors = amplitude_error(amplitude, model.config.amplitude(SIGNALS))
        loss = commitment + (errors + model.decoder.phase_loss(phase, SIGNALS)).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


def make_products(precision: Precision) -> Callable[[], object]:
    """Return a step's matrix products alone, with attention's, on operands that are ready."""
    profiler = profile(activities=[ProfilerActivity.CPU], record_shapes=True)
    with profiler, sdpa_kernel(SDPBackend.MATH):  # A fused kernel would hide its products.
        make_our_step("float32")()
    dtype, calls = choose_dtype(precision, DEVICE), []
    for event in profiler.key_averages(group_by_input_shape=True):
        if event.key in ("aten::mm", "aten::addmm", "aten::bmm"):
            shapes = event.input_shapes[event.key == "aten::addmm" :][:2]
            left, right = (torch.randn(shape, dtype=dtype, device=DEVICE) for shape in shapes)
            calls += [partial(torch.matmul, left, right, out=left @ right)] * event.count

    def multiply() -> object:
        return [call() for call in calls][-1].sum().item()

    return multiply


if __name__ == "__main__":
    tune_process()  # For a stage's handling of memory. Its thread waits come too late here.
    steps = {
        "stock": make_stock_step(),
        "float32": make_our_step("float32"),
        "auto": make_our_step("auto"),
        "its matrix products alone": make_products("auto"),
    }
    seconds = median_seconds(steps, rounds=3, in_a_row=3)
    print(f"{machine()}, on {DEVICE}; auto is {choose_dtype('auto', DEVICE)}")
    for name, step_s in seconds.items():
        print(f"{name}: {step_s * 1000:.0f} ms, {seconds['stock'] / step_s:.2f}x the stock speed")
