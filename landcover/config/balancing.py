"""Settings for balancing classes, in a mapping run and in the study of `compare`."""

from pydantic import Field

from landcover.config.section import Section


class BalancingSettings(Section):
    method: str = Field("smote", description="How rare classes are raised: `none`, `smote` or `kmfos`.")
    amount: int | None = Field(
        None, ge=0, description="Percent added to each smaller class, never past the largest class."
    )


class CompareSettings(Section):
    folds: int = Field(10, ge=2, description="Folds in each repeat.")
