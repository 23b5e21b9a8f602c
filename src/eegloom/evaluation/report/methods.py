"""A methods paragraph, from what a model stores of how it was made, and from its test."""

import platform
from collections.abc import Iterable
from importlib.metadata import version

from eegloom.core.errors import format_count
from eegloom.embedder.config import EmbedderConfig
from eegloom.evaluation.report.wording import describe_detection
from eegloom.evaluation.results import CrossValidation, Scorecard
from eegloom.evaluation.systems.names import OUR_SYSTEMS, describe_control, title_systems
from eegloom.preprocessing.settings import PreprocessSettings

_LIBRARIES = (
    "eegloom torch numpy scipy scikit-learn pytorch-metric-learning pyriemann mne dvc onnxruntime"
)
_SOURCES = {
    "Ang et al., 2008": "IJCNN",
    "Barachant et al., 2012": "IEEE Transactions on Biomedical Engineering 59:920",
    "Blankertz et al., 2011": "NeuroImage 56:814",
    "Gratton et al., 1983": "Electroencephalography and Clinical Neurophysiology 55:468",
    "Lawhern et al., 2018": "Journal of Neural Engineering 15:056013",
    "Lin et al., 2006": "IEEE Transactions on Biomedical Engineering 53:2610",
    "Mullen et al., 2015": "IEEE Transactions on Biomedical Engineering 62:2553",
    "Nichols and Holmes, 2002": "Human Brain Mapping 15:1",
    "Rivet et al., 2009": "IEEE Transactions on Biomedical Engineering 56:2035",
    "Wolpert, 1992": "Neural Networks 5:241",
}
_TANGENT_SPACE = "band covariances in Riemannian tangent space (Barachant et al., 2012)"
_FEATURES = {
    "amplitude": "log spectra",
    "band_power": "band power",
    "canonical": "canonical correlations with sinusoids (Lin et al., 2006)",
    "compact": "a compact convolutional network (after Lawhern et al., 2018)",
    "correlation": "correlations between channels",
    "covariance": _TANGENT_SPACE,
    "csp": "filter-bank common spatial patterns (Ang et al., 2008)",
    "dynamics": "higher moments and the variability of band power",
    "encoder": "a transformer encoder",
    "evoked": "xDAWN covariances (Rivet et al., 2009)",
    "filter_bank": _TANGENT_SPACE,
    "narrow_band": "narrow-band responses of fitted spatial filters",
    "partial_correlation": "partial correlations between channels",
    "spectrum": "the spectra of learned spatial filters",
    "time": "the energy of learned convolutions",
    "time_course": "the time course of band power",
    "tokenizer": "the encoder of a spectral tokenizer",
    "waveform": "the downsampled waveform",
}
_CLEANING = {
    "eyes": "Eye movements were removed by regression (Gratton et al., 1983).",
    "bursts": "Bursts were removed by a form of subspace reconstruction (Mullen et al., 2015).",
}
_READOUTS = {
    "classes": "Each set had a shrinkage LDA (Blankertz et al., 2011), and these were stacked on "
    "held-out groups of the training data (Wolpert, 1992).",
    "events": "Each set had a shrinkage LDA (Blankertz et al., 2011), and these were stacked "
    "(Wolpert, 1992). Events were the bouts in which the smoothed log odds passed a threshold. The "
    "stacking, threshold, merging and least duration were fitted on held-out training data.",
    "value": "Each set had a ridge regression, and these were stacked on held-out groups of the "
    "training data (Wolpert, 1992).",
    "identity": "These were whitened and joined, and windows were compared by their cosine.",
}


def list_versions() -> dict[str, str]:
    return {"Python": platform.python_version()} | {n: version(n) for n in _LIBRARIES.split()}


