"""A progress bar for long work, silent off a terminal."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

_QUIET_SECONDS = 1.0
_terminal = threading.Lock()  # only the outermost piece of work draws


@contextlib.contextmanager
def progress_bar(label: str, total: int | None, wanted: bool) -> Iterator[Callable[..., None]]:
    """Yield a function to call after some steps. The bar appears once the work proves slow."""
    if not (wanted and sys.stderr and sys.stderr.isatty() and _terminal.acquire(blocking=False)):
        yield lambda steps=1: None
        return

    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(label, total=total)
    due = time.monotonic() + _QUIET_SECONDS

    def advance(steps: int = 1) -> None:
        bar.advance(task, steps)
        if time.monotonic() > due:
            bar.start()

    try:
        yield advance
    finally:
        bar.stop()
        _terminal.release()
