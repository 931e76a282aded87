"""Mapping many scenes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Unpack

from landcover.api.call import AreaLike, Call, Options, PathLike, as_path, as_paths, optional_path
from landcover.api.mapping import ModelLike, as_model
from landcover.batch import BatchResult, run_batch
from landcover.batch.results import STATES
from landcover.core.summary import Summarised, Table

_FAILURES_SHOWN = 10


class Batch(Summarised, BatchResult):
    """Each input's entry in `outcomes` and `maps`. A bad input raises nothing: it is among `inputs("failed")`."""

    def _summary(self) -> Iterator[str | Table]:
        yield Table(["Inputs", "Count"], [(state, f"{len(self.inputs(state)):,}") for state in STATES])
        yield from (f"{name} failed: {self.outcomes[name].reason}" for name in self.inputs("failed")[:_FAILURES_SHOWN])
        yield from self.describe_obscured()
        if self.mosaic_error:
            yield f"There is no mosaic: {self.mosaic_error}"


def classify_many(
    inputs: PathLike | Sequence[PathLike],
    model: ModelLike,
    folder: PathLike,
    *,
    mosaic: PathLike | None = None,
    crs: str | None = None,
    scheduler: str | None = None,
    area: AreaLike | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Batch:
    """Map many scenes or tiles into `folder`, as `landcover batch` does. Run it again to resume."""
    with Call(options) as call:
        choices: dict[str, Any] = {"crs": crs, "scheduler": scheduler, "area": call.area(area), "overwrite": overwrite}
        given = as_paths(inputs), as_model(model), as_path(folder), call.config
        return Batch(**call.fields_of(run_batch(*given, mosaic=optional_path(mosaic), **choices)))
