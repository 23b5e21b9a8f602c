"""Steps that all the commands which apply a model to recordings share."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import eegloom
from eegloom.core.console import log
from eegloom.core.errors import EegloomError, bullet_list

if TYPE_CHECKING:
    from eegloom.model import Model
    from eegloom.model.inputs import InputFile


def load_model(name: str, device: str, *, onnx: bool = False, int8: bool = False) -> "Model":
    """Load a model with the engine that the flags ask for. --int8 wins over --onnx."""
    if int8:
        return eegloom.load(name, device=device, engine="int8")
    return eegloom.load(name, device=device, engine="onnx" if onnx else "torch")


def configure_per_file(
    model: "Model",
    dataset: str | None,
    assignments: list[str] | None,
    stride_s: float | None = None,
) -> Callable[["InputFile"], "Model"]:
    """Return a function that gives the model with the preprocess settings for one file.

    The arguments are the values of --dataset, --set and --stride.
    """
    from eegloom.model.inputs import configure_for_file
    from eegloom.study.params import parse_assignments

    changes = {
        key.removeprefix("preprocess."): value
        for key, value in parse_assignments(assignments or []).items()
    }
    if stride_s:
        changes["stride_s"] = stride_s
    # Check the settings now, so that a mistake is reported once and not for every file.
    model.with_settings(dataset=dataset, **changes)
    return lambda file: configure_for_file(model, file, dataset, changes)


def note_if_simulated(simulated: bool) -> None:
    if simulated:
        log.info("This comes from simulated data, or from a model trained on it.")


def raise_if_files_failed(problems: list[str]) -> None:
    """End the command with one error that lists each distinct problem, if there are any."""
    if problems:
        raise EegloomError(bullet_list("These could not be used:", dict.fromkeys(problems)))
