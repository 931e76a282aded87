"""The config of a run, and how it is read from a file or from the command line."""

from __future__ import annotations

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from landcover.config.sections import (
    BalancingSettings,
    CompareSettings,
    FeatureSettings,
    LabelSettings,
    LegendEntry,
    MapSettings,
    SceneSettings,
    ScoreSettings,
    SearchSettings,
    Section,
    SegmentationSettings,
    SuggestSettings,
    SvmSettings,
)
from landcover.errors import ConfigError

# Options and keywords that are short for a setting.
SHORTHANDS = {
    "seed": "seed",
    "workers": "workers",
    "bands": "scene.bands",
    "field": "labels.field",
    "layer": "labels.layer",
    "object_size": "segmentation.object_size",
    "fill_gaps": "map.fill_gaps",
}
# The sections that a model records. Of `map`, these few are chosen anew for each map.
TRAINING_SECTIONS = ("segmentation", "features", "balancing", "search", "svm", "score", "map")
CHOSEN_FOR_EACH_MAP = ("fill_gaps", "match", "accept_unfamiliar", "tile_size")


class Config(Section):
    """Every setting, by section. docs/settings.md lists them with their defaults.

    A config is frozen. `load_config` makes one from a file, or with some settings changed.

    Parameters
    ----------
    seed : int, default 0
        The seed of every random choice.
    workers : int, optional
        The number of cores to use. By default all are used.
    scene, labels, segmentation, features, balancing, search, svm, score, map, suggest : dict
        The settings of each section that differ from the defaults.
    compare : dict
        The same for the study of balancing methods.
    legend : dict, optional
        The name and colour of each class.

    Examples
    --------
    >>> import landcover as lc
    >>> config = lc.Config(search={"iterations": 20})
    >>> config.search.iterations, config.seed
    (20, 0)
    """

    seed: int = Field(
        default=0, ge=0, lt=2**32, description="Seeds every random choice (`--seed`)."
    )
    workers: int | None = Field(
        default=None,
        ge=1,
        le=1024,
        description="Cores to use, by default all (`--workers`). Results are the same.",
    )
    scene: SceneSettings = Field(default_factory=SceneSettings)
    labels: LabelSettings = Field(default_factory=LabelSettings)
    legend: dict[str, LegendEntry] = Field(default_factory=dict)
    segmentation: SegmentationSettings = Field(default_factory=SegmentationSettings)
    features: FeatureSettings = Field(default_factory=FeatureSettings)
    balancing: BalancingSettings = Field(default_factory=BalancingSettings)
    search: SearchSettings = Field(default_factory=SearchSettings)
    svm: SvmSettings = Field(default_factory=SvmSettings)
    score: ScoreSettings = Field(default_factory=ScoreSettings)
    map: MapSettings = Field(default_factory=MapSettings)
    suggest: SuggestSettings = Field(default_factory=SuggestSettings)
    compare: CompareSettings = Field(default_factory=CompareSettings)


def load_config(
    path: Path | str | None = None, overrides: Mapping[str, Any] | None = None
) -> Config:
    """Read settings: first the defaults, then a TOML file, and then `overrides`.

    Parameters
    ----------
    path : path, optional
        A TOML file with a table for each section.
    overrides : dict, optional
        Settings by dotted key.

    Returns
    -------
    Config

    Examples
    --------
    >>> import landcover as lc
    >>> lc.load_config(overrides={"search.iterations": 20}).search.iterations
    20
    """
    settings = _read_toml(Path(path)) if path else {}
    # Whole sections go first, so that a dotted key overrules them.
    for key, value in sorted((overrides or {}).items(), key=lambda item: item[0].count(".")):
        *sections, name = key.split(".")
        table = settings
        for section in sections:
            table = table.setdefault(section, {})
            if not isinstance(table, dict):
                raise ConfigError(f"Cannot set {key}: {section} is a single value, not a section.")
        table[name] = _merged(table.get(name), value)
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        # A value that fits none of a setting's forms has one complaint for each form.
        complaints: dict[str, list[Mapping[str, Any]]] = {}
        for complaint in error.errors():
            complaints.setdefault(_setting_name(settings, complaint["loc"]), []).append(complaint)
        raise ConfigError(" ".join(_explain(*entry) for entry in complaints.items())) from error


def shorthand_settings(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Give the settings, by dotted key, for which keywords such as `bands` or `seed` are short."""
    return {
        key: keywords[name] for name, key in SHORTHANDS.items() if keywords.get(name) is not None
    }


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read `section.key=value` pairs. A value is TOML, or else text that needs no quotes."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise ConfigError(
                f"--set {assignment} is not a setting. Write it as section.key=value."
            )
        try:
            overrides[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key] = text
    return overrides


def _merged(old: Any, new: Any) -> Any:
    """Give `new`. If it is a section, the settings of `old` that it does not name are kept."""
    if not isinstance(new, Mapping):
        return new
    kept = old if isinstance(old, dict) else {}
    return kept | {key: _merged(kept.get(key), value) for key, value in new.items()}


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(
            path.read_text(encoding="utf-8-sig").replace("\N{NO-BREAK SPACE}", " ")
        )
    except OSError as error:
        raise ConfigError(
            f"Cannot read the config {path}: {error.strerror}. Check its path."
        ) from error
    except UnicodeDecodeError as error:
        raise ConfigError(
            f"The config {path} is not UTF-8 text. Save it again with the encoding UTF-8."
        ) from error
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"The config {path} is not valid TOML: {error}.") from error


def _setting_name(settings: Any, location: tuple[int | str, ...]) -> str:
    """Give the part of pydantic's location that the user wrote."""
    parts = []
    for part in location:
        if not isinstance(settings, dict) or part not in settings:
            break
        parts.append(str(part))
        settings = settings[part]
    return ".".join(parts)


def _explain(name: str, complaints: list[Mapping[str, Any]]) -> str:
    if complaints[0]["type"] in ("model_type", "dict_type"):
        return f"{name} is a section, not a single value. Write its settings under [{name}]."
    if complaints[0]["type"] != "extra_forbidden":
        reasons = dict.fromkeys(
            complaint["msg"].removeprefix("Value error, ") for complaint in complaints
        )
        return f"Bad value {complaints[0]['input']!r} for {name}: {', or '.join(reasons)}."
    known = []
    if name.startswith("legend."):
        entry = name.rpartition(".")[0]
        known += [f"{entry}.{key}" for key in LegendEntry.model_fields]
    for section, values in Config().model_dump().items():
        known.append(section)
        if isinstance(values, dict):
            known += [f"{section}.{key}" for key in values]
    if close := difflib.get_close_matches(name.lower(), known, n=1):
        return f"Unknown setting {name}. Did you mean {close[0]}?"
    return f"Unknown setting {name}. See docs/settings.md."
