"""Every command with its options, from the command line's own help."""

from collections import Counter
from typing import Any

import typer
from typer.core import TyperGroup

from chaoslab.cli import app
from tools.reference import entry


def _option(option: Any) -> str:
    name = option.opts[0]
    if not option.is_flag:
        name += f" {option.metavar or option.name.upper()}"
    default = option.show_default if isinstance(option.show_default, str) else option.default
    shown = default is not None and not option.is_flag
    return entry(name, option.help + f" Default: {default}" * shown)


def _section(name: str, command: Any, options: dict[str, str], shared: list[str]) -> list[str]:
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    usage = " ".join([name, *((each.metavar or each.name).upper() for each in arguments)])
    summary = " ".join(command.help.split("\n\n")[0].split())
    if common := [f"`{flag}`" for flag, line in options.items() if line in shared]:
        summary += f" Shared options: {', '.join(common)}."
    own = [line for line in options.values() if line not in shared]
    return [f"## `{usage}`", "", summary, "", *own, *[""] * bool(own)]


def table() -> str:
    group = typer.main.get_command(app)
    assert isinstance(group, TyperGroup)
    commands: dict[str, Any] = dict(group.commands)
    options = {
        name: {
            each.opts[0]: _option(each)
            for each in command.params
            if each.param_type_name == "option" and not each.hidden
        }
        for name, command in commands.items()
    }
    uses = Counter(line for lines in options.values() for line in lines.values())
    shared = [line for line, count in uses.items() if count > 2]
    lines = ["## Shared options", "", *shared, ""]
    for name, command in commands.items():
        lines += _section(name, command, options[name], shared)
    return "\n".join(lines)
