"""Every setting, its default and its meaning, and the reading of a config file."""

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

# What each setting of "auto" becomes. The first value is for tables, and for labels scattered over the map or covering
# it. The second is for hand-picked polygons or clusters of points, which show only the pure insides of a few places,
# and whose counts say nothing of how common a class is.
AUTOMATIC = {
    ("features", "surroundings"): (True, False),
    ("balancing", "amount"): (200, 50),
    ("search", "weight"): (0.9, 0.99),
    ("search", "iterations"): (100, 100),
    ("search", "max_rows"): (3000, 3000),
    ("score", "iterations"): (15, 15),
    ("svm", "rare_boost"): (0.3, 0.0),
    ("svm", "mixtures"): (0.0, 2.0),
    ("map", "smoothing"): (2.0, 4.0),
}
_FOR_SMALL_PLACES = {("map", "smoothing"): (2.0, 3.0)}
# Where the band means and the trees vote too, the subset has too little say to repay a long search.
_AMONG_COMPANIONS = {
    ("search", "iterations"): (40, 40),
    ("search", "max_rows"): (1000, 1000),
    ("score", "iterations"): (2, 2),
}


class Config(Section):
    """Every setting, by section, as docs/settings.md lists them. It is frozen: `load_config` makes a changed one."""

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
    compare: CompareSettings = Field(default_factory=CompareSettings)


def load_config(
    path: Path | str | None = None, overrides: Mapping[str, Any] | None = None
) -> Config:
    """The defaults, then a TOML file, then `overrides` such as `{"search.iterations": 20}`."""
    settings = _read_toml(Path(path)) if path else {}
    for key, value in (overrides or {}).items():
        *sections, name = key.split(".")
        table = settings
        for section in sections:
            table = table.setdefault(section, {})
            if not isinstance(table, dict):
                raise ConfigError(f"Cannot set {key}: {section} is a single value, not a section.")
        table[name] = value
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        # A value that fits none of a setting's forms has one complaint for each form.
        complaints: dict[str, list[Mapping[str, Any]]] = {}
        for complaint in error.errors():
            complaints.setdefault(_setting_name(settings, complaint["loc"]), []).append(complaint)
        raise ConfigError(" ".join(_explain(*entry) for entry in complaints.items())) from error


def settle(
    config: Config, hand_picked: bool, small_places: bool = False, companions: bool = False
) -> Config:
    """The config with a value in place of each "auto"."""
    automatic = (
        AUTOMATIC
        | (_FOR_SMALL_PLACES if small_places else {})
        | (_AMONG_COMPANIONS if companions else {})
    )
    for (name, key), values in automatic.items():
        section = getattr(config, name)
        if getattr(section, key) == "auto":
            config = config.model_copy(
                update={name: section.model_copy(update={key: values[hand_picked]})}
            )
    return config


def shorthand_settings(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Give the settings, by dotted key, for which keywords such as `bands` or `seed` are short."""
    settings = {
        key: keywords[name] for name, key in SHORTHANDS.items() if keywords.get(name) is not None
    }
    if isinstance(settings.get("scene.bands"), str):
        settings["scene.bands"] = [name.strip() for name in settings["scene.bands"].split(",")]
    return settings


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read `section.key=value` pairs. A value is TOML, or else plain text, so that words need no quotes."""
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
    """The part of pydantic's location that the user wrote."""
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
    known = [
        f"{name.rpartition('.')[0]}.{key}"
        for key in LegendEntry.model_fields
        if name.startswith("legend.")
    ]
    for section, values in Config().model_dump().items():
        known += [
            section,
            *(f"{section}.{key}" for key in (values if isinstance(values, dict) else ())),
        ]
    close = difflib.get_close_matches(name.lower(), known, 1)
    return f"Unknown setting {name}. " + (
        f"Did you mean {close[0]}?" if close else "See docs/settings.md."
    )
