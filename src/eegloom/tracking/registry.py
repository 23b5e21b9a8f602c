"""Model versions and the champion alias."""

import re
import tempfile
from importlib.metadata import version
from pathlib import Path

import mlflow
import numpy as np
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ParamSchema, ParamSpec, Schema, TensorSpec

from eegloom.core.console import log
from eegloom.core.digest import digest
from eegloom.core.errors import EegloomError
from eegloom.tracking.client import connected
from eegloom.tracking.record import Candidate, Record, Served
from eegloom.tracking.settings import embedded_store, server_uri

CHAMPION = "champion"


def register(client: MlflowClient, run: str, folder: Path, record: Record) -> None:
    """Make a version of the model in `folder`, unless one has the same content."""
    assert record.candidate
    name, content = record.experiment, digest(folder)
    try:
        aliases = client.get_registered_model(name).aliases
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        aliases = client.create_registered_model(name).aliases
    same = [v for v in client.search_model_versions(f"tags.digest = '{content}'") if v.name == name]
    if same:
        entry = same[0]
    else:
        _log_pyfunc(client, run, folder, record.candidate.served)
        tags = {"digest": content, "simulated": record.shared_tags.get("simulated")}
        claim = record.candidate.model_dump(exclude={"corpus", "served"}, exclude_none=True)
        source = f"{client.get_run(run).info.artifact_uri}/model"
        entry = client.create_model_version(name, source, run, tags | claim)
    champion = client.get_model_version(name, aliases[CHAMPION]) if CHAMPION in aliases else None
    if champion is None or (
        champion.version != entry.version and _beats(client, record.candidate, folder, champion)
    ):
        client.set_registered_model_alias(name, CHAMPION, entry.version)
        champion = entry
    log.info(
        "Registered as models:/%s/%s. The champion is version %s.",
        name,
        entry.version,
        champion.version,
    )


def download(uri: str, folder: Path) -> Path:
    """Fetch a registered model into `folder`, and return the path of its bundle."""
    if not server_uri() and not embedded_store().exists():
        raise EegloomError(
            f"Cannot look up {uri}: there is no {embedded_store()}. Run this in a study, or set "
            "MLFLOW_TRACKING_URI."
        )
    try:
        with connected() as client:
            return _fetched(client, _source(client, uri), folder)
    except MlflowException as error:
        raise EegloomError(f"Cannot fetch {uri}: {error.message:.300}") from error


def _source(client: MlflowClient, uri: str) -> str:
    """MLflow's own look-up ignores the client's registry, and makes a new store where it runs."""
    if not (match := re.fullmatch(r"models:/([^/@]+)([/@])([^/@]+)", uri)):
        return uri
    name, mark, which = match.groups()
    if mark == "@":
        return str(client.get_model_version_by_alias(name, which).source)
    if which == "latest":
        which = max((v.version for v in client.get_registered_model(name).latest_versions), key=int)
    return str(client.get_model_version(name, which).source)


def _beats(client: MlflowClient, claim: Candidate, folder: Path, champion: ModelVersion) -> bool:
    tags = champion.tags
    same = (
        tags.get("validation_data") == claim.validation_data and tags.get("metric") == claim.metric
    )
    if same and claim.score is not None and "score" in tags:
        gain = claim.score - float(tags["score"])
        return gain > 0 if claim.higher_is_better else gain < 0
    from eegloom.evaluation.champion import (
        compare_with_champion,  # It needs torch, and most deliveries do not.
    )

    with tempfile.TemporaryDirectory() as scratch:
        bundle = _fetched(client, str(champion.source), Path(scratch))
        try:
            ours, theirs = compare_with_champion(folder, bundle, Path(claim.corpus))
        except EegloomError as error:
            log.warning(
                "The champion stays, as the two models do not compare: %s. MLflow can move the "
                "alias by hand.",
                str(error).rstrip("."),
            )
            return False
    return ours > theirs


def _fetched(client: MlflowClient, source: str, folder: Path) -> Path:
    root = mlflow.artifacts.download_artifacts(
        source, dst_path=str(folder), tracking_uri=client.tracking_uri
    )
    return Path(root) / "artifacts" / "model"


def _log_pyfunc(client: MlflowClient, run: str, folder: Path, served: Served) -> None:
    signature = ModelSignature(
        inputs=Schema([TensorSpec(np.dtype("float32"), (-1, len(served.channels) or -1, -1))]),
        outputs=Schema([TensorSpec(np.dtype("float32"), (-1, served.dimensions))]),
        params=ParamSchema(
            [
                ParamSpec("rate_hz", "double", served.rate_hz),
                ParamSpec("preprocessed", "boolean", False),
            ]
        ),
    )
    with tempfile.TemporaryDirectory() as temporary:
        saved = str(Path(temporary) / "model")
        mlflow.pyfunc.save_model(
            saved,
            python_model=str(Path(__file__).with_name("pyfunc.py")),
            artifacts={"model": str(folder)},
            signature=signature,
            metadata={"channels": list(served.channels)},
            pip_requirements=[f"eegloom=={version('eegloom')}"],
        )
        client.log_artifacts(run, saved, "model")
