"""The measures by which a study scores a prediction."""

from __future__ import annotations

import numpy as np

from landcover.assessment.confusion import Confusion, ratio

MEASURES = {
    "recall": "recall",
    "false_alarm_rate": "false-alarm rate",
    "bal": "bal",
    "kappa": "kappa",
    "macro_f1": "macro-F1",
}


def measure(confusion: Confusion, positive: int | None) -> dict[str, float]:
    """Return each of `MEASURES`.

    The first three are those of the class `positive`, or with None their means over all classes.
    `bal` is 1 − √((1 − recall)² + false-alarm rate²) / √2 (Gong, Jiang and Jiang 2019, eq. 3).
    """
    recall = confusion.producers
    alarms = ratio(
        confusion.map_totals - confusion.counts.diagonal(),
        confusion.total - confusion.reference_totals,
    )
    bal = 1 - np.hypot(1 - recall, alarms) / np.sqrt(2)
    classes = np.flatnonzero(confusion.reference_totals) if positive is None else [positive]
    detection = [float(values[classes].mean()) for values in (recall, alarms, bal)]
    return dict(zip(MEASURES, [*detection, confusion.kappa, confusion.macro_f1], strict=True))
