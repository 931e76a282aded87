"""Settings for reading labels, and for the legend made from them."""

from pydantic import Field

from landcover.config.section import Section


class LabelSettings(Section):
    field: str | None = Field(None, description="The field that holds the class (`--field`).")
    layer: str | None = Field(None, description="The layer to read, in a file with several (`--layer`).")
    crs: str | None = Field(None, description="The CRS of labels that state none, such as a CSV of points.")


class LegendEntry(Section):
    code: int | None = Field(None, ge=0, le=65_534, description="The class's value in the map.")
    name: str | None = Field(None, description="The name shown for the class.")
    colour: str | None = Field(None, pattern=r"^#[0-9a-fA-F]{6}$", description="Its colour, as `#rrggbb`.")
