"""Settings for balancing classes, in a mapping run and in the study of `compare`."""

from collections.abc import Collection
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from landcover.config.section import Section
from landcover.learning.balancing import SAMPLERS


def _one_of(names: Collection[str]) -> BeforeValidator:
    def check(value: Any) -> str:
        name = str(value).strip().lower().replace("-", "_")
        if name not in names:
            raise ValueError(f"choose from {', '.join(names)}")
        return name

    return BeforeValidator(check)


Neighbours = Annotated[int, Field(ge=1, le=200)]
Clusters = Annotated[int, Field(ge=2, le=200)]
Amount = Annotated[
    Annotated[int, Field(ge=0, le=1_000_000)] | Literal["full"],
    BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value),
]


class BalancingSettings(Section):
    """The names are those of `balance`'s keywords."""

    method: Annotated[str, _one_of(SAMPLERS)] = Field(
        "smote", description=f"How classes are balanced: {', '.join(f'`{name}`' for name in SAMPLERS)}."
    )
    amount: Amount = Field(
        200, description='Percent added to each smaller class, never past the largest; "full" raises each to it.'
    )
    neighbours: Neighbours = Field(5, description="Neighbours that SMOTE and its variants interpolate towards.")
    clusters: Clusters = Field(5, description="Clusters of KMFOS (its k) and of K-Means SMOTE.")
    filter_neighbours: Neighbours = Field(15, description="Neighbours that vote in KMFOS's noise filter (its kn).")


class CompareSettings(Section):
    folds: int = Field(10, ge=2, description="Folds in each repeat.")
