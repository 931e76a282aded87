"""Every setting, with its default and its meaning."""

import re
from collections.abc import Collection
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
)

from landcover.core.legend import MAX_CODE


class Section(BaseModel):
    """A table of settings. Their descriptions go into the docs and the example config."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def one_of(names: Collection[str]) -> BeforeValidator:
    """Accept one of `names`, in any letter case and with "-" for "_"."""

    def check(value: Any) -> str:
        name = str(value).strip().lower().replace("-", "_")
        if name not in names:
            raise ValueError(f"choose from {', '.join(names)}")
        return name

    return BeforeValidator(check)


def _as_list(value: Any) -> Any:
    """`--set` gives `smote,kmfos` as one text, and `5` as one number."""
    if isinstance(value, str):
        return [item.strip() for item in value.strip("[]").split(",")]
    return value if isinstance(value, list | tuple) else [value]


def _as_numbers(value: Any) -> Any:
    """Numbers may also be parted by spaces."""
    return value.replace(",", " ").split() if isinstance(value, str) else _as_list(value)


Item = TypeVar("Item")
Several = Annotated[
    list[Item],
    Field(min_length=1),
    BeforeValidator(_as_list),
    AfterValidator(lambda items: list(dict.fromkeys(items))),
]


class SceneSettings(Section):
    bands: Annotated[list[str], BeforeValidator(_as_list)] | None = Field(
        default=None,
        description='Names of the bands in the file\'s order, with "-" for one to skip; '
        "or the bands to use, where the scene names its own (`--bands`).",
    )
    sentinel2_offset: bool | None = Field(
        default=None,
        description="Whether Sentinel-2's numbers include the offset of 1,000. By default the "
        "metadata or the darkest ground tell.",
    )
    mask_clouds: bool = Field(
        default=True, description="Leave out cloud and shadow where a product has a quality band."
    )
    cloud_values: Annotated[list[int], BeforeValidator(_as_numbers)] | None = Field(
        default=None,
        min_length=1,
        description="The values that mean cloud or shadow in the rasters of `--mask`, such as "
        "`[2, 4]` for Fmask's classes.",
    )


class LabelSettings(Section):
    field: str | None = Field(
        default=None, description="The field that holds the class (`--field`)."
    )
    layer: str | None = Field(
        default=None, description="The layer to read, in a file with several (`--layer`)."
    )
    crs: str | None = Field(
        default=None,
        description="The CRS of labels that state none, such as a CSV of points: `EPSG:32617`.",
    )
    date_field: str | None = Field(
        default=None,
        description="In `change`, the field that gives each label's date, if not `date` or `year`.",
    )

    @field_validator("field", "layer", "crs", "date_field", mode="before")
    @classmethod
    def _number_as_text(cls, value: object) -> object:
        """`crs = 32617` and a field named 2020 need no quotes."""
        return str(value) if type(value) is int else value


class LegendEntry(Section):
    code: int | None = Field(
        default=None, ge=0, le=MAX_CODE, description="The class's value in the map."
    )
    name: str | None = Field(default=None, description="The name shown for the class.")
    colour: str | None = Field(
        default=None,
        validation_alias=AliasChoices("colour", "color"),
        description="Its colour, as `#rrggbb`.",
    )

    @field_validator("colour")
    @classmethod
    def _is_hexadecimal(cls, colour: str | None) -> str | None:
        if colour is not None and not re.fullmatch(r"#[0-9a-fA-F]{6}", colour):
            raise ValueError('write a colour as "#rrggbb", such as "#1b7837"')
        return colour


Positive = Annotated[float, Field(ge=1e-4, le=1e4)]


class SegmentationSettings(Section):
    method: Annotated[str, one_of(("multiresolution", "slic", "felzenszwalb"))] = Field(
        default="multiresolution",
        description="`multiresolution` (Baatz-Schäpe), or scikit-image's `slic` or "
        "`felzenszwalb`, which show seams.",
    )
    object_size: float = Field(
        default=4, ge=2, le=1000, description="Wanted mean size in pixels (`--object-size`)."
    )
    shape: float = Field(
        default=0.1, ge=0, le=0.9, description="Weight of shape against colour in the merge cost."
    )
    compactness: float = Field(
        default=0.5, ge=0, le=1, description="Weight of compactness against smooth outlines."
    )


class FeatureSettings(Section):
    surroundings: bool | Literal["auto"] = Field(
        default="auto",
        description="Whether the search may use the 27 features of an object's surroundings.",
    )
    shortlist: int = Field(
        default=36,
        ge=0,
        description="The search chooses among this many features: those that best separate the "
        "classes on their own. With 0 it chooses among all.",
    )
    grey_levels: int = Field(default=16, ge=2, le=64, description="Grey levels for texture.")


class SearchSettings(Section):
    enabled: bool = Field(default=True, description="False keeps every feature.")
    ants: int = Field(default=30, ge=1, le=1000, description="Subsets proposed in each iteration.")
    antlions: int = Field(default=20, ge=1, le=1000, description="Best subsets kept.")
    iterations: Annotated[int, Field(ge=0, le=100_000)] | Literal["auto"] = Field(
        default="auto",
        description="The search stops after this many. `auto` is 40 for maps, which share them "
        "among searches of 10.",
    )
    weight: Annotated[float, Field(gt=0, le=1)] | Literal["auto"] = Field(
        default="auto", description="W in Z = W (1 - kappa) + (1 - W) selected / total."
    )
    crossover: float = Field(
        default=0.7, ge=0, le=1, description="Chance of a bit from the antlion, not the elite."
    )
    mutation: float = Field(
        default=0.05, ge=0, le=1, description="Chance that a bit flips, under the `binary` move."
    )
    move: Annotated[str, one_of(("binary", "walk"))] = Field(
        default="walk",
        description="Under `walk` the chance of a flip shrinks; `binary` is the paper's move.",
    )
    good_enough: float = Field(
        default=0, ge=0, le=1, description="The search stops once Z is this low."
    )
    stall: int = Field(
        default=30,
        ge=0,
        description="It stops after this many iterations with no gain; 0 turns this off.",
    )
    max_features: int = Field(
        default=24,
        ge=0,
        description="The size of the largest subset; 0 sets no limit. A map's subset always holds "
        "the band means.",
    )
    folds: int = Field(default=3, ge=2, le=20, description="Folds on which a subset is scored.")
    cost: Positive = Field(default=3, description="The SVM's C during the search.")
    gamma: Positive = Field(
        default=1, description="Its gamma, times the number of selected features."
    )
    max_rows: Annotated[int, Field(ge=256, le=10_000)] | Literal["auto"] = Field(
        default="auto",
        description="More rows are subsampled by class and site. `auto` is 1000 for maps.",
    )


class SvmSettings(Section):
    cost: Several[Positive] = Field(default=[2, 3, 5], description="Values of C to tune over.")
    gamma: Several[Positive] = Field(
        default=[1, 1.5, 2.5],
        description="Values of gamma to tune over, times the number of features.",
    )
    decorrelate: bool = Field(
        default=True,
        description="Whiten the features by their covariance within classes first. Maps only.",
    )
    means_share: float = Field(
        default=0.67,
        ge=0,
        lt=1,
        description="The weight in the vote of a second SVM on the band means, which every subset "
        "then holds. With 0 the first SVM stands alone: no trees, kriging or detail. Maps only.",
    )
    trees_share: float = Field(
        default=0.4,
        ge=0,
        lt=1,
        description="The weight in the vote of extra trees, against the two SVMs together. Maps "
        "only.",
    )
    mixtures: Annotated[float, Field(ge=0, le=10)] | Literal["auto"] = Field(
        default="auto",
        description="Blends of two samples added for each sample, up to 1,200, to stand for mixed "
        "pixels. Maps only.",
    )
    thinning: float = Field(
        default=0.2,
        ge=0,
        le=1,
        description="How far decisions may move as support vectors are dropped, for speed; 0 "
        "keeps all. Maps only.",
    )
    rare_boost: Annotated[float, Field(ge=0, le=1)] | Literal["auto"] = Field(
        default="auto",
        description="Probabilities are multiplied by (largest class / this class) to this power, "
        "so that smoothing spares classes that balancing left small. Maps only.",
    )
    folds: int = Field(
        default=10,
        ge=2,
        le=20,
        description="Folds for tuning; fewer where there are fewer sample sites.",
    )
    max_rows: int = Field(
        default=4000, ge=256, le=10_000, description="More rows are subsampled by class and site."
    )


class ScoreSettings(Section):
    enabled: bool = Field(default=True, description="False skips the held-out score.")
    folds: int = Field(
        default=5, ge=2, le=20, description="Outer folds, each of which repeats the whole training."
    )
    iterations: Annotated[int, Field(ge=0)] | Literal["auto"] = Field(
        default="auto",
        description="The most iterations of an outer fold's search. `auto` is 2 for maps.",
    )


class MapSettings(Section):
    smoothing: Annotated[float, Field(ge=0, le=10)] | Literal["auto"] = Field(
        default="auto",
        description="The standard deviation, in pixels, of the distance over which similar "
        "objects share probabilities.",
    )
    keep_detail: bool = Field(
        default=True,
        description="Let clear patches and lines keep the class of their own spectrum.",
    )
    kriging: bool = Field(
        default=True,
        description="In the labelled image, correct the map's errors at labels, and on similar "
        "land nearby.",
    )
    fill_gaps: bool = Field(
        default=False, description="Give SLC-off gaps a class from both sides (`--fill-gaps`)."
    )
    match: bool = Field(
        default=True,
        description="Match a scene of another date to the training scenes, and overlapping scenes "
        "to each other, by the unchanged land that they share.",
    )
    accept_unfamiliar: bool = Field(
        default=False,
        description="Map a scene even if its values are unlike those that the model learned from.",
    )
    tile_size: int = Field(
        default=384,
        ge=64,
        le=16_384,
        description="The side, in pixels, of the tiles in which a scene is mapped.",
    )


class SuggestSettings(Section):
    count: int = Field(default=25, ge=1, le=1000, description="The points that `--suggest` gives.")


class BalancingMethod(NamedTuple):
    """A method adds rows with `grow`, and then removes rows with `clean`.

    Both name steps in `learning/resampling.py`.
    """

    label: str
    grow: str | None = None
    clean: str | None = None
    parameters: tuple[str, ...] = ()  # the keywords of `balance` that it reads, besides `amount`


SAMPLERS = {
    "none": BalancingMethod("No balancing"),
    "random": BalancingMethod("Random over-sampling", grow="random"),
    "smote": BalancingMethod("SMOTE", grow="smote", parameters=("neighbours",)),
    "borderline_smote": BalancingMethod(
        "Borderline-SMOTE", grow="borderline", parameters=("neighbours",)
    ),
    "adasyn": BalancingMethod("ADASYN", grow="adasyn", parameters=("neighbours",)),
    "kmeans_smote": BalancingMethod(
        "K-Means SMOTE", grow="kmeans_smote", parameters=("clusters", "neighbours")
    ),
    "smote_enn": BalancingMethod(
        "SMOTE + ENN", grow="smote", clean="enn", parameters=("neighbours",)
    ),
    "smote_tomek": BalancingMethod(
        "SMOTE + Tomek links", grow="smote", clean="tomek", parameters=("neighbours",)
    ),
    "smote_ipf": BalancingMethod(
        "SMOTE + IPF", grow="smote", clean="ipf", parameters=("neighbours",)
    ),
    "kmfos": BalancingMethod(
        "KMFOS", grow="clusters", clean="clni", parameters=("clusters", "filter_neighbours")
    ),
    "kmfos_unfiltered": BalancingMethod(
        "KMFOS without its filter", grow="clusters", parameters=("clusters",)
    ),
    "instance_hardness": BalancingMethod("Instance hardness threshold", clean="hardness"),
}
# The last three change how a classifier is fitted, not its rows, so only `compare` has them.
_COMPARED_METHODS = (*SAMPLERS, "balanced_bagging", "rusboost", "cost_sensitive")
_COMPARED_CLASSIFIERS = (
    "naive_bayes",
    "random_forest",
    "svm",
    "logistic_regression",
    "decision_tree",
)

Neighbours = Annotated[int, Field(ge=1, le=200)]
Clusters = Annotated[int, Field(ge=2, le=200)]
Amount = Annotated[
    Annotated[int, Field(ge=0, le=1_000_000)] | Literal["full"],
    BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value),
]


class BalancingSettings(Section):
    """The names are those of `balance`'s keywords."""

    method: Annotated[str, one_of(SAMPLERS)] = Field(
        default="smote",
        description=f"How classes are balanced: {', '.join(f'`{name}`' for name in SAMPLERS)}.",
    )
    amount: Amount | Literal["auto"] = Field(
        default="auto",
        description='Percent added to each smaller class, never past the largest; "full" raises '
        "each to it.",
    )
    neighbours: Neighbours = Field(
        default=5, description="Neighbours that SMOTE and its variants interpolate towards."
    )
    clusters: Clusters = Field(
        default=5, description="Clusters of KMFOS (its k) and of K-Means SMOTE."
    )
    filter_neighbours: Neighbours = Field(
        default=15, description="Neighbours that vote in KMFOS's noise filter (its kn)."
    )


