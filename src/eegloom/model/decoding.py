"""From tokens back to spectra and, where they keep it, the waveform."""

import numpy as np
import torch

from eegloom.core.errors import EegloomError
from eegloom.model.results import Decoded, Tokens
from eegloom.recordings.channels import modern_name
from eegloom.recordings.source import MAX_DAYS
from eegloom.tokenizer.network import Tokenizer
from eegloom.tokenizer.settings import TokenizerShape
from eegloom.training.hardware import device_of


@torch.no_grad()
def decoded(tokenizer: Tokenizer, tokens: Tokens) -> Decoded:
    config, device = tokenizer.config, device_of(tokenizer)
    _check_fit(tokens, config.shape)
    electrodes = config.electrode_rows(tokens.channels).to(device)
    amplitude, microvolts, phase = [], [], []
    for batch in torch.from_numpy(tokens.tokens.astype(np.int64)).to(device).split(64):
        signals = tokenizer.signals(batch, electrodes)
        amplitude.append(tokenizer.amplitude(batch, electrodes, signals).cpu().numpy())
        if signals is not None:
            microvolts.append(signals.numpy() * config.preprocess.scale_uv)
        if config.shape.architecture == "labram":
            phase.append(tokenizer.predict(batch, electrodes)[1].cpu().numpy())
    return Decoded(
        amplitude=np.concatenate(amplitude),
        frequency_hz=np.abs(np.fft.fftfreq(rate_hz := config.preprocess.rate_hz, 1 / rate_hz)),
        microvolts=np.concatenate(microvolts) if microvolts else None,
        phase=np.concatenate(phase) if phase else None,
        start_s=tokens.start_s,
        channels=tuple(map(modern_name, tokens.channels)),
        simulated=tokens.simulated or config.provenance.simulated,
    )


def _check_fit(given: Tokens, shape: TokenizerShape) -> None:
    tokens, start_s = given.tokens, np.asarray(given.start_s)
    if (
        tokens.ndim != 4
        or not tokens.size
        or tokens.shape[:2] != (start_s.size, len(given.channels))
        or tokens.shape[3] not in (1, shape.levels)
    ):
        raise EegloomError(
            f"The tokens are {tokens.shape}, but {start_s.size} windows of {len(given.channels)} "
            f"channels need ({start_s.size}, {len(given.channels)}, patches, {shape.levels}). "
            "Decode with the model that made them."
        )
    if tokens.dtype.kind not in "iu" or tokens.min() < 0 or tokens.max() >= shape.codes:
        raise EegloomError(
            f"Tokens must be whole numbers from 0 to {shape.codes - 1}. Decode with the model "
            "that made them."
        )
    if not (start_s.min() >= 0 and start_s.max() <= MAX_DAYS * 86400):
        raise EegloomError(f"start_s must lie between 0 s and {MAX_DAYS} days.")
