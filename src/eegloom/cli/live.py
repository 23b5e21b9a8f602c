"""The command that runs a model on a live stream, or on a replayed file."""

import math
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from eegloom.cli.applying import ModelOptions, note_if_simulated, takes_model
from eegloom.cli.options import Stride
from eegloom.core.console import console, log
from eegloom.core.errors import EegloomError, format_list

if TYPE_CHECKING:
    from eegloom.model import Model

app = typer.Typer()


@app.command(epilog="Example: eegloom live --model outputs/model --replay new.edf")
@takes_model()
def live(
    options: ModelOptions,
    replay: Annotated[
        Path | None, typer.Option(help="Play this recording, and use no network.")
    ] = None,
    fast: Annotated[bool, typer.Option("--fast", help="Replay without waiting.")] = False,
    stream: Annotated[
        str | None, typer.Option(help="The EEG stream's name or source id, if there are several.")
    ] = None,
    markers: Annotated[
        str | None, typer.Option(help="The markers' stream. By default, all of the type Markers.")
    ] = None,
    channels: Annotated[
        str, typer.Option(help="The stream's channels, such as C3,Cz,C4, if it names none.")
    ] = "",
    unit: Annotated[
        Literal["V", "mV", "uV", "nV"] | None, typer.Option(help="Overrule the stream's unit.")
    ] = None,
    events: Annotated[
        bool | None,
        typer.Option(
            "--events/--no-events",
            help="Answer at markers only. That is the default for trials with no idle class.",
        ),
    ] = None,
    stride: Stride = None,
    calibrate: Annotated[
        float, typer.Option(min=0, help="First adapt to the person, on this many seconds.")
    ] = 0,
    record: Annotated[
        Path | None, typer.Option(help="Keep what arrives in this .xdf file.")
    ] = None,
    name: Annotated[str, typer.Option(help="Publish NAME-answers and NAME-commands.")] = "eegloom",
    max_delay: Annotated[
        float, typer.Option(min=0.01, help="Drop an answer that is older than this, in seconds.")
    ] = 0.5,
    seconds: Annotated[float | None, typer.Option(min=0.1, help="Stop after this long.")] = None,
) -> None:
    """Read EEG from Lab Streaming Layer or a file, and publish answers and commands."""
    from rich.live import Live

    from eegloom.core.processes import sigterm_interrupts
    from eegloom.model.live.display import Panel, format_answer
    from eegloom.model.live.session import LiveAnswer, Session
    from eegloom.model.live.source import LiveSource, Replay
    from eegloom.model.live.xdf_writer import XdfWriter

    if calibrate and options.int8:
        raise EegloomError("An int8 model cannot be calibrated. Leave out --int8.")
    if record and (record.exists() or record.suffix.lower() != ".xdf"):
        raise EegloomError(f"--record {record} must name a new file that ends in .xdf.")
    model = options.load().with_settings(dataset=options.dataset, **options.changes)
    is_cued = _check_model(model, events, stride, will_calibrate=bool(calibrate))
    deadline, simulated = time.monotonic() + (seconds or math.inf), model.config.simulated
    outputs: list[Callable[[LiveAnswer], None]] = []
    source: LiveSource
    if replay:
        settings = model.config.preprocess.keeping_channels(model.channels)
        source = played = Replay(replay, settings, is_fast=fast)
        model, simulated = model.with_settings(gain=1, rename={}), simulated or played.simulated
    else:
        from eegloom.model.live.lsl import LslSource, Publisher, StreamOptions

        labels = [label.strip() for label in channels.split(",") if label.strip()]
        outputs.append(
            Publisher(name, model.decision.rule.class_names or [model.embedder.config.label])
        )
        source = LslSource(StreamOptions(stream, markers, labels, unit), deadline)
    title, rate_hz, found = source.description
    log.info("Reading %s at %g Hz: %s.", title, rate_hz, format_list(found))
    note_if_simulated(simulated)
    session = Session(
        model,
        source,
        outputs,
        is_cued=is_cued,
        stride_s=stride,
        calibration_s=calibrate,
        max_delay_s=max_delay,
    )
    with ExitStack() as stack, suppress(KeyboardInterrupt), sigterm_interrupts():
        recorder = record and XdfWriter(stack.enter_context(record.open("xb")), source.description)
        if sys.stdout.isatty():
            outputs.append(panel := Panel())
            shown = Live(
                console=console,
                get_renderable=lambda: panel.draw(session.status, session.electrodes),
            )
            stack.enter_context(shown)
        else:
            outputs.append(
                lambda a: typer.echo(format_answer(a, session.electrodes, simulated=simulated))
            )
        for arrival in source:
            if recorder:
                recorder.add(arrival)
            session.take(arrival)
            if time.monotonic() > deadline:
                break
    if record:
        log.info("The recording is in %s.", record)


def _check_model(
    model: "Model", events: bool | None, stride: float | None, *, will_calibrate: bool
) -> bool:
    """Refuse options that the model cannot follow, and return whether it answers at markers."""
    model.require_predictor()
    rule = model.decision.rule.event_rule
    if will_calibrate:
        model.decision.check_can_calibrate(labelled=model.embedder.config.label == "event")
        if background := model.config.preprocess.background:
            raise EegloomError(
                f"No marker stands for '{background}' (preprocess.background), so --calibrate "
                "cannot find it. Use --record, and then `eegloom calibrate`."
            )
    if rule and stride:
        raise EegloomError(f"The model's commands need its own stride of {rule.stride_s:g} s.")
    if events is None:
        return model.embedder.config.trunks.time_locked and not (rule or stride)
    return events
