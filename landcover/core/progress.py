"""How long stages tell of their progress and time. Nothing is shown unless a caller installs a display."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

Step = TypeVar("Step")
# Given a stage's name and number of steps, a display opens a bar and yields the call that advances it by one.
Display = Callable[[str, int], AbstractContextManager[Callable[[], None]]]


def _no_display(stage: str, total: int) -> AbstractContextManager[Callable[[], None]]:
    return nullcontext(lambda: None)


display: ContextVar[Display] = ContextVar("display", default=_no_display)


def track(steps: Iterable[Step], stage: str | None, total: int) -> Iterator[Step]:
    """Yield `steps`, with a bar named `stage`; None shows no bar."""
    with (display.get() if stage else _no_display)(stage or "", total) as advance:
        for step in steps:
            yield step
            advance()


class Timings(dict[str, float]):
    """Seconds of wall time by stage."""

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self[name] = round(self.get(name, 0.0) + time.perf_counter() - start, 4)
