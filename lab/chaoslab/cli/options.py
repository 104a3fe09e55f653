"""Options that several commands take."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class BackendName(StrEnum):
    pool = "pool"
    bullmq = "bullmq"
    temporal = "temporal"


Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `chaoslab run` made.")]

Seed = Annotated[int, typer.Option(min=0, max=2**53, metavar="N", help="Fixes all that is random.")]
AllowRemote = Annotated[
    bool, typer.Option("--allow-remote", help="Make real jobs on a target that is not loopback.")
]
Out = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="Where results go, replacing earlier ones there. Default: a new folder in runs/.",
    ),
]
