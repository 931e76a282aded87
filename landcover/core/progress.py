"""Progress bars and timings of long stages. No bar is shown unless a caller sets `display`."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

Step = TypeVar("Step")
# A display takes a stage's name and its number of steps. It opens a bar, and yields a function
# that advances the bar by one step.
Display = Callable[[str, int], AbstractContextManager[Callable[[], None]]]


def _no_display(stage: str, total: int) -> AbstractContextManager[Callable[[], None]]:
    return nullcontext(lambda: None)


display: ContextVar[Display] = ContextVar("display", default=_no_display)


def track(steps: Iterable[Step], stage: str | None, total: int) -> Iterator[Step]:
    """Yield `steps` while a bar named `stage` counts up to `total`. With no name, show no bar."""
    bar = display.get()(stage, total) if stage else _no_display("", total)
    with bar as advance:
        for step in steps:
            yield step
            advance()


class Timings(dict[str, float]):
    """Seconds of wall time by stage."""

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Add the time that the `with` block takes to the stage `name`."""
        start = time.perf_counter()
        yield
        self[name] = round(self.get(name, 0.0) + time.perf_counter() - start, 4)
