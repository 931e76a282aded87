"""Summing up a run: its areas, notes and warnings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from landcover.assessment.areas import ClassAreas
from landcover.batch.dates import areas_by_date
from landcover.batch.folder import Folder
from landcover.batch.jobs import Plan
from landcover.batch.joining import Joined, areas_file
from landcover.batch.marks import Mark
from landcover.batch.results import BatchResult, InputResult
from landcover.core.names import counted, listed
from landcover.core.progress import Timings
from landcover.errors import Message
from landcover.io.model_file import fingerprint
from landcover.io.scenes.discovery.finding import FoundScene
from landcover.mapping.summary import absent_classes
from landcover.model import Model


def sum_up(
    folder: Folder,
    model: Model,
    scenes: Mapping[str, FoundScene],
    plan: Plan,
    outcomes: Mapping[str, InputResult],
    marks: dict[str, Mark],
    joined: Joined,
    timings: Timings,
) -> BatchResult:
    """Return the result of a run. `marks` are those of all the maps in the folder."""
    areas_by_name = {name: outcome.areas for name, outcome in outcomes.items() if outcome.areas}
    mapped = [job for job in plan.jobs if job.name in areas_by_name]
    areas = joined.areas or sum(areas_by_name.values(), ClassAreas.empty(len(model.legend.classes)))
    dates, warnings_on_dates = areas_by_date(mapped, areas_by_name, has_mosaic=bool(joined.path))

    written = {"areas": folder.areas}
    if joined.path:
        written |= {"mosaic": joined.path, "mosaic_areas": areas_file(joined.path)}
    notes = _grouped({name: outcome.notes for name, outcome in outcomes.items()})
    notes += [*plan.notes, *joined.notes]
    warnings = _grouped({name: outcome.warnings for name, outcome in outcomes.items()})
    warnings += [*_other_models(folder, marks, model), *plan.warnings, *joined.warnings]
    if mapped:
        warnings += absent_classes(model, areas)
    warnings += warnings_on_dates

    return BatchResult(
        legend=model.legend,
        outcomes={str(scenes[name].shown): outcome for name, outcome in outcomes.items()},
        maps={str(scenes[name].shown): folder.map(name) for name in areas_by_name},
        areas=areas if joined.path or not dates else None,
        dates=dates,
        overlaps=list(joined.overlaps),
        written=written,
        mosaic_error=joined.error,
        notes=notes,
        warnings=warnings,
        timings=timings,
    )


def _grouped(messages: Mapping[str, Sequence[str]]) -> list[str]:
    """Return each of the inputs' messages once, after the names of the inputs that it is about."""
    names_by_text = defaultdict(list)
    for name, texts in messages.items():
        for text in texts:
            names_by_text[text].append(name)
    return [Message(f"{listed(names, 3)}: ", text) for text, names in names_by_text.items()]


def _other_models(folder: Folder, marks: dict[str, Mark], model: Model) -> list[str]:
    """Return a warning if the folder holds maps that another model made."""
    model_name = fingerprint(model)
    others = [folder.map(name).name for name in sorted(marks) if marks[name]["model"] != model_name]
    if not others:
        return []
    return [
        f"{folder.path} also holds {counted(len(others), 'map')} made by a different model: "
        f"{listed(others, 3)}. Add their inputs to redo them, or remove them."
    ]
