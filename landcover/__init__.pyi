from .api.functions import areas as areas
from .api.functions import assess as assess
from .api.functions import change as change
from .api.functions import classify as classify
from .api.functions import classify_many as classify_many
from .api.functions import compare as compare
from .api.functions import info as info
from .api.functions import load_model as load_model
from .api.functions import measure as measure
from .api.functions import open_scene as open_scene
from .api.functions import prepare as prepare
from .api.functions import refine as refine
from .api.functions import sample as sample
from .api.functions import save_model as save_model
from .api.functions import segment as segment
from .api.functions import select as select
from .api.functions import train as train
from .api.plots import plot_map as plot_map
from .api.plots import plot_objects as plot_objects
from .api.plots import plot_scene as plot_scene
from .config import Config as Config
from .config import load_config as load_config
from .errors import LandcoverError as LandcoverError
from .learning.kmfos import KMFOS as KMFOS
from .learning.selector import AloSelector as AloSelector
from .model import Model as Model

__version__: str
