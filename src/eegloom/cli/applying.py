"""Code shared by the commands that apply a model to recordings."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import eegloom
from eegloom.cli.options import Assignments, Dataset, Device, Int8, ModelName, Onnx, TrustCode
from eegloom.core.console import log
from eegloom.core.errors import EegloomError, bullet_list, format_count

if TYPE_CHECKING:
    from eegloom.model import Embeddings, Model, Predictions, Tokens
    from eegloom.model.engines import Engine
    from eegloom.model.inputs import InputFile

Command = Callable[..., None]
Result = TypeVar("Result", bound="Embeddings | Predictions | Tokens")


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """The options for loading a model, and for adapting its preprocessing to new files."""

    model: ModelName
    onnx: Onnx = False
    int8: Int8 = False
    dataset: Dataset = None
    assignments: Assignments = None
    device: Device = "auto"
    trust_code: TrustCode = False

    def load(self) -> "Model":
        engine: Engine = "int8" if self.int8 else "onnx" if self.onnx else "torch"
        return eegloom.load(
            self.model, device=self.device, engine=engine, trust_code=self.trust_code
        )

    @property
    def changes(self) -> dict[str, Any]:
        """The values of --set, as arguments for `Model.with_settings`."""
        from eegloom.study.params import parse_assignments

        values = parse_assignments(self.assignments or [])
        return {key.removeprefix("preprocess."): value for key, value in values.items()}

    def configure_per_file(
        self, model: "Model", stride_s: float | None = None, *, events: bool = False
    ) -> Callable[["InputFile"], "Model"]:
        """Return a function that gives the model with the preprocess settings for one file."""
        from eegloom.model.inputs import configure_for_file

        if events and stride_s:
            raise EegloomError("--events puts a window at each trial, so it takes no --stride.")
        changes = self.changes | ({"stride_s": stride_s} if stride_s else {})
        # Check the settings now, so that a mistake is reported once and not for every file.
        model.with_settings(dataset=self.dataset, **changes)
        return lambda file: configure_for_file(model, file, self.dataset, changes)


def takes_model(*, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Show Typer the fields of `ModelOptions` in place of a command's first parameter."""
    shared = [p for p in signature(ModelOptions).parameters.values() if p.name not in without]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**arguments: Any) -> None:
            options = ModelOptions(**{p.name: arguments.pop(p.name) for p in shared})
            command(options, **arguments)

        _, *parameters = signature(command).parameters.values()
        vars(run)["__signature__"] = Signature([*parameters, *shared])
        run.__annotations__ = {p.name: p.annotation for p in (*parameters, *shared)}
        return run

    return decorate


def embed_file(model: "Model", file: "InputFile", *, events: bool) -> "Embeddings":
    """Embed a file's windows or, with `events`, its trials, which a separate file may list."""
    return model.embed(file.path, events=events and (file.events_file or True))


def write_results(
    inputs: list["InputFile"],
    compute: Callable[["InputFile"], Result],
    out: Path,
    extension: str,
    summarise: Callable[[], None] | None = None,
    write_more: Callable[[Result, Path], None] | None = None,
) -> None:
    """Save what `compute` returns for each recording to a file in `out`.

    `summarise` is called after the last recording, even if some failed. `write_more` gets each
    saved result, and its path without the extension.
    """
    from eegloom.model.inputs import check_output_paths, process_inputs
    from eegloom.model.result_files import write_without_loss

    check_output_paths(inputs, out)
    simulated = []

    def write(file: "InputFile") -> None:
        result = compute(file)
        with write_without_loss(out / f"{file.output_stem}{extension}", file.path) as draft:
            result.save(draft)
        if write_more:
            write_more(result, out / file.output_stem)
        simulated.append(result.simulated)

    problems = process_inputs(inputs, write)
    if summarise:
        summarise()
    log.info("Wrote %s to %s.", format_count(len(inputs) - len(problems), "file"), out)
    note_if_simulated(any(simulated))
    raise_if_files_failed(problems)


def taking_turns(path: Path) -> AbstractContextManager[None]:
    """Lock a file or folder, so that concurrent commands do not overwrite each other's changes."""
    from eegloom.orchestration.repository.locks import take_turn  # Slow to import.

    path = path.resolve()
    return take_turn(path.with_name(f".{path.name}.lock"), str(path))


def note_if_simulated(simulated: bool) -> None:
    if simulated:
        log.info("This comes from simulated data, or from a model trained on it.")


def raise_if_files_failed(problems: list[str]) -> None:
    """End the command with one error that lists each distinct problem, if there are any."""
    if problems:
        raise EegloomError(bullet_list("These could not be used:", dict.fromkeys(problems)))
