"""What a suggested point records of the map that suggested it.

The record is one short text in one field. So it survives any format, a decimal comma and a merge
of files, and the person who labels cannot read the map's guess in it.
"""

from __future__ import annotations

import base64
import struct
import zlib
from typing import NamedTuple

import numpy as np

from landcover.core.names import name_key

RECORD_FIELD = "suggestion"  # ten letters, as a shapefile allows
PREFIX = "lc1_"  # the number is that of the layout
PROFILE_PARTS = 10

# The round, the point, x, y, longitude, latitude and the guess; then the predictors and the
# profile, a byte each. With the prefix it takes 80 characters, the usual width in a shapefile.
_LAYOUT = struct.Struct(f"<HHddiiI{2 + 2 * PROFILE_PARTS}s")
_SCALES = np.array([30, 16])  # steps in one unit of each predictor
_STEPS_PER_DEGREE = 10**7


class Suggestion(NamedTuple):
    """One suggested point. `suggesting/estimate.py` defines the predictors and the profile."""

    round: int  # from 1
    point: int  # from 1, in its round
    x: float  # in the scene's CRS
    y: float
    degrees: tuple[float, float]  # longitude and latitude in WGS 84, or zeros if there is no CRS
    guess: int  # the `class_digest` of the mapped class
    predictors: np.ndarray  # (2,)
    profile: np.ndarray  # (PROFILE_PARTS, 2), of the whole map

    def to_text(self) -> str:
        steps = np.rint(np.vstack([self.predictors, self.profile]) * _SCALES)
        numbers = steps.clip(-127, 127).astype(np.int8).tobytes()
        degrees = [round(angle * _STEPS_PER_DEGREE) for angle in self.degrees]
        packed = _LAYOUT.pack(self.round, self.point, self.x, self.y, *degrees, self.guess, numbers)
        return PREFIX + base64.urlsafe_b64encode(packed).decode("ascii")

    @classmethod
    def from_text(cls, text: str) -> Suggestion:
        """Read a record, or raise a ValueError if it is damaged."""
        packed = base64.urlsafe_b64decode(text.removeprefix(PREFIX))
        if len(packed) != _LAYOUT.size:
            raise ValueError(f"A record has {_LAYOUT.size} bytes, not {len(packed)}.")
        round_number, point, x, y, longitude, latitude, guess, numbers = _LAYOUT.unpack(packed)
        degrees = (longitude / _STEPS_PER_DEGREE, latitude / _STEPS_PER_DEGREE)
        values = np.frombuffer(numbers, np.int8).reshape(-1, 2) / _SCALES
        return cls(
            round_number, point, x, y, degrees, guess, predictors=values[0], profile=values[1:]
        )


def class_digest(name_or_code: object) -> int:
    """Return a number that stands for a class, however its name is spelled."""
    return zlib.crc32(name_key(name_or_code).encode())
