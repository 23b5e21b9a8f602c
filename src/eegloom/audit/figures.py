"""The audit's pictures."""

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from eegloom.audit.fidelity import batches
from eegloom.audit.meaning import Patches
from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus
from eegloom.plots import new_figure
from eegloom.recordings.caps import scalp_map_positions
from eegloom.tokenizer.network import Tokenizer
from eegloom.training.hardware import device_of

_SHOWN = 6
_HIGHEST_HZ = 45


def code_usage(counts: Array) -> Figure:
    title = f"{np.count_nonzero(counts)} of {len(counts)} codes used in validation"
    figure, axes = new_figure(title, "Codes, commonest first", "Patches")
    axes.plot(np.arange(1, len(counts) + 1), np.sort(counts)[::-1], label="counted")
    axes.axhline(counts.mean(), color="grey", linestyle="--", label="even use")
    axes.set_yscale("symlog", linthresh=1)
    axes.set_ylim(bottom=0)
    axes.legend()
    return figure


def commonest_codes(patches: Patches) -> Figure:
    figure = Figure(figsize=(2.2 * _SHOWN, 4.8), layout="constrained")
    figure.supxlabel(
        "Above: each code's mean spectrum, by hertz. Below: its share of each electrode's patches.",
        fontsize="medium",
    )
    counts = np.bincount(patches.codes)
    totals = np.bincount(patches.electrodes, minlength=len(patches.names))
    for column, code in enumerate(np.argsort(-counts, kind="stable")[:_SHOWN], 1):
        axes = figure.add_subplot(
            2, _SHOWN, column, title=f"Code {code} ({counts[code] / counts.sum():.2%})"
        )
        axes.plot(patches.spectra[code, : _HIGHEST_HZ + 1])
        own = np.bincount(patches.electrodes[patches.codes == code], minlength=len(totals))
        shares = {name: own[n] / totals[n] for n, name in enumerate(patches.names) if totals[n]}
        _scalp(figure.add_subplot(2, _SHOWN, _SHOWN + column), shares)
    return figure


@torch.no_grad()
def reconstructions(tokenizer: Tokenizer, corpus: Corpus) -> Figure:
    """Patches at even steps through the corpus, so that none is picked for its looks."""
    config, device, sample = tokenizer.config, device_of(tokenizer), corpus.at_most(_SHOWN)
    rows = 1 if tokenizer.waveform is None else 2
    figure = Figure(figsize=(2.4 * _SHOWN, 2.6 * rows), layout="constrained")
    for signals, channels, windows in batches(sample):
        electrodes = config.electrode_rows(channels).to(device)
        tokens = tokenizer.tokenize(signals.to(device), electrodes)
        true, told = config.amplitude(signals), tokenizer.amplitude(tokens, electrodes, None).cpu()
        decoded = tokenizer.signals(tokens, electrodes)
        for row, window in enumerate(windows):
            channel = window * len(channels) // _SHOWN
            axes = figure.add_subplot(rows, _SHOWN, window + 1, xlabel="Hz")
            axes.set_title(channels[channel], parse_math=False)
            for amplitude, label in ((true, "original"), (told, "from one code")):
                axes.plot(amplitude[row, channel, 0, : _HIGHEST_HZ + 1].numpy(), label=label)
            if decoded is not None:
                rate_hz, scale_uv = config.preprocess.rate_hz, config.preprocess.scale_uv
                axes = figure.add_subplot(
                    rows, _SHOWN, _SHOWN + window + 1, xlabel="s (all levels, in uV)"
                )
                for waveform in (signals, decoded):
                    axes.plot(
                        np.arange(rate_hz) / rate_hz,
                        waveform[row, channel, :rate_hz].numpy() * scale_uv,
                        linewidth=1,
                    )
    figure.axes[0].legend(fontsize="small")
    return figure


def _scalp(axes: Axes, shares: dict[str, float]) -> None:
    """Seen from above, with the nose at the top. Channels with no standard place get bars."""
    places = scalp_map_positions(list(shares))
    if not places:
        axes.bar(range(len(shares)), list(shares.values()))
        axes.set_xlabel("Channel")
        return
    axes.add_patch(Circle((0, 0), 1, fill=False))
    axes.plot([-0.1, 0, 0.1], [0.99, 1.12, 0.99], "k", linewidth=1)
    across, along = np.transpose(list(places.values()))
    dots = axes.scatter(
        across,
        along,
        c=[100 * shares[n] for n in places],
        vmin=0,
        cmap="viridis",
        s=70,
    )
    axes.figure.colorbar(dots, ax=axes, shrink=0.6, format="%.1f%%")
    axes.set(aspect="equal", xlim=(-1.25, 1.25), ylim=(-1.25, 1.25))
    axes.set_axis_off()
