"""Commands that take a study further: cross-validate, compare, tune, and test on other people."""

import json
from pathlib import Path
from typing import Annotated

import typer

from eegloom.cli.applying import (
    ModelOptions,
    embed_file,
    raise_if_files_failed,
    takes_model,
    taking_turns,
)
from eegloom.cli.options import AsJson, Assignments, Out, Participants, Pattern
from eegloom.core.console import log
from eegloom.core.errors import EegloomError

app = typer.Typer()


@app.command(epilog="Example: eegloom crossvalidate --name quick --set embedder.effort=quick")
def crossvalidate(
    name: Annotated[
        str | None, typer.Option(help="Keep it as crossvalidation/NAME, and version that.")
    ] = None,
    assignments: Assignments = None,
    folds: Annotated[
        int | None,
        typer.Option(min=2, help="The number of folds of people, or of values of split.by: 3."),
    ] = None,
    leave_one_out: Annotated[
        bool, typer.Option("--leave-one-out", help="One fold per person, or per value of split.by.")
    ] = False,
    per_person: Annotated[
        bool, typer.Option("--per-person", help="Train each person's models on that person alone.")
    ] = False,
    permutations: Annotated[
        int, typer.Option(min=0, max=100_000, help="Also test with labels shuffled this often.")
    ] = 0,
    over_time: Annotated[
        bool, typer.Option("--over-time", help="Also decode at each time of the trial.")
    ] = False,
    quick: Annotated[
        bool, typer.Option("--quick", help="Leave out the untrained network.")
    ] = False,
    jobs: Annotated[
        int | None,
        typer.Option(min=1, help="Folds to run in parallel: one for each core, up to 8."),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Another folder for the result.")] = None,
) -> None:
    """Test every person, session or recording once, and pool the results. A rerun resumes."""
    from eegloom.evaluation.report.summary import format_folds_summary
    from eegloom.evaluation.results import CrossValidation
    from eegloom.orchestration.crossvalidation.folder import RESULTS, prepare_named_folder
    from eegloom.orchestration.crossvalidation.records import keep_result
    from eegloom.orchestration.crossvalidation.run import crossvalidate
    from eegloom.study.params import parse_assignments, read_params

    if folds and leave_one_out:
        raise EegloomError("--leave-one-out sets the number of folds, so it takes no --folds.")
    if name is not None and out:
        raise EegloomError("--name sets the folder, so it takes no --out.")
    read_params()  # It refuses a folder that is no study.
    out = out or (RESULTS if name is None else prepare_named_folder(name))

    def finish(result: CrossValidation) -> None:
        typer.echo(f"{format_folds_summary(result)}\nThe whole result is in {out / 'report.html'}.")
        keep_result(result, out, name)

    crossvalidate(
        None if leave_one_out else folds or 3,
        out,
        changes=parse_assignments(assignments or []),
        per_person=per_person,
        quick=quick,
        jobs=jobs,
        permutations=permutations,
        over_time=over_time,
        finish=finish,
    )


@app.command(epilog="Example: eegloom compare standard quick")
def compare(
    names: Annotated[
        list[str], typer.Argument(help="The names or folders of cross-validations: two or more.")
    ],
    out: Annotated[Path, typer.Option(help="A folder for the plot.")] = Path("comparisons"),
    as_json: AsJson = False,
) -> None:
    """Test, person by person, how the first cross-validation differs from each of the others."""
    from eegloom.core.findings import Findings
    from eegloom.core.provenance import Provenance
    from eegloom.evaluation.report.paper import export_figures
    from eegloom.evaluation.report.wording import describe_comparison
    from eegloom.evaluation.statistics.comparison import compare_results, draw_comparisons
    from eegloom.orchestration.crossvalidation.folder import read_result

    if len(names) < 2 or len(set(names)) < len(names):
        raise EegloomError("Name two cross-validations or more, each once.")
    results = {name: read_result(name) for name in names}
    found = compare_results(results)
    file = "-vs-".join(Path(name).resolve().name for name in names)[:200] + ".png"
    figures, simulated = {file: draw_comparisons(results, found)}, any(c.simulated for c in found)
    Findings(Provenance(simulated=simulated), figures=figures).save(out)
    export_figures(out, figures, "svg", simulated=simulated)
    if as_json:
        rows = [each.to_json() for each in found]
        typer.echo(json.dumps(rows[0] | {"comparisons": rows}, indent=2))
        return
    typer.echo("\n".join(map(describe_comparison, found)))
    if len(found) > 1:
        typer.echo(f"The p-values and intervals allow for the {len(found)} comparisons.")
    log.info("The plot is %s.", out / file)


@app.command(epilog="Example: eegloom tune --trials 20 --apply")
def tune(
    trials: Annotated[int | None, typer.Option(min=1, help="How many settings to try: 20.")] = None,
    minutes: Annotated[
        float | None, typer.Option(min=0.01, help="Start no trial after this long.")
    ] = None,
    space: Annotated[
        Path | None, typer.Option(help="A YAML file with each setting's choices or range.")
    ] = None,
    apply: Annotated[
        bool, typer.Option("--apply", help="Write the best settings to params.yaml.")
    ] = False,
) -> None:
    """Search for better settings, without reading the test people. A rerun resumes."""
    from eegloom.orchestration.crossvalidation.tune import TUNING, tune
    from eegloom.study.params import read_yaml

    changes: dict[str, object] = {"tuning.trials": trials} if trials else {}
    if space:
        changes["tuning.space"] = read_yaml(space)
    typer.echo("Trial  Held-out loss  Settings")
    for trial in tune(changes, minutes, apply=apply):
        listed = " ".join(f"{key}={json.dumps(value)}" for key, value in trial.changes.items())
        typer.echo(f"{trial.number:5}  {trial.loss:13.4f}  {listed or 'unchanged'}")
    advice = "" if apply else " `eegloom tune --apply` takes its settings."
    log.info("The first is best, and its loss optimistic.%s See %s.", advice, TUNING / "trials.csv")


@app.command(epilog="Example: eegloom evaluate ../second-site --model outputs/model --out external")
@takes_model()
def evaluate(
    options: ModelOptions,
    folder: Annotated[Path, typer.Argument(help="A folder of labelled recordings.")],
    out: Out,
    pattern: Pattern = None,
    participants: Participants = None,
    other_people: Annotated[
        bool, typer.Option("--other-people", help="Codes that training has too are other people's.")
    ] = False,
) -> None:
    """Test a finished model on other people, and write OUT/report.html. Nothing is fitted."""
    from dataclasses import replace

    from eegloom.core.storage import fill_new_folder, require_new_folder
    from eegloom.corpus.store import EVENT
    from eegloom.evaluation.cohort import (
        check_cohort,
        evaluate_cohort,
        read_marked_events,
        refuse_seen_files,
    )
    from eegloom.evaluation.report.page import Page
    from eegloom.evaluation.report.paper import write_paper
    from eegloom.evaluation.report.summary import format_test
    from eegloom.model.inputs import find_inputs, process_inputs
    from eegloom.study.params import apply_overrides
    from eegloom.study.params_writer import dump_yaml
    from eegloom.study.settings import Settings

    require_new_folder(out)
    assigned = options.assignments or []
    of_test = [each for each in assigned if each.startswith("evaluation.")]
    settings = apply_overrides(Settings(), of_test).evaluation
    options = replace(options, assignments=[each for each in assigned if each not in of_test])
    model, files = options.load(), find_inputs([folder], pattern, participants, report=True)
    model_for, results = options.configure_per_file(model), []
    refuse_seen_files(files, model_for)
    rows, namesakes = check_cohort(model, files, settings, are_others=other_people)
    events = model.embedder.config.label == EVENT
    problems = process_inputs(
        files, lambda file: results.append(embed_file(model_for(file), file, events=events))
    )
    raise_if_files_failed(problems)
    marked = [read_marked_events(model_for(file), file) for file in files]
    (test, details, _), findings = evaluate_cohort(
        model, rows, results, settings, marked, namesakes
    )
    origin = {"Model": options.model, "Its fingerprint": model.fingerprint}
    used = {"preprocess": model_for(files[0]).config.preprocess, "evaluation": settings}
    text = dump_yaml({name: section.model_dump(mode="json") for name, section in used.items()})
    with taking_turns(out), fill_new_folder(out) as draft:
        Page(folder.resolve().name, test, details, origin, text).publish(draft, findings)
        write_paper(draft, findings, model.embedder.config, test, settings)
    typer.echo(f"{format_test(test)}\nThe whole result is in {out / 'report.html'}.")


@app.command(epilog="Example: eegloom refit --out ../final-model")
def refit(out: Annotated[Path, typer.Option(help="A new folder for the model.")]) -> None:
    """Train this study's model again on everyone, for use. It can then be tested only on others."""
    from eegloom.core.storage import fill_new_folder, require_new_folder
    from eegloom.orchestration.crossvalidation.refit import refit_on_everyone

    require_new_folder(out)
    model = refit_on_everyone()
    with taking_turns(out), fill_new_folder(out) as draft:
        model.save(draft)
    log.info(
        "%s has learnt from everyone in the study, so predict and evaluate will not score it on "
        "their recordings. Report the study's own result for it.",
        out,
    )
