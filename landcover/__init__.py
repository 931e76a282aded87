"""Object-based land-cover maps from Landsat scenes. docs/api.md is the guide to these names.

Each is imported on first use, so that the command line starts without the libraries behind them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from landcover.version import VERSION as __version__

_EXPORTS = {
    "api.scenes": ("open_scene", "info", "prepare", "segment", "measure"),
    "api.training": ("train",),
    "api.mapping": ("classify", "load_model", "save_model"),
    "api.many": ("classify_many",),
    "api.validation": ("assess", "sample"),
    "api.tables": ("select", "compare"),
    "api.plots": ("plot_scene", "plot_objects", "plot_map"),
    "learning.selector": ("AloSelector",),
    "learning.kmfos": ("KMFOS",),
    "config": ("Config", "load_config"),
    "model": ("Model",),
    "errors": ("LandcoverError",),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

if TYPE_CHECKING:
    from landcover.api.many import classify_many as classify_many
    from landcover.api.mapping import classify as classify
    from landcover.api.mapping import load_model as load_model
    from landcover.api.mapping import save_model as save_model
    from landcover.api.plots import plot_map as plot_map
    from landcover.api.plots import plot_objects as plot_objects
    from landcover.api.plots import plot_scene as plot_scene
    from landcover.api.scenes import info as info
    from landcover.api.scenes import measure as measure
    from landcover.api.scenes import open_scene as open_scene
    from landcover.api.scenes import prepare as prepare
    from landcover.api.scenes import segment as segment
    from landcover.api.tables import compare as compare
    from landcover.api.tables import select as select
    from landcover.api.training import train as train
    from landcover.api.validation import assess as assess
    from landcover.api.validation import sample as sample
    from landcover.config import Config as Config
    from landcover.config import load_config as load_config
    from landcover.errors import LandcoverError as LandcoverError
    from landcover.learning.kmfos import KMFOS as KMFOS
    from landcover.learning.selector import AloSelector as AloSelector
    from landcover.model import Model as Model
else:
    __all__ = [*_HOMES, "__version__"]

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'landcover' has no attribute {name!r}")
        return getattr(import_module(f"landcover.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
