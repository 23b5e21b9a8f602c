"""The command line. Each command imports what it needs when it runs, so that help is instant."""

from importlib.metadata import version
from typing import Annotated

import typer

import eegloom
from eegloom.cli import classes_and_values, galleries, live, results, study, vectors_and_tokens
from eegloom.core.console import user_console
from eegloom.core.startup import tune_process

app = typer.Typer(
    help=eegloom.__doc__, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
for commands, heading in (
    (study.app, "Studies"),
    (results.app, "Results for a paper"),
    (classes_and_values.app, "Classes and values"),
    (live.app, "Classes and values"),
    (vectors_and_tokens.app, "Vectors and tokens"),
    (galleries.app, "Identifying and searching"),
):
    for command in commands.registered_commands:
        command.rich_help_panel = heading
    app.add_typer(commands)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"eegloom {version('eegloom')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the `eegloom` command, which shows a user's mistake as a message with no traceback."""
    tune_process()
    with user_console():
        app(prog_name="eegloom")
