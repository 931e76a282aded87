"""Timing whole processes, and printing the results as Markdown.

Peak memory needs Linux or macOS.
"""

import compileall
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import landcover
from landcover.core.tiles import count_workers

LANDCOVER = (sys.executable, "-m", "landcover")

# A child's peak memory starts from its parent's, so the command is started by a bare interpreter
# and not by this one.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[2:])
with open(sys.argv[1], "w") as figures:
    seconds = time.perf_counter() - start
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=figures)
sys.exit(code)
"""
_BYTES_PER_UNIT = 1 if sys.platform == "darwin" else 1024


class Timed(NamedTuple):
    seconds: float  # wall time from start to exit
    cpu_seconds: float
    megabytes: float  # peak resident memory of the largest process
    output: str

    @property
    def result(self) -> dict[str, Any]:
        """The JSON object that ends the output."""
        return json.loads(self.output[f"\n{self.output}".rindex("\n{") :])


@cache
def _compile_bytecode() -> None:
    """Do what pip does on installing, as it has for the peers' libraries.

    Where PYTHONDONTWRITEBYTECODE is set, a checkout would otherwise be parsed anew in every run.
    """
    compileall.compile_dir(Path(landcover.__file__).parent, quiet=1)


def timed(*command: object, repeats: int = 1) -> Timed:
    """The fastest of `repeats` runs. A command that fails stops the benchmark."""
    _compile_bytecode()
    words, runs = [str(word) for word in command], []
    for _ in range(repeats):
        with tempfile.NamedTemporaryFile("r") as figures:
            launch = [sys.executable, "-S", "-c", _LAUNCHER, figures.name, *words]
            done = subprocess.run(launch, capture_output=True, encoding="utf-8", check=False)
            if done.returncode:
                sys.exit(f"This failed: {' '.join(words)}\n{done.stderr}")
            seconds, cpu_seconds, memory = map(float, figures.read().split())
        runs.append(Timed(seconds, cpu_seconds, memory * _BYTES_PER_UNIT / 1e6, done.stdout))
    return min(runs)


def print_machine() -> None:
    print(
        f"{platform.system()} {platform.machine()}, {count_workers(None)} cores, "
        f"Python {platform.python_version()}, "
        f"load {os.getloadavg()[0]:.1f} at the start, {time.strftime('%Y-%m-%d')}."
    )


def print_header(title: str, header: Sequence[str]) -> None:
    """Start a table, whose rows can then be printed as they are measured."""
    print(f"\n## {title}\n")
    print_row(*header)
    print_row(*["---"] * len(header))


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