def describe_methods(
    config: EmbedderConfig, test: Scorecard, folds: CrossValidation | None = None
) -> str:
    """Return Markdown: one paragraph, and the works that it cites."""
    trunks = config.trunks
    names = *trunks.names, *trunks.networks, *trunks.custom
    features = dict.fromkeys(_FEATURES.get(name, f"the features of '{name}'") for name in names)
    sentences = [
        *(["The recordings were simulated."] if test.simulated else []),
        *_describe_signals(config.preprocess, len(config.channels), test.label),
        f"The model read '{test.label}' from {_join(features)}. {_READOUTS[test.target]}",
        *_describe_test(test, folds),
        f"The software was {_join(f'{n} {number}' for n, number in list_versions().items())}.",
    ]
    text = " ".join(sentences)
    cited = [f"- {work}. {source}." for work, source in _SOURCES.items() if work in text]
    return "\n".join(["# Methods", "", text, "", "## References", "", *cited, ""])


def _describe_signals(settings: PreprocessSettings, channels: int, label: str) -> list[str]:
    reference = settings.reference
    steps = [
        f"filtered from {settings.high_pass_hz:g} to {settings.low_pass_hz:g} Hz with a "
        "linear-phase filter"
    ]
    if settings.mains_hz and settings.mains_hz != "auto":
        steps.append(f"notched at {_join(f'{hz:g}' for hz in settings.mains_hz)} Hz")
    steps.append(f"resampled to {settings.rate_hz} Hz")
    if reference and reference != "recorded":
        steps.append(
            f"referenced to {'the average' if reference == 'average' else _join(reference)}"
        )
    if settings.scaling == "robust":
        steps.append("scaled by each recording's typical amplitude")
    cut = f"They were cut into windows of {settings.window_s:g} s."
    if settings.event_windows == "sliding":
        cut = f"A window of {settings.window_s:g} s began every {settings.stride_s:g} s."
    elif label == "event":
        cut = (
            f"Trials of {settings.window_s:g} s began {settings.event_offset_s:g} s after an event."
        )
    sentences = [f"Signals of {format_count(channels, 'channel')} were {_join(steps)}.", cut]
    if settings.baseline_s:
        sentences.append(f"The mean of the first {settings.baseline_s:g} s was subtracted.")
    if settings.datasets:
        sentences.append(f"The datasets {_join(settings.datasets)} had settings of their own.")
    return sentences + [_CLEANING[name] for name in _CLEANING if name in settings.clean]


def _describe_test(test: Scorecard, folds: CrossValidation | None) -> list[str]:
    how = f"by {len(folds.folds)}-fold cross-validation" if folds else "once"
    sentences = [
        f"It was tested {how}, held out by {test.held_out}, on {test.windows} windows of "
        f"{format_count(test.people, 'person', 'people')}. No test window was rejected, and those "
        f"without usable signal counted as guesses. The main metric was {test.metric.name}."
    ]
    sentences += describe_detection(test)
    if folds and folds.tuned:
        sentences.append(f"Within each fold, {_join(folds.tuned)} were tuned on its training data.")
    if baselines := [t for key, t in title_systems(test.systems).items() if key not in OUR_SYSTEMS]:
        sentences.append(f"The baselines were: {_join(baselines)}.")
    if test.chance_test:
        sentences.append(
            f"Intervals of 95% came from resampling {test.chance_test.unit}, and the score was "
            "tested against chance, one-sided, over the same units (Nichols and Holmes, 2002)."
        )
    if test.controls:
        sources = _join(describe_control(name).source for name in test.controls)
        sentences.append(f"As controls, the label was also predicted from only {sources}, in turn.")
    if rest := test.without_suspects:
        sources = _join(describe_control(name).source for name in (*rest.removed, *rest.matched))
        sentences.append(f"The verdict also rested on the score without {sources}.")
    if folds and (permuted := folds.permutation_test):
        sentences.append(
            f"For {permuted.permutations} permutations of the labels among {permuted.shuffled}, "
            "and for the true labels alike, ridge regression on label-free features was "
            "cross-validated in the same folds."
        )
    if folds and folds.over_time:
        sentences.append(
            "Shrinkage LDA was also fitted at each time and tested at each time, with a "
            "cluster-based sign-flip test."
        )
    return sentences


def _join(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last
