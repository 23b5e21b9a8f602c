import json

from typer.testing import CliRunner

from eegloom.cli import app


def run_live(result, *words):
    """Return the lines that `eegloom live` prints with the result's model."""
    arguments = ["live", "--model", result.folder / "model", *words]
    printed = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout
    return list(map(json.loads, printed.splitlines()))
