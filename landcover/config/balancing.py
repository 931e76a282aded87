"""Settings for balancing classes, in a mapping run and in the study of `compare`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from landcover.config.section import Section, Several, one_of
from landcover.learning.balancing import SAMPLERS
from landcover.learning.study_methods import CLASSIFIERS, METHODS

Neighbours = Annotated[int, Field(ge=1, le=200)]
Clusters = Annotated[int, Field(ge=2, le=200)]
Amount = Annotated[
    Annotated[int, Field(ge=0, le=1_000_000)] | Literal["full"],
    BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value),
]


class BalancingSettings(Section):
    """The names are those of `balance`'s keywords."""

    method: Annotated[str, one_of(SAMPLERS)] = Field(
        default="smote", description=f"How classes are balanced: {', '.join(f'`{name}`' for name in SAMPLERS)}."
    )
    amount: Amount | Literal["auto"] = Field(
        default="auto",
        description='Percent added to each smaller class, never past the largest; "full" raises each to it.',
    )
    neighbours: Neighbours = Field(default=5, description="Neighbours that SMOTE and its variants interpolate towards.")
    clusters: Clusters = Field(default=5, description="Clusters of KMFOS (its k) and of K-Means SMOTE.")
    filter_neighbours: Neighbours = Field(
        default=15, description="Neighbours that vote in KMFOS's noise filter (its kn)."
    )


class CompareSettings(Section):
    methods: Several[Annotated[str, one_of(METHODS)]] = Field(
        default=list(METHODS), description="The methods to compare; by default all."
    )
    classifiers: Several[Annotated[str, one_of(CLASSIFIERS)]] = Field(
        default=list(CLASSIFIERS), description="The classifiers that each resampled fold serves; by default all."
    )
    folds: int = Field(default=5, ge=2, le=100, description="Folds in each repeat.")
    repeats: int = Field(default=3, ge=1, le=100, description="Times that the rows are dealt into folds anew.")
    measure: Annotated[str, one_of(("bal", "recall", "kappa", "macro_f1"))] = Field(
        default="bal",
        description="What methods are ranked and settings chosen by: `bal`, `recall`, `kappa` or `macro_f1`.",
    )
    amount: Amount = Field(default="full", description="As `balancing.amount`, for the study.")
    neighbours: Several[Neighbours] = Field(default=[5], description="Values of `balancing.neighbours`.")
    clusters: Several[Clusters] = Field(default=[5], description="Values of `balancing.clusters`.")
    filter_neighbours: Several[Neighbours] = Field(default=[15], description="Values of `balancing.filter_neighbours`.")
    grid: Annotated[str, one_of(("each", "inner"))] = Field(
        default="each", description="With several values: report `each` setting, or choose one on `inner` folds."
    )
    inner_folds: int = Field(
        default=3, ge=2, le=20, description="Folds of the training rows on which a setting is chosen."
    )
    standardise: bool = Field(
        default=True, description="Scale features to mean 0 and deviation 1 on each training fold."
    )
    old_defaults: bool = Field(
        default=False, description="Give the classifiers the defaults of scikit-learn 0.19, as the KMFOS paper did."
    )
