"""Progress bars on standard error, shown only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_showing = ContextVar("showing", default=False)


@contextmanager
def progress(label: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar by some amount. An outer bar hides inner ones."""
    if _showing.get() or not (sys.stderr and sys.stderr.isatty()):
        yield lambda amount: None
        return

    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    token = _showing.set(True)
    try:
        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
            task = bars.add_task(escape(label), total=total)
            yield lambda amount: bars.advance(task, amount)
    finally:
        _showing.reset(token)
