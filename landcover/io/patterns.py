"""Wildcards in paths, which Windows shells leave to the program."""

from __future__ import annotations

import glob
import os
from pathlib import Path


def paths_matching(pattern: Path) -> list[Path]:
    """List the paths that match `pattern`, in no order.

    The name of a folder that exists, such as "Scenes [2020]", is not read as a pattern.
    """
    folder = next(filter(os.path.isdir, pattern.parents), None)
    if folder:
        pattern = glob.escape(str(folder)) / pattern.relative_to(folder)
    return list(map(Path, glob.glob(str(pattern))))  # noqa: PTH207
