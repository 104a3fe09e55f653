"""Options that several commands take, and how every command reads a number."""

from pathlib import Path
from typing import Annotated, Any, get_args, get_type_hints

import typer
from typer.core import TyperCommand

from chaoslab.config.errors import listed, located
from chaoslab.config.quantities import refuse_grouping
from chaoslab.errors import UsageError
from chaoslab_clients.stacks import BROWSER_STACKS, MOBILE_STACKS


class Command(TyperCommand):
    """A command that refuses two slips which Typer would let by.

    An empty value, as from a variable that is not set, would pass for an option left out. A number
    such as 10.000 would be taken for 10.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        typed, _, _ = self.make_parser(ctx).parse_args(list(args))
        for each in self.params:
            value = typed.get(each.name or "")
            given = value if isinstance(value, list) else [value]
            if each.param_type_name == "option" and "" in given:
                raise UsageError(f"{each.opts[0]} is empty. Give it a value, or leave it out.")
        for name, hint in get_type_hints(self.callback).items():
            if name in typed and (kinds := {hint, *get_args(hint)} & {int, float}):
                with located(f"--{name.replace('_', '-')}"):
                    refuse_grouping(typed[name], whole=int in kinds)
        return super().parse_args(ctx, args)


def option(metavar: str, text: str, **settings: Any) -> Any:
    """Declares an option that takes a value, which the help calls `metavar`."""
    return typer.Option(metavar=metavar, help=text, **settings)


Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `chaoslab run` made.")]

Seed = Annotated[int, option("N", "The random seed.", min=0, max=2**53)]
AllowRemote = Annotated[
    bool, typer.Option("--allow-remote", help="Make real jobs on a target that is not loopback.")
]
Out = Annotated[
    Path | None,
    option(
        "DIR", "Where results go, replacing earlier ones there. Default: a new folder in runs/."
    ),
]


def _stack_option(key: str, metavar: str, text: str) -> Any:
    def read(typed: str) -> str:
        from chaoslab.scenario.load import read_stack_option  # too slow for `--help`

        return read_stack_option(key, typed)

    return option(metavar, text, parser=read)


Http = Annotated[
    str | None, _stack_option("http", "1.1|2", "The protocol between devices and the gateway.")
]
Mobile = Annotated[
    str | None,
    _stack_option("mobile", "NAME", f"Mobile devices' stack: {listed(MOBILE_STACKS)}."),
]
Browser = Annotated[
    str | None, _stack_option("browser", "NAME", f"Web devices' stack: {listed(BROWSER_STACKS)}.")
]
