"""The registered model's code. MLflow stores this file, so nothing is pickled."""

from typing import Any

import numpy as np
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

import eegloom


class Embedding(PythonModel):
    """Turns (window, channel, sample) microvolts into (window, dimension) unit vectors.

    The channels must be in the model's order.
    """

    def load_context(self, context: PythonModelContext) -> None:
        self.model = eegloom.load(context.artifacts["model"])

    def predict(
        self, context: PythonModelContext, model_input: np.ndarray, params: Any = None
    ) -> np.ndarray:
        return self.model.embed(model_input, channels=self.model.channels, **params).embeddings


set_model(Embedding())
