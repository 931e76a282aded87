"""Settings for reading labels, and for the legend made from them."""

import re

from pydantic import AliasChoices, Field, field_validator

from landcover.config.section import Section
from landcover.legend import MAX_CODE


class LabelSettings(Section):
    field: str | None = Field(default=None, description="The field that holds the class (`--field`).")
    layer: str | None = Field(default=None, description="The layer to read, in a file with several (`--layer`).")
    crs: str | None = Field(
        default=None, description="The CRS of labels that state none, such as a CSV of points: `EPSG:32617`."
    )

    @field_validator("field", "layer", "crs", mode="before")
    @classmethod
    def _number_as_text(cls, value: object) -> object:
        """`crs = 32617` and a field named 2020 need no quotes."""
        return str(value) if type(value) is int else value


class LegendEntry(Section):
    code: int | None = Field(default=None, ge=0, le=MAX_CODE, description="The class's value in the map.")
    name: str | None = Field(default=None, description="The name shown for the class.")
    colour: str | None = Field(
        default=None, validation_alias=AliasChoices("colour", "color"), description="Its colour, as `#rrggbb`."
    )

    @field_validator("colour")
    @classmethod
    def _is_hexadecimal(cls, colour: str | None) -> str | None:
        if colour is not None and not re.fullmatch(r"#[0-9a-fA-F]{6}", colour):
            raise ValueError('write a colour as "#rrggbb", such as "#1b7837"')
        return colour
