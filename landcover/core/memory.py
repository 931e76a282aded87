"""glibc keeps what a thread frees in that thread's own heap, so a run of several passes adds up their peaks."""

import ctypes
import sys

_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Let the threads started from now on reuse what any other has freed. This holds for the whole process."""
    _call_glibc("mallopt", _M_ARENA_MAX, 1)


def return_free_memory() -> None:
    _call_glibc("malloc_trim", 0)


def _call_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
