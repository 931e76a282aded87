from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A table of settings. Each setting's description is its entry in the docs and in the example config."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
