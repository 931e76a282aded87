"""Settings for reading a scene."""

from pydantic import Field

from landcover.config.section import Section


class SceneSettings(Section):
    bands: list[str] | None = Field(
        default=None,
        description='Names of the bands in the file\'s order, with "-" for one to skip; '
        "or the bands to use, where the scene names its own (`--bands`).",
    )
    mask_clouds: bool = Field(
        default=True, description="Leave out cloud and shadow where a product has a quality band."
    )
