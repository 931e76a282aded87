"""What `train` and `classify` show."""

from __future__ import annotations

from typing import TYPE_CHECKING

from landcover.report.formats import percent

if TYPE_CHECKING:
    from landcover.cli.terminal import Terminal
    from landcover.mapping.classify_scene import Mapped
    from landcover.workflows.train import Training

_DOUBTS_SHOWN = 5


def show_training(terminal: Terminal, training: Training) -> None:
    from landcover.model import NOT_MEASURED

    model, score, fit = training.model, training.score, training.fit
    if model.hand_picked:
        terminal.line(NOT_MEASURED)
    header = ["Class", "Code", "Places", "Objects", "Balanced"]
    columns = [model.legend.names, model.legend.codes, training.places, training.samples, fit.after]
    if score:
        header += ["Producer's", "User's"]
        columns += [list(map(percent, score.confusion.producers)), list(map(percent, score.confusion.users))]
    terminal.table(header, zip(*columns, strict=True))  # type: ignore[call-overload]
    searched = f", after {fit.search.evaluations:,} evaluations" if fit.search else ""
    terminal.line(f"Features: {len(model.feature_names)} of {len(training.candidates)}{searched}")
    terminal.line(f"  {', '.join(model.feature_names)}")
    if score:
        terminal.line(training.describe_score())
    terminal.line(f"  {training.score_method}" if score else training.score_method)
    if score and len(training.scene_kappas) > 1:
        kappas = training.scene_kappas.items()
        terminal.table(["Scene", "Kappa"], [(name, "-" if kappa is None else f"{kappa:.3f}") for name, kappa in kappas])
    if training.doubts:
        terminal.line(f"Labels to check (the model most disagrees with {len(training.doubts):,}):")
        for doubt in training.doubts[:_DOUBTS_SHOWN]:
            terminal.line(f"  feature {doubt.feature}, labelled {doubt.labelled}, looks like {doubt.mapped}")


def show_areas(terminal: Terminal, mapped: Mapped) -> None:
    from landcover.report.areas import area_table, describe_obscured

    terminal.table(*area_table(mapped.legend, mapped.areas))
    terminal.line(describe_obscured(mapped.areas, mapped.obscured))
