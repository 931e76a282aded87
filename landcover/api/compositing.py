"""Making one cloud-free stack from many dates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Unpack, overload

from landcover.api.call import Call, Options
from landcover.api.inputs import AreaLike, MasksLike, PathLike, SceneLike, optional_path

if TYPE_CHECKING:
    from xarray import DataArray

    from landcover.series.period import DayLike
    from landcover.workflows.composite import Composite


class SeriesOptions(Options, total=False):
    """The keywords that say which ground of a series is used."""

    area: AreaLike | None
    mask: MasksLike | None


@overload
def composite(
    dates: SceneLike | Sequence[SceneLike],
    output: PathLike,
    *,
    from_: DayLike | None = None,
    to: DayLike | None = None,
    seasons: int | None = None,
    overwrite: bool = False,
    **options: Unpack[SeriesOptions],
) -> Composite: ...
@overload
def composite(
    dates: SceneLike | Sequence[SceneLike],
    output: None = None,
    *,
    from_: DayLike | None = None,
    to: DayLike | None = None,
    seasons: int | None = None,
    **options: Unpack[SeriesOptions],
) -> DataArray: ...
def composite(
    dates: SceneLike | Sequence[SceneLike],
    output: PathLike | None = None,
    *,
    from_: DayLike | None = None,
    to: DayLike | None = None,
    seasons: int | None = None,
    overwrite: bool = False,
    **options: Unpack[SeriesOptions],
) -> DataArray | Composite:
    """Make one cloud-free stack from scenes of many dates.

    Each band is the median of a pixel's clear views. Ground that no date shows is no-data.

    Parameters
    ----------
    dates : path, pystac.ItemCollection, DataArray, Dataset or a list of those
        Files, products, a folder, STAC items, a netCDF cube, a stack with dates in its band names,
        or an array with a time axis, which may be lazy.
    output : path, optional
        A .tif for the stack. The number of clear views goes beside it, as NAME_views.tif.
    from_, to : str, int or date, optional
        The first and the last day. A year or a month, such as 2012 or "2012-06", stands for all of
        its days. By default all dates are used.
    seasons : int, default 1
        Cut the period into this many parts, up to six, and make each one date of the stack.
    overwrite : bool, default False
        Replace outputs that exist. An input is never replaced.
    **options
        `area`, `mask` and the keywords that all functions take. See `open_scene`. A mask may also
        be a DataArray with a time axis.

    Returns
    -------
    xarray.DataArray or Composite
        Without `output`, a float32 array of (band, y, x) in memory, with the coordinate
        `clear_views`. With `output`, a summary: the `dates` that were used, the `period`, and the
        least, median and most `clear_views`.

    Examples
    --------
    >>> import landcover as lc
    >>> import pandas as pd
    >>> import xarray as xr
    >>> scene = lc.open_scene("sample_scenes/raleigh/stack.tif")
    >>> days = pd.DatetimeIndex(["2002-05-01", "2002-06-01", "2002-07-01"], name="time")
    >>> cube = xr.concat([scene, scene + 1, scene + 200], days)  # made-up dates
    >>> clear = lc.composite(cube)
    >>> clear.shape, int(clear.clear_views.max())
    ((6, 443, 489), 3)
    """
    from landcover.series.period import Period, check_seasons
    from landcover.workflows import composite as workflow

    with Call(options, SeriesOptions) as call:
        period = Period.parse(from_, to)
        seasons = 1 if seasons is None else seasons
        check_seasons(seasons)
        workers = call.config.workers
        if path := optional_path(output):
            workflow.check_composite_outputs(path, (), overwrite)
            series = call.time_series(dates, period)
            return workflow.write_composite(
                series, seasons, path, overwrite=overwrite, workers=workers
            )
        from landcover.io.coordinates import aligned
        from landcover.io.scenes.arrays import labelled_array

        series = call.time_series(dates, period)
        stack, values, views, result = workflow.composite_in_memory(series, seasons, workers)
        array = labelled_array(values, replace(stack, notes=tuple(result.notes)))
        if result.warnings:
            array.attrs["warnings"] = " ".join(result.warnings)
        return aligned(array.assign_coords(clear_views=(("y", "x"), views)), dates)
