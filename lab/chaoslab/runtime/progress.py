"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    console = Console(stderr=True)
    columns = (title, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    tenths_logged = -1

    def show(share: float) -> None:
        nonlocal tenths_logged
        progress.update(bar, completed=share)
        # A log cannot redraw a bar, so it gets a line now and then.
        if not console.is_terminal and int(share * 10) > tenths_logged:
            tenths_logged = int(share * 10)
            console.print(f"{title}: {share:.0%}")

    with Progress(
        *columns, console=console, refresh_per_second=4, disable=not console.is_terminal
    ) as progress:
        bar = progress.add_task(title, total=1.0)
        show(0.0)
        yield show
