"""The words for the estimate of a map's accuracy, in the summary and in the report."""

from __future__ import annotations

from typing import TYPE_CHECKING

from landcover.core.names import counted

if TYPE_CHECKING:
    from landcover.suggesting.estimate import AccuracyEstimate


def describe_estimate(accuracy: AccuracyEstimate) -> list[str]:
    """Return the estimate with its interval, and what to do next, as a few short paragraphs."""
    figures = (
        f"The map's accuracy is estimated at {accuracy.estimate:.0%} "
        f"(95% interval {accuracy.low_95:.0%} to {accuracy.high_95:.0%}), "
        f"from {accuracy.answered:,} suggested points."
    )
    if accuracy.skipped:
        figures += f" The interval is wider for {counted(accuracy.skipped, 'skipped point')}."
    if accuracy.last_round_helped:
        points = 100 * accuracy.last_gain
        progress = f"The last round still helped: it added about {points:.1f} percentage points."
    else:
        progress = "The last round did not clearly help. If the next does not either, you can stop."
    scope = "For a figure to give a client, use `landcover sample` and `landcover assess`."
    return [figures, progress, scope]
