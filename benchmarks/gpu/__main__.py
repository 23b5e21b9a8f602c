import argparse
import sys
import tempfile
import time
from pathlib import Path

import torch

from benchmarks.corpora import simulate_corpus
from benchmarks.gpu.checks import check
from benchmarks.gpu.models import MODELS, Training
from benchmarks.gpu.speed import Speed, measure_peak_rate, measure_speed
from benchmarks.timing import machine
from eegloom.core.console import user_console, warnings_only
from eegloom.corpus.store import Corpus
from eegloom.recordings.listing.manifest import Split
from eegloom.study.params import override_settings
from eegloom.study.presets import preset
from eegloom.study.settings import Settings
from eegloom.training.hardware import choose_device
from eegloom.training.settings import TrainingSettings

CHANNELS, SMALL_CHANNELS = 64, 4
SMALL_SHRINK = 128
SMALL_NETWORKS = {
    "tokenizer": {"codes": 64, "width": 24, "encoder_blocks": 1, "decoder_blocks": 1},
    "encoder": {"width": 16, "blocks": 1},
    "embedder": {"spatial_filters": 4, "time_filters": 8, "tokenizer_outputs": 2, "bands": 8},
}
WINDOWS_PER_PERSON = 64


def choose_settings(device: torch.device, shrink: int, *, small: bool) -> Settings:
    """Divide the gpu preset's batches and samples by `shrink`, which keeps their proportions."""
    settings = preset("gpu")
    changes = {"runtime.device": device.type, "runtime.compile": device.type == "cuda"}
    changes["embedder.whitening_windows"] = settings.embedder.whitening_windows // shrink
    for section, sizes in SMALL_NETWORKS.items():
        for name in ("batch_size", "validation_windows"):
            changes[f"{section}.{name}"] = getattr(getattr(settings, section), name) // shrink
        if small:
            changes |= {f"{section}.{name}": size for name, size in sizes.items()}
    return override_settings(settings, changes)


def describe(speed: Speed, settings: TrainingSettings, peak_rate: float) -> list[str]:
    lines = [
        f"{speed.patches / speed.step:,.0f} patches a second, {1000 * speed.step:.1f} ms a step, "
        f"{speed.operations / speed.step / peak_rate:.1%} of the peak rate"
    ]
    for precision, stock in speed.stock_steps.items():
        lines.append(f"{stock / speed.step:.2f}x the speed of the stock step in {precision}")
    outside = speed.outside_share(settings.steps, settings.validate_every)
    lines += [
        f"{outside:.1%} of {settings.steps} steps would be outside the model: {speed.start:.1f} s "
        f"to start, {1000 * speed.waiting:.1f} ms a step, {speed.validation:.1f} s a validation",
        f"{speed.end:.1f} s for the fit that follows the steps",
    ]
    if speed.peak_bytes:
        lines.append(f"{speed.peak_bytes / 1e9:.1f} GB of the card's memory at most")
    return lines


def main(
    device: torch.device, models: list[str], shrink: int, steps: int, folder: Path, *, small: bool
) -> bool:
    """Print each model's figures, and return whether every check passed."""
    settings, peak_rate = choose_settings(device, shrink, small=small), measure_peak_rate(device)
    name = torch.cuda.get_device_name() if device.type == "cuda" else "the CPU"
    print(f"{machine()}; on {name}, where a large product reaches {peak_rate / 1e12:.3g} TFLOP/s")
    channels = SMALL_CHANNELS if small else CHANNELS
    print(f"Simulated signals of {channels} channels; the gpu preset's batches over {shrink}")

    def simulate(split: Split, windows: int) -> Corpus:
        return simulate_corpus(
            folder, split, max(4, windows // WINDOWS_PER_PERSON), windows, channels
        )

    corpora = (
        simulate("train", settings.embedder.whitening_windows),
        simulate("validation", settings.tokenizer.validation_windows),
    )
    passed = True
    for title in models:
        section, changes = MODELS[title]
        print(title.capitalize(), flush=True)
        training = Training(section, override_settings(settings, changes), *corpora)
        speed = measure_speed(training, device, steps)
        for line in describe(speed, training.own_settings, peak_rate):
            print(f"  {line}", flush=True)
        for each in check(training):
            verdict = "ok" if each.passed else "FAILED"
            print(f"  {verdict}: {each.title}: {each.found:.4g} and {each.expected:.4g}")
            passed &= each.passed
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Check and time the gpu preset's models.")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--model", choices=MODELS, action="append", help="train only this one")
    parser.add_argument("--shrink", type=int, default=1, help="divide batches and samples by this")
    parser.add_argument("--steps", type=int, help="the steps to time: 60 on a card, and else 6")
    parser.add_argument("--small", action="store_true", help="use tiny networks and batches")
    options, began = parser.parse_args(), time.perf_counter()
    with user_console(), warnings_only(), tempfile.TemporaryDirectory() as scratch:
        passed = main(
            choose_device(options.device),
            options.model or list(MODELS),
            SMALL_SHRINK if options.small else options.shrink,
            options.steps or (60 if options.device == "cuda" else 6),
            Path(scratch),
            small=options.small,
        )
    print(f"It took {time.perf_counter() - began:.0f} s.")
    sys.exit(0 if passed else "A check failed.")
