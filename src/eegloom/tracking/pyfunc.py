"""The registered model's code. MLflow stores this file, so nothing is pickled."""

from typing import Any

from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

import eegloom


class Embedding(PythonModel):
    """(window, channel, sample) microvolts, channels in the model's order, to unit vectors."""

    def load_context(self, context: PythonModelContext) -> None:
        self.model = eegloom.load(context.artifacts["model"])

    # MLflow reads type hints on model_input as a schema, which the signature gives already.
    def predict(self, context: PythonModelContext, model_input, params: Any = None) -> Any:  # type: ignore[no-untyped-def]
        return self.model.embed(model_input, channels=self.model.channels, **params).embeddings


set_model(Embedding())
