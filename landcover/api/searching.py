"""Finding the scenes of a place and a period."""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

from landcover.api.call import Call, Options
from landcover.api.inputs import AreaLike, PathLike, as_area, optional_path
from landcover.errors import InputError, Option

if TYPE_CHECKING:
    from landcover.series.period import DayLike
    from landcover.workflows.search import Search


def search(
    area: AreaLike,
    from_: DayLike,
    to: DayLike,
    output: PathLike | None = None,
    *,
    collection: str = "landsat",
    api: str | None = None,
    max_cloud: float | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Search:
    """Ask a STAC API for the scenes of a study area in a period. No pixel is fetched.

    Landsat's Tier 2 is left out, and so is a scene that a newer processing replaces. If no scene
    is left, the error names the condition that left none.

    Parameters
    ----------
    area : path, GeoDataFrame or GeoSeries
        The polygons of the study area.
    from_, to : str, int or date
        The first and the last day, in UTC. A year or a month, such as 2012 or "2012-06", stands
        for all of its days.
    output : path, optional
        A .json file for the items, which holds no token.
    collection : str, default "landsat"
        "landsat", "sentinel2" or "hls". With `api`, it may be any collection's id, or several with
        commas between.
    api : str, optional
        The address of a STAC API. The default is Microsoft's Planetary Computer, which needs no
        account.
    max_cloud : float, optional
        The most cloud that a whole scene may have, in percent.
    overwrite : bool, default False
        Replace an output that exists. An input is never replaced.
    **options
        The keywords that all functions take, such as `progress`. See `open_scene`.

    Returns
    -------
    Search
        It has the `items` as a pystac ItemCollection, their `dates`, their numbers `by_month` and
        sensor, and the numbers `left_out` by reason.

    Examples
    --------
    >>> import landcover as lc
    >>> area = "sample_scenes/raleigh/polygons.gpkg"
    >>> result = lc.search(area, 2012, 2012, "items.json", max_cloud=60)  # doctest: +SKIP
    >>> result.items[0].collection_id  # doctest: +SKIP
    'landsat-c2-l2'
    """
    from landcover.series.period import Period
    from landcover.workflows import search as workflow

    with Call(options):
        study_area = as_area(area)
        if study_area is None:
            raise InputError(f"A search needs the polygons of a study area as {Option('area')}.")
        return workflow.search(
            study_area,
            Period.parse(from_, to),
            optional_path(output),
            collection=collection,
            api=api,
            max_cloud=max_cloud,
            overwrite=overwrite,
        )
