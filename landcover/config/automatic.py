"""What each setting of "auto" becomes, by the kind of labels."""

from landcover.config import Config

# For tables and for labels scattered over the map or covering it, then for hand-picked polygons or clusters of points.
# The latter show only the pure insides of a few places, and their counts say nothing of how common a class is.
AUTOMATIC = {
    ("features", "surroundings"): (True, False),
    ("balancing", "amount"): (200, 50),
    ("search", "weight"): (0.9, 0.99),
    ("svm", "rare_boost"): (0.3, 0.1),
    ("svm", "mixtures"): (0.0, 2.0),
    ("map", "smoothing"): (3.0, 4.0),
}


def settle(config: Config, hand_picked: bool) -> Config:
    for (name, key), values in AUTOMATIC.items():
        section = getattr(config, name)
        if getattr(section, key) == "auto":
            config = config.model_copy(update={name: section.model_copy(update={key: values[hand_picked]})})
    return config
