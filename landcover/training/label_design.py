"""All that differs between scattered labels and hand-picked ones.

Points that are scattered over the map show how common each class is, and what its mixed edges look
like. Hand-picked polygons or clusters show only the pure interiors of a few sites. The values here
were measured on all the cases of the accuracy benchmark together.
"""

from __future__ import annotations

from typing import NamedTuple

from landcover.config import Config
from landcover.config.automatic import settle


class KrigingSettings(NamedTuple):
    """The arguments of `Kriging.fit`."""

    reach: float  # pixels
    likeness: float
    noise: float


class EnsembleSettings(NamedTuple):
    """The settings of the SVM on band means and of the trees.

    That SVM is balanced by weights, which leave less to chance than synthetic samples do.
    """

    cost: float
    gamma: float
    max_weight: float  # of a sample of a rare class
    mixtures: int  # the number of blended samples that the SVM gets
    mixtures_weight: float  # of all of those together, relative to all the real samples
    tree_mixtures: bool  # whether half of the trees get blended samples and the surroundings


class LabelDesign(NamedTuple):
    """How training treats one kind of labels."""

    hand_picked: bool
    kriging: KrigingSettings
    ensemble: EnsembleSettings

    def settle(self, config: Config, small_sites: bool) -> Config:
        """Return `config` with this design's value in place of each "auto"."""
        return settle(config, self.hand_picked, small_sites, config.svm.means_share > 0)


SCATTERED = LabelDesign(
    hand_picked=False,
    # An error at a random point says more about its region than one at a picked site.
    kriging=KrigingSettings(reach=180.0, likeness=0.7, noise=1.5),
    ensemble=EnsembleSettings(
        cost=3, gamma=1.5, max_weight=4, mixtures=0, mixtures_weight=0, tree_mixtures=False
    ),
)
HAND_PICKED = LabelDesign(
    hand_picked=True,
    kriging=KrigingSettings(reach=60.0, likeness=6.0, noise=0.7),
    ensemble=EnsembleSettings(
        cost=2, gamma=2.2, max_weight=1.5, mixtures=600, mixtures_weight=0.9, tree_mixtures=True
    ),
)
# In either design. A line also crosses objects of its banks, and with a long reach their errors
# would spread over similar land beside it.
KRIGING_ALONG_LINES = KrigingSettings(reach=10.0, likeness=6.0, noise=0.12)


def ensemble_settings(config: Config) -> EnsembleSettings:
    """Return the ensemble's settings for a config with no "auto" left.

    `svm.mixtures` turns blended samples on or off for every member. By default the design sets it,
    but a user or `--like` may have fixed it.
    """
    if config.svm.mixtures:
        return HAND_PICKED.ensemble
    return SCATTERED.ensemble
