"""What the sections of the config are made from."""

from collections.abc import Collection
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


class Section(BaseModel):
    """A table of settings. Each setting's description is its entry in the docs and in the example config."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def one_of(names: Collection[str]) -> BeforeValidator:
    def check(value: Any) -> str:
        name = str(value).strip().lower().replace("-", "_")
        if name not in names:
            raise ValueError(f"choose from {', '.join(names)}")
        return name

    return BeforeValidator(check)


def _as_list(value: Any) -> Any:
    """`--set` gives `smote,kmfos` as one text, and `5` as one number."""
    if isinstance(value, str):
        return value.strip("[]").split(",")
    return value if isinstance(value, list | tuple) else [value]


Item = TypeVar("Item")
Several = Annotated[
    list[Item], Field(min_length=1), BeforeValidator(_as_list), AfterValidator(lambda items: list(dict.fromkeys(items)))
]
