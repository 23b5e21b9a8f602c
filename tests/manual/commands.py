"""Checking the commands that a manual shows against the command line."""

import re

from typer.main import get_command

from eegloom.cli import app


def assert_commands_exist(manual):
    commands = get_command(app).commands
    for name, rest in re.findall(r"(?m)(?:^|`)eegloom ([a-z][a-z-]*)((?:\\\n|[^`\n&#])*)", manual):
        if name in commands or f"`eegloom {name}" in manual:
            options = {option for param in commands[name].params for option in param.opts}
            assert set(re.findall(r"--[a-z0-9-]+", rest)) <= options
