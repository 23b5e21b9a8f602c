"""Turn tokens back into spectra and, if they have several levels, into the waveform."""

import numpy as np
import torch

from eegloom.core.errors import EegloomError
from eegloom.model.decoded import Decoded
from eegloom.model.results import Tokens
from eegloom.recordings.electrodes.channels import modern_name
from eegloom.recordings.source import MAX_DAYS
from eegloom.tokenizer.network import Tokenizer
from eegloom.tokenizer.settings import TokenizerShape
from eegloom.training.hardware import device_of

_WINDOWS_PER_BATCH = 64
_SECONDS_PER_DAY = 86400


@torch.no_grad()
def decode_tokens(tokenizer: Tokenizer, tokens: Tokens) -> Decoded:
    """Run the tokenizer's decoder on (window, channel, patch, level) tokens."""
    config, device = tokenizer.config, device_of(tokenizer)
    _check_tokens(tokens, config.shape)
    electrodes = config.electrode_rows(tokens.channels).to(device)
    amplitude, microvolts, phase = [], [], []
    codes = torch.from_numpy(tokens.tokens.astype(np.int64)).to(device)
    for batch in codes.split(_WINDOWS_PER_BATCH):
        signals = tokenizer.decode_signals(batch, electrodes)
        amplitude.append(tokenizer.decode_amplitude(batch, electrodes, signals).cpu().numpy())
        if signals is not None:
            microvolts.append(signals.numpy() * config.preprocess.scale_uv)
        if config.shape.architecture == "labram":
            phase.append(tokenizer.predict(batch, electrodes)[1].cpu().numpy())
    rate_hz = config.preprocess.rate_hz
    return Decoded(
        amplitude=np.concatenate(amplitude),
        frequency_hz=np.abs(np.fft.fftfreq(rate_hz, 1 / rate_hz)),
        microvolts=np.concatenate(microvolts) if microvolts else None,
        phase=np.concatenate(phase) if phase else None,
        start_s=tokens.start_s,
        channels=tuple(map(modern_name, tokens.channels)),
        simulated=tokens.simulated or config.provenance.simulated,
    )


def _check_tokens(tokens: Tokens, shape: TokenizerShape) -> None:
    """Refuse tokens whose shape, codes or times this tokenizer cannot have produced."""
    codes, start_s = tokens.tokens, np.asarray(tokens.start_s)
    windows, channels = start_s.size, len(tokens.channels)
    if (
        codes.ndim != 4
        or not codes.size
        or codes.shape[:2] != (windows, channels)
        or codes.shape[3] not in (1, shape.levels)
    ):
        raise EegloomError(
            f"The tokens are {codes.shape}, but {windows} windows of {channels} channels need "
            f"({windows}, {channels}, patches, {shape.levels}). "
            "Decode with the model that made them."
        )
    if codes.dtype.kind not in "iu" or codes.min() < 0 or codes.max() >= shape.codes:
        raise EegloomError(
            f"Tokens must be whole numbers from 0 to {shape.codes - 1}. Decode with the model "
            "that made them."
        )
    # Written this way round, the test also refuses NaN.
    if not (start_s.min() >= 0 and start_s.max() <= MAX_DAYS * _SECONDS_PER_DAY):
        raise EegloomError(f"start_s must lie between 0 s and {MAX_DAYS} days.")