class CompareSettings(Section):
    methods: Several[Annotated[str, one_of(_COMPARED_METHODS)]] = Field(
        default=list(_COMPARED_METHODS), description="The methods to compare; by default all."
    )
    classifiers: Several[Annotated[str, one_of(_COMPARED_CLASSIFIERS)]] = Field(
        default=list(_COMPARED_CLASSIFIERS),
        description="The classifiers that each resampled fold serves; by default all.",
    )
    folds: int = Field(default=5, ge=2, le=100, description="Folds in each repeat.")
    repeats: int = Field(
        default=3, ge=1, le=100, description="How many times the rows are split into new folds."
    )
    measure: Annotated[str, one_of(("bal", "recall", "kappa", "macro_f1"))] = Field(
        default="bal",
        description="What methods are ranked and settings chosen by: `bal`, `recall`, `kappa` or "
        "`macro_f1`.",
    )
    amount: Amount = Field(default="full", description="As `balancing.amount`, for the study.")
    neighbours: Several[Neighbours] = Field(
        default=[5], description="Values of `balancing.neighbours`."
    )
    clusters: Several[Clusters] = Field(default=[5], description="Values of `balancing.clusters`.")
    filter_neighbours: Several[Neighbours] = Field(
        default=[15], description="Values of `balancing.filter_neighbours`."
    )
    grid: Annotated[str, one_of(("each", "inner"))] = Field(
        default="each",
        description="With several values: report `each` setting, or choose one on `inner` folds.",
    )
    inner_folds: int = Field(
        default=3,
        ge=2,
        le=20,
        description="Folds of the training rows on which a setting is chosen.",
    )
    standardise: bool = Field(
        default=True,
        description="Scale features to mean 0 and standard deviation 1 on each training fold.",
    )
    old_defaults: bool = Field(
        default=False,
        description="Give the classifiers the defaults of scikit-learn 0.19, as the KMFOS paper "
        "did.",
    )
