"""The finished trials of a study, kept so that it can resume.

The file is an SQLite database, so a write that is interrupted does no damage.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from landcover.errors import OutputError

FORMAT_VERSION = 1


class Journal:
    """JSON values, stored by key."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get(self, key: str) -> Any:
        """The value stored under `key`, or None."""
        row = self._database.execute("SELECT value FROM finished WHERE key = ?", (key,)).fetchone()
        return json.loads(row[0]) if row else None

    def put(self, key: str, value: Any) -> None:
        self._database.execute(
            "INSERT OR REPLACE INTO finished VALUES (?, ?)", (key, json.dumps(value))
        )


@contextmanager
def open_journal(path: Path | None) -> Iterator[Journal]:
    """Open or create the journal at `path`; with None, it lives in memory."""
    remedy = "Delete it to start again, or choose another folder."
    try:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        with closing(
            sqlite3.connect(path or ":memory:", timeout=60, isolation_level=None)
        ) as database:
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                database.executescript(
                    f"BEGIN; PRAGMA user_version = {FORMAT_VERSION}; "
                    "CREATE TABLE IF NOT EXISTS finished "
                    "(key TEXT PRIMARY KEY, value TEXT NOT NULL); COMMIT;"
                )
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version != FORMAT_VERSION:
                raise OutputError(
                    f"{path} holds saved progress in format {version}, not {FORMAT_VERSION}. "
                    f"{remedy}"
                )
            yield Journal(database)
    except (sqlite3.Error, json.JSONDecodeError) as error:
        raise OutputError(f"Cannot keep the run's progress in {path}: {error}. {remedy}") from error
