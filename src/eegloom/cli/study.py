"""Commands that make a study, run it and look at it."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from eegloom.cli.options import AsJson, Assignments, Dataset, Participants, Pattern
from eegloom.core.console import log
from eegloom.core.errors import EegloomError, prefix_errors

app = typer.Typer()


@app.command(epilog="Example: eegloom init study --data recordings --set embedder.label=state")
def init(
    folder: Annotated[Path, typer.Argument(help="A new folder for the study.")],
    data: Annotated[
        Path | None, typer.Option(help="A folder of recordings. Without it, a cohort is simulated.")
    ] = None,
    pattern: Pattern = None,
    participants: Participants = None,
    in_place: Annotated[
        bool, typer.Option("--in-place", help="Read the folder where it is, with no copy.")
    ] = False,
    preset: Annotated[
        str | None, typer.Option(help="cpu (the default with --data), gpu, labram or demo.")
    ] = None,
    assignments: Assignments = None,
) -> None:
    """Make a study: a git and DVC repository with the pipeline and a copy of the recordings."""
    from eegloom.orchestration.repository.studies import create_study

    create_study(
        folder,
        data=data,
        pattern=pattern,
        participants=participants,
        in_place=in_place,
        preset_name=preset,
        assignments=assignments or [],
    )


@app.command(epilog="Example: eegloom add ../monday --dataset clinic")
def add(
    folder: Annotated[Path, typer.Argument(help="A folder of recordings.")],
    pattern: Pattern = None,
    participants: Participants = None,
    dataset: Annotated[
        str | None,
        typer.Option(
            help="The dataset of rows that name none. By default it is the study's dataset that "
            "has some of these subjects, or else the folder's name."
        ),
    ] = None,
) -> None:
    """Add recordings to this study and version them. Nobody already in it changes split."""
    from eegloom.orchestration.repository.studies import add_recordings

    add_recordings(folder, pattern, dataset, participants)


@app.command(epilog="Example: eegloom fetch eegmat recordings")
def fetch(
    name: Annotated[str, typer.Argument(help="eegmat or eegmmidb.")],
    folder: Annotated[Path, typer.Argument(help="The folder to download it to.")],
    people: Annotated[
        int | None, typer.Option(min=1, help="Download only this many people.")
    ] = None,
    url: Annotated[
        str | None,
        typer.Option(envvar="EEGLOOM_FETCH_URL", help="The URL of a mirror of the dataset."),
    ] = None,
) -> None:
    """Download a public dataset from PhysioNet, check it, and write its recordings.csv."""
    from eegloom.datasets.fetch import fetch

    fetch(name, folder, url=url, people=people)


@app.command(epilog="Example: eegloom inspect night.edf --set preprocess.unit=mV")
def inspect(
    file: Annotated[Path, typer.Argument(help="A recording.")],
    as_json: AsJson = False,
    dataset: Dataset = None,
    assignments: Assignments = None,
) -> None:
    """Show what the pipeline makes of one file, with this study's settings or the defaults."""
    from eegloom.preprocessing.inspection import format_inspection, inspect
    from eegloom.study.params import PARAMS, apply_overrides, read_params
    from eegloom.study.settings import Settings

    settings = apply_overrides(
        read_params() if Path(PARAMS).exists() else Settings(), assignments or []
    )
    with prefix_errors(file):
        inspection = inspect(file, settings.preprocess.for_named_dataset(dataset))
    typer.echo(json.dumps(inspection, indent=2) if as_json else format_inspection(inspection))


@app.command(epilog="Example: eegloom import-labram vqnsp.pth --out labram")
def import_labram(
    file: Annotated[Path, typer.Argument(help="LaBraM's tokenizer checkpoint.")],
    out: Annotated[Path, typer.Option(help="A new folder, for --model or tokenizer.from.")],
) -> None:
    """Convert LaBraM's vqnsp.pth, without running any code that it holds."""
    from eegloom.core.storage import require_new_folder
    from eegloom.tokenizer.labram_import import import_labram

    require_new_folder(out)
    import_labram(file).save(out)
    log.info("Wrote %s. Use it with --model, or with --set tokenizer.from=%s.", out, out)


@app.command(epilog="Example: eegloom curves pretrain_tokenizer --by recording --out loss.png")
def curves(
    stage: Annotated[
        Literal["pretrain_tokenizer", "pretrain_encoder", "train_embedder"],
        typer.Argument(help="A stage that has finished."),
    ],
    by: Annotated[list[str], typer.Option(help="A column of recordings.csv.")],
    out: Annotated[Path, typer.Option(help="A picture, or a .csv file.")],
) -> None:
    """Group a finished stage's validation losses by other columns, with no training."""
    from eegloom.core.findings import Findings
    from eegloom.study.curves import check_output, load_history

    check_output(out)
    history = load_history(Path("outputs"), stage, by)
    if out.suffix.lower() == ".csv":
        Findings(history.provenance, tables={out.name: history.rows(by)}).save(out.parent)
    elif out.suffix.lower() in (".png", ".svg", ".pdf"):
        Findings(history.provenance, figures={out.name: history.draw(by)}).save(out.parent)
    else:
        raise EegloomError(f"--out {out} must end in .png, .svg, .pdf or .csv.")
    log.info("Wrote %s.", out)


