"""Reusing freed memory on Linux.

glibc keeps what a thread frees in that thread's own heap, so the peaks of a run's passes add up.
"""

import ctypes
import sys

_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Let the threads started from now on, in the whole process, reuse what others have freed."""
    _call_glibc("mallopt", _M_ARENA_MAX, 1)


def return_free_memory() -> None:
    _call_glibc("malloc_trim", 0)


def _call_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
