"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the share that is done, from 0 to 1.

    The bar appears at the first call. It is drawn by a thread, and simulation processes can be
    forked only before there is one.
    """
    console = Console(stderr=True)
    columns = (title, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    progress = Progress(*columns, console=console, refresh_per_second=4)
    bar = progress.add_task(title, total=1.0)
    tenths_logged = -1

    def draw(share: float) -> None:
        progress.update(bar, completed=share)
        if not progress.live.is_started:
            progress.start()

    def log(share: float) -> None:
        nonlocal tenths_logged
        if int(share * 10) > tenths_logged:
            tenths_logged = int(share * 10)
            console.print(f"{title}: {share:.0%}")

    if not console.is_terminal:
        log(0.0)
    try:
        yield draw if console.is_terminal else log
    finally:
        if progress.live.is_started:
            progress.stop()