@app.command(epilog="Example: eegloom summary")
def summary() -> None:
    """Print this study's result beside its baseline, unless settings or data have changed since."""
    from eegloom.evaluation.report.summary import format_summary
    from eegloom.orchestration.repository.outdated import describe_outdated_result

    text = format_summary(Path("outputs/metrics"))
    if outdated := describe_outdated_result():
        raise EegloomError(outdated)
    typer.echo(text)


@app.command(epilog="Example: eegloom ui --port 5001")
def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port, on 127.0.0.1.")] = 5000,
    browser: Annotated[bool, typer.Option(help="Open the page when it is ready.")] = True,
) -> None:
    """Show this study's runs and models in MLflow."""
    from eegloom.study.params import read_params
    from eegloom.tracking.ui import show_ui

    show_ui(read_params().tracking.name, port=port, browser=browser)


@app.command(epilog="Example: eegloom flow --set embedder.steps=800")
def flow(assignments: Assignments = None) -> None:
    """Run this study's pipeline here as a Prefect flow. --set changes params.yaml."""
    from eegloom.orchestration.prefect.local import run_flow
    from eegloom.study.params import parse_assignments

    run_flow(parse_assignments(assignments or []))
    summary()


@app.command(epilog='Example: eegloom deploy --cron "0 2 * * *" --timezone Europe/Berlin')
def deploy(
    cron: Annotated[str | None, typer.Option(help="Run on this cron schedule.")] = None,
    interval: Annotated[int | None, typer.Option(min=1, help="Run every so many seconds.")] = None,
    timezone: Annotated[
        str | None, typer.Option(help="The schedule's time zone. The default is UTC.")
    ] = None,
    unschedule: Annotated[bool, typer.Option("--unschedule", help="Drop the schedule.")] = False,
) -> None:
    """Register this study's work pools, deployments, schedule and crash detection in Prefect."""
    from eegloom.orchestration.prefect.deploy import deploy_study, schedules

    deploy_study(schedules(cron, interval, timezone, unschedule=unschedule))


@app.command(epilog="Example: eegloom results")
def results(
    run: Annotated[
        str | None, typer.Argument(help="A run's ID. The default is the latest run.")
    ] = None,
) -> None:
    """Bring a deployed run's results into this checkout, in a commit of their own."""
    from eegloom.orchestration.cluster.results import take_results
    from eegloom.orchestration.repository.outdated import describe_outdated_result

    take_results(run)
    if outdated := describe_outdated_result():  # The study has moved on since that run.
        log.warning(outdated)
    else:
        summary()


@app.command(epilog="Example: eegloom sync")
def sync() -> None:
    """Send MLflow the records that could not be delivered when their stages ran."""
    from eegloom.orchestration.repository.sync import sync_records

    sync_records()
    log.info("No record waits for MLflow.")


@app.command(epilog="Example: eegloom upgrade && dvc repro")
def upgrade(
    overwrite: Annotated[
        bool,
        typer.Option("--overwrite", help="Drop your changes to dvc.yaml and the scripts."),
    ] = False,
) -> None:
    """Pin this study to the installed eegloom. Only stages whose code changed will rerun."""
    from eegloom.orchestration.repository.upgrade import upgrade_study

    upgrade_study(overwrite=overwrite)
    log.info("The study uses the installed eegloom. `dvc status` shows what will rerun.")


@app.command(epilog="Example: eegloom simulate cohort --people 20")
def simulate(
    folder: Annotated[Path, typer.Argument(help="A new folder.")],
    people: Annotated[
        int | None, typer.Option(min=1, help="Number of people: 60, or 12 in an experiment.")
    ] = None,
    seconds: Annotated[
        int | None, typer.Option(min=1, help="Length of each recording: 32, or the experiment's.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other people.")] = 0,
    experiment: Annotated[
        Literal["evoked", "flicker", "imagery", "stages", "spindles", "commands", "age"] | None,
        typer.Option(help="Simulate this experiment, in place of two sessions in two states."),
    ] = None,
) -> None:
    """Write a simulated cohort as EDF files, with its recordings.csv."""
    from eegloom.core.storage import require_new_folder
    from eegloom.datasets.experiments import EXPERIMENTS, simulate_experiment
    from eegloom.datasets.simulator import simulate_cohort

    require_new_folder(folder)
    people = people or (12 if experiment else 60)
    if experiment:
        simulate_experiment(folder, experiment, people=people, seconds=seconds, seed=seed)
    else:
        simulate_cohort(folder, people=people, seconds=seconds or 32, seed=seed)
    log.info("Wrote %d simulated people to %s.", people, folder)
    if experiment:
        flags = (f"--set={assignment}" for assignment in EXPERIMENTS[experiment].settings)
        log.info("These options of `eegloom init` describe it: %s", shlex.join(flags))
