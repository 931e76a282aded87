"""From what a user gave, one scene or a series, to the one scene that is trained on or mapped."""

from __future__ import annotations

from landcover.core.band_names import count_dates
from landcover.core.names import counted
from landcover.core.scene import Scene
from landcover.errors import ConfigError, ModelError, Option
from landcover.model.needed_dates import describe_dates
from landcover.model.signature import Signature
from landcover.series.seasons import choose_seasons, seasons_like, stack_seasons
from landcover.series.series import Series


def stack_for(
    series: Series, signature: Signature | None, count: int | None, workers: int | None
) -> Scene:
    """Return the stack of a series' seasons. One scene, with any `--with`, is stacked as it is.

    `signature` is that of the model to apply or to train like, which then decides the seasons.
    `count` is the number of seasons that the user asked for, if any.
    """
    if series.period is None:
        return series.stacked()
    if signature is None:
        return stack_seasons(series, choose_seasons(series, count), workers)

    needed = count_dates(signature.bands)
    if count not in (None, needed):
        raise ConfigError(
            f"The model keeps its own number of seasons, which is {needed}. "
            f"Leave out {Option('seasons')}."
        )
    if signature.seasons:
        return stack_seasons(series, seasons_like(signature.seasons, series), workers)
    if needed == 1:
        return stack_seasons(series, [series.period], workers)
    if needed == len(series.scenes):
        return series.stacked()
    raise ModelError(
        f"The model needs {describe_dates(signature)}, and the series has "
        f"{counted(len(series.scenes), 'date')}. Give only those, or train a model on the series."
    )
