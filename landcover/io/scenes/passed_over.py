"""The scenes of a series that are not used, and why."""

from __future__ import annotations

from collections import defaultdict

from landcover.core.names import counted, listed
from landcover.core.summary import Detail
from landcover.errors import InputError, Message

_MOST_NAMED = 12  # in the summary; the JSON names all


class PassedOver:
    """Gathers them while a series is opened, and words them as notes."""

    def __init__(self) -> None:
        self._names: dict[str, list[str]] = defaultdict(list)
        self._broken: list[tuple[str, InputError]] = []

    def add(self, reason: str, *names: str) -> None:
        """Pass over some scenes. The reason completes "Passed over (...)"."""
        if names:
            self._names[reason] += names

    def add_broken(self, name: str, error: InputError) -> None:
        """Pass over a scene that cannot be read."""
        self._broken.append((name, error))

    def check(self, readable: int) -> None:
        """Raise the first error if the `readable` scenes do not outnumber the broken ones."""
        if self._broken and len(self._broken) >= readable:
            _, error = self._broken[0]
            raise error

    def notes(self) -> list[str]:
        notes: list[str] = []
        for position, (name, error) in enumerate(self._broken):
            note = Message(f"Passed over {name}, which cannot be used. ", error.message)
            notes.append(note if position < _MOST_NAMED else Detail(note))
        if len(self._broken) > _MOST_NAMED:
            notes.append(f"In all, {len(self._broken):,} scenes cannot be used.")
        for reason, names in self._names.items():
            start = f"Passed over {counted(len(names), 'scene')} ({reason})"
            notes.append(f"{start}: {listed(names, _MOST_NAMED)}.")
            if len(names) > _MOST_NAMED:
                notes.append(Detail(f"{start}: {listed(names, len(names))}."))
        return notes
