"""Settings for objects, the search, the SVM, the score and the map."""

from typing import Annotated, Literal

from pydantic import Field

from landcover.config.section import Section, Several, one_of

Positive = Annotated[float, Field(ge=1e-4, le=1e4)]


class SegmentationSettings(Section):
    method: Annotated[str, one_of(("multiresolution", "slic", "felzenszwalb"))] = Field(
        default="multiresolution",
        description="`multiresolution` (Baatz-Schäpe), or scikit-image's `slic` or `felzenszwalb`, which show seams.",
    )
    object_size: float = Field(default=4, ge=2, le=1000, description="Wanted mean size in pixels (`--object-size`).")
    shape: float = Field(default=0.1, ge=0, le=0.9, description="Weight of shape against colour in the merge cost.")
    compactness: float = Field(default=0.5, ge=0, le=1, description="Weight of compactness against smooth outlines.")


class FeatureSettings(Section):
    surroundings: bool | Literal["auto"] = Field(
        default="auto",
        description="Whether the search may use the 27 features of an object's surroundings.",
    )
    shortlist: int = Field(
        default=36,
        ge=0,
        description="The search chooses among this many, those that best part the classes alone; 0 is all.",
    )
    grey_levels: int = Field(default=16, ge=2, le=64, description="Grey levels for texture.")


class SearchSettings(Section):
    enabled: bool = Field(default=True, description="False keeps every feature.")
    ants: int = Field(default=30, ge=1, le=1000, description="Subsets proposed in each iteration.")
    antlions: int = Field(default=20, ge=1, le=1000, description="Best subsets kept.")
    iterations: int = Field(default=100, ge=0, le=100_000, description="The search stops after this many.")
    weight: Annotated[float, Field(gt=0, le=1)] | Literal["auto"] = Field(
        default="auto", description="W in Z = W (1 - kappa) + (1 - W) selected / total."
    )
    crossover: float = Field(default=0.7, ge=0, le=1, description="Chance of a bit from the antlion, not the elite.")
    mutation: float = Field(default=0.05, ge=0, le=1, description="Chance that a bit flips, under the `binary` move.")
    move: Annotated[str, one_of(("binary", "walk"))] = Field(
        default="walk", description="Under `walk` the chance of a flip shrinks; `binary` is the paper's move."
    )
    good_enough: float = Field(default=0, ge=0, le=1, description="The search stops once Z is this low.")
    stall: int = Field(default=30, ge=0, description="It stops after this many iterations with no gain; 0 never.")
    max_features: int = Field(
        default=24, ge=0, description="The largest subset, though a map's always holds the band means; 0 sets no limit."
    )
    folds: int = Field(default=3, ge=2, le=20, description="Folds on which a subset is scored.")
    cost: Positive = Field(default=3, description="The SVM's C during the search.")
    gamma: Positive = Field(default=1, description="Its gamma, times the number of selected features.")
    max_rows: int = Field(default=3000, ge=256, le=10_000, description="More rows are subsampled by class and place.")


class SvmSettings(Section):
    cost: Several[Positive] = Field(default=[2, 3, 5], description="Values of C to tune over.")
    gamma: Several[Positive] = Field(
        default=[1, 1.5, 2.5], description="Values of gamma to tune over, times the number of features."
    )
    decorrelate: bool = Field(default=True, description="Even out the scatter within classes first. Maps only.")
    means_share: float = Field(
        default=0.55,
        ge=0,
        lt=1,
        description="The say of a second SVM on the band means, which every subset then holds. Maps only.",
    )
    mixtures: Annotated[float, Field(ge=0, le=10)] | Literal["auto"] = Field(
        default="auto",
        description="Blends of two samples added for each sample, up to 1,200, to stand for mixed pixels. Maps only.",
    )
    thinning: float = Field(
        default=0.1,
        ge=0,
        le=1,
        description="How far decisions may move as support vectors are dropped, for speed; 0 keeps all. Maps only.",
    )
    rare_boost: Annotated[float, Field(ge=0, le=1)] | Literal["auto"] = Field(
        default="auto",
        description="Probabilities are multiplied by (largest class / this class) to this power, so that smoothing "
        "spares classes that balancing left small. Maps only.",
    )
    folds: int = Field(default=10, ge=2, le=20, description="Folds for tuning; fewer where there are fewer places.")
    max_rows: int = Field(default=4000, ge=256, le=10_000, description="More rows are subsampled by class and place.")


class ScoreSettings(Section):
    enabled: bool = Field(default=True, description="False skips the held-out score.")
    folds: int = Field(default=5, ge=2, le=20, description="Outer folds, each of which repeats the whole training.")
    iterations: int = Field(default=15, ge=0, description="The most iterations of an outer fold's search.")


class MapSettings(Section):
    smoothing: Annotated[float, Field(ge=0, le=10)] | Literal["auto"] = Field(
        default="auto", description="Deviation in pixels over which similar objects share probabilities."
    )
    fill_gaps: bool = Field(default=False, description="Give SLC-off gaps a class from both sides (`--fill-gaps`).")
    accept_unfamiliar: bool = Field(
        default=False, description="Map a scene even if its values are unlike those that the model learned from."
    )
    tile_size: int = Field(default=384, ge=64, le=16_384, description="Pixels a side of the tiles worked on at once.")
