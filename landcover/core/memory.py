"""Reusing freed memory on Linux.

By default glibc hands large freed arrays back to the system, so every tile pays again for fresh
pages. That is over a tenth of the time of mapping. It also keeps a heap for each thread, so the
peaks of a run's passes add up.
"""

import ctypes
import sys

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
_LARGEST_IN_HEAP = 32 * 2**20  # the most that glibc allows
_FREE_BYTES_KEPT = 256 * 2**20


def reuse_freed_memory() -> None:
    """Keep freed memory in one heap for all threads. This affects the whole process."""
    _call_glibc("mallopt", _M_ARENA_MAX, 1)
    _call_glibc("mallopt", _M_MMAP_THRESHOLD, _LARGEST_IN_HEAP)
    _call_glibc("mallopt", _M_TRIM_THRESHOLD, _FREE_BYTES_KEPT)


def return_free_memory() -> None:
    """Hand the heap's free pages back to the system."""
    _call_glibc("malloc_trim", 0)


def _call_glibc(name: str, *arguments: int) -> None:
    if sys.platform != "linux":
        return
    function = getattr(ctypes.CDLL(None), name, None)  # other C libraries may lack it
    if function:
        function(*arguments)
