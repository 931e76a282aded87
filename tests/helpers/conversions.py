"""Converting a scene as a model would, with no model trained."""

from landcover.core.pixel_sample import PixelSample
from landcover.model.conversion import check_values, select_bands
from landcover.model.signature import Signature
from landcover.model.training_scene import TrainingScene


def converted(scene, trained_on):
    """Return `scene` as a model that was trained on the other scene would read it."""
    sample = PixelSample.of(trained_on, 100_000)
    signature = Signature.of(trained_on, sample.values)
    records = [TrainingScene.of(trained_on, sample)]
    return check_values(select_bands(scene, signature, records), signature, records)
