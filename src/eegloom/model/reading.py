"""Applying an embedder to the windows of one file, array, Raw or Epochs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

from eegloom.core.errors import EegloomError
from eegloom.model.engines import EmbedderRunner
from eegloom.model.results import Embeddings
from eegloom.model.window_embedder import WindowEmbedder
from eegloom.preprocessing.inputs.open_windows import open_windows
from eegloom.preprocessing.inputs.sources import ArrayInfo, Source
from eegloom.preprocessing.other_caps import map_channels
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.targets.classes.neighbours import find_followers
from eegloom.targets.events.run import Run


class Cutting(NamedTuple):
    """Those arguments of `Model.embed` that say how a source is cut into windows."""

    preprocessed: bool = False
    events: bool | str | PathLike[str] = False
    start_s: Sequence[float] | None = None
    stride_s: float | None = None

    @property
    def is_continuous(self) -> bool:
        return not self.events and self.start_s is None


def split_options(options: Mapping[str, Any]) -> tuple[ArrayInfo, Cutting]:
    """Sort the arguments of `Model.embed`."""
    of_array = {name: value for name, value in options.items() if name in ArrayInfo._fields}
    others = {name: value for name, value in options.items() if name not in of_array}
    return ArrayInfo(**of_array), Cutting(**others)


def read_windows(
    runner: EmbedderRunner,
    settings: PreprocessSettings,
    source: Source,
    array_info: ArrayInfo,
    cutting: Cutting,
    kept: int | None,
    simulated: bool,
) -> tuple[Embeddings, float]:
    """Return the windows' answers with the first `kept` values of each vector, and the end time."""
    preprocessed, events, start_s, stride_s = cutting
    if start_s is not None and (events or stride_s):
        raise EegloomError("start_s places the windows, so it takes no events or stride_s.")
    config, rule, fingerprint = (
        runner.embedder.config,
        runner.decision.rule,
        runner.fingerprint(settings),
    )
    settings = settings.keeping_channels(config.channels)
    with open_windows(source, settings, array_info, preprocessed, events, start_s) as opened:
        name, signal, windows, recording = (
            opened.name,
            opened.signal,
            opened.windows,
            opened.recording,
        )
        found = map_channels(
            name, config.channels, config.positions, recording, signal.montage, signal.flat
        )
        window_embedder = WindowEmbedder(runner, settings, found, name)
        read = window_embedder.embed(opened.batches(found), len(windows), kept)
    window_embedder.warn_if_unlike_training()
    window_embedder.warn_of_bad_signal(read.quality)
    answers = rule.answer(read.for_decision, find_followers(windows.start_s, settings.window_s))
    result = Embeddings(
        embeddings=read.vectors,
        start_s=windows.start_s,
        clean=~windows.flagged[:, found.columns].any(axis=1) & read.quality.is_intact,
        labels=windows.classes,
        simulated=recording.simulated or simulated,
        model=fingerprint,
        **answers._asdict(),
    )
    event_rule = rule.event_rule
    if event_rule and event_rule.commands and event_rule.fits(settings) and cutting.is_continuous:
        assert answers.probabilities is not None
        run = Run(
            windows.start_s,
            answers.probabilities,
            rule.class_names,
            settings.window_s,
            event_rule.stride_s,
        )
        result = replace(result, commands=event_rule.find_commands(run))
    return result, recording.end_s
