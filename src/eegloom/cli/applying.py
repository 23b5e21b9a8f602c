"""What the commands that apply a model share."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import eegloom
from eegloom.core.console import log
from eegloom.core.errors import EegloomError, bullet_list

if TYPE_CHECKING:
    from eegloom.model import Model
    from eegloom.model.inputs import Input


def loaded_model(name: str, device: str, onnx: bool = False, int8: bool = False) -> "Model":
    return eegloom.load(name, device=device, engine="int8" if int8 else "onnx" if onnx else "torch")


def suiting(
    model: "Model",
    dataset: str | None,
    assignments: list[str] | None,
    stride_s: float | None = None,
) -> Callable[["Input"], "Model"]:
    from eegloom.model.inputs import suited
    from eegloom.study.params import parse_assignments

    changes = {
        k.removeprefix("preprocess."): v for k, v in parse_assignments(assignments or []).items()
    }
    changes |= {"stride_s": stride_s} if stride_s else {}
    model.with_settings(dataset=dataset, **changes)  # A mistake is named once, not for each file.
    return lambda given: suited(model, given, dataset, changes)


def finish(problems: list[str], *, simulated: bool) -> None:
    if simulated:
        log.info("This comes from simulated data, or from a model trained on it.")
    if problems:
        raise EegloomError(bullet_list("These could not be used:", dict.fromkeys(problems)))
