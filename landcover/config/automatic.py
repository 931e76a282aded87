"""What each setting of "auto" becomes, once the kind of labels is known."""

from typing import NamedTuple

from landcover.config import Config


class _ByLabels(NamedTuple):
    """What a setting of "auto" becomes, for the two kinds of labels."""

    # Tables, and labels that are scattered over the map or cover it.
    scattered: float
    # Hand-picked polygons, or clusters of points. They show only the pure insides of a few sites,
    # and their counts say nothing of how common a class is.
    hand_picked: float


AUTOMATIC = {
    ("features", "surroundings"): _ByLabels(scattered=True, hand_picked=False),
    ("balancing", "amount"): _ByLabels(scattered=200, hand_picked=50),
    ("search", "weight"): _ByLabels(scattered=0.9, hand_picked=0.99),
    ("search", "iterations"): _ByLabels(scattered=100, hand_picked=100),
    ("search", "max_rows"): _ByLabels(scattered=3000, hand_picked=3000),
    ("score", "iterations"): _ByLabels(scattered=15, hand_picked=15),
    ("svm", "rare_boost"): _ByLabels(scattered=0.3, hand_picked=0.0),
    ("svm", "mixtures"): _ByLabels(scattered=0.0, hand_picked=2.0),
    ("map", "smoothing"): _ByLabels(scattered=2.0, hand_picked=4.0),
}
_FOR_SMALL_SITES = {("map", "smoothing"): _ByLabels(scattered=2.0, hand_picked=3.0)}
# Where the band means and the trees vote too, the subset weighs too little to repay a long search.
_IN_AN_ENSEMBLE = {
    ("search", "iterations"): _ByLabels(scattered=40, hand_picked=40),
    ("search", "max_rows"): _ByLabels(scattered=1000, hand_picked=1000),
    ("score", "iterations"): _ByLabels(scattered=2, hand_picked=2),
}


def settle(
    config: Config, hand_picked: bool, small_sites: bool = False, in_ensemble: bool = False
) -> Config:
    """Give the config with a value in place of each "auto".

    `hand_picked` and `small_sites` describe the labels. `in_ensemble` says whether other
    classifiers vote beside the SVM on the selected features.
    """
    automatic = dict(AUTOMATIC)
    if small_sites:
        automatic |= _FOR_SMALL_SITES
    if in_ensemble:
        automatic |= _IN_AN_ENSEMBLE
    for (section_name, key), values in automatic.items():
        section = getattr(config, section_name)
        if getattr(section, key) == "auto":
            value = values.hand_picked if hand_picked else values.scattered
            section = section.model_copy(update={key: value})
            config = config.model_copy(update={section_name: section})
    return config
