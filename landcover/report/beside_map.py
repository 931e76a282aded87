"""Writing the report beside a map, and knowing it again when the map is replaced."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from landcover.errors import OutputError
from landcover.io.outputs import write_text

if TYPE_CHECKING:
    from landcover.core.scene import Scene
    from landcover.mapping.classify_scene import Mapped
    from landcover.report.previews import Previews
    from landcover.training.train import Trained


def report_path(map_path: Path) -> Path:
    return map_path.with_suffix(".html")


def write_report(
    map_path: Path,
    scene: Scene,
    previews: Previews,
    training: Trained,
    score_method: str,
    mapped: Mapped,
    notes: list[str],
    warnings: list[str],
) -> Path:
    from landcover.report.training import Chosen, HeldOut, SampleCounts, training_page

    model, fit, score, labels = training.model, training.fit, training.score, training.labels
    candidates = [feature.name for feature in training.candidates]
    frequency = dict(zip(candidates, fit.search.frequency.tolist(), strict=True)) if fit.search else {}
    page = training_page(
        map_name=map_path.name,
        scene=scene,
        scene_picture=previews.scene_picture(),
        map_picture=previews.map_picture(model.legend),
        legend=model.legend,
        areas=mapped.areas,
        obscured=mapped.obscured,
        hand_picked=model.hand_picked,
        held_out=HeldOut(score.confusion, score.on_all_features, score.interval) if score else None,
        samples=SampleCounts(training.places, training.samples, fit.before, fit.after),
        search=fit.search,
        chosen=[
            Chosen(feature, float(importance), frequency.get(feature.name))
            for feature, importance in zip(model.features, fit.importance, strict=True)
        ],
        features=training.candidates,
        config=training.config,
        objects=mapped.objects,
        labels_name=labels.files[0].stem if labels.files else None,
        labels_kind=labels.kind,
        score_method=score_method,
        svm=(fit.cost, fit.gamma),
        doubts=training.doubts,
        notes=notes,
        warnings=warnings,
    )
    write_text(report_path(map_path), f"{page}\n{_seal(page.encode(), map_path)}")
    return report_path(map_path)


def own_report(map_path: Path) -> Path | None:
    """The report beside a map, if it is just as `write_report` left it. Any other file of that name is the user's."""
    path = report_path(map_path)
    if not (os.access(path, os.R_OK) and path.is_file()):
        return None
    page, _, last_line = path.read_bytes().rpartition(b"\n")
    return path if last_line == _seal(page, map_path).encode() else None


def remove_own_report(map_path: Path) -> None:
    """Once a map is replaced, its old report would pass for the new one's."""
    if path := own_report(map_path):
        try:
            path.unlink()
        except OSError as error:
            raise OutputError(
                f"Cannot remove {path}, the report of the old map: {error.strerror}. Delete it."
            ) from error


def _seal(page: bytes, map_path: Path) -> str:
    """The ending tells the report of map.tif from that of map.tiff."""
    return f"<!-- landcover report of the {map_path.suffix.lower()} map: {hashlib.sha256(page).hexdigest()} -->"
