"""A network as an ONNX file, and that file in ONNX Runtime."""

import copy
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from eegloom.core.arrays import Array
from eegloom.core.console import log
from eegloom.core.errors import EegloomError
from eegloom.core.storage import damaged_file_error
from eegloom.embedder.export.int8 import real_int8

ONNX_FILE = "embedder.onnx"


def export_onnx(network: nn.Module, channels: int, samples: int, output: str) -> bytes:
    """Export a network whose input, `signals`, is any number of (channel, sample) windows."""
    log.info("Exporting to ONNX, which takes up to a minute.")
    network = copy.deepcopy(network).cpu()
    real_int8(network)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                network.eval(),
                (torch.zeros(3, channels, samples),),
                input_names=["signals"],
                output_names=[output],
                dynamic_shapes=({0: torch.export.Dim("windows")},),
                optimize=False,  # It would store what ONNX Runtime can work out when it loads.
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise EegloomError(
            f"torch cannot export a trunk to ONNX ({error.__cause__ or error!s:.300}). Run the "
            "model in torch, without int8, or leave that trunk out."
        ) from error
    assert program
    model = program.model_proto
    if model.graph.input[0].type.tensor_type.shape.dim[0].dim_value:
        raise EegloomError("A trunk fixes the number of windows. Use x.shape[0] in it, not len(x).")
    _make_casts_explicit(model.graph)
    # The exporter notes each node's source, with the paths of this installation.
    del model.graph.value_info[:]
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        del part.metadata_props[:]
    return bytes(model.SerializeToString())


def _make_casts_explicit(graph: Any) -> None:
    """Replace CastLike by Cast, since ONNX Runtime cannot fold the former and warns of each."""
    kinds = {v.name: v.type.tensor_type.elem_type for v in (*graph.input, *graph.value_info)}
    for node in graph.node:
        if node.op_type == "CastLike" and kinds.get(node.input[1]):
            node.op_type = "Cast"
            to = node.attribute.add()
            to.name, to.type, to.i = "to", to.INT, kinds[node.input.pop()]


def read_onnx(folder: Path) -> bytes:
    if not (path := folder / ONNX_FILE).is_file():
        raise damaged_file_error(path)
    return path.read_bytes()


class Runtime:
    """An exported network that runs on the CPU, with as many threads as torch has."""

    def __init__(self, content: bytes) -> None:
        import onnxruntime  # Most uses of a model never need it.

        self._content = content
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors share no narrower class.
            raise EegloomError(
                f"ONNX Runtime cannot run the model, whose {ONNX_FILE} may be damaged: "
                f"{error!s:.300}"
            ) from error

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        """Copy the file and not the session, which cannot be copied when scikit-learn clones."""
        return type(self), (self._content,)

    def __call__(self, signals: Array) -> Array:
        return np.asarray(self._session.run(None, {"signals": signals})[0])
