from .api.accuracy import assess as assess
from .api.accuracy import sample as sample
from .api.changes import change as change
from .api.classifying import classify as classify
from .api.classifying import classify_many as classify_many
from .api.maps import areas as areas
from .api.maps import refine as refine
from .api.models import load_model as load_model
from .api.models import save_model as save_model
from .api.models import train as train
from .api.plots import plot_map as plot_map
from .api.plots import plot_objects as plot_objects
from .api.plots import plot_scene as plot_scene
from .api.scenes import info as info
from .api.scenes import measure as measure
from .api.scenes import open_scene as open_scene
from .api.scenes import prepare as prepare
from .api.scenes import segment as segment
from .api.tables import compare as compare
from .api.tables import select as select
from .config import Config as Config
from .config import load_config as load_config
from .errors import LandcoverError as LandcoverError
from .learning.kmfos import KMFOS as KMFOS
from .learning.selector import AloSelector as AloSelector
from .model import Model as Model

__version__: str
